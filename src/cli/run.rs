//! `sidecall run`. The team runs in Python, so this process becomes the interpreter.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::call::{NOBODY_CAN_ANSWER, seconds};
use super::options::{JsonFlag, ReplayFlag, StateFlag, ToolFlags};
use super::outcome::{Failure, Outcome};
use crate::executor::Recording;
use crate::protocol::Seconds;
use crate::{agents, providers};

/// Takes a database's URL to the runner, because anybody can read a command line.
const URL_VARIABLE: &str = "SIDECALL_RUN_STATE";

const EXAMPLES: &str = "\
Examples:
  sidecall run
  sidecall run agents.yaml --tools tools.py --topic Lisbon
  sidecall run --approval defer
  sidecall run --resume ID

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
    /// How to ask if a call needs approval. With wait, it is asked on the terminal, and denied
    /// without one. With defer, the run is stored and exits with status 3
    #[arg(long, value_name = "MODE", default_value = "wait", value_parser = ["wait", "external", "defer", "deny"])]
    approval: String,
    /// Let a role with allow_code_execution run the code that it writes, in a sandbox
    #[arg(long)]
    allow_code: bool,
    /// Go on with a run that has paused, from the files that it began with
    #[arg(long, value_name = "ID", conflicts_with_all = ["topic", "approval", "replay"])]
    resume: Option<String>,
    /// With --resume, go on even if the file's texts or the tools have changed
    #[arg(long, requires = "resume")]
    allow_changes: bool,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    state: StateFlag,
    #[command(flatten)]
    replay: ReplayFlag,
    #[command(flatten)]
    output: JsonFlag,
}

pub async fn run(args: Args) -> Outcome {
    let names_files = args.file.is_some() || args.tools.names_a_source();
    let (file, flags) = if args.resume.is_some() && !names_files {
        (None, args.tools)
    } else {
        let flags = args.tools.or_default_config();
        (Some(checked_file(args.file, &flags, args.topic.as_deref())?), flags)
    };
    let approval = match (&args.resume, &args.replay.replay) {
        (Some(_), _) => "defer",
        (_, Some(file)) => {
            Recording::read(file)?;
            // The records have the answers, so the run has no cause to pause.
            "deny"
        }
        _ => &args.approval,
    };
    let state = args.state.resolve()?;
    if !state.is_shared() && matches!(approval, "external" | "defer") {
        return Err(Failure::usage(NOBODY_CAN_ANSWER));
    }

    let text = |path: PathBuf| {
        path.into_os_string().into_string().map_err(|path| {
            Failure::usage(format!("The path {} is not UTF-8. Rename it.", path.display()))
        })
    };
    let options = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "binary": text(std::env::current_exe()?)?,
        "file": file.map(text).transpose()?,
        "approval": approval,
        "resume": args.resume,
        "replay": args.replay.replay.map(text).transpose()?,
        "allowChanges": args.allow_changes,
        "allowCode": args.allow_code,
        "python": flags.python.clone().map(text).transpose()?,
        "topic": args.topic,
        "toolTimeout": args.tool_timeout,
        "tools": flags.tools,
        "config": flags.config.map(text).transpose()?,
        "mcpConfig": flags.mcp_config.into_iter().map(text).collect::<Result<Vec<_>, _>>()?,
        "state": text(state.folder().map_or_else(|| state.to_string().into(), PathBuf::from))?,
        "json": args.output.json,
    });
    let python = providers::interpreter(flags.python);
    let script = providers::bootstrap("_runner.command");
    let mut command = Command::new(&python);
    command.args(["-c", &script, &options.to_string()]).env_remove(URL_VARIABLE);
    let error = command.envs(state.url_with_password().map(|url| (URL_VARIABLE, url))).exec();
    Err(Failure::usage(format!(
        "{} could not be started: {error}. Name a Python interpreter with --python.",
        python.display()
    )))
}

/// Starting AutoGen takes seconds, so mistakes in the files are shown first, with their lines.
fn checked_file(
    file: Option<PathBuf>,
    flags: &ToolFlags,
    topic: Option<&str>,
) -> Result<PathBuf, Failure> {
    let Some(file) = file.or_else(default_file) else {
        return Err(Failure::usage(
            "There is no agents.yaml here. Name one, or run `sidecall init`.",
        ));
    };
    let max_bytes = flags.load()?.limits.agents_file_bytes;
    let options =
        agents::Options { topic, tool_timeout: None, tools: None, allow_code: true, max_bytes };
    let report = agents::check(agents::read(&file, max_bytes)?, &options);
    if report.errors().next().is_some() {
        return Err(Box::new(report).into());
    }
    Ok(file)
}

pub fn default_file() -> Option<PathBuf> {
    ["agents.yaml", "agents.yml"].map(PathBuf::from).into_iter().find(|path| path.exists())
}
