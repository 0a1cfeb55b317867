//! `sidecall test`.

mod files;
mod report;

use std::ffi::OsString;
use std::path::{Path, PathBuf, absolute};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use self::files::File;
use super::options::{JsonFlag, ToolFlags};
use super::outcome::{Failure, Outcome};
use crate::protocol::{ErrorKind, Seconds};
use crate::rpc::Framing;
use crate::sys;
use crate::transcript::{self, Case, Launch, Mismatch, Mode, Played, Transcript};

const EXAMPLES: &str = r#"Examples:
  sidecall test tests/ --junit report.xml
  sidecall test add.rpc --tools tools.py --update
  sidecall test protocol/conformance --framing both --server './my-server --stdio'

A transcript:
  --> {"id": 1, "method": "tools/call", "params": {"name": "add", "arguments": {"a": 1, "b": 2}}}
  <-- {"id": 1, "result": {"value": 3}}"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Transcripts, or folders to search for *.rpc
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Record the server's answers in the transcripts
    #[arg(long)]
    update: bool,
    /// The command to test in place of `sidecall serve`. The server's flags are added to it
    #[arg(long, value_name = "CMD")]
    server: Option<String>,
    /// The framing of transcripts that name none
    #[arg(long, value_enum, default_value = "lines")]
    framing: Framings,
    /// How long each step may take, in transcripts that do not say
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
    let files = files::load(&args.paths)?;
    let cases = tokio::select! {
        cases = args.play_all(files) => cases?,
        () = interrupted => {
            return Err(ErrorKind::Cancelled { stopped: true }.error("Interrupted.").into());
        }
    };
    if let Some(path) = &args.junit {
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| std::fs::write(path, transcript::junit(&cases)));
        written.map_err(|error| files::cannot("write", path, &error))?;
    }
    report::summary(&cases, args.output.json);
    Ok(ExitCode::from(u8::from(cases.iter().any(|case| case.failure.is_some()))))
}

impl Args {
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
                let update = self.update && index == 0;
                let case = self.case(&mut file, Mode { framing, timeout: self.timeout, update });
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
            match replay(&text, &launch, mode).await? {
                Ok(transcript) => {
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
        let (program, mut arguments) = self.command()?;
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

    /// Paths are made absolute, because the server may run in another folder.
    fn command(&self) -> Result<(OsString, Vec<OsString>), Failure> {
        let Some(command) = &self.server else {
            return Ok((std::env::current_exe()?.into(), vec!["serve".into()]));
        };
        let words = shlex::split(command).unwrap_or_default();
        let Some((program, arguments)) = words.split_first() else {
            return Err(Failure::usage("--server takes a command, with balanced quotes."));
        };
        let argument = |word: &String| match absolute(word) {
            Ok(path) if word.contains(['.', '/']) && path.is_file() => path.into_os_string(),
            _ => word.into(),
        };
        Ok((program_path(Path::new(program))?, arguments.iter().map(argument).collect()))
    }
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

/// A recording is kept only if it passes, so a value that changes on every run is noticed now.
async fn replay(
    text: &str,
    launch: &Launch,
    mode: Mode,
) -> Result<Result<Transcript, Mismatch>, Failure> {
    Ok(match transcript::parse(text) {
        Ok(transcript) => {
            let played = play(text, &transcript, launch, Mode { update: false, ..mode }).await?;
            played.failure.map_or(Ok(transcript), Err)
        }
        Err(mut problems) => {
            let problem = problems.swap_remove(0);
            Err(Mismatch::from(problem.message).at(text, problem.span.unwrap_or(0..0).start))
        }
    })
}
