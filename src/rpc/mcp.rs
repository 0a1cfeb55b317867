//! rmcp's transport, over our own framing: MCP peers get the same limits, and the same answers to
//! bad input, as any other.
//!
//! rmcp makes a tree of every message, so a call's arguments and its result go around it as text.

use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use rmcp::model::{ErrorCode, ErrorData, GetExtensions, JsonRpcMessage};
use rmcp::service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::codec::Framing;
use super::message::{Message, Parsed, RequestError};
use super::payload::check_tree_size;
use super::peer::Peer;
use super::reader::Reader;
use crate::config::Limits;
use crate::protocol::{CallParams, Error, ErrorKind, Json, Request, RequestId};
use crate::sys;

/// The code of an error that stands for an answer which could not be read. No peer's error has it.
pub const UNREADABLE: ErrorCode = ErrorCode(i32::MIN);

/// Among the extensions of a `tools/call`, in both directions: its arguments as they were written.
#[derive(Debug, Clone)]
pub struct RawArguments(pub Json);

/// Members of a message's params or result, which take the place of rmcp's.
pub type RawMembers = Vec<(&'static str, Json)>;

/// Makes rmcp's type of a result. It may run on another thread.
pub type ReadResult<R> = fn(&str, &Limits) -> Result<<R as ServiceRole>::PeerResp, Error>;

type Refusal = (Option<RequestId>, Error);

pub struct McpTransport<R: ServiceRole> {
    incoming: mpsc::Receiver<RxJsonRpcMessage<R>>,
    peer: Arc<Peer>,
    _reader: AbortOnDropHandle<()>,
}

impl<R: ServiceRole> McpTransport<R> {
    pub fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        peer: Arc<Peer>,
        limits: Limits,
        read_result: ReadResult<R>,
    ) -> Self {
        let (messages, incoming) = mpsc::channel(1);
        let inbox = Inbox::<R> { messages, peer: Arc::clone(&peer), limits, read_result };
        let reader = tokio::spawn(async move {
            // What is written is in lines, whatever is read.
            let framing = OnceLock::from(Framing::Lines);
            Reader::new(input, &framing, limits).run(|parsed| inbox.receive(parsed)).await;
        });
        Self { incoming, peer, _reader: AbortOnDropHandle::new(reader) }
    }
}

impl<R: ServiceRole> Transport<R> for McpTransport<R> {
    type Error = Infallible;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<R>,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        let arguments = match &message {
            JsonRpcMessage::Request(sent) => sent.request.extensions().get::<RawArguments>(),
            _ => None,
        };
        let members = Vec::from_iter(arguments.map(|raw| ("arguments", raw.0.clone())));
        send(&self.peer, message, members);
        ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<R>> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        self.peer.close_output();
        Ok(())
    }
}

impl<R: ServiceRole> Drop for McpTransport<R> {
    /// After a failed handshake rmcp closes nothing, and the pipe to the server would stay open.
    fn drop(&mut self) {
        if R::IS_CLIENT {
            self.peer.close_output();
        }
    }
}

pub fn send(peer: &Peer, message: impl Serialize + Send + 'static, members: RawMembers) {
    let size = members.iter().map(|(_, value)| value.text().len()).sum();
    peer.send_sized(size, move || {
        let written = written(&message, members);
        written
            .inspect_err(|error| tracing::error!("an MCP message could not be written: {error}"))
            .ok()
    });
}

fn written(message: &impl Serialize, members: RawMembers) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize, Deserialize)]
    struct Parts {
        #[serde(flatten, skip_deserializing)]
        envelope: Map<String, Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        params: Option<IndexMap<String, Json>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<IndexMap<String, Json>>,
    }
    let text = serde_json::to_vec(message)?;
    if members.is_empty() {
        return Ok(text);
    }
    let mut parts: Parts = serde_json::from_slice(&text)?;
    parts.envelope = serde_json::from_slice(&text)?;
    parts.envelope.retain(|name, _| name != "params" && name != "result");
    if let Some(body) = parts.params.as_mut().or(parts.result.as_mut()) {
        body.extend(members.into_iter().map(|(name, value)| (name.to_owned(), value)));
    }
    serde_json::to_vec(&parts)
}

/// Answers a message that rmcp is not given. MCP has no null id, so an unknown one is left out.
pub fn refuse(peer: &Peer, id: Option<&impl Serialize>, error: &Error) {
    let mut response = json!({"jsonrpc": "2.0", "error": error});
    if let Some(id) = id {
        response["id"] = json!(id);
    }
    peer.send(response.to_string().into_bytes());
}

/// Reads a result into rmcp's own type.
pub fn typed_result<T: DeserializeOwned>(text: &str, limits: &Limits) -> Result<T, Error> {
    check_tree_size(text, &[], limits)?;
    serde_json::from_str(text).map_err(invalid_result)
}

pub fn invalid_result(cause: impl std::fmt::Display) -> Error {
    ErrorKind::ParseError.error(format!("the answer is not valid: {cause}"))
}

struct Inbox<R: ServiceRole> {
    messages: mpsc::Sender<RxJsonRpcMessage<R>>,
    peer: Arc<Peer>,
    limits: Limits,
    read_result: ReadResult<R>,
}

impl<R: ServiceRole> Inbox<R> {
    async fn receive(&self, parsed: Parsed) {
        let size = match &parsed {
            Parsed::Message(message) => message.size(),
            Parsed::Response { outcome: Ok(result), .. } => result.size(),
            _ => 0,
        };
        let (limits, read_result) = (self.limits, self.read_result);
        match sys::compute(size, move || decode::<R>(parsed, &limits, read_result)).await {
            Ok(Some(message)) => _ = self.messages.send(message).await,
            Ok(None) => {}
            // A server's stray print is no request, and some servers die of an answer to one.
            Err((None, error)) if R::IS_CLIENT => {
                tracing::debug!("an MCP server wrote noise: {error}")
            }
            Err((id, error)) => refuse(&self.peer, id.as_ref(), &error),
        }
    }
}

fn decode<R: ServiceRole>(
    parsed: Parsed,
    limits: &Limits,
    read_result: ReadResult<R>,
) -> Result<Option<RxJsonRpcMessage<R>>, Refusal> {
    let invalid =
        |why: &str| (None, ErrorKind::InvalidRequest.error(format!("Invalid request: {why}.")));
    Ok(match parsed {
        Parsed::Batch(_) => return Err(invalid("batches are not supported")),
        Parsed::Message(Message::Invalid { id, error }) => return Err((id, error)),
        Parsed::Message(Message::Notification { method, params }) => {
            typed(&method, params.text(), limits).ok().map(JsonRpcMessage::notification)
        }
        Parsed::Message(Message::Request { id, method, params }) => {
            let own_id =
                mcp_id(&id).ok_or_else(|| invalid("'id' must be an integer or a string"))?;
            let request = request(&method, params.text(), limits).map_err(|error| (id, error))?;
            Some(JsonRpcMessage::request(request, own_id))
        }
        Parsed::Response { id, outcome } => mcp_id(&id).map(|id| {
            let result = outcome.and_then(|result| {
                read_result(result.text(), limits).map_err(RequestError::Unreadable)
            });
            match result {
                Ok(result) => JsonRpcMessage::response(result, id),
                Err(error) => JsonRpcMessage::error(error_data(error), Some(id)),
            }
        }),
    })
}

fn request<T: DeserializeOwned + GetExtensions>(
    method: &str,
    params: &str,
    limits: &Limits,
) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Call<'a> {
        #[serde(borrow)]
        arguments: Option<&'a RawValue>,
    }
    if method != CallParams::METHOD {
        return typed(method, params, limits);
    }
    let call: Call = serde_json::from_str(params).map_err(|_| invalid_params(method))?;
    let Some(arguments) = call.arguments.filter(|arguments| arguments.get().starts_with('{'))
    else {
        return typed(method, params, limits);
    };
    let start = arguments.get().as_ptr().addr() - params.as_ptr().addr();
    let (before, after) = (&params[..start], &params[start + arguments.get().len()..]);
    let mut request: T = typed(method, &format!("{before}{{}}{after}"), limits)?;
    request.extensions_mut().insert(RawArguments(arguments.into()));
    Ok(request)
}

/// From text, because an integer of over 64 bits does not get from a `Value` into an untagged enum.
fn typed<T: DeserializeOwned>(method: &str, params: &str, limits: &Limits) -> Result<T, Error> {
    check_tree_size(params, &[], limits)?;
    let name = json!(method);
    let message = serde_json::from_str(&format!(r#"{{"method":{name},"params":{params}}}"#));
    message.map_err(|_| invalid_params(method))
}

fn invalid_params(method: &str) -> Error {
    ErrorKind::InvalidParams.error(format!("Invalid params for {method}."))
}

fn error_data(error: RequestError) -> ErrorData {
    match error {
        RequestError::Remote(error) => {
            let code = i32::try_from(error.code).ok().map(ErrorCode);
            let code = code.filter(|code| *code != UNREADABLE).unwrap_or(ErrorCode::INTERNAL_ERROR);
            ErrorData::new(code, error.message, Some(error.data))
        }
        RequestError::Unreadable(error) => {
            ErrorData::new(UNREADABLE, error.message, Some(json!(error.data)))
        }
        RequestError::Closed => ErrorData::internal_error("the connection is closed", None),
    }
}

fn mcp_id(id: &Option<RequestId>) -> Option<rmcp::model::RequestId> {
    match id.as_ref()? {
        RequestId::Number(number) => number.as_i64().map(rmcp::model::RequestId::Number),
        RequestId::String(text) => Some(rmcp::model::RequestId::String(text.as_str().into())),
    }
}
