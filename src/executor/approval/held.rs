//! Holding a call until its request is answered, cancelled or expired.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::feed::{Feed, FeedSubscription};
use super::machine::{Claim, StateMachine, Transition};
use super::refusals::{check_may_answer, not_open};
use super::reloaded::Reloads;
use super::review::{Review, ReviewedEdit};
use crate::executor::approver::{Approver, Question, Reply};
use crate::executor::errors::cancelled_unstarted;
use crate::protocol::{
    ApprovalMode, ApprovalOutcome, ApprovalRequest, ApprovalResolved, ApprovalState, Decision,
    Error, ErrorKind, RespondParams,
};
use crate::store::{Answer, Approval, NewApproval, Store};

/// An answer from `approval/respond`, and the channel on which its sender learns whether it was
/// accepted.
type DeliveredAnswer = (RespondParams, oneshot::Sender<Result<(), Error>>);

pub struct HeldCalls {
    machine: StateMachine,
    feed: Arc<Feed>,
    host_leaving: CancellationToken,
    /// Where each held call gets its answers, by approval id. A call checks its own answers, one at
    /// a time.
    inboxes: Mutex<HashMap<String, mpsc::Sender<DeliveredAnswer>>>,
}

impl HeldCalls {
    pub fn new(machine: StateMachine, store: Store, host_leaving: CancellationToken) -> Self {
        Self { machine, feed: Feed::new(store), host_leaving, inboxes: Mutex::default() }
    }

    /// Gives an answer to the call that is held for it, and returns whether that accepted it.
    /// `None` if no call in this process waits for the answer, or the call has stopped waiting
    /// meanwhile.
    pub async fn deliver(&self, params: &RespondParams) -> Option<Result<(), Error>> {
        let inbox = self.inboxes.lock().get(&params.approval_id).cloned()?;
        let (reply, replied) = oneshot::channel();
        inbox.send((params.clone(), reply)).await.ok()?;
        replied.await.ok()
    }

    /// Opens the request, and resolves once its approval has been claimed. Returns the approver's
    /// edit, if there is one.
    pub async fn hold(
        &self,
        review: &Review<'_>,
        new: NewApproval,
        reloads: Reloads<'_>,
        announce: impl FnOnce(&ApprovalRequest),
    ) -> Result<Option<ReviewedEdit>, Error> {
        let approval_id = new.request.approval_id.clone();
        // Only in this mode can another process answer.
        let mut changes = None;
        if new.request.mode == ApprovalMode::External {
            changes = Some(self.feed.subscribe(&approval_id));
        }
        let request = self.machine.open(new).await?.request;
        let (inbox, responses) = mpsc::channel(1);
        self.inboxes.lock().insert(approval_id.clone(), inbox);
        announce(&request);

        let held = HeldCall { machine: &self.machine, feed: &self.feed, review, request: &request };
        let ended = held.wait(responses, changes, reloads, &self.host_leaving).await;
        self.inboxes.lock().remove(&approval_id);
        let claimed = match ended {
            Ok(WaitEnd::Run(edit)) => Ok(edit),
            Ok(WaitEnd::Closed(error)) => Err(error),
            Err(error) => {
                self.machine.withdraw(&approval_id, request.expires_at).await;
                Err(error)
            }
        };
        let outcome = match claimed.as_ref().map_err(Error::kind) {
            Ok(_) => ApprovalOutcome::Approved,
            Err(ErrorKind::Denied { .. }) => ApprovalOutcome::Denied,
            Err(ErrorKind::ApprovalExpired) => ApprovalOutcome::Expired,
            Err(_) => ApprovalOutcome::Cancelled,
        };
        review.invocation.origin.approver.resolved(&ApprovalResolved { approval_id, outcome });
        claimed
    }
}

struct HeldCall<'a> {
    machine: &'a StateMachine,
    feed: &'a Arc<Feed>,
    review: &'a Review<'a>,
    request: &'a ApprovalRequest,
}

/// How a wait ends when its request has reached a final state.
enum WaitEnd {
    Run(Option<ReviewedEdit>),
    Closed(Error),
}

/// What became of an answer.
enum AnswerOutcome {
    /// The answer was stored, and its edit has passed review.
    Accepted(Approval, Option<ReviewedEdit>),
    /// The answer was refused, and the request is still open.
    Refused(Error),
    /// The request was no longer open.
    TooLate(Approval),
}

impl HeldCall<'_> {
    /// Waits until the request reaches a final state. After an error it may still be open or
    /// approved, and the caller must withdraw it.
    async fn wait(
        &self,
        mut responses: mpsc::Receiver<DeliveredAnswer>,
        mut changes: Option<FeedSubscription>,
        mut reloads: Reloads<'_>,
        host_leaving: &CancellationToken,
    ) -> Result<WaitEnd, Error> {
        let (request, origin) = (self.request, &self.review.invocation.origin);
        let id = &request.approval_id;
        let cancelled = || cancelled_unstarted(&request.call.tool);
        let lifetime = request.expires_at.0.duration_since(request.requested_at.0).unsigned_abs();
        let expiry = Instant::now() + lifetime;
        let mut question = pin!(OptionFuture::from(Some(ask(&*origin.approver, request, None, 0))));
        let mut refusals = 0;
        loop {
            let changed = OptionFuture::from(changes.as_ref().map(FeedSubscription::changed));
            let change = tokio::select! {
                biased;
                () = origin.cancel.cancelled() => return Err(cancelled()),
                // A reload goes before any answer, so that no later answer is judged by the old
                // rules.
                () = reloads.next() => {
                    Box::pin(reloads.rule_again(self.review, id)).await?;
                    continue;
                }
                Some((params, reply)) = responses.recv() => {
                    let outcome = self.take_answer(params, &mut changes).await;
                    _ = reply.send(match &outcome {
                        Ok(outcome) => outcome.for_approver(),
                        Err(error) => Err(error.clone()),
                    });
                    outcome?.into_change()
                }
                Some(reply) = &mut question => {
                    let Reply::Answered(params) = reply else { return Err(cancelled()) };
                    if let Err(refusal) = check_may_answer(request, params.by.as_deref()) {
                        if request.mode == ApprovalMode::Wait {
                            return Err(refusal);
                        }
                        // Asking again would reach the same person, so the request is left to
                        // others.
                        tracing::warn!("request {id} is still open. {refusal}");
                        question.set(OptionFuture::from(None));
                        continue;
                    }
                    let outcome = self.take_answer(params, &mut changes).await?;
                    // The new question is only polled, and so asked, if the request is still open.
                    refusals += 1;
                    let refusal = outcome.for_approver().err();
                    let again = ask(&*origin.approver, request, refusal, refusals);
                    question.set(OptionFuture::from(Some(again)));
                    outcome.into_change()
                }
                () = host_leaving.cancelled() => return Err(cancelled()),
                () = sleep_until(expiry) => Some((self.machine.expire(id).await?, None)),
                Some(()) = changed => Some((self.machine.find(id).await?, None)),
            };
            let Some((approval, reviewed)) = change else { continue };
            match approval.state {
                ApprovalState::Open => continue,
                ApprovalState::Cancelled => return Ok(WaitEnd::Closed(cancelled())),
                _ => {}
            }
            match self.machine.claim(approval, self.review, reviewed).await? {
                Claim::Run(edit) => return Ok(WaitEnd::Run(edit)),
                Claim::Closed(error) => return Ok(WaitEnd::Closed(error)),
                Claim::Reopened(_) => {}
            }
        }
    }

    /// Checks an answer, and stores it if it passes.
    async fn take_answer(
        &self,
        params: RespondParams,
        changes: &mut Option<FeedSubscription>,
    ) -> Result<AnswerOutcome, Error> {
        if let Err(refusal) = check_may_answer(self.request, params.by.as_deref()) {
            return Ok(AnswerOutcome::Refused(refusal));
        }
        let edit = match params.decision {
            Decision::Approve => params.arguments,
            Decision::Deny => None,
        };
        let edit = match self.review.check(edit.as_ref(), params.by.as_deref()).await {
            Ok(edit) => edit,
            Err(refusal) => return Ok(AnswerOutcome::Refused(refusal)),
        };
        let answer = Answer {
            by: params.by,
            reason: params.reason.map(|reason| self.review.invocation.mask_text(reason)),
            arguments: edit.as_ref().and_then(|edit| edit.shown.clone()),
        };
        match self.machine.answer(&self.request.approval_id, params.decision, answer).await {
            Ok(Transition::Made(approval)) => Ok(AnswerOutcome::Accepted(approval, edit)),
            Ok(Transition::Lost(approval)) => Ok(AnswerOutcome::TooLate(approval)),
            Err(error) if error.data.is_outage => {
                // The feed will tell if the answer was stored after all.
                if changes.is_none() {
                    *changes = Some(self.feed.subscribe(&self.request.approval_id));
                }
                let doubt =
                    "The answer may have been stored, and then holds. If not, give it again.";
                Ok(AnswerOutcome::Refused(error.adding(doubt)))
            }
            Err(error) => Err(error),
        }
    }
}

impl AnswerOutcome {
    /// What the person who answered is told.
    fn for_approver(&self) -> Result<(), Error> {
        match self {
            Self::Accepted(..) => Ok(()),
            Self::Refused(refusal) => Err(refusal.clone()),
            Self::TooLate(approval) => Err(not_open(&approval.request.approval_id, Some(approval))),
        }
    }

    /// The request as it now stands, with its reviewed edit. `None` if it has not changed.
    fn into_change(self) -> Option<(Approval, Option<ReviewedEdit>)> {
        match self {
            Self::Accepted(approval, edit) => Some((approval, edit)),
            Self::TooLate(approval) => Some((approval, None)),
            Self::Refused(_) => None,
        }
    }
}

async fn ask(
    approver: &dyn Approver,
    request: &ApprovalRequest,
    refusal: Option<Error>,
    refusals: u32,
) -> Reply {
    approver.ask(Question { request, refusal: refusal.as_ref(), refusals }).await
}
