//! Holding a call until it is answered, cancelled or expired.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Verdict, refusal, too_late};
use crate::executor::invocation::{Invocation, cancelled_unstarted};
use crate::executor::record::tidy;
use crate::executor::screen::{Passed, Screened};
use crate::executor::{Approver, Executor, Question, Reply};
use crate::protocol::ApprovalState::{self, Approved, Cancelled, Denied, Expired, Open, Used};
use crate::protocol::{
    ApprovalMode, ApprovalOutcome, ApprovalRequest, ApprovalResolved, Arguments, Decision, Error,
    ErrorKind, Json, RespondParams,
};
use crate::store::{Answer, Approval, NewApproval};
use crate::tools::Tool;

/// How often a call looks in the store for an answer from another process.
const POLL: Duration = Duration::from_millis(100);

type Response = (RespondParams, oneshot::Sender<Result<(), Error>>);

/// The calls of this sidecar that wait, by approval id. Each judges its own answers, one at a time.
#[derive(Default)]
pub(in crate::executor) struct Waiters(Mutex<HashMap<String, mpsc::Sender<Response>>>);

impl Waiters {
    /// `None` if no call here waits for this answer, or it has stopped waiting meanwhile.
    pub(super) async fn deliver(&self, params: &RespondParams) -> Option<Result<(), Error>> {
        let waiter = self.0.lock().get(&params.approval_id).cloned()?;
        let (reply, replied) = oneshot::channel();
        waiter.send((params.clone(), reply)).await.ok()?;
        replied.await.ok()
    }
}

struct Waiter<'a> {
    executor: &'a Executor,
    invocation: &'a mut Invocation,
    tool: &'a Tool,
    id: String,
    shown: &'a Arguments,
    actual: &'a Arguments,
}

/// The request as it stands, and its edit if that has been screened already.
type Step = (Approval, Option<Screened>);

impl Executor {
    pub(super) async fn wait(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        passed: Passed,
        shown: &Arguments,
        new: NewApproval,
    ) -> Result<Verdict, Error> {
        let request = self.store.open_approval(new).await?;
        let life = request.expires_at.0.duration_since(request.requested_at.0).unsigned_abs();
        let (sender, mut responses) = mpsc::channel(1);
        self.waiters.0.lock().insert(request.approval_id.clone(), sender);
        self.announce(invocation, &request);

        let (id, actual) = (request.approval_id.clone(), passed.checked.arguments());
        let mut waiter = Waiter { executor: self, invocation, tool, id, shown, actual };
        let ended = waiter.wait(&request, &mut responses, Instant::now() + life).await;
        self.waiters.0.lock().remove(&request.approval_id);

        let outcome = match ended.as_ref().map_err(Error::kind) {
            Ok(_) => ApprovalOutcome::Approved,
            Err(ErrorKind::Denied { .. }) => ApprovalOutcome::Denied,
            Err(ErrorKind::ApprovalExpired) => ApprovalOutcome::Expired,
            Err(_) => ApprovalOutcome::Cancelled,
        };
        invocation
            .origin
            .approver
            .resolved(&ApprovalResolved { approval_id: request.approval_id, outcome });
        Ok(Verdict::of(ended?.unwrap_or_else(|| Screened::Passed(Box::new(passed))), true))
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

impl Waiter<'_> {
    /// Resolves, with the edit if there is one, once a yes has been claimed.
    async fn wait(
        &mut self,
        request: &ApprovalRequest,
        responses: &mut mpsc::Receiver<Response>,
        expiry: Instant,
    ) -> Result<Option<Screened>, Error> {
        let cancel = self.invocation.origin.cancel.clone();
        let is_external = self.invocation.mode == ApprovalMode::External;
        let approver = Arc::clone(&self.invocation.origin.approver);
        let mut refusals = 0;
        let mut question = pin!(ask(&*approver, request, None, refusals));
        loop {
            let (approval, edit) = tokio::select! {
                biased;
                () = cancel.cancelled() => return Err(self.withdraw().await),
                Some((params, reply)) = responses.recv() => match self.take_answer(params, reply).await? {
                    Some(step) => step,
                    None => continue,
                },
                reply = &mut question => {
                    let Reply::Answered(params) = reply else { return Err(self.withdraw().await) };
                    let (sender, mut taken) = oneshot::channel();
                    let step = self.take_answer(params, sender).await?;
                    // The call waits on only if the answer was refused, so only then is this polled.
                    refusals += 1;
                    let refused = taken.try_recv().ok().and_then(Result::err);
                    question.set(ask(&*approver, request, refused, refusals));
                    let Some(step) = step else { continue };
                    step
                },
                () = self.executor.host_leaving.cancelled() => return Err(self.withdraw().await),
                () = sleep_until(expiry) => (self.change(Open, Expired, None).await?.1, None),
                () = sleep(POLL), if is_external => (self.current().await?, None),
            };
            match approval.state {
                Open => {}
                Approved => {
                    if let Some(claimed) = self.claim(approval, edit).await? {
                        return Ok(claimed);
                    }
                }
                Cancelled => return Err(cancelled_unstarted(self.tool.name())),
                _ => return Err(refusal(&approval)),
            }
        }
    }

    /// `None` for a bad edit, which leaves the request as it was.
    async fn take_answer(
        &mut self,
        params: RespondParams,
        reply: oneshot::Sender<Result<(), Error>>,
    ) -> Result<Option<Step>, Error> {
        let told = self.invocation.journal.len();
        let (to, edit) = match (params.decision, &params.arguments) {
            (Decision::Deny, _) => (Denied, None),
            (Decision::Approve, None) => (Approved, None),
            (Decision::Approve, Some(edit)) => match self.screen(edit).await {
                Ok(edit) => (Approved, edit),
                Err(error) => {
                    _ = reply.send(Err(error));
                    return Ok(None);
                }
            },
        };
        let arguments = match &edit {
            Some(Screened::Passed(passed)) => {
                Some(Json::of(&passed.checked.shown(self.invocation, &self.tool.guard)))
            }
            _ => None,
        };
        let reason = params.reason.map(|reason| self.invocation.masked(reason));
        let changed =
            self.change(Open, to, Some(Answer { by: params.by, reason, arguments })).await;
        _ = reply.send(match &changed {
            Ok((true, _)) => Ok(()),
            Ok((false, approval)) => Err(too_late(&self.id, Some(approval))),
            Err(error) => Err(error.clone()),
        });
        let (won, approval) = changed?;
        if !won {
            self.invocation.journal.truncate(told);
        }
        Ok(Some((approval, edit.filter(|_| won))))
    }

    /// `None` if an edit from another process fails the checks that only this one can make. The
    /// request is then open again.
    async fn claim(
        &mut self,
        approval: Approval,
        mut edit: Option<Screened>,
    ) -> Result<Option<Option<Screened>>, Error> {
        if self.tool.listed
            && let Ok(current) = self.executor.registry.named(self.tool.name())
        {
            self.executor.unchanged(&approval, current).await?;
        }
        if edit.is_none()
            && let Some(stored) = approval.answer.and_then(|answer| answer.arguments)
        {
            match self.screen(&stored).await {
                Ok(screened) => edit = screened,
                Err(error) => {
                    self.executor.reopen(&self.id, &error).await?;
                    return Ok(None);
                }
            }
        }
        match self.change(Approved, Used, None).await? {
            (true, _) => Ok(Some(edit)),
            (false, approval) => Err(refusal(&approval)),
        }
    }

    async fn screen(&mut self, edit: &Json) -> Result<Option<Screened>, Error> {
        let screened = self
            .executor
            .screen_edit(self.invocation, self.tool, (self.shown, self.actual), edit)
            .await;
        screened.map_err(|error| tidy(&self.invocation.secrets, error))
    }

    /// The call will not run whatever the store says, so a failure here changes nothing.
    async fn withdraw(&self) -> Error {
        if let Ok((false, Approval { state: Approved, .. })) =
            self.change(Open, Cancelled, None).await
        {
            _ = self.change(Approved, Cancelled, None).await;
        }
        cancelled_unstarted(self.tool.name())
    }

    /// Whether the change was made, and the request as it then stands.
    async fn change(
        &self,
        from: ApprovalState,
        to: ApprovalState,
        answer: Option<Answer>,
    ) -> Result<(bool, Approval), Error> {
        match self.executor.store.transition(&self.id, from, to, answer).await? {
            Ok(changed) => Ok((true, changed)),
            Err(found) => Ok((false, found.ok_or_else(|| too_late(&self.id, None))?)),
        }
    }

    async fn current(&self) -> Result<Approval, Error> {
        self.executor.store.approval(&self.id).await?.ok_or_else(|| too_late(&self.id, None))
    }
}
