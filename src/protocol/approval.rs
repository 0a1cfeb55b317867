//! Approval requests, and the methods that list and answer them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::{ApprovalMode, Call};
use super::common::{Empty, Json, Time};
use super::methods::method;
use super::sandbox::Sandbox;

/// A request for approval, as it is stored.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequest {
    #[serde(flatten)]
    pub call: Call,
    pub approval_id: String,
    /// Why approval is needed, if a rule or a budget says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub mode: ApprovalMode,
    pub requested_at: Time,
    pub expires_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierCall>,
    /// The sandbox that the tool will run in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
    /// The people who may answer. If this is present, an answer's `by` must be one of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvers: Option<Vec<String>>,
}

/// The most recent equal call that has run, or may have run, for the same user in the same thread
/// or run.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EarlierCall {
    pub invocation_id: String,
    pub received_at: Time,
    /// The `outcome` of that call's entry in the ledger.
    pub outcome: String,
}

/// Says that a call needs approval. The `arguments` have their defaults and `fixed` values filled
/// in, and their secrets masked.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "ApprovalRequest")]
pub struct ShownRequest {
    #[serde(flatten)]
    pub request: ApprovalRequest,
    /// The request as text for a person to read. It has several lines, keeps every digit of a
    /// number, and is safe to print in a terminal.
    pub text: String,
}
method!("approval/requested", ShownRequest);

/// Says that a request is no longer open, so that the host can close its dialog.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalResolved {
    pub approval_id: String,
    pub outcome: ApprovalOutcome,
}
method!("approval/resolved", ApprovalResolved);

/// How a request was resolved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalOutcome {
    Approved,
    Denied,
    Expired,
    Cancelled,
}

/// Answers an approval request. The first answer wins. If edited `arguments` are refused, the
/// request stays open.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RespondParams {
    pub approval_id: String,
    pub decision: Decision,
    /// Edited arguments to run the call with. Give all of them, not only those that changed.
    pub arguments: Option<Json>,
    /// The reason for the decision. The model is told the reason for a denial.
    pub reason: Option<String>,
    /// The name of the person who decided. The ledger records it, and a rule's `approvers` are
    /// checked against it.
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
    /// List only the request with this id, whatever its state.
    pub approval_id: Option<String>,
    /// The most requests on one page. Without it, all are listed.
    pub limit: Option<std::num::NonZeroU32>,
    /// The `nextCursor` of the previous page.
    pub cursor: Option<String>,
}
method!("approval/list", ApprovalListParams => ApprovalListResult<ShownApproval>);

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ApprovalListResult")]
pub struct ApprovalListResult<T = ListedApproval> {
    pub approvals: Vec<T>,
    /// The `cursor` for the next page. It is present if there may be more requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// A request with its state. It is sent as a [`ShownApproval`], which adds the text for people.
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

/// Waits until deferred requests are decided, by any process. Without a `cursor`, the answer begins
/// with the decisions that no host has acknowledged, and with every request that is approved but
/// not yet resumed.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WatchParams {
    /// The `cursor` of the previous answer. Sending it acknowledges the decisions in that answer.
    pub cursor: Option<String>,
    /// The most decisions in the answer. The default and the maximum are both 100.
    pub limit: Option<std::num::NonZeroU32>,
}
method!("approval/watch", WatchParams => WatchResult);

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct WatchResult {
    /// The decisions, oldest first. There is at least one.
    pub decisions: Vec<DecidedApproval>,
    /// The `cursor` for the next `approval/watch`.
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
    /// The arguments as the approver edited them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
}

/// The state of an approval request. Only `open` and `approved` can still change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
    Open,
    /// The request is approved, and its call has not run yet.
    Approved,
    Used,
    Denied,
    Expired,
    Cancelled,
    /// The request no longer holds, because its tool has changed or a budget has run out.
    Void,
}
