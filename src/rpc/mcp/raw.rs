//! The parts of MCP messages that go around rmcp as text, and writing the messages that have them.

use indexmap::IndexMap;
use rmcp::model::{GetExtensions, JsonRpcMessage};
use rmcp::service::{ServiceRole, TxJsonRpcMessage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::protocol::{Error, Json};
use crate::rpc::peer::Peer;

/// The arguments of a `tools/call` as they were written. They travel among the request's
/// extensions, in both directions.
#[derive(Debug, Clone)]
pub struct RawArguments(pub Json);

/// Members of a message's params or result, which take the place of rmcp's.
pub type RawMembers = IndexMap<String, Json>;

/// The size of the members' values, in bytes.
pub fn size_of_members(members: &RawMembers) -> usize {
    members.values().map(|value| value.text().len()).sum()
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
    peer.send_sized(size_of_members(&members), move || match encode(&message, members) {
        Ok(json) => Some(json),
        Err(error) => {
            tracing::error!("an MCP message could not be written: {error}");
            None
        }
    });
}

/// The message as JSON, with `members` added to its params or its result.
pub fn encode(message: &impl Serialize, members: RawMembers) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize, Deserialize)]
    struct MessageParts {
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
    let mut parts: MessageParts = serde_json::from_slice(&text)?;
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
