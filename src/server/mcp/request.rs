//! What a request of the client's says beside its params.

use rmcp::RoleServer;
use rmcp::model::{ErrorData, ProtocolVersion};
use rmcp::service::RequestContext;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::transport::{RawResult, StopToken};
use crate::protocol::Json;
use crate::providers::can_answer;
use crate::rpc::mcp::{RawArguments, RawMembers, cancelled, is_connection_key};
use crate::tools::Revision;

pub type McpRequest = RequestContext<RoleServer>;

/// How a client can be asked for approval.
#[derive(Clone, Copy, PartialEq)]
pub enum AskBy {
    /// By a request of ours, while its own stays open.
    Request,
    /// By a result, to which the client replies by calling again.
    Result,
    /// The client cannot be asked, so `sidecall approvals` has to answer.
    OtherProcess,
}

pub fn how_to_ask(request: &McpRequest) -> AskBy {
    let has_forms =
        can_answer(&json!(request.client_capabilities()), "elicitation/create", &Value::Null);
    match (has_forms, revision(request)) {
        (false, _) => AskBy::OtherProcess,
        (true, Revision::Modern) => AskBy::Result,
        (true, Revision::Older) => AskBy::Request,
    }
}

pub fn version(request: &McpRequest) -> ProtocolVersion {
    request.protocol_version().unwrap_or(ProtocolVersion::V_2025_11_25)
}

pub fn revision(request: &McpRequest) -> Revision {
    if version(request).has_initialize() { Revision::Older } else { Revision::Modern }
}

pub fn arguments(request: &McpRequest) -> Option<Json> {
    request.extensions.get::<RawArguments>().map(|raw| raw.0.clone())
}

pub fn client_name(request: &McpRequest) -> Option<String> {
    request.client_info().map(|client| client.name.clone())
}

/// The part of the request's `_meta` that is passed on to a server.
pub fn passed_meta(request: &McpRequest) -> Map<String, Value> {
    let passed = request.meta.iter().filter(|(key, _)| !is_connection_key(key));
    passed.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// A token for work that may outlive the request. It is cancelled when the whole sidecar stops.
pub fn new_cancel_token(request: &McpRequest) -> CancellationToken {
    let stop = request.extensions.get::<StopToken>();
    stop.map_or_else(CancellationToken::new, |stop| stop.0.child_token())
}

/// Gives the answer these members, in place of those of rmcp's type.
pub fn answer_with(request: &McpRequest, members: RawMembers) {
    if let Some(raw) = request.extensions.get::<RawResult>() {
        *raw.0.lock() = members;
    }
}

pub async fn unless_cancelled<T>(
    request: &McpRequest,
    work: impl Future<Output = T>,
) -> Result<T, ErrorData> {
    request.ct.run_until_cancelled(work).await.ok_or_else(cancelled)
}
