//! `sidecall list`: the tools that the flags and the configuration give.

use std::process::ExitCode;

use serde_json::Value;

use super::error::{CliError, CliResult};
use super::options::{JsonFlag, StateFlag, ToolFlags};
use super::output::{self, BOLD, DIM, OutputFormat, YELLOW};
use super::terminal::visible;
use crate::protocol::{Format, ListParams, ListedTool, ToolInfo};
use crate::providers::McpClient;
use crate::tools::{placeholder_description, signature};

const EXAMPLES: &str = "\
Examples:
  sidecall list --tools tools.py
  sidecall list --tools tools.py --format openai";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the tools with this tag; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Only the tools that are offered to this integration
    #[arg(long)]
    target: Option<String>,
    /// Print JSON, with the schemas in this shape
    #[arg(long, value_parser = ["plain", "openai", "anthropic", "mcp"])]
    format: Option<String>,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    output: JsonFlag,
}

pub async fn run(args: Args) -> CliResult {
    let format: Option<Format> = serde_json::from_value(args.format.into())
        .map_err(|error| CliError::usage(error.to_string()))?;
    let params = ListParams { target: args.target, tags: Some(args.tags), tool_ids: None, format };
    let flags = args.tools.or_default_config();
    let sidecar =
        flags.start_without_state(flags.load()?, &args.state, McpClient::absent()).await?;
    for report in &sidecar.config().mcp_file_warnings {
        output::note(report.render());
    }
    let listed = sidecar.executor.list(&params).await;
    sidecar.stop().await;
    let listed = listed?;

    if args.output.format() == OutputFormat::Json || format.is_some() {
        output::json(&listed);
    } else if listed.tools.is_empty() {
        output::note("No tools. Name a Python file with --tools, or run `sidecall init`.");
    } else {
        for tool in &listed.tools {
            if let ListedTool::Plain(tool) = tool {
                output::line(describe(tool));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(tool: &ToolInfo) -> String {
    let schema: Value = serde_json::from_str(tool.input_schema.text()).unwrap_or_default();
    let mut text =
        format!("{BOLD}{}{BOLD:#}({})", visible(&tool.name), visible(&signature(&schema)));
    if tool.options.confirm == Some(true) {
        text += &format!("  {YELLOW}needs approval{YELLOW:#}");
    }
    if tool.sandbox.is_some() {
        text += &format!("  {DIM}sandboxed{DIM:#}");
    }
    if let Some(summary) = tool.description.trim().lines().next()
        && summary != placeholder_description(&tool.name)
    {
        text += &format!("\n    {DIM}{}{DIM:#}", visible(summary));
    }
    text
}
