//! Approval requests: their states, and the row that each is stored as.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::clock::{self, Micros};
use super::event;
use crate::protocol::{
    ApprovalMode, ApprovalRequest, ApprovalState, Call, Context, EarlierCall, Json, Sandbox, Time,
};

/// An approval request, with its state and its answer.
#[derive(Debug, Clone)]
pub struct Approval {
    pub request: ApprovalRequest,
    pub state: ApprovalState,
    /// The session that made the request.
    pub session_id: String,
    /// The digest of the tool that the request was made for.
    pub definition: String,
    /// What the executor needs to check an edit and to resume. The store does not look inside.
    pub snapshot: Json,
    pub answer: Option<Answer>,
    /// The number of the call's entry in the ledger.
    pub entry: i64,
    /// When the request was answered, or ended without an answer.
    pub closed_at: Option<Time>,
}

impl Approval {
    /// Whether the request is open again because its edit was refused. `answer` then says why.
    pub fn is_reopened(&self) -> bool {
        self.state == ApprovalState::Open && self.answer.is_some()
    }
}

/// What came with an approver's yes or no.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Answer {
    pub by: Option<String>,
    pub reason: Option<String>,
    /// The approver's edit of the arguments, with secrets masked. Unlike the ledger's copy, it is
    /// never cut.
    pub arguments: Option<Json>,
}

/// A request that is about to be stored.
#[derive(Debug, Clone)]
pub struct NewApproval {
    pub request: ApprovalRequest,
    pub definition: String,
    pub snapshot: Json,
    /// Deferred requests with the same fingerprint share one live request.
    pub fingerprint: Option<String>,
}

/// The latest decision on a deferred request.
#[derive(Debug, Clone)]
pub struct Decided {
    /// Rises in the order in which decisions are committed.
    pub number: i64,
    /// The state that the decision led to. The request may have been used since.
    pub outcome: ApprovalState,
    pub approval: Approval,
}

/// A request as it is stored.
#[derive(Debug, Clone, Serialize)]
pub struct ApprovalRow {
    /// The number of the call's entry. The database fills it in.
    pub entry: i64,
    pub id: String,
    pub invocation: String,
    pub session_id: String,
    /// Whether the session that made the request signs its records.
    pub keyed: bool,
    pub mode: String,
    pub state: String,
    pub requested_at: Micros,
    pub expires_at: Micros,
    pub fingerprint: Option<String>,
    pub definition: String,
    pub reason: Option<String>,
    /// An [`Answer`] as JSON.
    pub answer: Option<String>,
    /// A `StoredCall` as JSON.
    pub call: String,
    /// [`Approval::snapshot`].
    pub guards: String,
    /// When the request left the state `open`. The database fills it in.
    pub closed_at: Option<Micros>,
}

/// The open requests that another process can answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct OpenCount {
    pub requests: i64,
    /// The sum of the requests' entry numbers. It changes even when one request closes and another
    /// opens, which leaves the count the same.
    pub checksum: i64,
}

/// A stored request, and whether it is held for a call whose sidecar has died.
#[derive(Debug, Clone)]
pub struct FoundApproval {
    pub row: ApprovalRow,
    pub asker_is_dead: bool,
}

/// A [`Decided`] as it is stored.
pub struct DecisionRow {
    pub number: i64,
    pub outcome: String,
    pub approval: ApprovalRow,
}

/// Which requests to read.
pub enum ApprovalSelection {
    Id(String),
    LiveWithFingerprint(String),
    /// Live requests whose entry is above `entry`, oldest first.
    LiveAfter {
        entry: i64,
        limit: u32,
    },
    /// The requests that [`OpenCount`] counts and whose entry is below `entry`, newest first.
    OpenBefore {
        entry: i64,
        limit: u32,
    },
    /// Closed requests, the most recently closed first. `place` is the `closed_at` and the entry at
    /// which the previous page ended.
    ClosedBefore {
        place: (Micros, i64),
        limit: u32,
    },
    /// Requests that are stored as live, but have expired by `now` or are held for a dead sidecar.
    Lapsed {
        now: Micros,
        limit: u32,
    },
}

/// What the column `call` holds. This is a stored format, so it is kept apart from the protocol's
/// `Call`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredCall {
    tool: String,
    tool_id: String,
    call_id: String,
    request_id: Json,
    arguments: Json,
    #[serde(deserialize_with = "event::context")]
    context: Arc<Context>,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier: Option<EarlierCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<Sandbox>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approvers: Option<Vec<String>>,
}

impl ApprovalRow {
    pub fn of(new: &NewApproval, session_id: &str, keyed: bool) -> Self {
        let NewApproval { request, definition, snapshot, fingerprint } = new;
        let Call { tool, tool_id, arguments, invocation_id, call_id, request_id, context } =
            request.call.clone();
        let call = StoredCall {
            tool,
            tool_id,
            call_id,
            request_id: Json::of(&request_id),
            arguments,
            context,
            earlier: request.earlier.clone(),
            sandbox: request.sandbox.clone(),
            approvers: request.approvers.clone(),
        };
        Self {
            entry: 0,
            id: request.approval_id.clone(),
            invocation: invocation_id,
            session_id: session_id.to_owned(),
            keyed,
            mode: wire_name(&request.mode),
            state: wire_name(&ApprovalState::Open),
            requested_at: request.requested_at.0.as_microsecond(),
            expires_at: request.expires_at.0.as_microsecond(),
            fingerprint: fingerprint.clone(),
            definition: definition.clone(),
            reason: request.reason.clone(),
            answer: None,
            call: Json::of(&call).text().to_owned(),
            guards: snapshot.text().to_owned(),
            closed_at: None,
        }
    }

    pub fn decode(&self) -> serde_json::Result<Approval> {
        let StoredCall {
            tool,
            tool_id,
            call_id,
            request_id,
            arguments,
            context,
            earlier,
            sandbox,
            approvers,
        } = serde_json::from_str(&self.call)?;
        let request_id = serde_json::from_str(request_id.text()).unwrap_or_default();
        let invocation_id = self.invocation.clone();
        let request = ApprovalRequest {
            call: Call { tool, tool_id, arguments, invocation_id, call_id, request_id, context },
            approval_id: self.id.clone(),
            reason: self.reason.clone(),
            mode: from_name(&self.mode)?,
            requested_at: clock::time(self.requested_at),
            expires_at: clock::time(self.expires_at),
            earlier,
            sandbox,
            approvers,
        };
        Ok(Approval {
            request,
            state: from_name(&self.state)?,
            session_id: self.session_id.clone(),
            definition: self.definition.clone(),
            snapshot: serde_json::from_str(&self.guards)?,
            answer: self.answer.as_deref().map(serde_json::from_str).transpose()?,
            entry: self.entry,
            closed_at: self.closed_at.map(clock::time),
        })
    }
}

/// Whether a request in this state may still let its call run.
pub fn is_live(state: ApprovalState) -> bool {
    matches!(state, ApprovalState::Open | ApprovalState::Approved)
}

/// Whether a request may go from one state to the other.
pub fn may_follow(from: ApprovalState, to: ApprovalState) -> bool {
    use ApprovalState::{Approved, Open, Used};
    match from {
        Open => !matches!(to, Open | Used),
        Approved => to != Approved,
        _ => false,
    }
}

/// The state that a live request has lapsed into, if it has: `Cancelled` when the sidecar that holds
/// its call has died, and `Expired` when its time is up.
pub fn lapse(
    mode: ApprovalMode,
    expires_at: Time,
    now: Micros,
    asker_is_alive: impl FnOnce() -> bool,
) -> Option<ApprovalState> {
    if mode != ApprovalMode::Defer && !asker_is_alive() {
        Some(ApprovalState::Cancelled)
    } else if expires_at.0.as_microsecond() <= now {
        Some(ApprovalState::Expired)
    } else {
        None
    }
}

/// A variant's name, as the wire spells it.
pub fn wire_name(variant: &impl Serialize) -> String {
    Json::of(variant).text().trim_matches('"').to_owned()
}

pub fn from_name<T: DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(Value::from(name))
}
