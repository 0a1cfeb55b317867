//! Going on with a call that was made before: running a deferred one, or giving the outcome of one
//! that has run.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::answer;
use super::approval::{Approvals, refusal};
use super::backoff::Backoff;
use super::completion::Completion;
use super::earlier::{Earlier, Fate};
use super::entry::Entry;
use super::errors::mask_and_truncate;
use super::invocation::Origin;
use super::replay::Replay;
use crate::protocol::{ApprovalState, CallParams, CallResult, Error, ErrorKind, Ran, ResumeParams};
use crate::store::Store;
use crate::tools::{Registry, Secrets, Tool};

/// One request to go on with a call.
pub struct Resume<'a> {
    pub store: &'a Store,
    pub registry: &'a Registry,
    pub approvals: &'a Approvals,
    pub completion: &'a Completion,
    /// If it is there, it takes the place of `completion`.
    pub replay: Option<Replay<'a>>,
    pub host_leaving: &'a CancellationToken,
    pub origin: &'a Origin,
    /// The tool that the caller has named. Without one, it is the listed tool of the call's name.
    pub tool: Option<&'a Arc<Tool>>,
}

impl Resume<'_> {
    pub async fn by_approval(&self, params: ResumeParams) -> Result<CallResult, Error> {
        let (id, collects) = (params.approval_id.clone(), params.collect == Some(true));
        let error = match self.run_deferred(params).await {
            Err(error) if collects && error.data.ran == Ran::No => error,
            answer => return answer,
        };
        let approval = self.approvals.find(&id).await?;
        if approval.state != ApprovalState::Used || *error.kind() == ErrorKind::InvalidParams {
            return Err(error);
        }
        match self.when_answered(&approval.request.call.invocation_id).await? {
            Some(earlier) => self.answer_of(earlier).await,
            None => Err(error),
        }
    }

    /// For a call that was sent under its `callKey` before, as `first_id`. `None` if nothing has
    /// come of that one, so that a new call takes its place.
    pub async fn by_key(
        &self,
        first_id: &str,
        params: &CallParams,
    ) -> Result<Option<CallResult>, Error> {
        let Some(first) = self.when_answered(first_id).await? else { return Ok(None) };
        let approval_id = match first.fate {
            Fate::Deferred(approval_id) => approval_id,
            _ if first.was_interrupted_unstarted() => return Ok(None),
            _ => return self.answer_of(first).await.map(Some),
        };
        let resume = ResumeParams {
            approval_id: approval_id.clone(),
            collect: Some(true),
            traceparent: params.traceparent.clone(),
            attachment: params.attachment.clone(),
            progress_token: None,
        };
        match self.by_approval(resume).await {
            Ok(result) if result.invocation_id == first_id => Ok(Some(result)),
            Ok(shared) => Ok(Some(self.as_repeat(shared).await)),
            Err(error) => self.after_refusal(&approval_id, error).await,
        }
    }

    /// For a call that has shared the request of an equal one.
    async fn as_repeat(&self, mut result: CallResult) -> CallResult {
        result.repeats.get_or_insert_with(|| result.invocation_id.clone());
        answer::with_text(result, self.tool.map(Arc::as_ref)).await
    }

    async fn after_refusal(&self, id: &str, error: Error) -> Result<Option<CallResult>, Error> {
        let approval = self.approvals.find(id).await?;
        let was_cut_off = error.data.ran == Ran::No
            && matches!(error.kind(), ErrorKind::Cancelled { .. })
            && !self.origin.cancel.is_cancelled();
        match approval.state {
            // Its edit may have been refused, which is for the approver to hear, and not the model.
            ApprovalState::Open => Err(refusal(&approval)),
            ApprovalState::Void => Ok(None),
            // The model is told no and goes on, so the call must not be made later after all.
            ApprovalState::Approved => match error.data.kind {
                ErrorKind::Denied { reason } => {
                    Err(refusal(&self.approvals.overrule(id, reason).await?))
                }
                _ => Err(error),
            },
            ApprovalState::Used if was_cut_off => Ok(None),
            _ => Err(error),
        }
    }

    async fn run_deferred(&self, params: ResumeParams) -> Result<CallResult, Error> {
        if let Some(replay) = &self.replay {
            Box::pin(replay.answer_deferred(&params.approval_id)).await?;
        }
        let approval = self.approvals.find(&params.approval_id).await?;
        let mut entry = Entry::continuing(self.store, &approval.request.call);
        let deferred = match self.approvals.resumable(approval, self.tool.cloned()).await {
            Ok(deferred) => deferred,
            Err(error) => {
                return Err(entry.fail(mask_and_truncate(&Secrets::default(), error)).await);
            }
        };
        let invocation = deferred.invocation(params, self.origin.clone());
        let clearance = self.approvals.resume(&invocation, deferred, &mut entry).await;
        let outcome = match (clearance, &self.replay) {
            (clearance, Some(replay)) => {
                Box::pin(replay.carry_out_resumed(&invocation, clearance, &mut entry)).await
            }
            (Ok(clearance), None) => {
                self.completion.carry_out(&invocation, clearance, &mut entry).await
            }
            (Err(error), None) => Err(error),
        };
        entry.finish(&invocation, outcome).await
    }

    async fn when_answered(&self, invocation_id: &str) -> Result<Option<Earlier>, Error> {
        let backoff = Backoff::new(&self.origin.cancel, self.host_leaving);
        Earlier::when_answered(self.store, invocation_id, backoff).await
    }

    async fn answer_of(&self, earlier: Earlier) -> Result<CallResult, Error> {
        let output = earlier.outcome(self.store).await?;
        let tool = self.tool.cloned().or_else(|| self.registry.listed_as(&earlier.entry.tool));
        Ok(answer::from_ledger(earlier.entry, output, tool.as_deref()).await)
    }
}
