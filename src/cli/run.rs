//! `sidecall run`. The team runs in Python, so this process becomes the interpreter.
//!
//! Python then starts a sidecar, which reads the files. They are first read here too, only to check
//! them: an error here has its place in the file, and one from Python says that the sidecar failed.

use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::error::{CliError, CliResult};
use super::options::{
    APPROVAL_MODES, JsonFlag, NOBODY_CAN_ANSWER, ReplayFlag, StateFlag, ToolFlags,
    default_agents_file, seconds,
};
use super::output::OutputFormat;
use crate::executor::Recording;
use crate::protocol::Seconds;
use crate::{agents, providers};

/// The variable in which the runner gets a database's URL, because anybody can read a command line.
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
    #[arg(long, value_name = "MODE", default_value = "wait", value_parser = APPROVAL_MODES)]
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

pub async fn run(args: Args) -> CliResult {
    for path in args.tools.config.iter().chain(&args.tools.mcp_config).chain(&args.replay.replay) {
        refuse_pipe(path)?;
    }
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
        return Err(CliError::usage(NOBODY_CAN_ANSWER));
    }

    let text = |path: PathBuf| {
        path.into_os_string().into_string().map_err(|path| {
            CliError::usage(format!("The path {} is not UTF-8. Rename it.", path.display()))
        })
    };
    let options = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "binary": text(crate::sys::own_binary()?)?,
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
        "json": args.output.format() == OutputFormat::Json,
    });
    let python = providers::interpreter(flags.python);
    let script = providers::bootstrap("_runner.command");
    let mut command = Command::new(&python);
    command.args(["-c", &script, &options.to_string()]).env_remove(URL_VARIABLE);
    let error = command.envs(state.url_with_password().map(|url| (URL_VARIABLE, url))).exec();
    Err(CliError::usage(format!(
        "{} could not be started: {error}. Name a Python interpreter with --python.",
        python.display()
    )))
}

/// Starting AutoGen takes seconds, so mistakes in the files are shown first, with their lines.
fn checked_file(
    file: Option<PathBuf>,
    flags: &ToolFlags,
    topic: Option<&str>,
) -> Result<PathBuf, CliError> {
    let Some(file) = file.or_else(default_agents_file) else {
        return Err(CliError::usage(
            "There is no agents.yaml here. Name one, or run `sidecall init`.",
        ));
    };
    let max_bytes = flags.load()?.limits.agents_file_bytes;
    let options =
        agents::PlanOptions { topic, tool_timeout: None, tools: None, allow_code: true, max_bytes };
    let report = agents::check(agents::read(&file, max_bytes)?, &options);
    if report.errors().next().is_some() {
        return Err(Box::new(report).into());
    }
    Ok(file)
}

/// Reading a pipe here would leave nothing in it for the sidecar.
fn refuse_pipe(path: &Path) -> Result<(), CliError> {
    if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
        return Err(CliError::usage(format!(
            "{} is a pipe, which can be read only once. `sidecall run` needs a file.",
            path.display()
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct RunCommandLine {
        #[command(flatten)]
        args: Args,
    }

    #[tokio::test]
    async fn a_pipe_is_refused_before_it_is_read() {
        let (reader, _) = std::io::pipe().unwrap();
        let pipe = format!("/dev/fd/{}", reader.as_raw_fd());
        for flag in ["--replay", "--config", "--mcp-config"] {
            let args = RunCommandLine::parse_from(["run", "missing.yaml", flag, &pipe]).args;
            let error = run(args).await.unwrap_err().into_error();
            assert!(error.message.contains("is a pipe"), "{flag}: {}", error.message);
        }
    }
}
