//! Calling a tool, and running one for the sidecar.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApprovalMode, Context, Issue, Json, RequestId, Seconds, method};

/// Calls a tool, named by `name` or by `toolId`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CallParams {
    /// The tool's name or its alias.
    pub name: Option<String>,
    pub tool_id: Option<String>,
    /// An object, or a string that holds one. A name that the tool's schema does not have is
    /// refused, unless the schema takes further names or the tool has `repair: false`.
    pub arguments: Option<Json>,
    /// The model's id for this call. It need not be unique.
    pub call_id: Option<String>,
    /// The caller's own name for this very call. Sent again with the same tool, arguments and user,
    /// it gives the first one's outcome, or resumes it if that was deferred.
    pub call_key: Option<String>,
    /// Seconds. It can only shorten the tool's own timeout.
    pub timeout: Option<Seconds>,
    /// How to ask, if the call needs approval.
    pub approval: Option<ApprovalMode>,
    /// The token under which `$/progress` is sent for this call.
    pub progress_token: Option<RequestId>,
    pub context: Option<Context>,
    /// The `invocationId` of the call from whose tool, hook or approver this one is made.
    pub parent: Option<String>,
    /// The W3C trace context of the caller's span. The tool's owner gets it.
    pub traceparent: Option<String>,
    /// For the tool's owner alone. It is never read, stored or shown, and the call is not cached.
    pub attachment: Option<Json>,
}
method!("tools/call", CallParams => CallResult);

/// Runs a deferred call, once, if it has been approved.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResumeParams {
    pub approval_id: String,
    /// If it has been resumed before, wait for that run and give its outcome, in place of a refusal.
    pub collect: Option<bool>,
    pub progress_token: Option<RequestId>,
    /// The W3C trace context of the caller's span. The tool's owner gets it.
    pub traceparent: Option<String>,
    /// As in `tools/call`, whose attachment was not stored.
    pub attachment: Option<Json>,
}
method!("tools/resume", ResumeParams => CallResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    pub value: Json,
    /// Unique, and the call's key in the ledger.
    pub invocation_id: String,
    /// The one that was sent, else the `invocationId`.
    pub call_id: String,
    pub cached: bool,
    /// The tool did not run, and this is the result of the equal call with this `invocationId`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    pub duration_ms: f64,
    /// What the model should read, where that is not `value`: the result is cut to `maxResultChars`,
    /// it `repeats` another, or an MCP server's blocks say more. The sidecar writes it, never a tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// MCP's content blocks, such as images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Json>,
    /// What the tool's owner has attached to its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<Json>,
    /// For a call with a secret: what a log may hold of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub masked: Option<Masked>,
    // `text` is cut to `max_result_chars`.
    #[serde(skip)]
    pub is_cut: bool,
    // As in `Output`.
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
    /// The tool's real name.
    pub tool: String,
    /// As in `tools/list`, and in the answer to `tools/register`.
    pub tool_id: String,
    /// An object that fits the tool's schema, with its `fixed` arguments. The schema's defaults are
    /// filled in only for some calls, so the owner applies its own to what is absent.
    pub arguments: Json,
    /// Unique, and the call's key in the ledger.
    pub invocation_id: String,
    /// The model's id for the call, else the `invocationId`.
    pub call_id: String,
    /// The id of the host's own request, if it has one.
    pub request_id: Option<RequestId>,
    pub context: Arc<Context>,
}

/// Asks a tool's owner to run it. The error 1002, with `data.issues`, refuses the arguments. Any
/// other becomes `tool_failed`, with its `message`, `data.type` and `data.traceback`. A host is
/// stopped by `$/cancelRequest`, and still answers, with -32800 if the tool has ended for it. A
/// worker is stopped by SIGTERM, and need not answer.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExecuteParams<'a> {
    #[serde(flatten)]
    pub call: &'a Call,
    /// What the guards saw, if the owner has converted the call. The owner converts `arguments` as
    /// usual, and gives the tool exactly these values or refuses the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settled: Option<&'a Json>,
    /// For a tool with `once`: the same for a call, its retries and its repeats. For any other tool,
    /// the `invocationId` serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<&'a str>,
    /// Somebody listens to `$/progress`, sent with the `invocationId` as its token.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub progress: bool,
    /// The W3C trace context under which the tool's spans belong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<&'a str>,
    /// For a Python worker: the id of the pickle that holds the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pickle: Option<&'a str>,
    /// What the caller has attached to `tools/call`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<&'a Json>,
}
method!("tools/execute", ExecuteParams<'_> => Output);

/// What a tool returned.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// Any JSON. A tool that returns nothing gives null.
    pub value: Json,
    /// MCP's content blocks, such as images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Json>,
    /// For the caller alone. It is never read, stored or shown, and the result is not cached.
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

/// Asks the owner of a tool that `validates` whether it would take these arguments.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ValidateParams<'a> {
    #[serde(flatten)]
    pub call: &'a Call,
    /// Answer with the `arguments` that the tool would get.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub convert: bool,
    /// For a Python worker: the id of the pickle that holds the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pickle: Option<&'a str>,
}
method!("tools/validate", ValidateParams<'_> => ValidateResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ValidateResult {
    /// Empty if the tool would take the arguments.
    pub issues: Vec<Issue>,
    /// With `convert`: all that the tool would get, defaults too. Absent if nothing changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
}

/// Reports progress. Reports are dropped while the host is behind with its reading.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// From a tool's owner, the call's `invocationId`. To the caller, its `progressToken`.
    pub token: RequestId,
    /// Any JSON, which the caller gets as it is. Editors and MCP clients are shown a text, a
    /// number, or `{progress, total, message}`, each of whose members is optional.
    pub value: Json,
}
method!("$/progress", Progress);

/// Cancels a request that the sender made. That request is still answered. A worker never gets
/// this: it is stopped by SIGTERM.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct CancelRequest {
    pub id: RequestId,
}
method!("$/cancelRequest", CancelRequest);
