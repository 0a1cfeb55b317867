//! `sidecall test`.

mod files;
mod junit;
mod report;
mod worker;

use std::ffi::OsString;
use std::path::{Path, PathBuf, absolute};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use self::files::File;
use self::junit::Entry;
use self::worker::{NamedCall, Plan};
use super::options::{JsonFlag, ToolFlags};
use super::outcome::{Failure, Outcome};
use crate::protocol::{ErrorKind, Seconds};
use crate::rpc::Framing;
use crate::sys;
use crate::transcript::{
    self, Case, Folder, Launch, Mismatch, Mode, Pass, Played, Stage, Transcript,
};

/// How often an update widens a recording. With the first run and the last, it plays six at most.
const MOST_WIDENINGS: usize = 4;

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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Framings {
    Lines,
    Headers,
    Both,
}

fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds > 0.0).and_then(Seconds::new);
    seconds.map(|seconds| seconds.0).ok_or("expected a number of seconds above 0")
}

pub async fn run(args: Args) -> Outcome {
    let interrupted = sys::termination(true)?;
    let tested = async {
        match &args.worker {
            Some(command) => args.test_worker(command).await,
            None => args.test_transcripts().await,
        }
    };
    let has_failed = tokio::select! {
        entries = tested => entries?.iter().any(Entry::has_failed),
        () = interrupted => {
            return Err(ErrorKind::Cancelled { stopped: true }.error("Interrupted.").into());
        }
    };
    Ok(ExitCode::from(u8::from(has_failed)))
}

impl Args {
    async fn test_worker(&self, command: &str) -> Result<Vec<Entry>, Failure> {
        let (program, arguments) = split_command("--worker", command)?;
        let plan = Plan {
            launch: Launch {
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
            if !self.output.json {
                report::check(check);
            }
        };
        let checks = worker::check(plan, show).await?;
        let entries: Vec<_> = checks.iter().map(|check| Entry::of_check(command, check)).collect();
        self.write_junit(&entries)?;
        report::summary_of_checks(&checks, self.output);
        Ok(entries)
    }

    async fn test_transcripts(&self) -> Result<Vec<Entry>, Failure> {
        let stage = if self.update { Stage::ToBeRecorded } else { Stage::Complete };
        let cases = self.play_all(files::load(&self.paths, stage)?).await?;
        let entries: Vec<_> = cases.iter().map(Entry::of_case).collect();
        self.write_junit(&entries)?;
        report::summary_of_cases(&cases, self.output);
        Ok(entries)
    }

    fn write_junit(&self, entries: &[Entry]) -> Result<(), Failure> {
        let Some(path) = &self.junit else { return Ok(()) };
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| std::fs::write(path, junit::junit(entries)));
        written.map_err(|error| files::cannot("write", path, &error))
    }

    async fn play_all(&self, files: Vec<File>) -> Result<Vec<Case>, Failure> {
        let mut cases = Vec::new();
        for mut file in files {
            let framings = match (file.transcript.framing, self.framing) {
                (Some(own), _) => vec![own],
                (None, Framings::Lines) => vec![Framing::Lines],
                (None, Framings::Headers) => vec![Framing::Headers],
                (None, Framings::Both) => vec![Framing::Lines, Framing::Headers],
            };
            for (index, framing) in framings.into_iter().enumerate() {
                let pass = if self.update && index == 0 { Pass::Record } else { Pass::Check };
                let case = self.case(&mut file, Mode { framing, timeout: self.timeout, pass });
                let case = case.await?;
                if !self.output.json {
                    report::case(&case);
                }
                cases.push(case);
            }
        }
        Ok(cases)
    }

    async fn case(&self, file: &mut File, mode: Mode) -> Result<Case, Failure> {
        let (started, launch) = (Instant::now(), self.launch(file)?);
        let mut played = play(&file.source.text, &file.transcript, &launch, mode).await?;
        let mut updated = false;
        if let Some(text) = played.updated.take() {
            match widen(text, &file.folder, &launch, mode).await? {
                Ok((text, transcript)) => {
                    file.rewrite(text, transcript)?;
                    updated = true;
                }
                Err(failure) => {
                    let why = failure.message;
                    let message = format!("not updated, because the recording would fail: {why}");
                    played.failure = Some(Mismatch { message, ..failure });
                }
            }
        }
        Ok(Case {
            file: file.source.path.display().to_string(),
            framing: transcript::framing_name(mode.framing),
            duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            updated,
            failure: played.failure,
            events: self.verbose.then_some(played.events),
        })
    }

    /// A file with a `serve` line names its own tools, and runs in its own folder.
    fn launch(&self, file: &File) -> Result<Launch, Failure> {
        let (program, mut arguments) = match &self.server {
            Some(command) => split_command("--server", command)?,
            None => (std::env::current_exe()?.into(), vec!["serve".into()]),
        };
        let mut folder = std::env::current_dir()?;
        let ToolFlags { tools, config, mcp_config, python } = match self.server {
            Some(_) => self.tools.clone(),
            None => self.tools.clone().or_default_config(),
        };
        if let Some(flags) = &file.transcript.flags {
            arguments.extend(flags.iter().map(OsString::from));
            folder.push(&file.source.path);
            folder.pop();
        } else {
            arguments.extend(tools.into_iter().flat_map(|tools| flag("--tools", tools)));
            arguments.extend(config.into_iter().flat_map(|path| flag("--config", path)));
            arguments.extend(mcp_config.into_iter().flat_map(|path| flag("--mcp-config", path)));
        }
        if let Some(python) = python {
            arguments.extend(flag("--python", program_path(&python)?));
        }
        Ok(Launch { program, arguments, folder, env: file.transcript.env.clone() })
    }
}

/// The program and its arguments. Paths are made absolute, because it may run in another folder.
fn split_command(flag: &str, command: &str) -> Result<(OsString, Vec<OsString>), Failure> {
    let words = shlex::split(command).unwrap_or_default();
    let Some((program, arguments)) = words.split_first() else {
        return Err(Failure::usage(format!("{flag} takes a command, with balanced quotes.")));
    };
    let argument = |word: &String| match absolute(word) {
        Ok(path) if word.contains(['.', '/']) && path.is_file() => path.into_os_string(),
        _ => word.into(),
    };
    Ok((program_path(Path::new(program))?, arguments.iter().map(argument).collect()))
}

fn flag(name: &str, value: impl Into<OsString>) -> [OsString; 2] {
    [name.into(), value.into()]
}

/// A bare name is left to be looked up in `PATH`.
fn program_path(program: &Path) -> std::io::Result<OsString> {
    Ok(if program.components().count() > 1 { absolute(program)?.into() } else { program.into() })
}

async fn play(
    text: &str,
    transcript: &Transcript,
    launch: &Launch,
    mode: Mode,
) -> Result<Played, Failure> {
    let state = tempfile::Builder::new().prefix("sidecall-test-").tempdir()?;
    let played = transcript::play(text, transcript, launch, state.path(), mode).await;
    played.map_err(|error| files::cannot("start", Path::new(&launch.program), &error))
}

/// Plays a recording again, and widens what differs, until a run has passed it as it stands.
async fn widen(
    mut text: String,
    folder: &Folder,
    launch: &Launch,
    mode: Mode,
) -> Result<Result<(String, Transcript), Mismatch>, Failure> {
    let mut widenings = 0;
    loop {
        let transcript = match transcript::parse(&text, folder, Stage::Complete) {
            Ok(transcript) => transcript,
            Err(mut problems) => {
                let problem = problems.swap_remove(0);
                let start = problem.span.unwrap_or(0..0).start;
                return Ok(Err(Mismatch::from(problem.message).at(&text, start)));
            }
        };
        let pass = if widenings < MOST_WIDENINGS { Pass::Widen } else { Pass::Check };
        match play(&text, &transcript, launch, Mode { pass, ..mode }).await? {
            Played { failure: Some(failure), .. } => return Ok(Err(failure)),
            Played { updated: None, .. } => return Ok(Ok((text, transcript))),
            Played { updated: Some(wider), .. } => text = wider,
        }
        widenings += 1;
    }
}
