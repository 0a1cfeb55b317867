//! What has become of an earlier call, as the ledger tells it. Any sidecar may have made it.

use jiff::Timestamp;

use super::backoff::Backoff;
use crate::protocol::{
    ApprovalMode, ApprovalState, Error, ErrorKind, Json, LedgerEntry, Output, Ran,
};
use crate::store::{Store, Story, outcome};

pub struct Earlier {
    pub entry: LedgerEntry,
    pub fate: Fate,
    pub last_event_at: Timestamp,
}

pub enum Fate {
    /// It is held for approval.
    Held,
    Running,
    /// It was deferred under this request, and has not claimed it.
    Deferred(String),
    /// With the error that it was answered with, unless its sidecar died first.
    NotRun(Option<Error>),
    /// With its value as the ledger has it.
    Returned(Json),
    Failed(Error),
    /// It was answered with this error, but could not be stopped, and may still return.
    Abandoned(Error),
    /// It started, and was cancelled or lost its sidecar.
    Unknown,
}

impl Earlier {
    /// `None` if it has been pruned.
    pub async fn find(store: &Store, invocation_id: &str) -> Result<Option<Self>, Error> {
        let Some(Story { entry, steps, .. }) = store.story_of(invocation_id).await? else {
            return Ok(None);
        };
        let last_event_at = steps.last().map_or(entry.received_at, |step| step.at).0;
        let fate = match (fate_of(&entry), steps.last()) {
            (Fate::Abandoned(error), Some(step)) if !store.is_alive(&step.session_id).await? => {
                fate_after(error)
            }
            (fate, _) => fate,
        };
        Ok(Some(Self { entry, fate, last_event_at }))
    }

    /// As [`Self::find`], once the call is neither held nor running.
    pub async fn when_answered(
        store: &Store,
        invocation_id: &str,
        mut backoff: Backoff<'_>,
    ) -> Result<Option<Self>, Error> {
        loop {
            match Self::find(store, invocation_id).await? {
                Some(Self { fate: Fate::Held, .. }) => backoff.pause().await?,
                Some(Self { fate: Fate::Running, .. }) => backoff.pause_for_running_call().await?,
                answered => return Ok(answered),
            }
        }
    }

    pub fn may_have_run(&self) -> bool {
        !matches!(self.fate, Fate::Held | Fate::Deferred(_) | Fate::NotRun(_))
    }

    /// Whether it ended before its tool started, and for no reason of its own.
    pub fn was_interrupted_unstarted(&self) -> bool {
        let Fate::NotRun(error) = &self.fate else { return false };
        error.as_ref().is_none_or(|error| {
            is_cancel(error)
                || matches!(error.kind(), ErrorKind::Overloaded | ErrorKind::StoreFailed)
        })
    }

    /// Its result, or the error that says why there is none.
    pub async fn outcome(&self, store: &Store) -> Result<Output, Error> {
        let LedgerEntry { tool, invocation_id, call_id, .. } = &self.entry;
        let unknown = |ran, what: &str| {
            ErrorKind::OutcomeUnknown.error(format!("The call to '{tool}' {what}")).ran(ran)
        };
        let mut error = match &self.fate {
            Fate::Returned(value) => {
                match store.whole_result(invocation_id, value.clone()).await? {
                    Some(output) => return Ok(output),
                    None => unknown(Ran::Yes, RESULT_LOST),
                }
            }
            Fate::NotRun(Some(error)) | Fate::Failed(error) => error.clone(),
            Fate::Abandoned(error) if !is_cancel(error) => error.clone(),
            Fate::NotRun(None) | Fate::Deferred(_) | Fate::Held => {
                ErrorKind::Cancelled { stopped: true }.error(format!(
                    "The call to '{tool}' did not run: its sidecar ended before it started."
                ))
            }
            Fate::Abandoned(_) | Fate::Unknown | Fate::Running => unknown(Ran::Unknown, CUT_OFF),
        };
        (error.data.invocation_id, error.data.call_id) =
            (Some(invocation_id.clone()), Some(call_id.clone()));
        Err(error)
    }
}

const RESULT_LOST: &str = "has run, but its result is no longer kept whole \
    (limits.result_bytes). Do not repeat it.";
const CUT_OFF: &str = "was cut off, and its outcome is unknown: it may have done its work. Do not \
    repeat it; check what happened, or tell the user.";

fn fate_of(entry: &LedgerEntry) -> Fate {
    if let Some(approval) = &entry.approval
        && approval.mode == ApprovalMode::Defer
        && approval.state != Some(ApprovalState::Used)
    {
        return Fate::Deferred(approval.approval_id.clone());
    }
    let (value, error) = match (entry.outcome.as_str(), &entry.late) {
        (outcome::RUNNING, _) => return Fate::Running,
        (outcome::PENDING, _) => return Fate::Held,
        (outcome::OK, _) | (_, None) => (&entry.value, &entry.error),
        (_, Some(late)) => (&late.value, &late.error),
    };
    if let Some(value) = value {
        return Fate::Returned(value.clone());
    }
    let error = error.as_ref().and_then(|error| serde_json::from_str::<Error>(error.text()).ok());
    match error {
        None if entry.attempts == 0 => Fate::NotRun(None),
        None => Fate::Unknown,
        Some(error) if error.data.ran == Ran::No => Fate::NotRun(Some(error)),
        Some(error) if may_go_on(&error) => Fate::Abandoned(error),
        Some(error) => fate_after(error),
    }
}

/// For a tool that has started, and can return nothing any more.
fn fate_after(error: Error) -> Fate {
    if is_cancel(&error) { Fate::Unknown } else { Fate::Failed(error) }
}

fn may_go_on(error: &Error) -> bool {
    use ErrorKind::{Cancelled, Timeout};
    matches!(error.kind(), Timeout { stopped: false } | Cancelled { stopped: false })
}

/// The caller that was told of a cancel has gone. To a later one, it says nothing of the outcome.
pub fn is_cancel(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Cancelled { .. })
}
