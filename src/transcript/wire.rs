//! Messages to and from the server, held to the rules that no transcript has to spell out.

use globset::GlobMatcher;
use serde::Serialize;
use serde_json::{Map, Value};

use super::framing_name;
use super::requests::{Requests, parts};
use super::server::{MOST_FRAME_BYTES, Received, Server};
use crate::json;
use crate::rpc::{Frame, Framing};

const MOST_LOGGED_BYTES: usize = 16 << 20;
const QUOTED_CHARS: usize = 400;

/// Something that happened in a play.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    Sent(Value),
    Received(Value),
    /// Any other step, as the transcript spells it.
    Step(String),
}

pub struct Wire {
    pub server: Server,
    pub framing: Framing,
    /// The notifications that are passed over.
    pub ignored: Vec<GlobMatcher>,
    /// The first events, up to [`MOST_LOGGED_BYTES`].
    pub events: Vec<Event>,
    logged_bytes: usize,
    pub requests: Requests,
}

pub fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

impl Wire {
    pub fn new(server: Server, framing: Framing) -> Self {
        let (ignored, events, logged_bytes, requests) = Default::default();
        Self { server, framing, ignored, events, logged_bytes, requests }
    }

    pub fn restart(&mut self, server: Server) {
        (self.server, self.requests) = (server, Requests::default());
    }

    pub fn log(&mut self, bytes: usize, event: impl FnOnce() -> Event) {
        self.logged_bytes = self.logged_bytes.saturating_add(bytes);
        if self.logged_bytes <= MOST_LOGGED_BYTES {
            self.events.push(event());
        }
    }

    pub async fn send(&mut self, frame: Value) -> Result<(), String> {
        let frame = with_version(frame);
        parts(&frame).iter().for_each(|message| self.requests.note_sent(message));
        let text = frame.to_string();
        self.log(text.len(), || Event::Sent(frame));
        self.write(&self.framing.frame(text.into_bytes())).await
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.requests.sent_blind = true;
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
        let method = frame["method"].as_str().filter(|_| frame.get("id").is_none());
        method.is_some_and(|method| self.ignored.iter().any(|glob| glob.is_match(method)))
    }

    /// The next message, or `None` at the end of the output.
    pub async fn receive_any(&mut self) -> Result<Option<Value>, String> {
        let Some(Received { frame, framing, .. }) = self.server.read().await else {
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
        self.log(text.len(), || Event::Received(frame.clone()));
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
