//! `sidecall ui`: the inbox and the ledger in a browser.

mod invitations;

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use axum::http::HeaderName;
use ipnet::IpNet;
use tokio::net::TcpListener;

use self::invitations::is_local;
use super::error::{CliError, CliResult};
use super::options::{StateFlag, ToolFlags};
use super::output::{self, DIM, YELLOW};
use super::prompt::user_name;
use super::state::{nothing_recorded, warn_if_key_is_missing};
use crate::sidecar::Sidecar;
use crate::store::USUAL_UI_ADDRESS;
use crate::sys;
use crate::ui::{self, Access, PublicUrl, Site, TrustedHeader};

const EXAMPLES: &str = "\
Examples:
  sidecall ui
  sidecall ui invite manager --expires 30d
  sidecall ui --url https://approvals.example.com --trust-header X-Email --trust-from 127.0.0.1";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("state", |flag| flag.global(true)))]
pub struct Args {
    #[command(subcommand)]
    command: Option<invitations::InvitationCommand>,
    /// The address and port to listen on. The port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = USUAL_UI_ADDRESS, value_parser = address)]
    listen: SocketAddr,
    /// Allow an address that other machines can reach. Put a proxy with TLS in front
    #[arg(long)]
    allow_remote: bool,
    /// The address that people open, such as a proxy's. Links begin with it from now on
    #[arg(long, value_name = "URL", global = true)]
    url: Option<PublicUrl>,
    /// Take the person's name from this header, which a sign-in proxy sets
    #[arg(long, value_name = "NAME", requires = "trust_from")]
    trust_header: Option<HeaderName>,
    /// An address or network from which that header is believed; may be repeated
    #[arg(long, value_name = "ADDRESS", requires = "trust_header", value_parser = network)]
    trust_from: Vec<IpNet>,
    /// A configuration file, for its [[notify]] and its limits [default: ./sidecall.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    state: StateFlag,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min());
    found.ok_or("expected an address and a port, such as 127.0.0.1:8642")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let one = text.parse::<IpAddr>().map(IpNet::from);
    one.or_else(|_| text.parse()).map_err(|_| "expected an address such as 10.0.0.5 or 10.0.0.0/24")
}

pub async fn run(mut args: Args) -> CliResult {
    let state = args.state.resolve()?;
    if !state.is_shared() {
        return Err(CliError::usage(
            "No other process can see :memory:. Name a folder or a database.",
        ));
    }
    if let Some(command) = args.command.take() {
        return command.run(&state, args.url).await;
    }
    let listener = args.listen().await?;
    let stopped = sys::termination(sys::CtrlC::Ends)?;
    let is_new = !state.has_store().await?;
    let flags = ToolFlags { config: args.config.take(), ..ToolFlags::default() };
    let settings = flags.or_default_config().settings_without_tools(state.clone())?;
    let sidecar = Sidecar::start(settings).await.map_err(CliError::setup)?;
    if is_new {
        output::note(nothing_recorded(&state));
    }
    let served = args.serve(listener, &sidecar, stopped).await;
    sidecar.stop().await;
    served.map(|()| ExitCode::SUCCESS)
}

impl Args {
    async fn listen(&self) -> Result<TcpListener, CliError> {
        let address = self.listen;
        if !address.ip().is_loopback() && !self.allow_remote {
            return Err(CliError::usage(format!(
                "Other machines can reach {address}, and sidecall ui has no TLS of its own. If a proxy \
                 or a private network protects it, add --allow-remote."
            )));
        }
        if address.ip().is_unspecified() && self.url.is_none() {
            let message = format!(
                "{address} has no name of its own. Add --url with the address that people open."
            );
            return Err(CliError::usage(message));
        }
        TcpListener::bind(address).await.map_err(|error| {
            CliError::usage(format!(
                "Cannot listen on {address}: {error}. Name another with --listen."
            ))
        })
    }

    async fn serve(
        self,
        listener: TcpListener,
        sidecar: &Sidecar,
        stopped: impl Future<Output = ()>,
    ) -> Result<(), CliError> {
        let (store, address) = (sidecar.executor.store(), listener.local_addr()?);
        let site = Site::new(address, self.url);
        store.set_ui_url(site.url(), site.is_public()).await?;
        let header = self.trust_header.map(|name| TrustedHeader { name, from: self.trust_from });
        let (access, token) = Access::new(user_name(), header, store.now());
        output::line(ui::sign_in_link(&site.url(), &token));
        output::note(format!(
            "{DIM}Serving {} on {address}. The link signs in as {}; for others, run `sidecall ui invite \
             NAME`.{DIM:#}",
            store.location(),
            user_name(),
        ));
        let links = store.ui_url().await?;
        if links != site.url() {
            output::note(format!(
                "Invitations and notifications link to {links}. --url changes that."
            ));
        }
        if !is_local(&site.url()) && !site.url().starts_with("https:") {
            output::note(format!(
                "{YELLOW}warning:{YELLOW:#} Without https, the network can read every sign-in."
            ));
        }
        warn_if_key_is_missing(store).await?;
        tokio::select! {
            () = ui::serve(listener, site, access, Arc::clone(&sidecar.executor)) => {}
            () = stopped => {}
        }
        Ok(())
    }
}
