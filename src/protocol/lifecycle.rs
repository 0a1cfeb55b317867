//! Starting and ending, as in the Language Server Protocol.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::method;

/// Optional, and needs no params. It takes any of the Language Server Protocol's.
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
    /// Names this sidecar's life. A call without a `runId` is in the run of this id.
    pub session_id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ServerInfo {
    pub name: String,
    pub version: String,
}

/// The host has read the answer to `initialize`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Initialized {}
method!("initialized", Initialized);

/// Reads the configuration again, and is answered once that is in force. With an error, nothing has
/// changed. The sidecar must have been started with `--reload`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReloadParams {}
method!("config/reload", ReloadParams => ReloadResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReloadResult {
    /// The top-level keys that have changed, and keep their old values until a restart.
    pub needs_restart: Vec<String>,
    /// What is doubtful in the file, and which tools are not served.
    pub warnings: Vec<String>,
}

/// Refuses new requests, and is answered once those in flight have been.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Shutdown {}
method!("shutdown", Shutdown => ());

/// Stops every call, and ends the sidecar.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Exit {}
method!("exit", Exit);

/// Gives the OpenRPC document that describes the protocol.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Discover {}
method!("rpc.discover", Discover => Map<String, Value>);
