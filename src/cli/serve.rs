//! `sidecall serve`.

use std::process::ExitCode;
use std::sync::Arc;

use super::options::{StateFlag, ToolFlags};
use super::outcome::Outcome;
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

pub async fn run(args: Args) -> Outcome {
    let sidecar =
        Arc::new(args.tools.start_long_lived(args.state.resolve()?, McpClient::absent()).await?);
    let reloading = if args.reload { Reloading::OnRequest } else { Reloading::Never };
    let in_order = server::serve(Arc::clone(&sidecar), reloading).await?;
    Ok(exit_status(&sidecar, in_order))
}

/// Of a server that has ended. A source of tools that did not load counts first, and is logged.
pub fn exit_status(sidecar: &Sidecar, ended_in_order: bool) -> ExitCode {
    let failures = sidecar.executor.registry().failures();
    failures.iter().for_each(|failure| tracing::error!("{failure}"));
    ExitCode::from(if failures.is_empty() { u8::from(!ended_in_order) } else { 2 })
}
