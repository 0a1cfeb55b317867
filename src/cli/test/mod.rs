//! `sidecall test`: playing transcripts against a server, or checking a worker.

mod command;
mod files;
mod junit;
mod report;
mod transcripts;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use self::command::split_command;
use self::junit::JunitCase;
use self::transcripts::{Framings, TranscriptRunner};
use self::worker::{KitOptions, NamedCall};
use super::error::{CliError, CliResult};
use super::interrupt::unless_interrupted;
use super::options::{JsonFlag, ToolFlags};
use super::output::OutputFormat;
use crate::protocol::Seconds;
use crate::transcript::{Stage, TestCommand};

const EXAMPLES: &str = r#"Examples:
  sidecall test tests/ --junit report.xml
  sidecall test add.rpc --tools tools.py --update
  sidecall test protocol/conformance --framing both --server './my-server --stdio'
  sidecall test --worker 'perl worker.pl' --call 'add {"a": 1, "b": 2}'

A transcript:
  --> {"id": 1, "method": "tools/call", "params": {"name": "add", "arguments": {"a": 1, "b": 2}}}
  <-- {"id": 1, "result": {"value": 3}}"#;

const NOT_FOR_WORKERS: [&str; 8] =
    ["paths", "update", "server", "framing", "tools", "config", "mcp_config", "python"];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Transcripts, or folders to search for *.rpc
    #[arg(required_unless_present = "worker", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Record the server's answers in the transcripts
    #[arg(long)]
    update: bool,
    /// The command to test in place of `sidecall serve`. The server's flags are added to it
    #[arg(long, value_name = "CMD")]
    server: Option<String>,
    /// Check a worker against the protocol, in place of playing transcripts
    #[arg(long, value_name = "CMD", conflicts_with_all = NOT_FOR_WORKERS)]
    worker: Option<String>,
    /// With --worker: run a tool once, as in 'add {"a": 1}'; may be repeated
    #[arg(long, value_name = "CALL", requires = "worker", conflicts_with = "paths")]
    call: Vec<NamedCall>,
    /// With --worker: call a tool that it lacks. One that ignores the name would run its own
    #[arg(long, requires = "worker", conflicts_with = "paths")]
    call_unknown: bool,
    /// The framing of transcripts that name none
    #[arg(long, value_enum, default_value = "lines")]
    framing: Framings,
    /// How long each step may take, in transcripts that do not say; or a worker's loading and calls
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = positive_seconds)]
    timeout: Duration,
    /// Write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Show every message
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    output: JsonFlag,
}

fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds > 0.0).and_then(Seconds::new);
    seconds.map(|seconds| seconds.0).ok_or("expected a number of seconds above 0")
}

pub async fn run(args: Args) -> CliResult {
    let junit_cases = match &args.worker {
        Some(command) => unless_interrupted(args.test_worker(command)).await??,
        None => unless_interrupted(args.test_transcripts()).await??,
    };
    Ok(if junit_cases.iter().any(JunitCase::has_failed) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

impl Args {
    async fn test_worker(&self, command: &str) -> Result<Vec<JunitCase>, CliError> {
        let (program, arguments) = split_command("--worker", command)?;
        let options = KitOptions {
            command: TestCommand {
                program,
                arguments,
                folder: std::env::current_dir()?,
                env: Vec::new(),
            },
            timeout: self.timeout,
            calls: &self.call,
            calls_unknown_tool: self.call_unknown,
            keeps_events: self.verbose,
        };
        let show = |check: &_| {
            if self.output.format() == OutputFormat::Text {
                report::check(check);
            }
        };
        let checks = worker::check(options, show).await?;
        let junit_cases: Vec<_> =
            checks.iter().map(|check| JunitCase::of_check(command, check)).collect();
        self.write_junit(&junit_cases)?;
        report::summary_of_checks(&checks, self.output.format());
        Ok(junit_cases)
    }

    async fn test_transcripts(&self) -> Result<Vec<JunitCase>, CliError> {
        let stage = if self.update { Stage::ToBeRecorded } else { Stage::Complete };
        let runner = TranscriptRunner {
            server: self.server.as_deref(),
            tools: &self.tools,
            framings: self.framing,
            timeout: self.timeout,
            updates: self.update,
            keeps_events: self.verbose,
        };
        let show = |case: &_| {
            if self.output.format() == OutputFormat::Text {
                report::case(case);
            }
        };
        let cases = runner.play_all(files::load(&self.paths, stage)?, show).await?;
        let junit_cases: Vec<_> = cases.iter().map(JunitCase::of_case).collect();
        self.write_junit(&junit_cases)?;
        report::summary_of_cases(&cases, self.output.format());
        Ok(junit_cases)
    }

    fn write_junit(&self, junit_cases: &[JunitCase]) -> Result<(), CliError> {
        let Some(path) = &self.junit else { return Ok(()) };
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| std::fs::write(path, junit::junit(junit_cases)));
        written.map_err(|error| CliError::cannot("write", path, &error))
    }
}
