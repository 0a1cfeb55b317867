//! `sidecall serve`: the sidecar, speaking JSON-RPC on stdin and stdout.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use super::error::{CliError, CliResult, WRONG_SETUP};
use super::options::{ReplayFlag, StateFlag, ToolFlags};
use super::output::visible_lines;
use crate::executor::Recording;
use crate::protocol::Json;
use crate::providers::McpClient;
use crate::server::{self, Reloading};
use crate::sidecar::Sidecar;

const EXAMPLE: &str = r#"Example:
  echo '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' | sidecall serve --tools tools.py"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    replay: ReplayFlag,
    /// At the end, write the replay's mismatches and unused records to this file, as JSON
    #[arg(long, value_name = "FILE", requires = "replay")]
    replay_report: Option<PathBuf>,
    /// Read the configuration again on SIGHUP and on config/reload
    #[arg(long)]
    reload: bool,
    /// Language clients pass this. The sidecar ends with its parent or its input in any case.
    #[arg(long = "clientProcessId", value_name = "PID", hide = true)]
    client_process_id: Option<u32>,
    /// Language clients pass this. There is no other transport.
    #[arg(long, hide = true)]
    stdio: bool,
}

pub async fn run(args: Args) -> CliResult {
    let sidecar = Arc::new(
        args.tools.start_long_lived(&args.state, &args.replay, McpClient::absent()).await?,
    );
    let reloading = if args.reload { Reloading::OnRequest } else { Reloading::Never };
    let in_order = server::serve(Arc::clone(&sidecar), reloading).await?;
    if let (Some(file), Some(recording)) = (&args.replay_report, sidecar.executor.recording()) {
        std::fs::write(file, Json::of(&recording.report()).text()).map_err(|error| {
            CliError::usage(format!("{} cannot be written: {error}.", file.display()))
        })?;
    }
    Ok(exit_status(&sidecar, if in_order { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
}

/// The exit status of a server that has ended. It logs each source of tools that did not load and
/// each mismatch of a replay, and is `otherwise` if there are none.
pub fn exit_status(sidecar: &Sidecar, otherwise: ExitCode) -> ExitCode {
    let failures = sidecar.executor.registry().failures();
    for failure in &failures {
        tracing::error!("{failure}");
    }
    let mismatches = match sidecar.executor.recording() {
        Some(recording) => log_report(recording),
        None => 0,
    };
    if !failures.is_empty() {
        ExitCode::from(WRONG_SETUP)
    } else if mismatches > 0 {
        ExitCode::FAILURE
    } else {
        otherwise
    }
}

/// Logs a replay's mismatches and unused records, and gives the number of mismatches.
fn log_report(recording: &Recording) -> usize {
    let report = recording.report();
    for text in &report.mismatches.first {
        tracing::error!("{}", visible_lines(text));
    }
    if let Some(first) = report.unused.first.first() {
        tracing::warn!(
            "records that no call has used: {}, the first on {first}",
            report.unused.count
        );
    }
    report.mismatches.count
}
