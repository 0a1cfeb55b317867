//! Reading the record of calls.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approval::ApprovalState;
use super::call::ApprovalMode;
use super::common::{Context, Json, Time};
use super::methods::method;
use super::moment::Moment;

/// Lists recorded calls, newest first. An entry must match every filter that is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LedgerQueryParams {
    /// The tool's name, not its alias.
    pub tool: Option<String>,
    /// `ok`, an error's kind, `running` or `unknown`.
    pub outcome: Option<String>,
    /// The `runId` of the call's context.
    pub run_id: Option<String>,
    /// The `threadId` of the call's context.
    pub thread_id: Option<String>,
    /// The `userId` of the call's context.
    pub user_id: Option<String>,
    /// The `agent` of the call's context.
    pub agent: Option<String>,
    pub call_id: Option<String>,
    pub invocation_id: Option<String>,
    /// Only calls received since this moment: an age (`90s`, `15m`, `2h`, `7d`, `4w`), a date or a
    /// time.
    pub since: Option<Moment>,
    /// The most entries on one page, 100 by default. A page never has more than 1,000 entries or 16
    /// MiB.
    pub limit: Option<u32>,
    /// The `nextCursor` of the previous page.
    pub cursor: Option<String>,
}
method!("ledger/query", LedgerQueryParams => LedgerQueryResult);

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerQueryResult {
    pub entries: Vec<LedgerEntry>,
    /// The `cursor` for the next page. It is present if older entries match too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// One call, from its arrival to its outcome. Secrets are masked, and a value that was too large
/// to store is replaced by `{"$cut": {"bytes", "start"}}`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerEntry {
    pub invocation_id: String,
    pub call_id: String,
    pub tool: String,
    /// The arguments as they were received, or as guards saw them if the call had any. See also
    /// `rewrittenArguments` and `approval.arguments`.
    pub arguments: Json,
    /// The arguments as they were sent. It is present if the tool's own types converted them into
    /// `arguments` for a guard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_arguments: Option<Json>,
    pub context: Arc<Context>,
    /// For a call that a tool, a hook or an approver made: the `invocationId` of the call that it
    /// was working on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// `ok`, an error's kind, `running`, or `unknown` if the call's sidecar died first. A call that
    /// waits for approval, or to be resumed, has `approval_pending`.
    pub outcome: String,
    /// The `sessionId` of the sidecar that received the call.
    pub session_id: String,
    pub received_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    /// How many times the tool was started.
    pub attempts: u32,
    pub cached: bool,
    /// Present if `once` kept the tool from running: the `invocationId` of the equal call whose
    /// result this call got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    /// What the rules or a budget last decided about the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ruling: Option<LedgerRuling>,
    /// The arguments as a hook rewrote them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewritten_arguments: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<LedgerApproval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// The text that the model read of an MCP server's result, if its content blocks said more than
    /// `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Json>,
    /// The hosts that the tool's sandbox refused while it ran, as `host:port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_hosts: Option<Vec<String>>,
    /// Present if `value` came from a hook, and not from the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Replacement>,
    /// The outcome of a tool that could not be stopped, and ended after its call had been answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late: Option<LateResult>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Replacement {
    /// The tool's error, if the hook's value replaced one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Json>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerRuling {
    /// `allow`, `ask` or `deny`.
    pub action: String,
    /// The rule or budget that decided. It is absent if `default_action` applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Present, and true, if `rule` names a budget that had no room for the call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub over_budget: bool,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerApproval {
    pub approval_id: String,
    pub mode: ApprovalMode,
    /// The request's state. It is absent if the call `repeats` another, whose entry has the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<ApprovalState>,
    /// The `invocationId` of the equal deferred call that had already made this request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    pub expires_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_at: Option<Time>,
    /// Who answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The reason that came with the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The arguments as the approver edited them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct LateResult {
    pub at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Json>,
}
