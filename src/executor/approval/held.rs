//! Holding a call until its request is answered, cancelled or expired.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::feed::{Feed, Subscription};
use super::machine::{Claim, Machine};
use super::refusals::{check_may_answer, too_late};
use super::reloaded::Reloads;
use super::review::{Edit, Review};
use crate::executor::approver::{Approver, Question, Reply};
use crate::executor::errors::cancelled_unstarted;
use crate::protocol::{
    ApprovalMode, ApprovalOutcome, ApprovalRequest, ApprovalResolved, ApprovalState, Decision,
    Error, ErrorKind, RespondParams,
};
use crate::store::{Answer, Approval, NewApproval, Store};

/// An answer, and where to say whether it was taken.
type Response = (RespondParams, oneshot::Sender<Result<(), Error>>);

pub struct HeldCalls {
    machine: Machine,
    feed: Arc<Feed>,
    host_leaving: CancellationToken,
    /// By approval id. Each call judges its own answers, one at a time.
    inboxes: Mutex<HashMap<String, mpsc::Sender<Response>>>,
}

impl HeldCalls {
    pub fn new(machine: Machine, store: Store, host_leaving: CancellationToken) -> Self {
        Self { machine, feed: Feed::new(store), host_leaving, inboxes: Mutex::default() }
    }

    /// `None` if no call here waits for this answer, or it has stopped waiting meanwhile.
    pub async fn deliver(&self, params: &RespondParams) -> Option<Result<(), Error>> {
        let inbox = self.inboxes.lock().get(&params.approval_id).cloned()?;
        let (reply, replied) = oneshot::channel();
        inbox.send((params.clone(), reply)).await.ok()?;
        replied.await.ok()
    }

    /// Opens the request, and resolves once a yes has been claimed, with its edit if it has one.
    pub async fn hold(
        &self,
        review: &Review<'_>,
        new: NewApproval,
        reloads: Reloads<'_>,
        announce: impl FnOnce(&ApprovalRequest),
    ) -> Result<Option<Edit>, Error> {
        let approval_id = new.request.approval_id.clone();
        let changes =
            (new.request.mode == ApprovalMode::External).then(|| self.feed.subscribe(&approval_id));
        let request = self.machine.open(new).await?.request;
        let (inbox, responses) = mpsc::channel(1);
        self.inboxes.lock().insert(approval_id.clone(), inbox);
        announce(&request);

        let held = Held { machine: &self.machine, feed: &self.feed, review, request: &request };
        let ended = held.wait(responses, changes, reloads, &self.host_leaving).await;
        self.inboxes.lock().remove(&approval_id);
        let claimed = match ended {
            Ok(Ending::Run(edit)) => Ok(edit),
            Ok(Ending::Closed(error)) => Err(error),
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

struct Held<'a> {
    machine: &'a Machine,
    feed: &'a Arc<Feed>,
    review: &'a Review<'a>,
    request: &'a ApprovalRequest,
}

/// The request has reached a final state.
enum Ending {
    Run(Option<Edit>),
    Closed(Error),
}

/// What has come of an answer.
enum Taken {
    /// It is the answer. Its edit has been reviewed.
    Accepted(Approval, Option<Edit>),
    /// The request is still open.
    Refused(Error),
    /// The request was not open.
    TooLate(Approval),
}

impl Held<'_> {
    /// With an error, the request may still be live.
    async fn wait(
        &self,
        mut responses: mpsc::Receiver<Response>,
        mut changes: Option<Subscription>,
        mut reloads: Reloads<'_>,
        host_leaving: &CancellationToken,
    ) -> Result<Ending, Error> {
        let (request, origin) = (self.request, &self.review.invocation.origin);
        let (id, cancelled) = (&request.approval_id, || cancelled_unstarted(&request.call.tool));
        let life = request.expires_at.0.duration_since(request.requested_at.0).unsigned_abs();
        let expiry = Instant::now() + life;
        let mut question = pin!(OptionFuture::from(Some(ask(&*origin.approver, request, None, 0))));
        let mut refusals = 0;
        loop {
            let changed = OptionFuture::from(changes.as_ref().map(Subscription::changed));
            let change = tokio::select! {
                biased;
                () = origin.cancel.cancelled() => return Err(cancelled()),
                // Before any answer, so that none that follows a reload is judged by the old rules.
                () = reloads.next() => {
                    Box::pin(reloads.rule_again(self.review, id)).await?;
                    continue;
                }
                Some((params, reply)) = responses.recv() => {
                    let taken = self.take(params, &mut changes).await;
                    _ = reply.send(taken.as_ref().map_err(Error::clone).and_then(Taken::verdict));
                    taken?.into_change()
                }
                Some(reply) = &mut question => {
                    let Reply::Answered(params) = reply else { return Err(cancelled()) };
                    if let Err(refusal) = check_may_answer(request, params.by.as_deref()) {
                        if request.mode == ApprovalMode::Wait {
                            return Err(refusal);
                        }
                        // The same person would answer again, so it is left to the others.
                        tracing::warn!("request {id} is still open. {refusal}");
                        question.set(OptionFuture::from(None));
                        continue;
                    }
                    let taken = self.take(params, &mut changes).await?;
                    // The question is put again only if the request turns out to be still open.
                    refusals += 1;
                    let again = ask(&*origin.approver, request, taken.verdict().err(), refusals);
                    question.set(OptionFuture::from(Some(again)));
                    taken.into_change()
                }
                () = host_leaving.cancelled() => return Err(cancelled()),
                () = sleep_until(expiry) => Some((self.machine.expire(id).await?, None)),
                Some(()) = changed => Some((self.machine.find(id).await?, None)),
            };
            let Some((approval, reviewed)) = change else { continue };
            match approval.state {
                ApprovalState::Open => continue,
                ApprovalState::Cancelled => return Ok(Ending::Closed(cancelled())),
                _ => {}
            }
            match self.machine.claim(approval, self.review, reviewed).await? {
                Claim::Run(edit) => return Ok(Ending::Run(edit)),
                Claim::Closed(error) => return Ok(Ending::Closed(error)),
                Claim::Reopened(_) => {}
            }
        }
    }

    async fn take(
        &self,
        params: RespondParams,
        changes: &mut Option<Subscription>,
    ) -> Result<Taken, Error> {
        if let Err(refusal) = check_may_answer(self.request, params.by.as_deref()) {
            return Ok(Taken::Refused(refusal));
        }
        let edit = params.arguments.filter(|_| params.decision == Decision::Approve);
        let edit = match self.review.check(edit.as_ref(), params.by.as_deref()).await {
            Ok(edit) => edit,
            Err(refusal) => return Ok(Taken::Refused(refusal)),
        };
        let answer = Answer {
            by: params.by,
            reason: params.reason.map(|reason| self.review.invocation.mask_text(reason)),
            arguments: edit.as_ref().and_then(|edit| edit.shown.clone()),
        };
        match self.machine.answer(&self.request.approval_id, params.decision, answer).await {
            Ok(Ok(approval)) => Ok(Taken::Accepted(approval, edit)),
            Ok(Err(approval)) => Ok(Taken::TooLate(approval)),
            Err(error) if error.data.is_outage => {
                changes.get_or_insert_with(|| self.feed.subscribe(&self.request.approval_id));
                let doubt =
                    "The answer may have been stored, and then holds. If not, give it again.";
                Ok(Taken::Refused(error.adding(doubt)))
            }
            Err(error) => Err(error),
        }
    }
}

impl Taken {
    /// What the one who answered is told.
    fn verdict(&self) -> Result<(), Error> {
        match self {
            Self::Accepted(..) => Ok(()),
            Self::Refused(refusal) => Err(refusal.clone()),
            Self::TooLate(approval) => Err(too_late(&approval.request.approval_id, Some(approval))),
        }
    }

    /// The request as it stands and its reviewed edit, unless nothing has changed.
    fn into_change(self) -> Option<(Approval, Option<Edit>)> {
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
