//! Playing transcript files, and with `--update` recording them.

use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::command::{absolute_program, split_command};
use super::files::TranscriptFile;
use crate::cli::error::CliError;
use crate::cli::options::ToolFlags;
use crate::rpc::Framing;
use crate::transcript::{
    self, Folder, Mismatch, Pass, PlayOptions, PlayOutcome, Stage, TestCommand, TraceEvent,
    Transcript,
};

/// How often an update may widen a recording. With the run that records and a last one that checks,
/// an update plays a transcript at most six times.
const MOST_WIDENINGS: usize = 4;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Framings {
    Lines,
    Headers,
    Both,
}

/// One transcript, played in one framing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub file: String,
    pub framing: &'static str,
    pub duration_ms: u64,
    /// Whether the file was rewritten.
    pub updated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Mismatch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<TraceEvent>>,
}

/// What the flags say about playing transcripts.
pub struct TranscriptRunner<'a> {
    /// The command to test. With `None`, it is this program's `serve`.
    pub server: Option<&'a str>,
    pub tools: &'a ToolFlags,
    pub framings: Framings,
    pub timeout: Duration,
    pub updates: bool,
    pub keeps_events: bool,
}

impl TranscriptRunner<'_> {
    /// `on_case` is called with each case as it ends.
    pub async fn play_all(
        &self,
        files: Vec<TranscriptFile>,
        on_case: impl Fn(&Case),
    ) -> Result<Vec<Case>, CliError> {
        let mut cases = Vec::new();
        for mut file in files {
            let framings = match (file.transcript.framing, self.framings) {
                (Some(own), _) => vec![own],
                (None, Framings::Lines) => vec![Framing::Lines],
                (None, Framings::Headers) => vec![Framing::Headers],
                (None, Framings::Both) => vec![Framing::Lines, Framing::Headers],
            };
            for (index, framing) in framings.into_iter().enumerate() {
                // A second framing only checks what the first has recorded.
                let pass = if self.updates && index == 0 { Pass::Record } else { Pass::Check };
                let options = PlayOptions { framing, timeout: self.timeout, pass };
                let case = self.case(&mut file, options).await?;
                on_case(&case);
                cases.push(case);
            }
        }
        Ok(cases)
    }

    async fn case(
        &self,
        file: &mut TranscriptFile,
        options: PlayOptions,
    ) -> Result<Case, CliError> {
        let started = Instant::now();
        let command = self.command(file)?;
        let mut played = play(&file.source.text, &file.transcript, &command, options).await?;
        let mut updated = false;
        if let Some(text) = played.updated {
            match widen(text, &file.folder, &command, options).await? {
                Widened::Passes { text, transcript } => {
                    file.rewrite(text, transcript)?;
                    updated = true;
                }
                Widened::Fails(failure) => {
                    let why = failure.message;
                    let message = format!("not updated, because the recording would fail: {why}");
                    played.failure = Some(Mismatch { message, ..failure });
                }
            }
        }
        Ok(Case {
            file: file.source.path.display().to_string(),
            framing: transcript::framing_name(options.framing),
            duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            updated,
            failure: played.failure,
            events: self.keeps_events.then_some(played.events),
        })
    }

    /// The server's command for one file. A file with a `serve` line names its own tools, and runs
    /// in its own folder.
    fn command(&self, file: &TranscriptFile) -> Result<TestCommand, CliError> {
        let (program, mut arguments) = match self.server {
            Some(command) => split_command("--server", command)?,
            None => (crate::sys::own_binary()?.into(), vec!["serve".into()]),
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
            arguments.extend(flag("--python", absolute_program(&python)?));
        }
        Ok(TestCommand { program, arguments, folder, env: file.transcript.env.clone() })
    }
}

fn flag(name: &str, value: impl Into<OsString>) -> [OsString; 2] {
    [name.into(), value.into()]
}

/// Plays a transcript once, with a state folder of its own.
async fn play(
    text: &str,
    transcript: &Transcript,
    command: &TestCommand,
    options: PlayOptions,
) -> Result<PlayOutcome, CliError> {
    let state = tempfile::Builder::new().prefix("sidecall-test-").tempdir()?;
    let played = transcript::play(text, transcript, command, state.path(), options).await;
    played.map_err(|error| CliError::cannot("start", Path::new(&command.program), &error))
}

/// What came of playing a recording again.
enum Widened {
    Passes { text: String, transcript: Transcript },
    Fails(Mismatch),
}

/// Plays a recording again, and widens what differs, until a run has passed it as it stands.
async fn widen(
    mut text: String,
    folder: &Folder,
    command: &TestCommand,
    options: PlayOptions,
) -> Result<Widened, CliError> {
    let mut widenings = 0;
    loop {
        let transcript = match transcript::parse(&text, folder, Stage::Complete) {
            Ok(transcript) => transcript,
            Err(mut problems) => {
                let problem = problems.swap_remove(0);
                let start = problem.span.unwrap_or(0..0).start;
                return Ok(Widened::Fails(Mismatch::from(problem.message).at(&text, start)));
            }
        };
        let pass = if widenings < MOST_WIDENINGS { Pass::Widen } else { Pass::Check };
        match play(&text, &transcript, command, PlayOptions { pass, ..options }).await? {
            PlayOutcome { failure: Some(failure), .. } => return Ok(Widened::Fails(failure)),
            PlayOutcome { updated: None, .. } => return Ok(Widened::Passes { text, transcript }),
            PlayOutcome { updated: Some(wider), .. } => text = wider,
        }
        widenings += 1;
    }
}
