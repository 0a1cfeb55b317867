//! Reading the record of calls.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApprovalMode, ApprovalState, Context, Json, Moment, Time, method};

/// Lists recorded calls, newest first. An entry must match every filter that is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LedgerQueryParams {
    /// The tool's real name.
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
    /// Only calls received since an age (`90s`, `15m`, `2h`, `7d`, `4w`), a date or a time.
    pub since: Option<Moment>,
    /// 100 by default. A page ends early at 1,000 entries or 16 MiB.
    pub limit: Option<u32>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
}
method!("ledger/query", LedgerQueryParams => LedgerQueryResult);

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerQueryResult {
    pub entries: Vec<LedgerEntry>,
    /// Present if older entries match too.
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
    /// As they were received, or as guards saw them. See also `rewrittenArguments` and
    /// `approval.arguments`.
    pub arguments: Json,
    /// As they were sent, if the tool's own types converted them into `arguments` for a guard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_arguments: Option<Json>,
    pub context: Arc<Context>,
    /// The `invocationId` of the call from whose tool, hook or approver this one was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// `ok`, an error's kind, `running`, or `unknown` once its sidecar has died. A call that
    /// waits for an answer or to be resumed is `approval_pending`.
    pub outcome: String,
    /// The sidecar process that received the call.
    pub session_id: String,
    pub received_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    /// How often the tool was started.
    pub attempts: u32,
    pub cached: bool,
    /// The `invocationId` of the equal call whose result this one was given, because of `once`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    /// The last ruling on the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ruling: Option<LedgerRuling>,
    /// What a hook made of the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewritten_arguments: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<LedgerApproval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// What a model read of an MCP server's result, where its blocks said more than `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Json>,
    /// The hosts that the tool's sandbox refused while it ran, as `host:port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_hosts: Option<Vec<String>>,
    /// Present if the value is a hook's, and not the tool's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Replacement>,
    /// What a tool that could not be stopped gave, after the call had been answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late: Option<LateResult>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Replacement {
    /// The error that the value took the place of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Json>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LedgerRuling {
    /// `allow`, `ask` or `deny`.
    pub action: String,
    /// The rule that matched; absent if `default_action` held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerApproval {
    pub approval_id: String,
    pub mode: ApprovalMode,
    /// Absent if the call `repeats` another, whose entry has the answer.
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
    /// The approver's edit.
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
