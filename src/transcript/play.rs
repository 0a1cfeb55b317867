//! Playing a transcript's steps against a server, until the first that fails.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use globset::Glob;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;
use tokio::time::{Instant, timeout, timeout_at};

use super::connection::{TraceEvent, TranscriptConnection, quote};
use super::edits::{Edits, NameUse};
use super::folder::Folder;
use super::pairing::Pairing;
use super::parse::{Directive, Transcript, TranscriptStep};
use super::pattern::{Captures, bad_regex, fill, matches_message, names};
use super::record::{Correction, PatternWriter, is_about};
use super::requests::{answer_id, is_cancel, parts, request_id};
use super::server::{TestCommand, TestedProcess};
use crate::rpc::Framing;

/// The most messages that one update adds, so that a server which never stops cannot fill the disk.
const MOST_RECORDED: usize = 10_000;
const DID_NOT_EXIT: &str = "the server did not exit";

#[derive(Clone, Copy)]
pub struct PlayOptions {
    pub framing: Framing,
    /// How long each step may take.
    pub timeout: Duration,
    pub pass: Pass,
}

/// What is done about a message that the transcript does not expect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// The message fails the transcript.
    Check,
    /// The message is written down. The first run of an update does this.
    Record,
    /// Its expectation is widened to match it too. The later runs of an update do this.
    Widen,
}

pub struct PlayOutcome {
    pub failure: Option<Mismatch>,
    pub events: Vec<TraceEvent>,
    /// The corrected text, if an update changed anything.
    pub updated: Option<String>,
}

/// Where and how the server departed from the transcript.
#[derive(Debug, Default, Serialize)]
pub struct Mismatch {
    /// Counts from 1.
    pub line: usize,
    /// The text of that line.
    pub step: String,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    /// The end of the server's stderr.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

impl Mismatch {
    /// Places the mismatch at the step that starts at the byte `offset` of `text`.
    pub fn at(self, text: &str, offset: usize) -> Self {
        let (before, after) = text.split_at(offset);
        let step = quote(after.lines().next().unwrap_or_default());
        Self { line: before.matches('\n').count() + 1, step, ..self }
    }
}

impl From<String> for Mismatch {
    fn from(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

type StepResult<T = ()> = Result<T, Mismatch>;

/// `transcript` is the parsed `text`. `state` is the server's state folder.
pub async fn play(
    text: &str,
    transcript: &Transcript,
    command: &TestCommand,
    state: &Path,
    options: PlayOptions,
) -> std::io::Result<PlayOutcome> {
    let connection =
        TranscriptConnection::new(TestedProcess::start(command, state)?, options.framing);
    let Transcript { steps, folder, .. } = transcript;
    let mut player = Player {
        text,
        steps,
        folder,
        command,
        state,
        options,
        connection,
        captures: Captures::new(),
        edits: Edits::default(),
        unscripted: HashSet::new(),
        recording_since: Instant::now(),
        blamed: 0,
    };
    let result = player.run().await;
    player.connection.server.stop().await;
    let events = player.connection.events;
    Ok(match result {
        Ok(()) => PlayOutcome { failure: None, events, updated: player.edits.apply(text, folder) },
        Err(failure) => {
            let failure = failure.at(text, steps[player.blamed].span.start);
            let stderr = player.connection.server.stderr().await;
            PlayOutcome { failure: Some(Mismatch { stderr, ..failure }), events, updated: None }
        }
    })
}

struct Player<'a> {
    text: &'a str,
    steps: &'a [TranscriptStep],
    folder: &'a Folder,
    command: &'a TestCommand,
    state: &'a Path,
    options: PlayOptions,
    connection: TranscriptConnection,
    captures: Captures,
    edits: Edits,
    /// In an update: the ids of the requests whose answers the transcript does not mention.
    unscripted: HashSet<String>,
    /// When the wait for the next message to record began. An ignored message does not prolong it.
    recording_since: Instant,
    /// The index of the step at which a failure would be reported.
    blamed: usize,
}

impl Player<'_> {
    async fn run(&mut self) -> StepResult {
        let steps = self.steps;
        let mut next = 0;
        let mut has_exited = false;
        while let Some(step) = steps.get(next) {
            // Neighbouring expectations whose order is free are performed together.
            let count = steps[next..].iter().take_while(|it| self.is_unordered(it)).count().max(1);
            let to_record = match &step.directive {
                Directive::Send(sent) if self.options.pass == Pass::Record => Some(sent),
                _ => None,
            };
            self.blamed = next;
            self.recording_since = Instant::now();
            if let Some(sent) = to_record {
                self.record_captures(sent, next).await?;
            }
            match timeout(self.time_limit(count), self.perform(next, count)).await {
                Ok(result) => result?,
                Err(_) => return Err(self.timed_out(what_is_late(&step.directive))),
            }
            if let Some(sent) = to_record {
                self.record_answers(sent, next).await?;
            }
            match step.directive {
                Directive::Exit(_) => has_exited = true,
                Directive::Restart => has_exited = false,
                _ => {}
            }
            next += count;
        }
        self.blamed = steps.len() - 1;
        if has_exited {
            return Ok(());
        }
        self.finish().await.map_err(|failure| Mismatch {
            message: format!("after the last step, {}", failure.message),
            ..failure
        })
    }

    /// How long `count` steps may take that are performed together.
    fn time_limit(&self, count: usize) -> Duration {
        match self.options.pass {
            // Widening also groups ordered steps, each of which has its own time in other passes.
            Pass::Widen => {
                self.options.timeout.saturating_mul(count.try_into().unwrap_or(u32::MAX))
            }
            Pass::Check | Pass::Record => self.options.timeout,
        }
    }

    fn timed_out(&self, what: &str) -> Mismatch {
        format!("{what} within {} s", self.options.timeout.as_secs_f64()).into()
    }

    fn is_unordered(&self, step: &TranscriptStep) -> bool {
        match step.directive {
            Directive::ExpectUnordered(_) => true,
            // A recording's order may turn out to vary, so widening leaves it free.
            Directive::Expect(_) => self.options.pass == Pass::Widen,
            _ => false,
        }
    }

    /// The ending of a transcript without an `exit`: once its input is closed, the server must
    /// answer every request and exit with 0.
    async fn finish(&mut self) -> StepResult {
        self.connection.server.close_input();
        let status = match timeout(self.options.timeout, self.exit_status(self.steps.len())).await {
            Ok(status) => status?,
            Err(_) => return Err(self.timed_out(DID_NOT_EXIT)),
        };
        if status != "0" {
            return Err(format!("the server exited with {status}, not 0").into());
        }
        let unanswered = self.connection.requests.unanswered().join(", ");
        if !unanswered.is_empty() {
            let message = format!("the server exited with requests unanswered: id {unanswered}");
            return Err(message.into());
        }
        Ok(())
    }

    /// Performs the step at `index`, or the `count` expectations that start there.
    async fn perform(&mut self, index: usize, count: usize) -> StepResult {
        let TranscriptStep { directive, span } = &self.steps[index];
        if directive.expected().is_none() && !matches!(directive, Directive::Send(_)) {
            self.connection
                .log(span.len(), || TraceEvent::Step(self.text[span.clone()].to_owned()));
        }
        match directive {
            Directive::Send(message) => self.connection.send(fill(message, &self.captures)).await?,
            Directive::Expect(_) | Directive::ExpectUnordered(_) => {
                self.expect(index, count).await?
            }
            Directive::Frame(text) => {
                self.connection
                    .send_bytes(&self.options.framing.frame(text.clone().into_bytes()))
                    .await?;
            }
            Directive::Raw(bytes) => self.connection.send_bytes(bytes).await?,
            Directive::Ignore(globs) => {
                self.connection.ignored.extend(globs.iter().map(Glob::compile_matcher))
            }
            Directive::Timeout(limit) => self.options.timeout = *limit,
            Directive::CloseInput => self.connection.server.close_input(),
            Directive::CloseOutput => self.connection.server.close_output().await,
            Directive::Signal(name) => self.connection.server.signal(name),
            Directive::Exit(wanted) => {
                let status = self.exit_status(index).await?;
                if status != *wanted {
                    return Err(format!("the server exited with {status}, not {wanted}").into());
                }
            }
            Directive::Stderr(wanted) => {
                if !self.connection.server.stderr().await.contains(wanted) {
                    return Err("the server's stderr does not hold this text".to_owned().into());
                }
            }
            Directive::Restart => {
                let server = TestedProcess::start(self.command, self.state);
                self.connection
                    .restart(server.map_err(|error| format!("it did not start: {error}"))?);
            }
        }
        Ok(())
    }

    /// Waits for the server to exit. A message meanwhile is unexpected at the step `index`.
    async fn exit_status(&mut self, index: usize) -> StepResult<String> {
        while let Some(message) = self.connection.receive().await? {
            self.unexpected(&message, index)?;
        }
        Ok(self.connection.server.exited().await.map_err(|error| error.to_string())?)
    }

    /// Reads messages until each of the `count` expectations from `first` on has one.
    async fn expect(&mut self, first: usize, count: usize) -> StepResult {
        let steps = &self.steps[first..first + count];
        let mut patterns: Vec<_> =
            steps.iter().filter_map(|step| step.directive.expected().cloned()).collect();
        let (mut pairing, mut messages) = (Pairing::new(count), Vec::new());
        while messages.len() < count {
            self.blamed = first + pairing.free().next().unwrap_or_default();
            let Some(message) = self.connection.receive().await? else {
                let status =
                    self.connection.server.exited().await.map_err(|error| error.to_string())?;
                return Err(format!("the server exited with {status} before it sent this").into());
            };
            messages.push(message);
            let newest = messages.len() - 1;
            loop {
                let fits = |pattern: usize, message: usize| {
                    let mut captures = self.captures.clone();
                    matches_message(&patterns[pattern], &messages[message], &mut captures)
                };
                if pairing.place(newest, &fits) {
                    break;
                }
                // The message fits no expectation. One may be meant for it, and be wrong.
                let message = &messages[newest];
                let meant =
                    pairing.free().find(|&p| is_about(&patterns[p], message, &self.captures));
                let Some(meant) = meant else {
                    self.unexpected(message, first)?;
                    messages.pop();
                    break;
                };
                self.blamed = first + meant;
                patterns[meant] = self.correct(&patterns[meant], message)?;
            }
        }
        // So far each pair has matched on its own. Now they capture, and must agree on each name.
        for (pattern, message) in pairing.pairs() {
            self.blamed = first + pattern;
            if !matches_message(&patterns[pattern], &messages[message], &mut self.captures) {
                return Err(self.difference(&patterns[pattern], &messages[message]));
            }
        }
        self.make_unordered(steps, &pairing);
        Ok(())
    }

    /// Turns `<--` into `<~~` from the first step whose message came out of turn to the last.
    fn make_unordered(&mut self, steps: &[TranscriptStep], pairing: &Pairing) {
        let moved: Vec<_> = pairing.pairs().filter(|(step, message)| step != message).collect();
        let (Some((first, _)), Some((last, _))) = (moved.first(), moved.last()) else { return };
        for step in &steps[*first..=*last] {
            if matches!(step.directive, Directive::Expect(_)) {
                self.edits.make_unordered(&step.span);
            }
        }
    }

    fn writer(&self, correction: Correction) -> PatternWriter<'_> {
        PatternWriter { correction, folder: self.folder, captures: self.captures.clone() }
    }

    /// Deals with a message that differs from the current step. In an update, gives its new
    /// pattern.
    fn correct(&mut self, pattern: &Value, message: &Value) -> StepResult<Value> {
        let correction = match self.options.pass {
            Pass::Check => return Err(self.difference(pattern, message)),
            Pass::Record => Correction::Recorded,
            Pass::Widen => Correction::Widened,
        };
        let corrected = self.writer(correction).corrected(pattern, message);
        if !matches_message(&corrected, message, &mut self.captures.clone()) {
            return Err(self.difference(pattern, message));
        }
        self.edits.correct(self.steps[self.blamed].span.clone(), corrected.clone());
        Ok(corrected)
    }

    /// The mismatch, with a diff. Members that the pattern leaves out are left out of the diff too.
    fn difference(&self, pattern: &Value, message: &Value) -> Mismatch {
        let received = self.writer(Correction::Verbatim).corrected(pattern, message);
        let [expected, received] =
            [pattern, &received].map(|side| format!("{:#}\n", fill(side, &self.captures)));
        let diff = TextDiff::from_lines(expected.as_str(), received.as_str());
        let diff = diff.unified_diff().context_radius(5).header("expected", "received").to_string();
        let message = match bad_regex(pattern).map(|error| error.to_string()) {
            // The lines before the last only quote the expression.
            Some(error) => format!(
                "a $regex is not valid: {}",
                error.lines().last().unwrap_or_default().trim_start_matches("error: ")
            ),
            None => "the message differs".to_owned(),
        };
        Mismatch { diff, ..message.into() }
    }

    /// Deals with a message that no step is about. A recording puts it before the step `index`.
    fn unexpected(&mut self, message: &Value, index: usize) -> StepResult {
        let records = self.options.pass == Pass::Record && self.edits.added_count() < MOST_RECORDED;
        if !records || index == 0 {
            let message = quote(&message.to_string());
            return Err(format!("an unexpected message came: {message}").into());
        }
        let pattern = self.writer(Correction::Recorded).expectation(message);
        self.edits.add(self.steps[index - 1].span.end, message.clone(), pattern);
        Ok(())
    }

    /// Before the send at `index`: records messages until each name that it uses is captured.
    async fn record_captures(&mut self, sent: &Value, index: usize) -> StepResult {
        for (name, key) in names("", sent) {
            let is_answer_id =
                key == "id" && answer_id(sent).is_some() && sent["id"] == format!("${name}");
            let used = if is_answer_id { NameUse::AnswerId } else { NameUse::Member(key) };
            while !self.captures.contains_key(name) {
                if let Some(value) = self.edits.capture(name, &used, &self.captures) {
                    self.captures.insert(name.to_owned(), value);
                    continue;
                }
                let may_come = self.connection.requests.awaits_server(|_| true);
                if !may_come || !self.record_next(index).await? {
                    let help = "name it after the key that has its value, as in $invocationId";
                    return Err(format!("nothing has captured ${name}: {help}").into());
                }
            }
        }
        Ok(())
    }

    /// After the send at `index`, waits for the answers that the transcript does not mention, or
    /// until the server needs the host.
    async fn record_answers(&mut self, sent: &Value, index: usize) -> StepResult {
        let later = &self.steps[index + 1..];

        let ids = parts(sent).iter().filter_map(request_id);
        self.unscripted.extend(ids.filter(|id| !expects_answer(later, id)));

        // Answers are awaited only before another send, or at the end. Any other step either reads
        // what comes, or is meant to happen while the call runs.
        match later.first().map(|step| &step.directive) {
            None => {}
            Some(Directive::Send(next)) if !is_cancel(next) => {}
            Some(_) => return Ok(()),
        }
        while self.connection.requests.awaits_server(|id| self.unscripted.contains(id)) {
            if !self.record_next(index + 1).await? {
                break;
            }
        }
        Ok(())
    }

    /// Puts the next message before the step `index`. False at the end of the output.
    async fn record_next(&mut self, index: usize) -> StepResult<bool> {
        let deadline = self.recording_since + self.options.timeout;
        let Ok(received) = timeout_at(deadline, self.connection.receive_any()).await else {
            return Err(self.timed_out("no answer came"));
        };
        let Some(message) = received? else { return Ok(false) };
        if !self.connection.is_ignored(&message) {
            self.unexpected(&message, index)?;
            self.recording_since = Instant::now();
        }
        Ok(true)
    }
}

/// Whether one of `steps` expects the answer to the request `id`, before that id is used again.
fn expects_answer(steps: &[TranscriptStep], id: &str) -> bool {
    for step in steps {
        if let Directive::Send(sent) = &step.directive
            && request_id(sent).as_deref() == Some(id)
        {
            return false;
        }
        let mut expected = step.directive.expected().into_iter().flat_map(parts);
        if expected.any(|message| answer_id(message).as_deref() == Some(id)) {
            return true;
        }
    }
    false
}

fn what_is_late(directive: &Directive) -> &'static str {
    match directive {
        Directive::Expect(_) | Directive::ExpectUnordered(_) => "this message did not come",
        Directive::Exit(_) => DID_NOT_EXIT,
        _ => "the server did not read its input",
    }
}
