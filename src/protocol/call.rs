//! Calling a tool, and the requests with which the sidecar has a tool's owner run it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::{Context, Json, RequestId, Seconds};
use super::error::Issue;
use super::methods::method;

/// What happens to a call that needs approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    /// Hold the call until the host answers.
    #[default]
    Wait,
    /// Hold the call until the host or another process answers.
    External,
    /// Store the request, and answer the call with the error `approval_pending`.
    Defer,
    /// Refuse the call.
    Deny,
}

/// Calls a tool, named by `name` or by `toolId`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CallParams {
    /// The tool's name or its alias.
    pub name: Option<String>,
    pub tool_id: Option<String>,
    /// The arguments: an object, or a string that holds one as JSON. An argument that the tool's
    /// schema does not name is refused, unless the schema allows further properties or the tool has
    /// `repair: false`.
    pub arguments: Option<Json>,
    /// The model's id for this call. It need not be unique.
    pub call_id: Option<String>,
    /// A key that makes it safe to send this call again. A second call with the same key, tool,
    /// arguments and user gets the outcome of the first, or resumes the first if that was deferred.
    pub call_key: Option<String>,
    /// A timeout in seconds. It applies only if it is shorter than the tool's own.
    pub timeout: Option<Seconds>,
    /// What happens if the call needs approval. The default is `wait`.
    pub approval: Option<ApprovalMode>,
    /// The token under which `$/progress` is sent for this call.
    pub progress_token: Option<RequestId>,
    pub context: Option<Context>,
    /// For a call that a tool, a hook or an approver makes: the `invocationId` of the call that it
    /// is working on.
    pub parent: Option<String>,
    /// The W3C trace context of the caller's span. It is passed on to the tool's owner.
    pub traceparent: Option<String>,
    /// Any JSON for the tool's owner. The sidecar never reads, stores or shows it, and does not
    /// cache a call that has one.
    pub attachment: Option<Json>,
}
method!("tools/call", CallParams => CallResult);

/// Runs a deferred call that has been approved. One approval runs the call once.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResumeParams {
    pub approval_id: String,
    /// If the call has been resumed before, wait for it and return its outcome. Without this, a
    /// second resume is refused.
    pub collect: Option<bool>,
    pub progress_token: Option<RequestId>,
    /// The W3C trace context of the caller's span. It is passed on to the tool's owner.
    pub traceparent: Option<String>,
    /// Any JSON for the tool's owner, as in `tools/call`. The attachment of the deferred call was
    /// not stored, so send it again here.
    pub attachment: Option<Json>,
}
method!("tools/resume", ResumeParams => CallResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    pub value: Json,
    /// The call's unique id, under which the ledger has it.
    pub invocation_id: String,
    /// The `callId` that was sent, or else the `invocationId`.
    pub call_id: String,
    /// Whether the result came from the cache.
    pub cached: bool,
    /// Present if `once` kept the tool from running: the `invocationId` of the equal call whose
    /// result this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    pub duration_ms: f64,
    /// The text to give the model in place of `value`. It is present if the result was cut to
    /// `maxResultChars`, if the call `repeats` another, or if an MCP server's content blocks say
    /// more than `value`. The sidecar writes it, never a tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// MCP's content blocks, such as images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Json>,
    /// The `attachment` that the tool's owner returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<Json>,
    /// Present for a call with a secret: the arguments and the value in a form that is safe to log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub masked: Option<Masked>,
    // Whether `text` was cut to `max_result_chars`.
    #[serde(skip)]
    pub is_cut: bool,
    // See `Output::mcp_members`.
    #[serde(skip)]
    pub mcp_members: Option<Json>,
}

/// A call's arguments and value, with secrets masked as in the ledger.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Masked {
    pub arguments: Json,
    pub value: Json,
}

/// A call, as tools, hooks and approvers see it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// The tool's name, never its alias.
    pub tool: String,
    /// The tool's id, as `tools/list` and `tools/register` give it.
    pub tool_id: String,
    /// An object that fits the tool's schema, including its `fixed` arguments. The sidecar fills in
    /// the schema's defaults only for some calls, so the tool's owner must still apply its own
    /// defaults.
    pub arguments: Json,
    /// The call's unique id, under which the ledger has it.
    pub invocation_id: String,
    /// The model's id for the call, else the `invocationId`.
    pub call_id: String,
    /// The JSON-RPC id of the host's request for this call, if there is one.
    pub request_id: Option<RequestId>,
    pub context: Arc<Context>,
}

/// Asks a tool's owner to run the tool. To refuse the arguments, answer with the error 1002 and
/// `data.issues`. Any other error becomes `tool_failed`, and keeps its `message`, `data.type` and
/// `data.traceback`. To stop the call, the sidecar sends a host `$/cancelRequest`. The host must
/// still answer, with the error -32800 if it stopped the tool. A worker gets SIGTERM instead, and
/// need not answer.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExecuteParams<'a> {
    #[serde(flatten)]
    pub call: &'a Call,
    /// Present if the owner has converted this call in `tools/validate`: the values that rules,
    /// hooks and the approver saw. The owner converts `arguments` as usual, and must give the tool
    /// exactly these values or refuse the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settled: Option<&'a Json>,
    /// Present for a tool with `once`: a key that is the same for a call, its retries and its
    /// repeats. For any other tool, use the `invocationId`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<&'a str>,
    /// Whether the caller wants `$/progress`. Send it with the `invocationId` as its token.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub progress: bool,
    /// The W3C trace context under which the tool's spans belong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<&'a str>,
    /// For a Python worker: the id of the pickle that holds the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pickle: Option<&'a str>,
    /// The `attachment` that the caller sent with the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<&'a Json>,
}
method!("tools/execute", ExecuteParams<'_> => Output);

/// What a tool returned.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// The result, which may be any JSON. It is null if the tool returns nothing.
    pub value: Json,
    /// MCP's content blocks, such as images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Json>,
    /// Any JSON for the caller. The sidecar never reads, stores or shows it, and does not cache a
    /// result that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<Json>,
    // For `sidecall mcp`: the members of a server's result that `value` and `content` do not hold.
    #[serde(skip)]
    pub mcp_members: Option<Json>,
}

impl Output {
    pub fn of(value: Json) -> Self {
        Self { value, content: None, attachment: None, mcp_members: None }
    }
}

/// Asks a tool's owner whether the tool would accept these arguments, without running it. It is
/// sent only for a tool that declares `validates` or `converts`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ValidateParams<'a> {
    #[serde(flatten)]
    pub call: &'a Call,
    /// Whether the answer should have the converted `arguments` that the tool would get.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub convert: bool,
    /// For a Python worker: the id of the pickle that holds the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pickle: Option<&'a str>,
}
method!("tools/validate", ValidateParams<'_> => ValidateResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ValidateResult {
    /// The problems with the arguments. The list is empty if the tool would accept them.
    pub issues: Vec<Issue>,
    /// If `convert` was set: all the arguments as the tool would get them, including defaults.
    /// Leave it out if converting changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
}

/// Reports the progress of a call. The sidecar drops reports while the host is slow to read its
/// messages.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// A tool's owner sends the call's `invocationId` here. The caller receives its own
    /// `progressToken`.
    pub token: RequestId,
    /// Any JSON, which the caller receives unchanged. Editors and MCP clients can show a string, a
    /// number, or an object with any of `progress`, `total` and `message`.
    pub value: Json,
}
method!("$/progress", Progress);

/// Cancels a request that the sender made. The cancelled request is still answered. The sidecar
/// never sends this to a worker, which it stops with SIGTERM.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CancelRequest {
    pub id: RequestId,
}
method!("$/cancelRequest", CancelRequest);
