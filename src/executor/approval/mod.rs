//! Stage 3: approval.
//!
//! The store holds every request's state, and each change is one compare-and-set there. So the
//! first answer wins, and a yes is claimed once, however many sidecars share the store.

mod edit;
mod respond;
mod resume;
mod wait;

use std::time::Duration;

use serde_json::json;
pub(super) use wait::Waiters;

use self::edit::Snapshot;
use super::Executor;
use super::invocation::{Invocation, cancelled_unstarted, denied};
use super::screen::{Passed, Screened};
use super::validate::{Checked, has_secret};
use crate::json;
use crate::protocol::{
    ApprovalMode, ApprovalRequest, ApprovalState, Arguments, Call, Error, ErrorKind, Json, Output,
    Time, UnknownApprovalCause,
};
use crate::rules::Action;
use crate::store::{Approval, NewApproval};
use crate::tools::Tool;

const WAITING_LIFE: Duration = Duration::from_secs(10 * 60);
const DEFERRED_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(super) enum Verdict {
    Run(Cleared),
    /// A hook gave the result, so there is nothing to run.
    Answered(Output),
}

/// A call that needs no approval, or has claimed one. It cannot be copied, and running uses it up.
pub(super) struct Cleared {
    checked: Box<Checked>,
    was_approved: bool,
}

impl Cleared {
    pub fn checked(&self) -> &Checked {
        &self.checked
    }

    /// The call, and whether somebody approved it.
    pub fn into_call(self) -> (Call, bool) {
        (self.checked.call, self.was_approved)
    }
}

impl Verdict {
    fn of(screened: Screened, was_approved: bool) -> Self {
        match screened {
            Screened::Passed(passed) => {
                Self::Run(Cleared { checked: Box::new(passed.checked), was_approved })
            }
            Screened::Answered(output) => Self::Answered(output),
        }
    }
}

impl Executor {
    pub(super) async fn approve(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        screened: Screened,
    ) -> Result<Verdict, Error> {
        match screened {
            Screened::Passed(passed)
                if passed.ruling.action == Action::Ask || tool.options().confirm == Some(true) =>
            {
                // Boxed, so that the many calls that ask nobody do not carry its state.
                Box::pin(self.ask(invocation, tool, *passed)).await
            }
            screened => Ok(Verdict::of(screened, false)),
        }
    }

    async fn ask(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        passed: Passed,
    ) -> Result<Verdict, Error> {
        let shown = passed.checked.shown(invocation, &tool.guard);
        let has_secret = has_secret(&tool.guard, &shown);
        let is_deferred = invocation.mode == ApprovalMode::Defer;
        match invocation.mode {
            ApprovalMode::Deny => {
                return Err(denied(tool.name(), "it needs approval, and there is nobody to ask"));
            }
            _ if is_deferred && has_secret => {
                return Err(denied(
                    tool.name(),
                    "it needs approval, and a call with a secret cannot be stored for that",
                ));
            }
            _ if is_deferred && !tool.listed => {
                return Err(denied(
                    tool.name(),
                    "it needs approval, and an unlisted tool's call cannot be stored for that",
                ));
            }
            _ => {}
        }
        passed.checked.refuse_hidden(invocation, &tool.guard)?;
        let request = self.request(invocation, &passed, &shown)?;
        self.check_calls_left(invocation, tool).await?;
        self.consult(invocation, tool, &passed.checked.call).await?;
        if invocation.origin.cancel.is_cancelled() {
            return Err(cancelled_unstarted(tool.name()));
        }

        let sent = passed.before_hook.as_ref().unwrap_or(passed.checked.arguments());
        let new = NewApproval {
            request: request.clone(),
            definition: tool.definition().to_owned(),
            check: Json::of(&Snapshot::of(invocation, tool, &passed, &shown)),
            fingerprint: is_deferred
                .then(|| json::digest(&json!([tool.definition(), sent, invocation.context]))),
        };
        self.flush(invocation).await?;
        if !is_deferred {
            return self.wait(invocation, tool, passed, &shown, new).await;
        }
        let open = self.store.open_approval(new).await?;
        if open.approval_id == request.approval_id {
            self.announce(invocation, &open);
        }
        Err(pending(&open))
    }

    fn request(
        &self,
        invocation: &Invocation,
        passed: &Passed,
        shown: &Arguments,
    ) -> Result<ApprovalRequest, Error> {
        let call = Call { arguments: Json::of(shown), ..passed.checked.call.clone() };
        self.check_size(&call.tool, Json::of(&call).text().len())?;
        let usual_life =
            if invocation.mode == ApprovalMode::Defer { DEFERRED_LIFE } else { WAITING_LIFE };
        let now = jiff::Timestamp::now();
        let expires = now.checked_add(self.config.approval_timeout.unwrap_or(usual_life));
        Ok(ApprovalRequest {
            call,
            approval_id: uuid::Uuid::new_v4().to_string(),
            reason: passed.ruling.reason.clone().filter(|_| passed.ruling.action == Action::Ask),
            mode: invocation.mode,
            requested_at: Time(now),
            expires_at: Time(expires.unwrap_or(jiff::Timestamp::MAX)),
        })
    }

    fn check_size(&self, tool: &str, bytes: usize) -> Result<(), Error> {
        let max = self.config.limits.approval_bytes;
        if bytes <= max {
            return Ok(());
        }
        Err(ErrorKind::limit("approval_bytes", max).error(format!(
            "Tool '{tool}' did not run: it needs approval, and with its context it is over {max} bytes \
             (limits.approval_bytes). Send less."
        )))
    }

    fn announce(&self, invocation: &Invocation, request: &ApprovalRequest) {
        invocation.origin.approver.requested(request);
        if request.mode != ApprovalMode::Wait
            && let Some(folder) = self.store.state_dir().folder()
        {
            let (tool, id) = (&request.call.tool, &request.approval_id);
            let folder = folder.to_string_lossy().replace('\'', r"'\''");
            tracing::warn!(
                "'{tool}' waits for: sidecall approvals approve {id} --state '{folder}'"
            );
        }
    }
}

fn pending(request: &ApprovalRequest) -> Error {
    let (tool, approval_id) = (&request.call.tool, request.approval_id.clone());
    let message = format!(
        "The call to '{tool}' has not run: it waits for approval (request {approval_id}). Do not \
         repeat it; tell the user that it is pending."
    );
    ErrorKind::ApprovalPending { approval_id }.error(message)
}

fn unknown_approval(id: &str, why: UnknownApprovalCause) -> Error {
    let cause = match why {
        UnknownApprovalCause::NeverIssued => "is not known here. Check the id and the state folder",
        UnknownApprovalCause::Answered => "has been answered already",
        UnknownApprovalCause::Cancelled => "was cancelled",
        UnknownApprovalCause::Used => "has been used. An approval covers one run",
        UnknownApprovalCause::Void => {
            "is void, because its tool has changed since. Make the call again"
        }
    };
    ErrorKind::UnknownApproval { why }.error(format!("The approval request {id} {cause}."))
}

/// Why a request in this state lets its call run no further.
fn refusal(approval: &Approval) -> Error {
    let (tool, id) = (&approval.request.call.tool, &approval.request.approval_id);
    match approval.state {
        ApprovalState::Open => pending(&approval.request),
        ApprovalState::Denied => {
            let reason = approval.answer.as_ref().and_then(|answer| answer.reason.as_deref());
            denied(tool, reason.filter(|reason| !reason.trim().is_empty()).unwrap_or("the approver said no"))
        }
        ApprovalState::Expired => ErrorKind::ApprovalExpired.error(format!(
            "The call to '{tool}' did not run: its approval request has expired. Ask the user before you try again."
        )),
        ApprovalState::Approved => unknown_approval(id, UnknownApprovalCause::Answered),
        ApprovalState::Used => unknown_approval(id, UnknownApprovalCause::Used),
        ApprovalState::Cancelled => unknown_approval(id, UnknownApprovalCause::Cancelled),
        ApprovalState::Void => unknown_approval(id, UnknownApprovalCause::Void),
    }
}

/// Why a request in this state takes no answer.
fn too_late(id: &str, approval: Option<&Approval>) -> Error {
    match approval {
        None => unknown_approval(id, UnknownApprovalCause::NeverIssued),
        Some(approval) if matches!(approval.state, ApprovalState::Denied | ApprovalState::Used) => {
            unknown_approval(id, UnknownApprovalCause::Answered)
        }
        Some(approval) => refusal(approval),
    }
}
