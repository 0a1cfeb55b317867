//! Playing a transcript's steps against a server, until the first that fails.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use globset::Glob;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;
use tokio::time::{Instant, timeout, timeout_at};

use super::edits::{Edits, Use};
use super::folder::Folder;
use super::parse::{Action, Step, Transcript};
use super::pattern::{Captures, Pairing, bad_regex, fill, matches_message, names};
use super::record::{Replacement, Writer, is_about};
use super::requests::{answer_id, is_cancel, parts, request_id};
use super::server::{Launch, Server};
use super::wire::{Event, Wire, quote};
use crate::rpc::Framing;

/// A server that never stops talking must not fill the disk.
const MOST_RECORDED: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Mode {
    pub framing: Framing,
    /// For each step.
    pub timeout: Duration,
    pub pass: Pass,
}

/// What is done about a message that the transcript does not expect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// It fails the transcript.
    Check,
    /// It is written down, as the first run of an update does.
    Record,
    /// Its expectation is widened to take it too, as the later runs of an update do.
    Widen,
}

#[derive(Default)]
pub struct Played {
    pub failure: Option<Mismatch>,
    pub events: Vec<Event>,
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
    /// The end of what the server wrote there.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

impl Mismatch {
    /// The same, on the line of `text` in which a step starts at `offset`.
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

type Verdict<T = ()> = Result<T, Mismatch>;

/// `transcript` is the parsed `text`. `state` is the server's state folder.
pub async fn play(
    text: &str,
    transcript: &Transcript,
    launch: &Launch,
    state: &Path,
    mode: Mode,
) -> std::io::Result<Played> {
    let wire = Wire::new(Server::start(launch, state)?, mode.framing);
    let (captures, edits, unscripted, at) = Default::default();
    let Transcript { steps, folder, .. } = transcript;
    let mut player = Player {
        text,
        steps,
        folder,
        launch,
        state,
        mode,
        wire,
        captures,
        edits,
        unscripted,
        recording_since: Instant::now(),
        at,
    };
    let failure = player.run().await.err();
    let mut failure = failure.map(|failure| failure.at(text, steps[player.at].span.start));
    player.wire.server.stop().await;
    if let Some(failure) = &mut failure {
        failure.stderr = player.wire.server.stderr().await;
    }
    let updated = player.edits.apply(text, folder).filter(|_| failure.is_none());
    Ok(Played { failure, events: player.wire.events, updated })
}

struct Player<'a> {
    text: &'a str,
    steps: &'a [Step],
    folder: &'a Folder,
    launch: &'a Launch,
    state: &'a Path,
    mode: Mode,
    wire: Wire,
    captures: Captures,
    edits: Edits,
    /// In an update: the ids of the requests whose answers the transcript does not mention.
    unscripted: HashSet<String>,
    /// When the wait for the next message to record began. An ignored one does not prolong it.
    recording_since: Instant,
    /// The step that is blamed for a failure.
    at: usize,
}

impl Player<'_> {
    async fn run(&mut self) -> Verdict {
        let (steps, mut next, mut has_exited) = (self.steps, 0, false);
        while let Some(step) = steps.get(next) {
            let count = steps[next..].iter().take_while(|it| self.is_unordered(it)).count().max(1);
            let to_record = match &step.action {
                Action::Send(sent) if self.mode.pass == Pass::Record => Some(sent),
                _ => None,
            };
            (self.at, self.recording_since) = (next, Instant::now());
            if let Some(sent) = to_record {
                self.record_captures(sent, next).await?;
            }
            let patience = self.mode.timeout;
            // Steps that are read as one run only for an update keep the time of each.
            let shares = if matches!(self.mode.pass, Pass::Widen) { count } else { 1 };
            let limit = patience.saturating_mul(shares.try_into().unwrap_or(u32::MAX));
            let done = timeout(limit, self.perform(next, count)).await;
            done.unwrap_or_else(|_| Err(late(Some(&step.action), patience)))?;
            if let Some(sent) = to_record {
                self.record_answers(sent, next).await?;
            }
            match step.action {
                Action::Exit(_) => has_exited = true,
                Action::Restart => has_exited = false,
                _ => {}
            }
            next += count;
        }
        self.at = steps.len() - 1;
        if has_exited { Ok(()) } else { self.finish().await }
    }

    fn is_unordered(&self, step: &Step) -> bool {
        match step.action {
            Action::ExpectUnordered(_) => true,
            // The order may be among what varies.
            Action::Expect(_) => self.mode.pass == Pass::Widen,
            _ => false,
        }
    }

    /// How a transcript ends unless it says otherwise.
    async fn finish(&mut self) -> Verdict {
        let after = |failure: Mismatch| Mismatch {
            message: format!("after the last step, {}", failure.message),
            ..failure
        };
        self.wire.server.close_input();
        let patience = self.mode.timeout;
        let status = timeout(patience, self.exit_status(self.steps.len())).await;
        let status = status.unwrap_or_else(|_| Err(late(None, patience))).map_err(after)?;
        let unanswered = self.wire.requests.unanswered().join(", ");
        let fault = match status.as_str() {
            "0" if unanswered.is_empty() => return Ok(()),
            "0" => format!("the server exited with requests unanswered: id {unanswered}"),
            _ => format!("the server exited with {status}, not 0"),
        };
        Err(after(fault.into()))
    }

    /// Performs the step at `index`, or the `count` expectations that start there.
    async fn perform(&mut self, index: usize, count: usize) -> Verdict {
        let Step { action, span } = &self.steps[index];
        if action.expected().is_none() && !matches!(action, Action::Send(_)) {
            self.wire.log(span.len(), || Event::Step(self.text[span.clone()].to_owned()));
        }
        match action {
            Action::Send(message) => self.wire.send(fill(message, &self.captures)).await?,
            Action::Expect(_) | Action::ExpectUnordered(_) => self.expect(index, count).await?,
            Action::Frame(text) => {
                self.wire.send_bytes(&self.mode.framing.frame(text.clone().into_bytes())).await?;
            }
            Action::Raw(bytes) => self.wire.send_bytes(bytes).await?,
            Action::Ignore(globs) => {
                self.wire.ignored.extend(globs.iter().map(Glob::compile_matcher))
            }
            Action::Timeout(patience) => self.mode.timeout = *patience,
            Action::CloseInput => self.wire.server.close_input(),
            Action::CloseOutput => self.wire.server.close_output().await,
            Action::Signal(name) => self.wire.server.signal(name),
            Action::Exit(wanted) => {
                let status = self.exit_status(index).await?;
                if status != *wanted {
                    return Err(format!("the server exited with {status}, not {wanted}").into());
                }
            }
            Action::Stderr(wanted) => {
                if !self.wire.server.stderr().await.contains(wanted) {
                    return Err("the server's stderr does not hold this text".to_owned().into());
                }
            }
            Action::Restart => {
                let server = Server::start(self.launch, self.state);
                self.wire.restart(server.map_err(|error| format!("it did not start: {error}"))?);
            }
        }
        Ok(())
    }

    /// Waits for the server to exit, with nothing more to say. `index` is the step that waits.
    async fn exit_status(&mut self, index: usize) -> Verdict<String> {
        while let Some(message) = self.wire.receive().await? {
            self.unexpected(&message, index)?;
        }
        Ok(self.wire.server.exited().await.map_err(|error| error.to_string())?)
    }

    async fn expect(&mut self, first: usize, count: usize) -> Verdict {
        let steps = &self.steps[first..first + count];
        let mut patterns: Vec<_> =
            steps.iter().filter_map(|step| step.action.expected().cloned()).collect();
        let (mut pairing, mut messages) = (Pairing::new(count), Vec::new());
        while messages.len() < count {
            self.at = first + pairing.free().next().unwrap_or_default();
            let Some(message) = self.wire.receive().await? else {
                let status = self.wire.server.exited().await.map_err(|error| error.to_string())?;
                return Err(format!("the server exited with {status} before it sent this").into());
            };
            messages.push(message);
            let newest = messages.len() - 1;
            while !pairing.place(newest, &|pattern, message| {
                matches_message(&patterns[pattern], &messages[message], &mut self.captures.clone())
            }) {
                let message = &messages[newest];
                let meant =
                    pairing.free().find(|&p| is_about(&patterns[p], message, &self.captures));
                let Some(meant) = meant else {
                    self.unexpected(message, first)?;
                    messages.pop();
                    break;
                };
                self.at = first + meant;
                patterns[meant] = self.correct(&patterns[meant], message)?;
            }
        }
        for (pattern, message) in pairing.pairs() {
            self.at = first + pattern;
            if !matches_message(&patterns[pattern], &messages[message], &mut self.captures) {
                return Err(self.difference(&patterns[pattern], &messages[message]));
            }
        }
        self.free_order(steps, &pairing);
        Ok(())
    }

    /// Turns `<--` into `<~~` from the first step whose message came out of turn to the last.
    fn free_order(&mut self, steps: &[Step], pairing: &Pairing) {
        let moved: Vec<_> = pairing.pairs().filter(|(step, message)| step != message).collect();
        let (Some((first, _)), Some((last, _))) = (moved.first(), moved.last()) else { return };
        for step in &steps[*first..=*last] {
            if matches!(step.action, Action::Expect(_)) {
                self.edits.free_order(&step.span);
            }
        }
    }

    fn writer(&self, replacement: Replacement) -> Writer<'_> {
        Writer { replacement, folder: self.folder, captures: self.captures.clone() }
    }

    /// Deals with a message that differs from the current step. In an update, gives its new pattern.
    fn correct(&mut self, pattern: &Value, message: &Value) -> Verdict<Value> {
        let replacement = match self.mode.pass {
            Pass::Check => return Err(self.difference(pattern, message)),
            Pass::Record => Replacement::Recorded,
            Pass::Widen => Replacement::Widened,
        };
        let better = self.writer(replacement).corrected(pattern, message);
        if !matches_message(&better, message, &mut self.captures.clone()) {
            return Err(self.difference(pattern, message));
        }
        self.edits.correct(self.steps[self.at].span.clone(), better.clone());
        Ok(better)
    }

    /// Only what the pattern speaks of is compared, so the diff holds nothing but the cause.
    fn difference(&self, pattern: &Value, message: &Value) -> Mismatch {
        let received = self.writer(Replacement::Verbatim).corrected(pattern, message);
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
    fn unexpected(&mut self, message: &Value, index: usize) -> Verdict {
        let records = self.mode.pass == Pass::Record && self.edits.added_count() < MOST_RECORDED;
        let Some(before) = index.checked_sub(1).filter(|_| records) else {
            return Err(
                format!("an unexpected message came: {}", quote(&message.to_string())).into()
            );
        };
        let pattern = self.writer(Replacement::Recorded).expectation(message);
        self.edits.add(self.steps[before].span.end, message.clone(), pattern);
        Ok(())
    }

    /// Before the send at `index`, has recorded messages capture the names that it lacks.
    async fn record_captures(&mut self, sent: &Value, index: usize) -> Verdict {
        for (name, key) in names("", sent) {
            let is_answer_id =
                key == "id" && answer_id(sent).is_some() && sent["id"] == format!("${name}");
            let used = if is_answer_id { Use::AnswerId } else { Use::Member(key) };
            while !self.captures.contains_key(name) {
                if let Some(value) = self.edits.capture(name, &used, &self.captures) {
                    self.captures.insert(name.to_owned(), value);
                } else if !self.wire.requests.awaits_server(|_| true)
                    || !self.record_next(index).await?
                {
                    let help = "name it after the key that has its value, as in $invocationId";
                    return Err(format!("nothing has captured ${name}: {help}").into());
                }
            }
        }
        Ok(())
    }

    /// After the send at `index`, waits for the answers that the transcript does not mention, or
    /// until the server needs the host.
    async fn record_answers(&mut self, sent: &Value, index: usize) -> Verdict {
        let later = &self.steps[index + 1..];
        let is_scripted = |id: &String| {
            let is_reused = |step: &Step| matches!(&step.action, Action::Send(sent) if request_id(sent).as_ref() == Some(id));
            let until_reused = later.iter().take_while(|step| !is_reused(step));
            let mut expected =
                until_reused.filter_map(|step| step.action.expected()).flat_map(parts);
            expected.any(|one| answer_id(one).as_ref() == Some(id))
        };
        let ids = parts(sent).iter().filter_map(request_id);
        self.unscripted.extend(ids.filter(|id| !is_scripted(id)));

        // Any other step either reads what comes, or is meant to happen while the call runs.
        let goes_on = |step: &Step| matches!(&step.action, Action::Send(next) if !is_cancel(next));
        while later.first().is_none_or(goes_on)
            && self.wire.requests.awaits_server(|id| self.unscripted.contains(id))
            && self.record_next(index + 1).await?
        {}
        Ok(())
    }

    /// Puts the next message before the step `index`. False at the end of the output.
    async fn record_next(&mut self, index: usize) -> Verdict<bool> {
        let deadline = self.recording_since + self.mode.timeout;
        let Ok(received) = timeout_at(deadline, self.wire.receive_any()).await else {
            let seconds = self.mode.timeout.as_secs_f64();
            return Err(format!("no answer came within {seconds} s").into());
        };
        let Some(message) = received? else { return Ok(false) };
        if !self.wire.is_ignored(&message) {
            self.unexpected(&message, index)?;
            self.recording_since = Instant::now();
        }
        Ok(true)
    }
}

/// `None` is the wait at the end.
fn late(action: Option<&Action>, patience: Duration) -> Mismatch {
    let what = match action {
        Some(Action::Expect(_) | Action::ExpectUnordered(_)) => "this message did not come",
        Some(Action::Exit(_)) | None => "the server did not exit",
        Some(_) => "the server did not read its input",
    };
    format!("{what} within {} s", patience.as_secs_f64()).into()
}
