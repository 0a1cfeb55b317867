//! Talking to one process of the worker, and checking all that it sends against the protocol.

use std::cell::{OnceCell, RefCell};
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::declared::CheckedDeclarations;
use super::mistake::{Awaited, Mistake};
use crate::config::Limits;
use crate::json;
use crate::protocol::{
    LogRecord, Notification, Progress, RegisterParams, RegisterResult, Request, SpanRecord,
    WorkerFailed,
};
use crate::rpc::{Frame, Framing, RemoteError, parse_params};
use crate::transcript::{ReceivedFrame, TestCommand, TestedProcess, TraceEvent, quote};

/// The id of the kit's first request. A worker that answers with an id of its own, or with that of
/// its `tools/register`, is unlikely to hit this one by chance.
const FIRST_ID: u64 = 7001;
/// How long a process may take to end, or to flush its output once its input is closed.
const EXIT_WAIT: Duration = Duration::from_secs(5);
/// How long output is awaited after the process has ended. A child of the worker may hold its
/// stdout open for ever.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(200);
const MOST_EVENTS: usize = 1000;
const LONGEST_EVENT: usize = 16 << 10;

/// What every process of one run of the kit shares.
pub struct KitSetup<'a> {
    pub command: TestCommand,
    pub state: &'a Path,
    /// The longest wait for one message.
    pub timeout: Duration,
    /// The answer to the first `tools/register`. Later processes are given the same ids.
    pub registered: OnceCell<RegisterResult>,
    /// The first messages of the current check.
    pub events: RefCell<Vec<TraceEvent>>,
}

pub type WorkerAnswer = Result<Value, RemoteError>;

pub struct KitConnection<'a> {
    setup: &'a KitSetup<'a>,
    server: TestedProcess,
    framing: Framing,
    next_id: u64,
    unanswered: Vec<u64>,
    /// What `$/progress` must name while a call runs.
    pub progress_token: Option<String>,
    /// The queued messages. They are sent in one write, as a busy sidecar would send them.
    unsent: Vec<u8>,
}

impl<'a> KitConnection<'a> {
    pub fn start(setup: &'a KitSetup<'a>) -> io::Result<Self> {
        Ok(Self {
            setup,
            server: TestedProcess::start(&setup.command, setup.state)?,
            framing: Framing::Lines,
            next_id: FIRST_ID,
            unanswered: Vec::new(),
            progress_token: None,
            unsent: Vec::new(),
        })
    }

    /// Waits for `tools/register`, and answers it.
    pub async fn registration(&mut self, wait: Duration) -> Result<CheckedDeclarations, Mistake> {
        let request = self.expect(Awaited::Registration, wait).await?;
        match request["method"].as_str() {
            Some(RegisterParams::METHOD) if request["id"].is_null() => {
                return Err(Mistake::RegistrationWithoutId);
            }
            Some(RegisterParams::METHOD) => {}
            _ => return Err(self.unexpected(request)),
        }
        let declared = CheckedDeclarations::read(request.get("params").unwrap_or(&json!({})))?;
        let result = self.setup.registered.get_or_init(|| declared.result.clone());
        self.queue(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
        self.flush().await;
        Ok(declared)
    }

    pub fn queue_notification(&mut self, method: &str) {
        self.queue(json!({ "jsonrpc": "2.0", "method": method, "params": {} }));
    }

    pub fn queue_request(&mut self, method: &str, params: Value) {
        let id = self.next_id;
        self.next_id += 1;
        self.unanswered.push(id);
        self.queue(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
    }

    fn queue(&mut self, message: Value) {
        let text = message.to_string();
        self.log(&text, "-->", || TraceEvent::Sent(message));
        self.unsent.extend(self.framing.frame(text.into_bytes()));
    }

    /// Writes what is queued. A failed write is not reported, because the missing answer will be.
    async fn flush(&mut self) {
        let bytes = std::mem::take(&mut self.unsent);
        _ = timeout(self.setup.timeout, self.server.write(&bytes)).await;
    }

    /// Sends what is queued, and gives the next answer to one of the requests.
    pub async fn answer(
        &mut self,
        awaited: Awaited,
        wait: Duration,
    ) -> Result<WorkerAnswer, Mistake> {
        self.flush().await;
        let mut answer = self.expect(awaited, wait).await?;
        let is_answer_to =
            |id: &u64| answer.get("method").is_none() && answer["id"].as_u64() == Some(*id);
        let Some(at) = self.unanswered.iter().position(is_answer_to) else {
            return Err(self.explain_unexpected(answer, awaited).await);
        };
        self.unanswered.remove(at);
        // Like the sidecar, this takes a null error for none, as some libraries write both members.
        match answer["error"].take() {
            Value::Null => Ok(Ok(answer["result"].take())),
            error => json_as(&error).map(Err).ok_or(Mistake::BadError(error)),
        }
    }

    /// Names the mistake behind a message that answers no open request. An answer with an unknown
    /// id is either the request's answer with a wrong id, or an extra one. Whether the right answer
    /// still follows tells which.
    async fn explain_unexpected(&mut self, message: Value, awaited: Awaited) -> Mistake {
        let answered = message.get("id").cloned();
        let as_number = |id: &Value| id.as_f64().or_else(|| id.as_str()?.parse().ok());
        let number = answered.as_ref().and_then(as_number);
        let sent = self.unanswered.first().copied().unwrap_or_default();
        if message.get("method").is_some() || self.was_answered(&message) {
            return self.unexpected(message);
        }
        if number == Some(sent as f64) {
            return Mistake::IdOfOtherType { sent, answered: message["id"].clone() };
        }
        self.server.close_input();
        match timeout(self.exit_wait(), self.receive(awaited)).await {
            Ok(Ok(_)) => self.unexpected(message),
            _ => Mistake::OtherId { sent, answered },
        }
    }

    fn was_answered(&self, answer: &Value) -> bool {
        answer["id"].as_u64().is_some_and(|id| (FIRST_ID..self.next_id).contains(&id))
    }

    fn unexpected(&self, message: Value) -> Mistake {
        match message["method"].as_str() {
            Some(method) => Mistake::OtherRequest(method.to_owned()),
            None if self.was_answered(&message) => Mistake::AnsweredTwice(message),
            None => Mistake::AnsweredNoRequest(message),
        }
    }

    /// The next request or answer. If none comes within `wait`, the input is closed: most
    /// programs then exit and flush, which tells a buffered message from one that was never
    /// written.
    async fn expect(&mut self, awaited: Awaited, wait: Duration) -> Result<Value, Mistake> {
        if let Ok(received) = timeout(wait, self.receive(awaited)).await {
            return received;
        }
        self.server.close_input();
        let (closed, rest) = (Instant::now(), self.setup.timeout.saturating_sub(wait));
        let late = match timeout(rest.max(self.exit_wait()), self.receive(awaited)).await {
            Ok(late) => late,
            Err(_) => {
                self.server.stop().await;
                let last = timeout(LAST_OUTPUT_WAIT, self.receive(awaited)).await;
                last.unwrap_or(Err(Mistake::Silent(awaited)))
            }
        };
        Err(match late {
            Ok(_) => Mistake::Unflushed { awaited, delay: closed.elapsed() },
            Err(Mistake::Exited { .. }) => Mistake::Silent(awaited),
            Err(mistake) => mistake,
        })
    }

    /// The next request or answer. Notifications are checked and passed over.
    async fn receive(&mut self, awaited: Awaited) -> Result<Value, Mistake> {
        while let Some(received) = self.server.read().await {
            self.framing = received.framing.unwrap_or(self.framing);
            let message = self.read_message(received)?;
            let is_notification = message.get("id").is_none();
            match message["method"].as_str() {
                Some(method) if is_notification && method != RegisterParams::METHOD => {
                    self.check_notification(method, &message["params"])?;
                }
                _ => return Ok(message),
            }
        }
        let status = match timeout(self.exit_wait(), self.server.exited()).await {
            Ok(Ok(status)) if status.starts_with("SIG") => status,
            Ok(Ok(status)) => format!("status {status}"),
            _ => "it closed its stdout".to_owned(),
        };
        Err(Mistake::Exited { status, awaited })
    }

    fn read_message(
        &self,
        ReceivedFrame { frame, is_unfinished, .. }: ReceivedFrame,
    ) -> Result<Value, Mistake> {
        let body = match frame {
            Frame::Body(body) => body,
            Frame::TooLarge(head) => {
                return Err(Mistake::StrayOutput(String::from_utf8_lossy(&head).into()));
            }
            Frame::Malformed(_) => return Err(Mistake::WrongLength),
        };
        let has_headers = self.framing == Framing::Headers;
        let text = match str::from_utf8(&body) {
            Ok(text) => text.trim_start_matches('\u{feff}').trim(),
            Err(error) if has_headers && error.error_len().is_none() => {
                return Err(Mistake::WrongLength);
            }
            Err(_) => return Err(Mistake::NotUtf8),
        };
        if is_unfinished && text.starts_with('{') {
            return Err(Mistake::NoLineEnd);
        }
        let is_message = |it: &Value| {
            ["method", "result", "error", "id"].iter().any(|key| it.get(key).is_some())
        };
        let message = match json::parse(text) {
            Ok(message) if is_message(&message) => message,
            Err(_) if has_headers => return Err(Mistake::WrongLength),
            _ => return Err(Mistake::StrayOutput(text.to_owned())),
        };
        self.log(text, "<--", || TraceEvent::Received(message.clone()));
        if message["jsonrpc"] == "2.0" { Ok(message) } else { Err(Mistake::NoVersion(message)) }
    }

    fn check_notification(&self, method: &str, params: &Value) -> Result<(), Mistake> {
        match method {
            WorkerFailed::METHOD => Err(Mistake::DidNotLoad(read_params(params)?)),
            LogRecord::METHOD => read_params::<LogRecord>(params).map(drop),
            SpanRecord::METHOD => read_params::<SpanRecord>(params).map(drop),
            Progress::METHOD => {
                read_params::<Progress>(params)?;
                match &self.progress_token {
                    Some(token) if params["token"] == **token => Ok(()),
                    _ => Err(Mistake::WrongToken(params["token"].clone())),
                }
            }
            // The Python client's worker has notifications of its own.
            _ if method.starts_with("python/") => Ok(()),
            _ => Err(Mistake::UnknownNotification(method.to_owned())),
        }
    }

    pub async fn end_by_closing(&mut self) -> Result<(), Mistake> {
        self.server.close_input();
        self.ended(Mistake::OutlivesInput).await
    }

    pub async fn end_by_signal(&mut self) -> Result<(), Mistake> {
        self.server.terminate();
        self.ended(Mistake::OutlivesSigterm).await
    }

    /// Waits for the process to end, and fails with `otherwise` if it does not. Until then it may
    /// send only notifications.
    async fn ended(&mut self, otherwise: Mistake) -> Result<(), Mistake> {
        if timeout(self.exit_wait(), self.server.exited()).await.is_err() {
            return Err(otherwise);
        }
        match timeout(LAST_OUTPUT_WAIT, self.receive(Awaited::Registration)).await {
            Err(_) | Ok(Err(Mistake::Exited { .. })) => Ok(()),
            Ok(Err(mistake)) => Err(mistake),
            Ok(Ok(message)) => Err(self.unexpected(message)),
        }
    }

    /// Ends the process, and gives the end of its stderr.
    pub async fn stop(mut self) -> String {
        self.server.stop().await;
        self.server.stderr().await
    }

    fn exit_wait(&self) -> Duration {
        EXIT_WAIT.min(self.setup.timeout)
    }

    fn log(&self, text: &str, arrow: &str, event: impl FnOnce() -> TraceEvent) {
        let mut events = self.setup.events.borrow_mut();
        if events.len() >= MOST_EVENTS {
            return;
        }
        if text.len() > LONGEST_EVENT {
            events.push(TraceEvent::Step(format!("{arrow} {}", quote(text))));
        } else {
            events.push(event());
        }
    }
}

fn json_as<T: DeserializeOwned>(value: &Value) -> Option<T> {
    serde_json::from_str(&value.to_string()).ok()
}

fn read_params<N: Notification + DeserializeOwned>(params: &Value) -> Result<N, Mistake> {
    parse_params(N::METHOD, &params.to_string(), &Limits::default())
        .map_err(|error| Mistake::BadParams(error.message))
}
