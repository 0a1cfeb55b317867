//! The one state machine of held and deferred requests.
//!
//! The store holds every request's state, and each change is one compare-and-set there. So the
//! first answer wins, and a yes is claimed once, however many sidecars share the store.

use std::sync::Arc;
use std::time::Duration;

use super::refusals::{not_open, refusal, voided};
use super::review::{Review, ReviewedEdit};
use super::snapshot;
use crate::executor::shortfall::Shortfall;
use crate::protocol::ApprovalState::{
    self, Approved, Cancelled, Denied, Expired, Open, Used, Void,
};
use crate::protocol::{
    ApprovalMode, ApprovalRequest, Decision, Error, ErrorKind, Json, ListedApproval, Time,
    UnknownApprovalCause,
};
use crate::rules::Action;
use crate::store::{Answer, Approval, NewApproval, StateChange, Store, StoreError};
use crate::sys;
use crate::tools::{Registry, Tool};

/// The pauses between attempts to withdraw a request from a store that fails.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct StateMachine {
    store: Store,
    registry: Arc<Registry>,
}

/// The result of trying to use an approval.
pub enum Claim {
    /// The approval is used up, and the call runs, with this edit if there is one.
    Run(Option<ReviewedEdit>),
    /// The edit was refused for this reason, and the request is open again.
    Reopened(Error),
    /// The request is not approved, or no longer is.
    Closed(Error),
}

/// The result of a compare-and-set on a request's state. Both cases hold the request as it now
/// stands.
pub enum Transition {
    Made(Approval),
    /// The request was no longer in the expected state.
    Lost(Approval),
}

impl Transition {
    fn of(id: &str, change: StateChange) -> Result<Self, Error> {
        match change {
            StateChange::Made(changed) => Ok(Self::Made(changed)),
            StateChange::Refused(current) => Ok(Self::Lost(current)),
            StateChange::UnknownRequest => Err(not_open(id, None)),
        }
    }

    fn into_approval(self) -> Approval {
        match self {
            Self::Made(approval) | Self::Lost(approval) => approval,
        }
    }
}

impl StateMachine {
    pub fn new(store: Store, registry: Arc<Registry>) -> Self {
        Self { store, registry }
    }

    /// Stores a request. If an open or approved one has the same fingerprint, this returns that
    /// instead.
    pub async fn open(&self, new: NewApproval) -> Result<ListedApproval, Error> {
        let (id, expires) = (new.request.approval_id.clone(), new.request.expires_at);
        let opened = self.store.open_approval(new).await;
        // The commit may have succeeded although its answer was lost. The call ends here, so no
        // request may stay open for it.
        if opened.as_ref().is_err_and(StoreError::is_outage) {
            self.withdraw(&id, expires).await;
        }
        Ok(opened?)
    }

    pub async fn find(&self, id: &str) -> Result<Approval, Error> {
        self.store.approval(id).await?.ok_or_else(|| not_open(id, None))
    }

    /// Stores an answer, unless the request is no longer open.
    pub async fn answer(
        &self,
        id: &str,
        decision: Decision,
        answer: Answer,
    ) -> Result<Transition, Error> {
        let to = match decision {
            Decision::Approve => Approved,
            Decision::Deny => Denied,
        };
        self.change(id, Open, to, Some(answer)).await
    }

    /// Expires an open request, and returns it as it then stands, since an answer may have come
    /// first.
    pub async fn expire(&self, id: &str) -> Result<Approval, Error> {
        Ok(self.change(id, Open, Expired, None).await?.into_approval())
    }

    /// Uses up the approval, if its tool is unchanged, its edit passes review and its budgets have
    /// room. `reviewed` is the edit if that has passed already. After an error, the request is
    /// unchanged.
    pub async fn claim(
        &self,
        mut approval: Approval,
        review: &Review<'_>,
        mut reviewed: Option<ReviewedEdit>,
    ) -> Result<Claim, Error> {
        let (id, invocation) = (approval.request.approval_id.clone(), review.invocation);
        while approval.state == Approved {
            if invocation.tool.listed
                && let Some(current) = self.registry.listed_as(invocation.name())
                && !snapshot::is_for(&approval, &current)
            {
                self.void(&approval).await?;
                return Ok(Claim::Closed(voided(&approval)));
            }
            let Answer { by, arguments: stored_edit, .. } = approval.answer.unwrap_or_default();
            let edit = match reviewed.take() {
                Some(edit) => Some(edit),
                None => match review.check(stored_edit.as_ref(), by.as_deref()).await {
                    Ok(edit) => edit,
                    Err(error) if is_about_arguments(&error) => {
                        match self.reopen(&id, stored_edit.as_ref(), &error).await? {
                            Transition::Lost(anew) if anew.state == Approved => approval = anew,
                            _ => return Ok(Claim::Reopened(error)),
                        }
                        continue;
                    }
                    Err(error) => return Err(error),
                },
            };
            if let Some(shortfall) = review.reserve(edit.as_ref()).await? {
                let (request, edit) = (&approval.request, stored_edit.as_ref());
                match self.void_over_budget(request, edit, &shortfall).await? {
                    Transition::Made(_) => return Ok(Claim::Closed(void_for(&id, &shortfall))),
                    Transition::Lost(current) => approval = current,
                }
                continue;
            }
            invocation.check_not_cancelled()?;
            let settled_edit = match &edit {
                Some(edit) => edit.shown.clone(),
                None => stored_edit.as_ref().map(|_| review.shown.clone()),
            };
            // This fails if the edit has changed: another sidecar may have reopened the request,
            // and somebody may have approved it anew.
            approval = match self.store.mark_approval_used(&id, stored_edit, settled_edit).await? {
                StateChange::Made(_) => return Ok(Claim::Run(edit)),
                StateChange::Refused(current) => current,
                StateChange::UnknownRequest => return Err(not_open(&id, None)),
            };
        }
        Ok(Claim::Closed(refusal(&approval)))
    }

    /// Refuses an approved call for which a budget has no room. An approval given without knowing
    /// of that does not let a call exceed a budget that asks. So a deferred request becomes void,
    /// and the request of a new call will mention the budget.
    async fn void_over_budget(
        &self,
        request: &ApprovalRequest,
        edit: Option<&Json>,
        shortfall: &Shortfall,
    ) -> Result<Transition, Error> {
        if shortfall.action() == Action::Deny || request.mode != ApprovalMode::Defer {
            return Err(shortfall.error(&request.call.tool));
        }
        let id = &request.approval_id;
        Transition::of(id, self.store.retract_approval(id, edit, Void, None).await?)
    }

    /// Turns an approval into a denial, because its call has been refused for good.
    pub async fn overrule(&self, id: &str, reason: String) -> Result<Approval, Error> {
        let answer = Answer { reason: Some(reason), ..Answer::default() };
        Ok(self.change(id, Approved, Denied, Some(answer)).await?.into_approval())
    }

    /// Opens an approved request again, because its edit has failed a check that only the tool's
    /// own sidecar can make. An approval that was given since, with other arguments, stays.
    async fn reopen(
        &self,
        id: &str,
        edit: Option<&Json>,
        refusal: &Error,
    ) -> Result<Transition, Error> {
        let answer = Answer { reason: Some(refusal.message.clone()), ..Answer::default() };
        let change = self.store.retract_approval(id, edit, Open, Some(answer)).await?;
        if let StateChange::Made(_) = change {
            tracing::warn!("the edit of request {id} was refused, and it is open again. {refusal}");
        }
        Transition::of(id, change)
    }

    /// Makes the request void and fails, unless `tool` is the one that it was made for.
    pub async fn ensure_unchanged(&self, approval: &Approval, tool: &Tool) -> Result<(), Error> {
        if snapshot::is_for(approval, tool) {
            return Ok(());
        }
        self.void(approval).await?;
        Err(voided(approval))
    }

    pub async fn void(&self, approval: &Approval) -> Result<(), Error> {
        self.change(&approval.request.approval_id, approval.state, Void, None).await?;
        Ok(())
    }

    /// Closes the request of a call that has ended. If the store fails, this is tried again
    /// until the request has expired, so that nobody approves a call that is gone.
    pub async fn withdraw(&self, id: &str, expires: Time) {
        if self.cancel(id).await.is_ok() {
            return;
        }
        let (machine, id) = (self.clone(), id.to_owned());
        sys::spawn_task(async move {
            let mut pause = FIRST_PAUSE;
            while machine.cancel(&id).await.is_err() && machine.store.now() < expires.0 {
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        });
    }

    async fn cancel(&self, id: &str) -> Result<(), Error> {
        let mut from = Open;
        while let StateChange::Refused(current) =
            self.store.set_approval_state(id, from, Cancelled, None).await?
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
    ) -> Result<Transition, Error> {
        debug_assert_ne!(to, Used, "only a claim uses an approval");
        Transition::of(id, self.store.set_approval_state(id, from, to, answer).await?)
    }
}

fn void_for(id: &str, shortfall: &Shortfall) -> Error {
    ErrorKind::UnknownApproval { why: UnknownApprovalCause::Void }.error(format!(
        "The approval request {id} is void, because its approver was not told this: {} Make the \
         call again to ask anew.",
        shortfall.reason
    ))
}

/// Whether the error is the fault of an edit, so that other arguments could have passed.
fn is_about_arguments(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidArguments { .. }
            | ErrorKind::Denied { .. }
            | ErrorKind::ToolFailed { .. }
            | ErrorKind::Limit { .. }
    )
}
