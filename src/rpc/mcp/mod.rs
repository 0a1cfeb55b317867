//! rmcp's transport, over our own framing: MCP peers get the same limits, and the same answers to
//! bad input, as any other.
//!
//! rmcp makes a tree of every message, so a call's arguments and its result go around it as text.

mod decode;
mod raw;
mod transport;

use rmcp::model::{ErrorData, Implementation, JsonRpcMessage, RequestId, ServerJsonRpcMessage};

pub use self::decode::{
    Decoder, FromClient, UNREADABLE, decode_body, invalid_result, typed, typed_result, unreadable,
};
pub use self::raw::{
    RawArguments, RawMembers, encode, raw_arguments, refuse, send, size_of_members,
};
pub use self::transport::McpTransport;

/// How sidecall introduces itself, as a client and as a server.
pub fn implementation() -> Implementation {
    Implementation::new("sidecall", env!("CARGO_PKG_VERSION"))
}

/// The id of the request that a server's message answers, if it is an answer.
pub fn answered_id(message: &ServerJsonRpcMessage) -> Option<&RequestId> {
    match message {
        JsonRpcMessage::Response(response) => Some(&response.id),
        JsonRpcMessage::Error(error) => error.id.as_ref(),
        _ => None,
    }
}

/// What a handler returns for a cancelled request. rmcp sends no answer to such a request.
pub fn cancelled() -> ErrorData {
    ErrorData::internal_error("The request was cancelled.", None)
}

/// Whether a key of `_meta` describes the connection that it comes on, and so must not be passed on
/// to another.
pub fn is_connection_key(key: &str) -> bool {
    const KEYS: [&str; 6] = [
        "clientCapabilities",
        "clientInfo",
        "logLevel",
        "protocolVersion",
        "serverInfo",
        "subscriptionId",
    ];
    key == "progressToken"
        || key.strip_prefix("io.modelcontextprotocol/").is_some_and(|key| KEYS.contains(&key))
}
