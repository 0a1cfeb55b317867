//! Reading from the ledger what has become of an earlier call, which any sidecar may have made.

use jiff::Timestamp;

use super::backoff::Backoff;
use crate::protocol::{
    ApprovalMode, ApprovalState, Error, ErrorKind, Json, LedgerEntry, Output, Ran,
};
use crate::store::{CallHistory, Store, outcome};

pub struct PastCall {
    pub entry: LedgerEntry,
    pub status: CallStatus,
    pub last_event_at: Timestamp,
}

pub enum CallStatus {
    /// The call is held until it is approved.
    Held,
    Running,
    /// The call was deferred under the request with this id, and has not claimed it.
    Deferred(String),
    /// The call ended before its tool started, with this error unless its sidecar died first.
    NotRun(Option<Error>),
    /// The call has this value, as the ledger stores it.
    Returned(Json),
    Failed(Error),
    /// The call was answered with this error, but its tool could not be stopped and may still
    /// return.
    Abandoned(Error),
    /// The tool started, and then the call was cancelled or its sidecar died.
    Unknown,
}

impl PastCall {
    /// Looks a call up. `None` if it has been pruned.
    pub async fn find(store: &Store, invocation_id: &str) -> Result<Option<Self>, Error> {
        let Some(CallHistory { entry, events, .. }) = store.history_of(invocation_id).await? else {
            return Ok(None);
        };
        let last_event_at = events.last().map_or(entry.received_at, |recorded| recorded.at).0;
        let mut status = status_of(&entry);
        // An abandoned tool can return nothing once its sidecar has died.
        if let CallStatus::Abandoned(error) = &status
            && let Some(recorded) = events.last()
            && !store.is_alive(&recorded.session_id).await?
        {
            status = status_after(error.clone());
        }
        Ok(Some(Self { entry, status, last_event_at }))
    }

    /// Like [`Self::find`], but waits while the call is held or running.
    pub async fn when_answered(
        store: &Store,
        invocation_id: &str,
        mut backoff: Backoff<'_>,
    ) -> Result<Option<Self>, Error> {
        loop {
            match Self::find(store, invocation_id).await? {
                Some(Self { status: CallStatus::Held, .. }) => backoff.pause().await?,
                Some(Self { status: CallStatus::Running, .. }) => {
                    backoff.pause_for_running_call().await?
                }
                answered => return Ok(answered),
            }
        }
    }

    pub fn may_have_run(&self) -> bool {
        !matches!(self.status, CallStatus::Held | CallStatus::Deferred(_) | CallStatus::NotRun(_))
    }

    /// Whether the call ended before its tool started, for a reason that need not recur.
    pub fn was_interrupted_unstarted(&self) -> bool {
        let CallStatus::NotRun(error) = &self.status else { return false };
        error.as_ref().is_none_or(|error| {
            error.is_cancel()
                || matches!(error.kind(), ErrorKind::Overloaded | ErrorKind::StoreFailed)
        })
    }

    /// The call's result, or the error that says why there is none.
    pub async fn outcome(&self, store: &Store) -> Result<Output, Error> {
        let LedgerEntry { tool, invocation_id, call_id, .. } = &self.entry;
        let unknown = |ran, what: &str| {
            ErrorKind::OutcomeUnknown.error(format!("The call to '{tool}' {what}")).ran(ran)
        };
        let error = match &self.status {
            CallStatus::Returned(value) => {
                match store.whole_result(invocation_id, value.clone()).await? {
                    Some(output) => return Ok(output),
                    None => unknown(Ran::Yes, RESULT_LOST),
                }
            }
            CallStatus::NotRun(Some(error)) | CallStatus::Failed(error) => error.clone(),
            CallStatus::Abandoned(error) if !error.is_cancel() => error.clone(),
            CallStatus::NotRun(None) | CallStatus::Deferred(_) | CallStatus::Held => {
                ErrorKind::Cancelled { stopped: true }.error(format!(
                    "The call to '{tool}' did not run: its sidecar ended before it started."
                ))
            }
            CallStatus::Abandoned(_) | CallStatus::Unknown | CallStatus::Running => {
                unknown(Ran::Unknown, CUT_OFF)
            }
        };
        Err(error.for_call(invocation_id.clone(), call_id.clone()))
    }
}

const RESULT_LOST: &str = "has run, but its result is no longer kept whole \
    (limits.result_bytes). Do not repeat it.";
const CUT_OFF: &str = "was cut off, and its outcome is unknown: it may have done its work. Do not \
    repeat it; check what happened, or tell the user.";

fn status_of(entry: &LedgerEntry) -> CallStatus {
    if let Some(approval) = &entry.approval
        && approval.mode == ApprovalMode::Defer
        && approval.state != Some(ApprovalState::Used)
    {
        return CallStatus::Deferred(approval.approval_id.clone());
    }
    let (value, error) = match (entry.outcome.as_str(), &entry.late) {
        (outcome::RUNNING, _) => return CallStatus::Running,
        (outcome::PENDING, _) => return CallStatus::Held,
        (outcome::OK, _) | (_, None) => (&entry.value, &entry.error),
        (_, Some(late)) => (&late.value, &late.error),
    };
    if let Some(value) = value {
        return CallStatus::Returned(value.clone());
    }
    let error = error.as_ref().and_then(|error| serde_json::from_str::<Error>(error.text()).ok());
    match error {
        None if entry.attempts == 0 => CallStatus::NotRun(None),
        None => CallStatus::Unknown,
        Some(error) if error.did_not_run() => CallStatus::NotRun(Some(error)),
        Some(error) if may_still_run(&error) => CallStatus::Abandoned(error),
        Some(error) => status_after(error),
    }
}

/// The status of a call whose tool has started and can no longer return. A cancel says only that
/// the caller gave up, so it leaves the outcome unknown.
fn status_after(error: Error) -> CallStatus {
    if error.is_cancel() { CallStatus::Unknown } else { CallStatus::Failed(error) }
}

fn may_still_run(error: &Error) -> bool {
    use ErrorKind::{Cancelled, Timeout};
    matches!(error.kind(), Timeout { stopped: false } | Cancelled { stopped: false })
}
