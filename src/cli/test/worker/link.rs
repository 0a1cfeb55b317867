//! Talking to one process of the worker, and holding all that it says to the protocol.

use std::cell::{OnceCell, RefCell};
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::declared::Declared;
use super::mistake::{Awaited, Mistake};
use crate::config::Limits;
use crate::json;
use crate::protocol::{
    LogRecord, Notification, Progress, RegisterParams, RegisterResult, Request, SpanRecord,
    WorkerFailed,
};
use crate::rpc::{Frame, Framing, RemoteError, parse_params};
use crate::transcript::{Event, Launch, Received, Server, quote};

/// Far from the id of any `tools/register`, and from what a counter of the worker's own would give.
const FIRST_ID: u64 = 7001;
/// How long a process may take to end, or to say the rest once it has been told to.
const ENDING_TIME: Duration = Duration::from_secs(5);
/// A child of the worker may hold its stdout open for ever.
const LAST_WORDS_WAIT: Duration = Duration::from_millis(200);
const MOST_EVENTS: usize = 1000;
const LONGEST_EVENT: usize = 16 << 10;

/// What every process of one run of the kit shares.
pub struct Setup<'a> {
    pub launch: Launch,
    pub state: &'a Path,
    /// The longest wait for one message.
    pub timeout: Duration,
    /// The answer to the first `tools/register`. Later processes are given the same ids.
    pub registered: OnceCell<RegisterResult>,
    /// The first messages of the current check.
    pub events: RefCell<Vec<Event>>,
}

pub type Answer = Result<Value, RemoteError>;

pub struct Link<'a> {
    setup: &'a Setup<'a>,
    server: Server,
    framing: Framing,
    next_id: u64,
    unanswered: Vec<u64>,
    /// What `$/progress` must name while a call runs.
    pub progress_token: Option<String>,
    /// Sent in one write with the next request, as a busy sidecar would.
    unsent: Vec<u8>,
}

impl<'a> Link<'a> {
    pub fn start(setup: &'a Setup<'a>) -> io::Result<Self> {
        Ok(Self {
            setup,
            server: Server::start(&setup.launch, setup.state)?,
            framing: Framing::Lines,
            next_id: FIRST_ID,
            unanswered: Vec::new(),
            progress_token: None,
            unsent: Vec::new(),
        })
    }

    /// Waits for `tools/register`, and answers it.
    pub async fn registration(&mut self, patience: Duration) -> Result<Declared, Mistake> {
        let request = self.expect(Awaited::Registration, patience).await?;
        match request["method"].as_str() {
            Some(RegisterParams::METHOD) if request["id"].is_null() => {
                return Err(Mistake::RegistrationWithoutId);
            }
            Some(RegisterParams::METHOD) => {}
            _ => return Err(self.out_of_place(request)),
        }
        let declared = Declared::read(request.get("params").unwrap_or(&json!({})))?;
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
        self.log(&text, "-->", || Event::Sent(message));
        self.unsent.extend(self.framing.frame(text.into_bytes()));
    }

    /// A worker that does not take the bytes shows that by the answer that it then lacks.
    async fn flush(&mut self) {
        let bytes = std::mem::take(&mut self.unsent);
        _ = timeout(self.setup.timeout, self.server.write(&bytes)).await;
    }

    /// Sends what is queued, and gives the next answer to one of the requests.
    pub async fn answer(
        &mut self,
        awaited: Awaited,
        patience: Duration,
    ) -> Result<Answer, Mistake> {
        self.flush().await;
        let mut answer = self.expect(awaited, patience).await?;
        let is_answer_to =
            |id: &u64| answer.get("method").is_none() && answer["id"].as_u64() == Some(*id);
        let Some(at) = self.unanswered.iter().position(is_answer_to) else {
            return Err(self.explain_other(answer, awaited).await);
        };
        self.unanswered.remove(at);
        // Like the sidecar, this takes a null error for none, as some libraries write both members.
        match answer["error"].take() {
            Value::Null => Ok(Ok(answer["result"].take())),
            error => json_as(&error).map(Err).ok_or(Mistake::BadError(error)),
        }
    }

    /// An answer under an unknown id is either meant for the request, or comes on top of its own.
    async fn explain_other(&mut self, message: Value, awaited: Awaited) -> Mistake {
        let answered = message.get("id").cloned();
        let as_number = |id: &Value| id.as_f64().or_else(|| id.as_str()?.parse().ok());
        let number = answered.as_ref().and_then(as_number);
        let sent = self.unanswered.first().copied().unwrap_or_default();
        if message.get("method").is_some() || self.was_answered(&message) {
            return self.out_of_place(message);
        }
        if number == Some(sent as f64) {
            return Mistake::IdOfOtherType { sent, answered: message["id"].clone() };
        }
        self.server.close_input();
        match timeout(self.ending_time(), self.receive(awaited)).await {
            Ok(Ok(_)) => self.out_of_place(message),
            _ => Mistake::OtherId { sent, answered },
        }
    }

    fn was_answered(&self, answer: &Value) -> bool {
        answer["id"].as_u64().is_some_and(|id| (FIRST_ID..self.next_id).contains(&id))
    }

    fn out_of_place(&self, message: Value) -> Mistake {
        match message["method"].as_str() {
            Some(method) => Mistake::OtherRequest(method.to_owned()),
            None if self.was_answered(&message) => Mistake::AnsweredTwice(message),
            None => Mistake::AnsweredNoRequest(message),
        }
    }

    /// The next request or answer. If none comes within `patience`, the input is closed: most
    /// programs then exit, and what they had held back shows why it did not come.
    async fn expect(&mut self, awaited: Awaited, patience: Duration) -> Result<Value, Mistake> {
        if let Ok(received) = timeout(patience, self.receive(awaited)).await {
            return received;
        }
        self.server.close_input();
        let (closed, rest) = (Instant::now(), self.setup.timeout.saturating_sub(patience));
        let late = match timeout(rest.max(self.ending_time()), self.receive(awaited)).await {
            Ok(late) => late,
            Err(_) => {
                self.server.stop().await;
                let last = timeout(LAST_WORDS_WAIT, self.receive(awaited)).await;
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
            match message["method"].as_str().filter(|_| message.get("id").is_none()) {
                Some(RegisterParams::METHOD) | None => return Ok(message),
                Some(method) => self.check_notification(method, &message["params"])?,
            }
        }
        let status = match timeout(self.ending_time(), self.server.exited()).await {
            Ok(Ok(status)) if status.starts_with("SIG") => status,
            Ok(Ok(status)) => format!("status {status}"),
            _ => "it closed its stdout".to_owned(),
        };
        Err(Mistake::Exited { status, awaited })
    }

    fn read_message(
        &self,
        Received { frame, is_unfinished, .. }: Received,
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
        self.log(text, "<--", || Event::Received(message.clone()));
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
            // The Python client's worker has some of its own.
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

    /// Waits for the process to end, with nothing more to say than notifications.
    async fn ended(&mut self, otherwise: Mistake) -> Result<(), Mistake> {
        if timeout(self.ending_time(), self.server.exited()).await.is_err() {
            return Err(otherwise);
        }
        match timeout(LAST_WORDS_WAIT, self.receive(Awaited::Registration)).await {
            Err(_) | Ok(Err(Mistake::Exited { .. })) => Ok(()),
            Ok(Err(mistake)) => Err(mistake),
            Ok(Ok(message)) => Err(self.out_of_place(message)),
        }
    }

    /// Ends the process, and gives the end of its stderr.
    pub async fn stop(mut self) -> String {
        self.server.stop().await;
        self.server.stderr().await
    }

    fn ending_time(&self) -> Duration {
        ENDING_TIME.min(self.setup.timeout)
    }

    fn log(&self, text: &str, arrow: &str, event: impl FnOnce() -> Event) {
        let mut events = self.setup.events.borrow_mut();
        if events.len() < MOST_EVENTS {
            let is_long = text.len() > LONGEST_EVENT;
            events.push(if is_long {
                Event::Step(format!("{arrow} {}", quote(text)))
            } else {
                event()
            });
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
