//! Log records and spans, on their way from a worker to the host.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{RequestId, method};

/// Asks for the workers' log records and spans. It replaces an earlier subscription.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Subscribe {
    /// The lowest level that is wanted, by the logger's name, where `""` is the root. Without
    /// this, no record is sent.
    pub log_levels: Option<IndexMap<String, u32>>,
    /// Whether spans are wanted.
    pub spans: Option<bool>,
}
method!("telemetry/subscribe", Subscribe);

/// What a tool has logged. The sidecar masks secrets in it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LogRecord {
    pub logger: String,
    /// As in Python: 10 is debug, 20 info, 30 warning, 40 error and 50 critical.
    pub level: u32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceback: Option<String>,
    /// Further fields, by the names that Python's `LogRecord` has for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Map<String, Value>>,
    /// The worker has shown it too, so a host that has no handler for it need not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<bool>,
    /// This and the next three are those of the call in which it was logged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invocation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<RequestId>,
}
method!("telemetry/log", LogRecord);

/// An OpenTelemetry span that has ended in a worker. The sidecar masks secrets in it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpanRecord {
    pub name: String,
    /// The name of the library that made it.
    pub scope: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope_version: Option<String>,
    /// The span's own ids, as a W3C `traceparent`.
    pub traceparent: String,
    /// Its parent's, in the same form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub kind: SpanKind,
    pub start_unix_nano: u64,
    pub end_unix_nano: u64,
    pub attributes: Map<String, Value>,
    pub events: Vec<SpanEvent>,
    pub links: Vec<SpanLink>,
    pub status: SpanStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_message: Option<String>,
    /// That of the call in which it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<RequestId>,
}
method!("telemetry/span", SpanRecord);

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SpanKind {
    Internal,
    Server,
    Client,
    Producer,
    Consumer,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SpanStatus {
    Unset,
    Ok,
    Error,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpanEvent {
    pub name: String,
    pub unix_nano: u64,
    pub attributes: Map<String, Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SpanLink {
    pub traceparent: String,
    pub attributes: Map<String, Value>,
}
