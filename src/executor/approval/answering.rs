//! Checking and storing an answer to a request, which may be another process's.

use super::deferred::Deferred;
use super::machine::Transition;
use super::refusals::{check_may_answer, check_size, not_open};
use super::snapshot::CallSnapshot;
use super::{Approvals, preview};
use crate::executor::invocation::Origin;
use crate::executor::spending::Spending;
use crate::protocol::{
    ApprovalMode, ApprovalOutcome, ApprovalResolved, ApprovalState, Decision, Error, ErrorKind,
    Json, RespondParams, ResumeParams, UnknownApprovalCause,
};
use crate::store::{Answer, Approval};

impl Approvals {
    /// Checks an answer as [`Self::respond`] would, without storing it. Returns the values that the
    /// call would run with.
    pub async fn preview(&self, params: &RespondParams) -> Result<Json, Error> {
        let approval = self.machine.find(&params.approval_id).await?;
        self.check_answer(approval.clone(), params, &Origin::without_caller()).await?;
        let Some(edit) = &params.arguments else { return Ok(approval.request.call.arguments) };
        preview::values_of_edit(&approval, edit, &self.limits)
    }

    pub async fn respond(&self, params: RespondParams, origin: Origin) -> Result<(), Error> {
        if let Some(answered) = self.held.deliver(&params).await {
            return answered;
        }
        let approval = self.machine.find(&params.approval_id).await?;
        self.check_answer(approval, &params, &origin).await?;
        let RespondParams { approval_id, decision, arguments, reason, by } = params;
        let (outcome, arguments) = match decision {
            Decision::Deny => (ApprovalOutcome::Denied, None),
            Decision::Approve => (ApprovalOutcome::Approved, arguments),
        };
        let answer = Answer { by, reason, arguments };
        if let Transition::Lost(current) =
            self.machine.answer(&approval_id, decision, answer).await?
        {
            return Err(not_open(&approval_id, Some(&current)));
        }
        origin.approver.resolved(&ApprovalResolved { approval_id, outcome });
        Ok(())
    }

    /// Makes every check of an answer that this process can make. The process that runs the call
    /// makes them again.
    async fn check_answer(
        &self,
        approval: Approval,
        params: &RespondParams,
        origin: &Origin,
    ) -> Result<(), Error> {
        let RespondParams { approval_id, decision, arguments, by, .. } = params;
        if approval.state != ApprovalState::Open {
            return Err(not_open(approval_id, Some(&approval)));
        }
        if approval.request.mode == ApprovalMode::Wait {
            let kind = ErrorKind::UnknownApproval { why: UnknownApprovalCause::NeverIssued };
            return Err(kind.error(format!(
                "The approval request {approval_id} can be answered only by the host that made the \
                 call."
            )));
        }
        check_may_answer(&approval.request, by.as_deref())?;
        match decision {
            Decision::Deny => Ok(()),
            Decision::Approve => {
                self.check_approval(approval, arguments.as_ref(), by.as_deref(), origin).await
            }
        }
    }

    /// Checks an edit against the stored request. If the request is deferred and this process has
    /// its tool, the edit also goes through a full review.
    async fn check_approval(
        &self,
        approval: Approval,
        edit: Option<&Json>,
        by: Option<&str>,
        origin: &Origin,
    ) -> Result<(), Error> {
        self.registry.loaded().await;
        let (name, limits) = (&approval.request.call.tool, &self.limits);
        let tool = match approval.request.mode {
            ApprovalMode::Defer => self.registry.listed_as(name),
            _ => None,
        };
        if let Some(tool) = &tool {
            self.machine.ensure_unchanged(&approval, tool).await?;
        }
        let Some(edit) = edit else { return Ok(()) };
        check_size(name, edit.text().len(), limits.approval_bytes)?;
        CallSnapshot::read(&approval)?.check_edit(&approval, edit, by, &self.store, limits).await?;
        let Some(tool) = tool else { return Ok(()) };
        let deferred = Deferred::new(approval, tool)?;
        let invocation = deferred.invocation(ResumeParams::default(), origin.clone());
        let asked = deferred.asked(&invocation, &self.machine).await;
        let asked = asked.map_err(|error| invocation.mask_error(error))?;
        let spending = Spending::new(&self.store, deferred.waived());
        let shown = &deferred.approval().request.call.arguments;
        self.review(&invocation, &spending, &asked, &[], shown).check(Some(edit), by).await?;
        Ok(())
    }
}
