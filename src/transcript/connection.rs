//! Messages to and from the server. Each is checked against JSON-RPC's own rules, so that no
//! transcript has to spell those out.

use globset::GlobMatcher;
use serde::Serialize;
use serde_json::{Map, Value};

use super::requests::{RequestTracker, parts};
use super::server::{MOST_FRAME_BYTES, ReceivedFrame, TestedProcess};
use crate::json;
use crate::rpc::{Frame, Framing};

const MOST_LOGGED_BYTES: usize = 16 << 20;
const QUOTED_CHARS: usize = 400;

/// A line of what `sidecall test --verbose` shows.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum TraceEvent {
    Sent(Value),
    Received(Value),
    /// Any other step, as the transcript spells it.
    Step(String),
}

pub struct TranscriptConnection {
    pub server: TestedProcess,
    framing: Framing,
    /// The notifications that are passed over.
    pub ignored: Vec<GlobMatcher>,
    /// The first events, up to [`MOST_LOGGED_BYTES`].
    pub events: Vec<TraceEvent>,
    logged_bytes: usize,
    pub requests: RequestTracker,
}

pub fn framing_name(framing: Framing) -> &'static str {
    match framing {
        Framing::Lines => "lines",
        Framing::Headers => "headers",
    }
}

/// The start of a text, short enough to stand in a message.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

impl TranscriptConnection {
    pub fn new(server: TestedProcess, framing: Framing) -> Self {
        Self {
            server,
            framing,
            ignored: Vec::new(),
            events: Vec::new(),
            logged_bytes: 0,
            requests: RequestTracker::default(),
        }
    }

    pub fn restart(&mut self, server: TestedProcess) {
        self.server = server;
        self.requests = RequestTracker::default();
    }

    pub fn log(&mut self, bytes: usize, event: impl FnOnce() -> TraceEvent) {
        self.logged_bytes = self.logged_bytes.saturating_add(bytes);
        if self.logged_bytes <= MOST_LOGGED_BYTES {
            self.events.push(event());
        }
    }

    pub async fn send(&mut self, frame: Value) -> Result<(), String> {
        let frame = with_version(frame);
        for message in parts(&frame) {
            self.requests.note_sent(message);
        }
        let text = frame.to_string();
        self.log(text.len(), || TraceEvent::Sent(frame));
        self.write(&self.framing.frame(text.into_bytes())).await
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.requests.has_sent_raw_bytes = true;
        self.write(bytes).await
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), String> {
        let written = self.server.write(bytes).await;
        written.map_err(|error| format!("the server no longer reads its input: {error}"))
    }

    /// The next message that is not ignored, or `None` at the end of the output.
    pub async fn receive(&mut self) -> Result<Option<Value>, String> {
        loop {
            match self.receive_any().await? {
                Some(frame) if self.is_ignored(&frame) => {}
                received => return Ok(received),
            }
        }
    }

    pub fn is_ignored(&self, frame: &Value) -> bool {
        let Some(method) = frame["method"].as_str() else { return false };
        frame.get("id").is_none() && self.ignored.iter().any(|glob| glob.is_match(method))
    }

    /// The next message, or `None` at the end of the output.
    pub async fn receive_any(&mut self) -> Result<Option<Value>, String> {
        let Some(ReceivedFrame { frame, framing, .. }) = self.server.read().await else {
            return Ok(None);
        };
        let body = match frame {
            Frame::Body(body) => body,
            Frame::Malformed(why) => return Err(format!("the server sent a bad frame: {why}")),
            Frame::TooLarge(_) => {
                return Err(format!("the server sent over {MOST_FRAME_BYTES} bytes at once"));
            }
        };
        let text = str::from_utf8(&body).map_err(|_| "the server's output is not UTF-8")?;
        let frame = json::parse(text).map_err(|error| {
            format!("the server's output is not JSON ({error}): {}", quote(text))
        })?;
        self.log(text.len(), || TraceEvent::Received(frame.clone()));
        if framing != Some(self.framing) {
            let name = framing_name(self.framing);
            return Err(format!("the server did not answer in the framing '{name}'"));
        }
        for message in parts(&frame) {
            self.check(message).map_err(|fault| format!("{fault}: {}", quote(text)))?;
        }
        Ok(Some(frame))
    }

    fn check(&mut self, message: &Value) -> Result<(), &'static str> {
        let has = |key| message.get(key).is_some();
        if message["jsonrpc"] != "2.0" {
            return Err(r#"a message lacks "jsonrpc": "2.0""#);
        }
        if ["method", "result", "error"].into_iter().filter(|key| has(*key)).count() != 1 {
            return Err("a message must have exactly one of method, result and error");
        }
        self.requests.note_received(message)
    }
}

/// Adds `"jsonrpc": "2.0"` to each message that has no version of its own.
fn with_version(frame: Value) -> Value {
    match frame {
        Value::Array(batch) => batch.into_iter().map(with_version).collect(),
        Value::Object(members) => {
            let mut message = Map::from_iter([("jsonrpc".to_owned(), "2.0".into())]);
            message.extend(members);
            message.into()
        }
        other => other,
    }
}
