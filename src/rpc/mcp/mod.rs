//! rmcp's transport, over our own framing: MCP peers get the same limits, and the same answers to
//! bad input, as any other.
//!
//! rmcp makes a tree of every message, so a call's arguments and its result go around it as text.

mod decode;

use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use rmcp::model::{ErrorCode, GetExtensions, JsonRpcMessage};
use rmcp::service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::decode::decode;
pub use self::decode::{
    Decoder, FromClient, decode_body, invalid_result, typed, typed_result, unreadable,
};
use super::codec::Framing;
use super::message::Parsed;
use super::peer::Peer;
use super::reader::Reader;
use crate::config::Limits;
use crate::protocol::{Error, Json};
use crate::sys;

/// The code of an error that stands for an answer which could not be read. No peer's error has it.
pub const UNREADABLE: ErrorCode = ErrorCode(i32::MIN);

/// Among the extensions of a `tools/call`, in both directions: its arguments as they were written.
#[derive(Debug, Clone)]
pub struct RawArguments(pub Json);

/// Members of a message's params or result, which take the place of rmcp's.
pub type RawMembers = IndexMap<String, Json>;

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
        decoder: Arc<dyn Decoder<R>>,
    ) -> Self {
        let (messages, incoming) = mpsc::channel(1);
        let inbox = Inbox::<R> { messages, peer: Arc::clone(&peer), limits, decoder };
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
        let members = raw_arguments::<R>(&message);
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

/// The arguments of a `tools/call`, as a member. Any other message has none.
pub fn raw_arguments<R: ServiceRole>(message: &TxJsonRpcMessage<R>) -> RawMembers {
    let arguments = match message {
        JsonRpcMessage::Request(sent) => sent.request.extensions().get::<RawArguments>(),
        _ => None,
    };
    arguments.map(|raw| ("arguments".to_owned(), raw.0.clone())).into_iter().collect()
}

pub fn send(peer: &Peer, message: impl Serialize + Send + 'static, members: RawMembers) {
    let size = members.values().map(|value| value.text().len()).sum();
    peer.send_sized(size, move || {
        let written = written(&message, members);
        written
            .inspect_err(|error| tracing::error!("an MCP message could not be written: {error}"))
            .ok()
    });
}

pub fn written(message: &impl Serialize, members: RawMembers) -> serde_json::Result<Vec<u8>> {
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
        body.extend(members);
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

struct Inbox<R: ServiceRole> {
    messages: mpsc::Sender<RxJsonRpcMessage<R>>,
    peer: Arc<Peer>,
    limits: Limits,
    decoder: Arc<dyn Decoder<R>>,
}

impl<R: ServiceRole> Inbox<R> {
    async fn receive(&self, parsed: Parsed) {
        let size = match &parsed {
            Parsed::Message(message) => message.size(),
            Parsed::Response { outcome: Ok(result), .. } => result.size(),
            _ => 0,
        };
        let (limits, decoder) = (self.limits, Arc::clone(&self.decoder));
        match sys::compute(size, move || decode(parsed, &limits, &*decoder)).await {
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
