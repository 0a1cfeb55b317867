//! Listing the open requests, and answering them.

use std::sync::Arc;

use super::edit::Snapshot;
use super::{too_late, unknown_approval};
use crate::executor::Executor;
use crate::executor::invocation::{Invocation, Origin};
use crate::protocol::{
    ApprovalListResult, ApprovalMode, ApprovalOutcome, ApprovalResolved, ApprovalState, Decision,
    Error, ErrorKind, Json, ListedApproval, RespondParams, UnknownApprovalCause,
};
use crate::store::{Answer, Approval};
use crate::tools::Tool;

impl Executor {
    /// The requests that can be answered from here, oldest first.
    pub async fn approvals(&self, include_approved: bool) -> Result<ApprovalListResult, Error> {
        let approvals = (self.store.approvals(include_approved).await?.into_iter())
            .filter(|approval| !self.is_for_another_host(approval))
            .map(|Approval { request, state, .. }| ListedApproval { request, state })
            .collect();
        Ok(ApprovalListResult { approvals, next_cursor: None })
    }

    fn is_for_another_host(&self, approval: &Approval) -> bool {
        approval.request.mode == ApprovalMode::Wait
            && approval.session_id != self.store.session_id()
    }

    pub async fn respond(&self, params: RespondParams, origin: Origin) -> Result<(), Error> {
        if let Some(answered) = self.waiters.deliver(&params).await {
            return answered;
        }
        let id = &params.approval_id;
        let approval = match self.store.approval(id).await? {
            Some(approval) if approval.state == ApprovalState::Open => approval,
            found => return Err(too_late(id, found.as_ref())),
        };
        if approval.request.mode == ApprovalMode::Wait {
            let message = format!(
                "The approval request {id} can be answered only by the host that made the call."
            );
            return Err(ErrorKind::UnknownApproval { why: UnknownApprovalCause::NeverIssued }
                .error(message));
        }
        let (to, outcome, arguments) = match params.decision {
            Decision::Deny => (ApprovalState::Denied, ApprovalOutcome::Denied, None),
            Decision::Approve => {
                self.check_stored(&approval, params.arguments.as_ref(), &origin).await?;
                (ApprovalState::Approved, ApprovalOutcome::Approved, params.arguments)
            }
        };
        let answer = Answer { by: params.by, reason: params.reason, arguments };
        let changed = self.store.transition(id, ApprovalState::Open, to, Some(answer)).await?;
        changed.map_err(|found| too_late(id, found.as_ref()))?;
        origin.approver.resolved(&ApprovalResolved { approval_id: params.approval_id, outcome });
        Ok(())
    }

    /// Makes every check of a yes that can be made here. Whoever runs the call makes them again.
    async fn check_stored(
        &self,
        approval: &Approval,
        edit: Option<&Json>,
        origin: &Origin,
    ) -> Result<(), Error> {
        self.registry.loaded().await;
        let call = &approval.request.call;
        let tool = match self.registry.named(&call.tool) {
            Ok(tool) if approval.request.mode == ApprovalMode::Defer => {
                Some(self.unchanged(approval, tool).await?)
            }
            _ => None,
        };
        let Some(edit) = edit else { return Ok(()) };
        self.check_size(&call.tool, edit.text().len())?;
        let (snapshot, shown) = Snapshot::read(approval)?;
        snapshot.check(approval, &shown, edit).await?;
        if let Some(tool) = tool {
            let mut trial = Invocation::continuing(call, origin.clone());
            self.screen_edit(&mut trial, &tool, (&shown, &snapshot.arguments), edit).await?;
        }
        Ok(())
    }

    /// Takes back a yes whose edit has failed a check that only the tool's own sidecar can make.
    pub(super) async fn reopen(&self, id: &str, refusal: &Error) -> Result<(), Error> {
        tracing::warn!("the edit of request {id} was refused, and it is open again. {refusal}");
        let answer = Answer { reason: Some(refusal.message.clone()), ..Answer::default() };
        _ = self
            .store
            .transition(id, ApprovalState::Approved, ApprovalState::Open, Some(answer))
            .await?;
        Ok(())
    }

    /// Gives `tool` back if it is the one that the request was made for. Otherwise voids the request.
    pub(super) async fn unchanged(
        &self,
        approval: &Approval,
        tool: Arc<Tool>,
    ) -> Result<Arc<Tool>, Error> {
        if tool.definition() == approval.definition {
            return Ok(tool);
        }
        let id = &approval.request.approval_id;
        _ = self.store.transition(id, approval.state, ApprovalState::Void, None).await?;
        Err(unknown_approval(id, UnknownApprovalCause::Void))
    }
}
