//! Telling what a frame holds: a request, a notification, a response, a batch or something invalid.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::codec::{Frame, HEAD_BYTES};
use super::payload::{Payload, parse_answer};
use crate::config::Limits;
use crate::json;
use crate::protocol::{Error, ErrorKind, RequestId};

/// Ids and methods are copied and quoted in many places, so one that is longer than this is
/// refused.
const LONGEST_NAME: usize = 64 << 10;

/// What the other side wants from us. Responses never get here: the peer hands them to their
/// requests.
#[derive(Debug)]
pub enum Incoming {
    One(Message),
    Batch(Vec<Message>),
}

/// One message from the other side. An `id` of `None` is JSON's null, and absent params are an
/// empty object.
#[derive(Debug)]
pub enum Message {
    Request {
        id: Option<RequestId>,
        method: String,
        params: Payload,
    },
    Notification {
        method: String,
        params: Payload,
    },
    /// A message that is to be answered with this error.
    Invalid {
        id: Option<RequestId>,
        error: Error,
    },
}

impl Message {
    /// The size of the params, in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Request { params, .. } | Self::Notification { params, .. } => params.size(),
            Self::Invalid { .. } => 0,
        }
    }
}

/// Why a request of ours has no result.
#[derive(Debug)]
pub enum RequestError {
    /// The other side answered with an error.
    Remote(RemoteError),
    /// The answer is not JSON, is past a limit, or has the wrong shape.
    Unreadable(Error),
    /// The other side can no longer answer.
    Closed,
}

#[derive(Debug, Deserialize)]
pub struct RemoteError {
    pub code: i64,
    pub message: String,
    #[serde(default)]
    pub data: Value,
}

pub(super) enum Parsed {
    Message(Message),
    Response { id: Option<RequestId>, outcome: Result<Payload, RequestError> },
    Batch(Vec<Parsed>),
}

pub(super) fn parse(frame: &Frame, limits: &Limits) -> Parsed {
    let body = match frame {
        Frame::Body(body) => body,
        Frame::TooLarge(head) => return refuse(head, too_large(limits)),
        Frame::Malformed(why) => {
            return invalid(None, ErrorKind::ParseError.error(format!("Bad frame: {why}.")));
        }
    };
    let text = match str::from_utf8(body) {
        Ok(text) => text.trim_start_matches('\u{feff}').trim_ascii_start(),
        Err(error) => {
            let message = match body[..] {
                [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
                    "The input is UTF-16. Send UTF-8.".to_owned()
                }
                _ => format!("The message is not UTF-8, at byte {}.", error.valid_up_to()),
            };
            return refuse(body, ErrorKind::ParseError.error(message));
        }
    };
    if !text.starts_with('[') {
        return parse_one(body, text, limits);
    }
    // The items are counted first, which takes no memory however many there are.
    match serde_json::from_str::<Vec<IgnoredAny>>(text).map(|items| items.len()) {
        Err(error) => invalid(None, not_json(&error)),
        Ok(0) => bad_request(None, "a batch must not be empty"),
        Ok(count) if count > limits.batch => {
            let message =
                format!("The batch has more than {} messages (limits.batch).", limits.batch);
            invalid(None, ErrorKind::limit("batch", limits.batch).error(message))
        }
        Ok(_) => {
            let items: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
            Parsed::Batch(items.iter().map(|item| parse_one(body, item.get(), limits)).collect())
        }
    }
}

pub fn too_large(limits: &Limits) -> Error {
    let max = limits.frame_bytes;
    let message = format!("The message is larger than {max} bytes (limits.frame_bytes).");
    ErrorKind::limit("frame_bytes", max).error(message)
}

fn parse_one(frame: &Bytes, text: &str, limits: &Limits) -> Parsed {
    let mut envelope = Envelope::default();
    let read = envelope.read(text);
    let id = envelope.id();
    if let Err(error) = read {
        return match serde_json::from_str::<IgnoredAny>(text) {
            Ok(_) if text.starts_with('{') => bad_request(id, &error.to_string()),
            Ok(_) => bad_request(None, "a message must be an object"),
            // The part that was cut off may have made it a notification, or have held another id.
            Err(error) if error.is_eof() && !envelope.is_response => {
                invalid(None, not_json(&error))
            }
            Err(error) => envelope.refuse(not_json(&error)),
        };
    }
    if json::nests_deeper_than(limits.json_depth, text) {
        let max = limits.json_depth;
        let message = format!("The message nests more than {max} levels deep (limits.json_depth).");
        return envelope.refuse(ErrorKind::limit("json_depth", max).error(message));
    }
    if envelope.is_response && envelope.method.is_none() {
        return Parsed::Response { id, outcome: envelope.outcome(frame, limits) };
    }
    if id.is_none() && envelope.id.is_some_and(|id| id != "null") {
        return bad_request(None, "'id' must be a number or a string, of at most 64 KiB");
    }
    let is_escaped_version = |text| serde_json::from_str::<String>(text).is_ok_and(|v| v == "2.0");
    if !envelope.version.is_some_and(|text| text == r#""2.0""# || is_escaped_version(text)) {
        return bad_request(id, r#"'jsonrpc' must be "2.0""#);
    }
    let method = envelope.method.filter(|method| method.len() <= LONGEST_NAME);
    let Some(method) = method.and_then(|method| serde_json::from_str(method).ok()) else {
        return bad_request(id, "'method' must be a string, of at most 64 KiB");
    };
    let params = envelope.params.filter(|params| *params != "null");
    if params.is_some_and(|params| !params.starts_with(['{', '['])) {
        return bad_request(id, "'params' must be an object");
    }
    let params = params.map_or(Payload::of("{}"), |text| Payload::within(frame, text));
    Parsed::Message(match envelope.id {
        Some(_) => Message::Request { id, method, params },
        None => Message::Notification { method, params },
    })
}

/// A message's fields as text. A read that fails keeps the fields before the error, so that the
/// error can be answered under the request's id.
#[derive(Default)]
struct Envelope<'a> {
    version: Option<&'a str>,
    id: Option<&'a str>,
    method: Option<&'a str>,
    params: Option<&'a str>,
    result: Option<&'a str>,
    error: Option<&'a str>,
    is_response: bool,
}

impl<'a> Envelope<'a> {
    fn at_start_of(bytes: &'a [u8]) -> Self {
        let mut envelope = Self::default();
        _ = envelope.read(bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
        envelope
    }

    fn read(&mut self, text: &'a str) -> serde_json::Result<()> {
        let mut input = serde_json::Deserializer::from_str(text);
        input.deserialize_map(self)?;
        input.end()
    }

    fn id(&self) -> Option<RequestId> {
        match self.id.filter(|id| id.len() <= LONGEST_NAME)? {
            id if id.starts_with('"') => serde_json::from_str(id).ok().map(RequestId::String),
            id => id.parse().ok().map(RequestId::Number),
        }
    }

    /// The result or the error of a response, which lies within `frame`.
    fn outcome(&self, frame: &Bytes, limits: &Limits) -> Result<Payload, RequestError> {
        let Some(error) = self.error.filter(|error| *error != "null") else {
            return Ok(self
                .result
                .map_or(Payload::of("null"), |text| Payload::within(frame, text)));
        };
        match parse_answer(&json::without_lone_surrogates(error), &[], limits) {
            Ok(error) => Err(RequestError::Remote(error)),
            Err(error) => Err(RequestError::Unreadable(error)),
        }
    }

    fn refuse(&self, error: Error) -> Parsed {
        if self.is_response && self.method.is_none() {
            return Parsed::Response {
                id: self.id(),
                outcome: Err(RequestError::Unreadable(error)),
            };
        }
        let id = if self.method.is_some() { self.id() } else { None };
        invalid(id, error)
    }
}

impl<'a> Visitor<'a> for &mut Envelope<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut input: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some(FieldName(key)) = input.next_key()? {
            self.is_response |= key == "result" || key == "error";
            let value = input.next_value::<&RawValue>()?.get();
            let field = match &*key {
                "jsonrpc" => &mut self.version,
                "id" => &mut self.id,
                "method" => &mut self.method,
                "params" => &mut self.params,
                "result" => &mut self.result,
                "error" => &mut self.error,
                _ => continue,
            };
            if field.replace(value).is_some() {
                return Err(serde::de::Error::custom(format_args!("'{key}' is given twice")));
            }
        }
        Ok(())
    }
}

/// False if the start of a frame shows it to be a request or a response.
pub(super) fn may_be_notification(frame: &Frame) -> bool {
    let Frame::Body(body) = frame else { return false };
    let start = Envelope::at_start_of(&body[..body.len().min(HEAD_BYTES)]);
    start.id.is_none() && !start.is_response
}

/// Refuses a message that cannot be read whole, under its own id if its start shows one.
fn refuse(bytes: &[u8], error: Error) -> Parsed {
    Envelope::at_start_of(bytes).refuse(error)
}

fn invalid(id: Option<RequestId>, error: Error) -> Parsed {
    Parsed::Message(Message::Invalid { id, error })
}

fn bad_request(id: Option<RequestId>, why: &str) -> Parsed {
    invalid(id, invalid_request(why))
}

pub fn invalid_request(why: &str) -> Error {
    ErrorKind::InvalidRequest.error(format!("Invalid request: {why}."))
}

fn not_json(error: &serde_json::Error) -> Error {
    ErrorKind::ParseError.error(format!("The message is not JSON: {error}."))
}
