//! `sidecall ui invite`, `revoke` and `invitations`.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use crate::cli::error::{CliError, CliResult};
use crate::cli::options::JsonFlag;
use crate::cli::output::{self, DIM, OutputFormat};
use crate::cli::state::nothing_recorded;
use crate::cli::terminal::{local_time, padded, visible};
use crate::config::Config;
use crate::protocol::Moment;
use crate::store::{Credential, CredentialSelection, StateLocation, Store, clock};
use crate::ui::{self, PublicUrl};

#[derive(clap::Subcommand)]
pub enum InvitationCommand {
    /// Print a personal sign-in link. It takes the place of that name's earlier one
    Invite {
        /// What the ledger and a rule's `approvers` call this person
        name: String,
        /// Let them see the ledger too, and not only the inbox
        #[arg(long)]
        ledger: bool,
        /// When the link and its sessions end: after 90s, 15m, 2h, 7d or 4w
        #[arg(long, value_name = "AGE", default_value = "7d", value_parser = age)]
        expires: Duration,
    },
    /// End a person's link and their sessions, at once
    Revoke { name: String },
    /// List who is invited
    Invitations(JsonFlag),
}

fn age(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(Moment::Ago(age)) if !age.is_zero() => Ok(age),
        _ => Err("expected a time such as 90s, 15m, 2h, 7d or 4w"),
    }
}

impl InvitationCommand {
    pub async fn run(self, state: &StateLocation, url: Option<PublicUrl>) -> CliResult {
        if !state.has_store().await? {
            if !matches!(self, Self::Invite { .. }) {
                return Err(CliError::usage(nothing_recorded(state)));
            }
            output::note(nothing_recorded(state));
        }
        let store = Store::open(state, &Config::default()).await?;
        let done = self.run_on(&store, url).await;
        store.close().await;
        done.map(|()| ExitCode::SUCCESS)
    }

    async fn run_on(self, store: &Store, url: Option<PublicUrl>) -> Result<(), CliError> {
        match self {
            Self::Invite { name, ledger, expires } => {
                let (token, expires_at) = ui::invite(store, name.clone(), ledger, expires).await?;
                if let Some(url) = url {
                    store.set_ui_url(url.origin(), true).await?;
                }
                let url = store.ui_url().await?;
                output::line(ui::sign_in_link(&url, &token));
                if is_local(&url) {
                    output::note(
                        "It opens only on this machine. For a phone, put a proxy in front and pass --url.",
                    );
                }
                output::note(format!(
                    "{DIM}Whoever has this link is {name}, and sees {}, until {}.{DIM:#}",
                    scope(ledger),
                    local_time(expires_at)
                ));
            }
            Self::Revoke { name } => {
                if !store.revoke(&name).await? {
                    let name = visible(&name);
                    let message =
                        format!("'{name}' is not invited. See `sidecall ui invitations`.");
                    return Err(CliError::usage(message));
                }
                output::line(format!("Revoked {}.", visible(&name)));
            }
            Self::Invitations(flag) => {
                list(&store.credentials(CredentialSelection::Links).await?, flag.format())
            }
        }
        Ok(())
    }
}

pub fn is_local(url: &str) -> bool {
    url.parse::<PublicUrl>().is_ok_and(|url| url.is_loopback())
}

fn scope(sees_ledger: bool) -> &'static str {
    if sees_ledger { "the inbox and the ledger" } else { "the inbox" }
}

fn list(links: &[Credential], format: OutputFormat) {
    if format == OutputFormat::Json {
        let as_json = |link: &Credential| {
            let expires_at = clock::time(link.expires_at);
            json!({"name": link.name, "ledger": link.sees_ledger, "expiresAt": expires_at})
        };
        output::json(&json!({"invitations": links.iter().map(as_json).collect::<Vec<_>>()}));
    } else if links.is_empty() {
        output::note("Nobody is invited.");
    } else {
        let width = links.iter().map(|link| link.name.len()).max().unwrap_or(0).max(4);
        output::line(format!("{DIM}{:width$}  {:19}  SEES{DIM:#}", "NAME", "UNTIL"));
        for link in links {
            let (name, until) = (visible(&link.name), local_time(clock::time(link.expires_at)));
            output::line(format!("{}  {until}  {}", padded(&name, width), scope(link.sees_ledger)));
        }
    }
}
