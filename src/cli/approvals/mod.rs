//! `sidecall approvals`: answering requests from another terminal.

mod respond;
mod watch;

use std::process::ExitCode;

use serde_json::value::RawValue;

use self::respond::respond;
use super::error::{CliError, CliResult};
use super::options::{JsonFlag, StateFlag, ToolFlags};
use super::output::{DIM, GREEN, OutputFormat, YELLOW};
use super::state::{nothing_recorded, warn_if_key_is_missing};
use super::terminal::{self, clipped, padded, short_id, visible, wire_name};
use super::{call, output, prompt};
use crate::executor::Executor;
use crate::protocol::{
    ApprovalListParams, ApprovalState, Decision, Empty, Json, ListedApproval, RespondParams,
    ResumeParams,
};
use crate::sidecar::Sidecar;
use crate::store::{StateLocation, Store};
use crate::visible::approval::shown_list;

const EXAMPLES: &str = r#"Examples:
  sidecall approvals watch
  sidecall approvals approve 5c1e09ab --arguments '{"order": "A1", "amount": 50}'
  sidecall approvals resume 5c1e09ab --tools tools.py

An ID is a request's whole id, or at least 4 characters of its start or end."#;

/// The fewest characters that may stand for an id, so that a typing mistake approves nothing.
const SHORTEST_ID: usize = 4;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_args = |flag| flag.global(true))]
pub struct Args {
    #[command(subcommand)]
    command: Option<ApprovalsCommand>,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    output: JsonFlag,
}

#[derive(clap::Subcommand)]
enum ApprovalsCommand {
    /// List the requests that wait for an answer (the default)
    List {
        /// With --json, also list deferred calls that are approved and not yet resumed
        #[arg(long)]
        include_approved: bool,
    },
    /// Let a call run
    Approve {
        #[command(flatten)]
        answer: AnswerFlags,
        /// The arguments to run with instead: all of them, as a JSON object
        #[arg(long, value_name = "JSON", value_parser = parse_json)]
        arguments: Option<Json>,
    },
    /// Refuse a call
    Deny(AnswerFlags),
    /// Run a deferred call that has been approved. Only this subcommand loads the tools
    Resume {
        /// The request's id, or its start or end
        id: String,
        /// If it has run already, print its result
        #[arg(long)]
        collect: bool,
    },
    /// Answer requests on this terminal as they arrive
    Watch,
}

#[derive(clap::Args)]
struct AnswerFlags {
    /// The request's id, or its start or end
    id: String,
    /// Why, for the ledger. The model reads the reason for a denial
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Who decided, for the ledger and for `approvers` [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

fn parse_json(text: &str) -> serde_json::Result<Json> {
    serde_json::from_str::<Box<RawValue>>(text).map(Json::from)
}

pub async fn run(args: Args) -> CliResult {
    let command = args.command.unwrap_or(ApprovalsCommand::List { include_approved: false });
    let mut state = args.state.resolve()?;
    if !matches!(command, ApprovalsCommand::Watch) && !state.has_store().await? {
        output::note(nothing_recorded(&state));
        state = StateLocation::Memory;
    }
    let flags = args.tools.or_default_config();
    let settings = match command {
        ApprovalsCommand::Resume { .. } => flags.settings(state)?,
        _ => flags.settings_without_tools(state)?,
    };
    let sidecar = Sidecar::start(settings).await.map_err(CliError::setup)?;
    let done = command.run(&sidecar.executor, args.output.format()).await;
    sidecar.stop().await;
    done.map(|()| ExitCode::SUCCESS)
}

impl ApprovalsCommand {
    async fn run(self, executor: &Executor, format: OutputFormat) -> Result<(), CliError> {
        let store = executor.store();
        if !matches!(self, Self::List { .. }) {
            warn_if_key_is_missing(store).await?;
        }
        match self {
            Self::List { include_approved } if format == OutputFormat::Json => {
                let params = ApprovalListParams {
                    include_approved: Some(include_approved),
                    ..Default::default()
                };
                output::json(&shown_list(executor.approvals(&params).await?));
            }
            Self::List { .. } => {
                let params =
                    ApprovalListParams { include_approved: Some(true), ..Default::default() };
                print_list(&executor.approvals(&params).await?.approvals);
            }
            Self::Approve { answer, arguments } => {
                answer.give(executor, Decision::Approve, arguments, format).await?;
            }
            Self::Deny(answer) => answer.give(executor, Decision::Deny, None, format).await?,
            Self::Resume { id, collect } => {
                let approval_id = whole_id(store, &id).await?;
                let params =
                    ResumeParams { approval_id, collect: Some(collect), ..Default::default() };
                let result = call::run_at_terminal(|origin| executor.resume(params, origin)).await;
                call::print_result(&result?, format);
            }
            Self::Watch => match format {
                OutputFormat::Json => watch::print_as_json(executor).await?,
                OutputFormat::Text => watch::ask_on_terminal(executor).await?,
            },
        }
        Ok(())
    }
}

impl AnswerFlags {
    async fn give(
        self,
        executor: &Executor,
        decision: Decision,
        arguments: Option<Json>,
        format: OutputFormat,
    ) -> Result<(), CliError> {
        let approval_id = whole_id(executor.store(), &self.id).await?;
        let (reason, by) = (self.reason, Some(self.by.unwrap_or_else(prompt::user_name)));
        let params = RespondParams { approval_id, decision, arguments, reason, by };
        let receipt = respond(executor, params).await?;
        match format {
            OutputFormat::Json => output::json(&Empty {}),
            OutputFormat::Text => output::line(receipt),
        };
        Ok(())
    }
}

/// The id that begins or ends with `part`. A part that fits no request is given back as it is, so
/// that the executor refuses it with its usual error.
async fn whole_id(store: &Store, part: &str) -> Result<String, CliError> {
    let shown = visible(part);
    if part.len() < SHORTEST_ID {
        let message =
            format!("'{shown}' is too short for an id: give {SHORTEST_ID} characters or more.");
        return Err(CliError::usage(message));
    }
    match &store.approval_ids(part, 5).await?[..] {
        [] => Ok(part.to_owned()),
        [id] => Ok(id.clone()),
        ids => Err(CliError::usage(format!(
            "'{shown}' fits several requests, such as {}. Give more of it.",
            ids.join(", ")
        ))),
    }
}

fn print_list(approvals: &[ListedApproval]) {
    if approvals.is_empty() {
        output::note("No request waits for an answer.");
        return;
    }
    let tools = approvals.iter().map(|listed| listed.request.call.tool.len());
    let tool = tools.max().unwrap_or(0).clamp(4, 32);
    // The columns before the arguments, and two spaces after each.
    let used = 8 + tool + 8 + 11 + 4 * 2;
    let room = terminal::columns(std::io::stdout()).map_or(200, |all| all.saturating_sub(used));
    output::line(format!(
        "{DIM}ID        {:tool$}  STATE     TIME LEFT    ARGUMENTS{DIM:#}",
        "TOOL"
    ));
    for ListedApproval { request, state } in approvals {
        let style = if *state == ApprovalState::Open { YELLOW } else { GREEN };
        output::line(format!(
            "{:8}  {}  {style}{:8}{style:#}  {:11}  {}",
            short_id(&request.approval_id),
            padded(&clipped(&request.call.tool, tool), tool),
            wire_name(state),
            terminal::time_left(request.expires_at),
            clipped(&terminal::pairs(&request.call.arguments), room.max(9)),
        ));
        if let Some(reason) = &request.reason {
            output::line(format!("{:10}{DIM}{}{DIM:#}", "", visible(reason)));
        }
    }
}
