//! The lifecycle of a sidecar, which follows the Language Server Protocol.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::methods::method;

/// Begins a session, and returns the sidecar's version. Sending it is optional, and so are its
/// params, which are those of the Language Server Protocol.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct InitializeParams(pub Map<String, Value>);
method!("initialize", InitializeParams => InitializeResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InitializeResult {
    pub server_info: ServerInfo,
    /// The Language Server Protocol's server capabilities.
    pub capabilities: Value,
    pub protocol_version: u32,
    /// The id of this sidecar process. It is also the run of every call that has no `runId`.
    pub session_id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ServerInfo {
    pub name: String,
    pub version: String,
}

/// Says that the host has read the answer to `initialize`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Initialized {}
method!("initialized", Initialized);

/// Reads the configuration again, and is answered once the new one is in force. If the answer is an
/// error, nothing has changed. The sidecar must have been started with `--reload`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReloadParams {}
method!("config/reload", ReloadParams => ReloadResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReloadResult {
    /// The top-level keys that have changed, but keep their old values until the sidecar is
    /// restarted.
    pub needs_restart: Vec<String>,
    /// Warnings about the file, and about the tools that are not served.
    pub warnings: Vec<String>,
}

/// Makes the sidecar refuse new requests. It is answered once the requests in flight have been
/// answered.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Shutdown {}
method!("shutdown", Shutdown => ());

/// Stops every call, and ends the sidecar.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Exit {}
method!("exit", Exit);

/// Returns the OpenRPC document that describes the protocol.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Discover {}
method!("rpc.discover", Discover => Map<String, Value>);
