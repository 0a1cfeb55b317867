//! Log records and spans, on their way from a worker to the host.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::common::RequestId;
use super::methods::method;

/// Asks for the workers' log records and spans. It replaces an earlier subscription.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Subscribe {
    /// The lowest level to send, for each logger's name. The name `""` stands for the root logger.
    /// If this is left out, no log record is sent.
    pub log_levels: Option<IndexMap<String, u32>>,
    /// Whether to send spans.
    pub spans: Option<bool>,
}
method!("telemetry/subscribe", Subscribe);

/// A record that a tool has logged in a worker. The sidecar masks secrets in it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LogRecord {
    pub logger: String,
    /// The level, as in Python: 10 is debug, 20 info, 30 warning, 40 error and 50 critical.
    pub level: u32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceback: Option<String>,
    /// Further fields, by the names that Python's `LogRecord` has for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Map<String, Value>>,
    /// Whether the worker has already printed the record. If so, a host without a handler for it
    /// need not print it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<bool>,
    /// The tool that logged the record. This, `callId`, `invocationId` and `requestId` identify its
    /// call.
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
    /// The name of the library that made the span.
    pub scope: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope_version: Option<String>,
    /// The span's own ids, as a W3C `traceparent`.
    pub traceparent: String,
    /// The ids of the span's parent, as a W3C `traceparent`.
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
    /// The `requestId` of the call during which the span ended.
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
