//! The one state machine of held and deferred requests.
//!
//! The store holds every request's state, and each change is one compare-and-set there. So the
//! first answer wins, and a yes is claimed once, however many sidecars share the store.

use std::sync::Arc;
use std::time::Duration;

use super::refusals::{refusal, too_late, unknown_approval};
use super::review::{Edit, Review};
use super::snapshot;
use crate::executor::shortfall::Shortfall;
use crate::protocol::ApprovalState::{
    self, Approved, Cancelled, Denied, Expired, Open, Used, Void,
};
use crate::protocol::{
    ApprovalMode, ApprovalRequest, Decision, Error, ErrorKind, ListedApproval, Time,
    UnknownApprovalCause,
};
use crate::rules::Action;
use crate::store::{Answer, Approval, NewApproval, Store, StoreError};
use crate::tools::{Registry, Tool};

/// The pauses between attempts to withdraw a request from a store that fails.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Machine {
    store: Store,
    registry: Arc<Registry>,
}

/// What has come of trying to use an approval.
pub enum Claim {
    /// It is used up, and the call runs, with this edit if there is one.
    Run(Option<Edit>),
    /// Its edit was refused for this reason, and the request is open again.
    Reopened(Error),
    /// It is not approved, or no longer.
    Closed(Error),
}

impl Machine {
    pub fn new(store: Store, registry: Arc<Registry>) -> Self {
        Self { store, registry }
    }

    /// Stores a request, or gives the live one with the same fingerprint.
    pub async fn open(&self, new: NewApproval) -> Result<ListedApproval, Error> {
        let (id, expires) = (new.request.approval_id.clone(), new.request.expires_at);
        let opened = self.store.open_approval(new).await;
        // The request may have been stored though the answer was lost, and its call ends here.
        if opened.as_ref().is_err_and(StoreError::is_outage) {
            self.withdraw(&id, expires).await;
        }
        Ok(opened?)
    }

    pub async fn find(&self, id: &str) -> Result<Approval, Error> {
        self.store.approval(id).await?.ok_or_else(|| too_late(id, None))
    }

    /// The inner error is the request as it stands, if it was not open.
    pub async fn answer(
        &self,
        id: &str,
        decision: Decision,
        answer: Answer,
    ) -> Result<Result<Approval, Approval>, Error> {
        let to = match decision {
            Decision::Approve => Approved,
            Decision::Deny => Denied,
        };
        self.change(id, Open, to, Some(answer)).await
    }

    /// The request as it then stands: an answer may have come first.
    pub async fn expire(&self, id: &str) -> Result<Approval, Error> {
        Ok(self.change(id, Open, Expired, None).await?.unwrap_or_else(|current| current))
    }

    /// Uses the approval up, if its tool is unchanged, its edit passes and its budgets have room.
    /// `reviewed` is that edit, if it has passed already. With an error, the request is as it was.
    pub async fn claim(
        &self,
        mut approval: Approval,
        review: &Review<'_>,
        mut reviewed: Option<Edit>,
    ) -> Result<Claim, Error> {
        let (id, invocation) = (approval.request.approval_id.clone(), review.invocation);
        while approval.state == Approved {
            if invocation.tool.listed
                && let Some(current) = self.registry.listed_as(invocation.name())
                && !snapshot::is_for(&approval, &current)
            {
                return Ok(Claim::Closed(self.void(&approval).await?));
            }
            let Answer { by, arguments: stored_edit, .. } = approval.answer.unwrap_or_default();
            let edit = match reviewed.take() {
                Some(edit) => Some(edit),
                None => match review.check(stored_edit.as_ref(), by.as_deref()).await {
                    Ok(edit) => edit,
                    Err(error) if is_about_arguments(&error) => {
                        return self.reopen(&id, error).await;
                    }
                    Err(error) => return Err(error),
                },
            };
            if let Some(shortfall) = review.reserve(edit.as_ref()).await? {
                return self.refuse(&approval.request, shortfall).await;
            }
            invocation.unless_cancelled()?;
            let settled_edit = match &edit {
                Some(edit) => edit.shown.clone(),
                None => stored_edit.as_ref().map(|_| review.shown.clone()),
            };
            // Another sidecar may have opened the request again, and it may have another edit by now.
            approval = match self.store.use_approval(&id, stored_edit, settled_edit).await? {
                Ok(()) => return Ok(Claim::Run(edit)),
                Err(current) => current.ok_or_else(|| too_late(&id, None))?,
            };
        }
        Ok(Claim::Closed(refusal(&approval)))
    }

    /// A budget that asks is not passed on a yes that knew nothing of it. So a deferred call must be
    /// made anew, and its request then tells of the budget.
    async fn refuse(
        &self,
        request: &ApprovalRequest,
        shortfall: Shortfall,
    ) -> Result<Claim, Error> {
        if shortfall.action() == Action::Deny || request.mode != ApprovalMode::Defer {
            return Err(shortfall.error(&request.call.tool));
        }
        let id = &request.approval_id;
        if let Err(current) = self.change(id, Approved, Void, None).await? {
            return Ok(Claim::Closed(refusal(&current)));
        }
        let kind = ErrorKind::UnknownApproval { why: UnknownApprovalCause::Void };
        Ok(Claim::Closed(kind.error(format!(
            "The approval request {id} is void, because its approver was not told this: {} Make the \
             call again to ask anew.",
            shortfall.reason
        ))))
    }

    /// Takes back a yes whose call has been refused for good.
    pub async fn overrule(&self, id: &str, reason: String) -> Result<Approval, Error> {
        let answer = Answer { reason: Some(reason), ..Answer::default() };
        Ok(self.change(id, Approved, Denied, Some(answer)).await?.unwrap_or_else(|current| current))
    }

    /// Takes back a yes whose edit has failed a check that only the tool's own sidecar can make.
    async fn reopen(&self, id: &str, refusal: Error) -> Result<Claim, Error> {
        tracing::warn!("the edit of request {id} was refused, and it is open again. {refusal}");
        let answer = Answer { reason: Some(refusal.message.clone()), ..Answer::default() };
        _ = self.change(id, Approved, Open, Some(answer)).await?;
        Ok(Claim::Reopened(refusal))
    }

    /// Voids the request, unless `tool` is the one that it was made for.
    pub async fn ensure_unchanged(&self, approval: &Approval, tool: &Tool) -> Result<(), Error> {
        if snapshot::is_for(approval, tool) { Ok(()) } else { Err(self.void(approval).await?) }
    }

    /// Gives the error that says so.
    pub async fn void(&self, approval: &Approval) -> Result<Error, Error> {
        let id = &approval.request.approval_id;
        _ = self.change(id, approval.state, Void, None).await?;
        Ok(unknown_approval(id, UnknownApprovalCause::Void))
    }

    /// Closes the request of a call that has ended. If the store fails, this is tried again
    /// until the request has expired, so that nobody approves a call that is gone.
    pub async fn withdraw(&self, id: &str, expires: Time) {
        if self.cancel(id).await.is_ok() {
            return;
        }
        let (machine, id) = (self.clone(), id.to_owned());
        tokio::spawn(async move {
            let mut pause = FIRST_PAUSE;
            while machine.cancel(&id).await.is_err() && machine.store.now() < expires.0 {
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        });
    }

    async fn cancel(&self, id: &str) -> Result<(), Error> {
        let mut from = Open;
        while let Err(Some(current)) = self.store.transition(id, from, Cancelled, None).await?
            && matches!(current.state, Open | Approved)
        {
            from = current.state;
        }
        Ok(())
    }

    async fn change(
        &self,
        id: &str,
        from: ApprovalState,
        to: ApprovalState,
        answer: Option<Answer>,
    ) -> Result<Result<Approval, Approval>, Error> {
        debug_assert_ne!(to, Used, "only a claim uses an approval");
        match self.store.transition(id, from, to, answer).await? {
            Ok(changed) => Ok(Ok(changed)),
            Err(current) => current.map(Err).ok_or_else(|| too_late(id, None)),
        }
    }
}

/// Whether other arguments could have passed. Other errors say nothing against an edit.
fn is_about_arguments(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidArguments { .. }
            | ErrorKind::Denied { .. }
            | ErrorKind::ToolFailed { .. }
            | ErrorKind::Limit { .. }
    )
}
