//! `sidecall run`. The team runs in Python, so this process becomes the interpreter.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::call::seconds;
use super::options::{JsonFlag, StateFlag, ToolFlags};
use super::outcome::{Failure, Outcome};
use crate::protocol::Seconds;
use crate::{agents, providers};

const EXAMPLES: &str = "\
Examples:
  sidecall run
  sidecall run agents.yaml --tools tools.py --topic Lisbon

The model is reached with OPENAI_API_KEY and OPENAI_BASE_URL. For a role without `llm`, it is
named by OPENAI_MODEL_NAME, or else by MODEL_NAME.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The team and its tasks [default: agents.yaml]
    file: Option<PathBuf>,
    /// What {topic} becomes, in place of the file's topic
    #[arg(long, value_name = "TEXT")]
    topic: Option<String>,
    /// Stop a tool after this long, in place of each agent's tool_timeout
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    tool_timeout: Option<Seconds>,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    output: JsonFlag,
}

pub async fn run(args: Args) -> Outcome {
    let Some(file) = args.file.or_else(default_file) else {
        return Err(Failure::usage(
            "There is no agents.yaml here. Name one, or run `sidecall init`.",
        ));
    };
    let flags = args.tools.or_default_config();

    // Starting AutoGen takes seconds, so mistakes in the files are shown first, with their lines.
    let max_bytes = flags.load()?.limits.agents_file_bytes;
    let topic = args.topic.as_deref();
    let options = agents::Options { topic, tool_timeout: None, tools: None, max_bytes };
    let report = agents::check(agents::read(&file, max_bytes)?, &options);
    if report.errors().next().is_some() {
        return Err(Box::new(report).into());
    }

    let text = |path: PathBuf| {
        path.into_os_string().into_string().map_err(|path| {
            Failure::usage(format!("The path {} is not UTF-8. Rename it.", path.display()))
        })
    };
    let options = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "binary": text(std::env::current_exe()?)?,
        "file": text(file)?,
        "topic": args.topic,
        "toolTimeout": args.tool_timeout,
        "tools": flags.tools,
        "config": flags.config.map(text).transpose()?,
        "state": args.state.state,
        "json": args.output.json,
    });
    let python = providers::interpreter(flags.python);
    let script = providers::bootstrap("_runner.command");
    let error = Command::new(&python).args(["-c", &script, &options.to_string()]).exec();
    Err(Failure::usage(format!(
        "{} could not be started: {error}. Name a Python interpreter with --python.",
        python.display()
    )))
}

pub fn default_file() -> Option<PathBuf> {
    ["agents.yaml", "agents.yml"].map(PathBuf::from).into_iter().find(|path| path.exists())
}
