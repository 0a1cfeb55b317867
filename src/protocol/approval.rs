//! Asking for approval, and answering.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Empty, Json, Sandbox, Time, method};

/// How to ask, if a call needs approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    /// Hold the call until the host answers.
    #[default]
    Wait,
    /// Hold the call until the host or another process answers.
    External,
    /// Store the request, and answer `approval_pending`.
    Defer,
    /// Refuse the call.
    Deny,
}

/// A request for approval, as it is stored.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequest {
    #[serde(flatten)]
    pub call: Call,
    pub approval_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub mode: ApprovalMode,
    pub requested_at: Time,
    pub expires_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierCall>,
    /// What the tool will be confined to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
    /// If it is present, an answer's `by` must be one of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvers: Option<Vec<String>>,
}

/// The newest equal call, of the same user and thread or run, that has run or may have.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EarlierCall {
    pub invocation_id: String,
    pub received_at: Time,
    /// As in the ledger.
    pub outcome: String,
}

/// A call needs approval. Its arguments have defaults and `fixed` filled in, and secrets masked.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "ApprovalRequest")]
pub struct ShownRequest {
    #[serde(flatten)]
    pub request: ApprovalRequest,
    /// The request for a person to read: several lines, with exact digits, and safe for a terminal.
    pub text: String,
}
method!("approval/requested", ShownRequest);

/// A request is no longer open, so its dialog can be closed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalResolved {
    pub approval_id: String,
    pub outcome: ApprovalOutcome,
}
method!("approval/resolved", ApprovalResolved);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalOutcome {
    Approved,
    Denied,
    Expired,
    Cancelled,
}

/// Answers a request. The first answer wins; a bad edit is refused, and leaves the request open.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RespondParams {
    pub approval_id: String,
    pub decision: Decision,
    /// The arguments to run with instead: all of them, not only those that changed.
    pub arguments: Option<Json>,
    pub reason: Option<String>,
    /// Who decided, for the ledger and for a rule's `approvers`.
    pub by: Option<String>,
}
method!("approval/respond", RespondParams => Empty);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve,
    Deny,
}

/// Lists the requests that are still open, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalListParams {
    /// Also list deferred calls that are approved and not yet resumed.
    pub include_approved: Option<bool>,
    /// Give only this request, in whatever state it is.
    pub approval_id: Option<String>,
    /// The most requests on one page. Without it, all are listed.
    pub limit: Option<std::num::NonZeroU32>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
}
method!("approval/list", ApprovalListParams => ApprovalListResult<ShownApproval>);

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ApprovalListResult")]
pub struct ApprovalListResult<T = ListedApproval> {
    pub approvals: Vec<T>,
    /// Present if there may be more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ListedApproval {
    pub request: ApprovalRequest,
    pub state: ApprovalState,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "ListedApproval")]
pub struct ShownApproval {
    #[serde(flatten)]
    pub request: ShownRequest,
    pub state: ApprovalState,
}

/// Waits for decisions on deferred requests, from any process. Without a cursor, it begins with those
/// that no host has heard, and with every request that is approved and not yet resumed.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WatchParams {
    /// That of the last answer. Sending it says that those decisions have been heard.
    pub cursor: Option<String>,
    /// The most decisions in the answer: 100 by default, and at most.
    pub limit: Option<std::num::NonZeroU32>,
}
method!("approval/watch", WatchParams => WatchResult);

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct WatchResult {
    /// At least one, oldest first.
    pub decisions: Vec<DecidedApproval>,
    pub cursor: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecidedApproval {
    pub request: ShownApproval,
    /// `approved`, `denied`, `expired` or `void`.
    pub outcome: ApprovalState,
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

/// Where a request stands. Only `open` and `approved` can change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
    Open,
    /// Approved, and not yet run.
    Approved,
    Used,
    Denied,
    Expired,
    Cancelled,
    /// The tool's definition has changed.
    Void,
}
