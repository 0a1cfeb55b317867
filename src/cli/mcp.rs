//! `sidecall mcp`: serving the tools to an MCP host.

use std::process::ExitCode;
use std::sync::Arc;

use super::error::CliResult;
use super::options::{ReplayFlag, StateFlag, ToolFlags};
use super::serve::exit_status;
use crate::providers::McpClient;
use crate::server;

const EXAMPLE: &str = r#"Example, in an MCP host's list of servers:
  {"command": "sidecall", "args": ["mcp", "--config", "/srv/shop/sidecall.toml"]}"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    replay: ReplayFlag,
}

pub async fn run(args: Args) -> CliResult {
    let client = McpClient::awaited();
    let sidecar = args.tools.start_long_lived(&args.state, &args.replay, client.clone()).await?;
    let sidecar = Arc::new(sidecar);
    server::mcp::serve(Arc::clone(&sidecar), client).await?;
    Ok(exit_status(&sidecar, ExitCode::SUCCESS))
}
