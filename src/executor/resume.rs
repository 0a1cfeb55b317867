//! Going on with a call that was made before: running a deferred call, or returning the outcome of
//! one that has run.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::approval::{Approvals, refusal};
use super::backoff::Backoff;
use super::completion::Completion;
use super::early_end::EarlyEnd;
use super::entry::Entry;
use super::errors::mask_and_truncate;
use super::invocation::Origin;
use super::past_call::{CallStatus, PastCall};
use super::replay::Replay;
use super::result_text;
use crate::protocol::{ApprovalState, CallParams, CallResult, Error, ErrorKind, ResumeParams};
use crate::store::Store;
use crate::tools::{Registry, Secrets, Tool};

/// One request to go on with a call.
pub struct Resume<'a> {
    pub store: &'a Store,
    pub registry: &'a Registry,
    pub approvals: &'a Approvals,
    pub completion: &'a Completion,
    /// In a replay, this takes the place of `completion`.
    pub replay: Option<Replay<'a>>,
    pub host_leaving: &'a CancellationToken,
    pub origin: &'a Origin,
    /// The tool that the caller has named. Without one, the listed tool with the call's name is
    /// used.
    pub tool: Option<&'a Arc<Tool>>,
}

impl Resume<'_> {
    /// Resumes a deferred call. With `collect`, one that has been resumed before gives its outcome.
    pub async fn by_approval(&self, params: ResumeParams) -> Result<CallResult, Error> {
        let (id, collects) = (params.approval_id.clone(), params.collect == Some(true));
        let error = match self.run_deferred(params).await {
            Err(error) if collects && error.did_not_run() => error,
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

    /// Answers a call whose `callKey` was sent before, by the call `first_id`. `None` if nothing
    /// came of that call, so that the new one takes its place.
    pub async fn by_key(
        &self,
        first_id: &str,
        params: &CallParams,
    ) -> Result<Option<CallResult>, Error> {
        let Some(first) = self.when_answered(first_id).await? else { return Ok(None) };
        let approval_id = match first.status {
            CallStatus::Deferred(approval_id) => approval_id,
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

    /// Marks the result of an equal call, whose request this call has shared.
    async fn as_repeat(&self, mut result: CallResult) -> CallResult {
        result.repeats.get_or_insert_with(|| result.invocation_id.clone());
        result_text::with_text(result, self.tool.map(Arc::as_ref)).await
    }

    /// Decides what a call with a `callKey` is told when resuming has failed. `None` lets a new
    /// call take its place.
    async fn after_refusal(&self, id: &str, error: Error) -> Result<Option<CallResult>, Error> {
        let approval = self.approvals.find(id).await?;
        // The claim was made, but another caller's cancel ended the call before it started.
        let was_cut_off =
            error.did_not_run() && error.is_cancel() && !self.origin.cancel.is_cancelled();
        match approval.state {
            // The error may be about a refused edit, which concerns the approver and not the model.
            ApprovalState::Open => Err(refusal(&approval)),
            ApprovalState::Void => Ok(None),
            // The model is told of the denial and goes on, so the approval must not let the call
            // run later.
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
        let cleared = self.approvals.resume(&invocation, deferred, &mut entry).await;
        let outcome = match (&self.replay, cleared) {
            (Some(replay), cleared) => {
                Box::pin(replay.complete_resumed(&invocation, cleared, &mut entry)).await
            }
            (None, Ok(cleared)) => self.completion.complete(&invocation, cleared, &mut entry).await,
            (None, Err(end)) => Err(end),
        };
        entry.finish(&invocation, outcome.or_else(EarlyEnd::into_outcome)).await
    }

    async fn when_answered(&self, invocation_id: &str) -> Result<Option<PastCall>, Error> {
        let backoff = Backoff::new(&self.origin.cancel, self.host_leaving);
        PastCall::when_answered(self.store, invocation_id, backoff).await
    }

    async fn answer_of(&self, earlier: PastCall) -> Result<CallResult, Error> {
        let output = earlier.outcome(self.store).await?;
        let tool = self.tool.cloned().or_else(|| self.registry.listed_as(&earlier.entry.tool));
        Ok(result_text::from_ledger(earlier.entry, output, tool.as_deref()).await)
    }
}
