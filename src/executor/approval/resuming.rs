//! Clearing a deferred call that is resumed.

use std::sync::Arc;

use super::Approvals;
use super::cleared::{Basis, Cleared};
use super::deferred::{self, Deferred};
use super::machine::Claim;
use super::refusals::{check_approver, refusal};
use crate::executor::early_end::EarlyEnd;
use crate::executor::entry::Entry;
use crate::executor::invocation::Invocation;
use crate::executor::ruling;
use crate::protocol::{ApprovalMode, ApprovalState, Error, ErrorKind};
use crate::store::Approval;
use crate::tools::Tool;

impl Approvals {
    /// Checks that a request is deferred and approved, and that its tool is here and unchanged. The
    /// tool is the `given` one, or else the one that is listed under the request's name.
    pub async fn resumable(
        &self,
        approval: Approval,
        given: Option<Arc<Tool>>,
    ) -> Result<Deferred, Error> {
        let request = &approval.request;
        if request.mode != ApprovalMode::Defer {
            return Err(ErrorKind::InvalidParams.error(format!(
                "The approval request {} was not deferred, so there is nothing to resume.",
                request.approval_id
            )));
        }
        let tool = match given {
            Some(tool) => Ok(tool),
            None => self.registry.named(&request.call.tool),
        };
        // The request's state is reported before a missing tool is.
        if let Ok(tool) = &tool
            && matches!(approval.state, ApprovalState::Open | ApprovalState::Approved)
        {
            self.machine.ensure_unchanged(&approval, tool).await?;
        }
        if approval.state != ApprovalState::Approved {
            return Err(refusal(&approval));
        }
        Deferred::new(approval, tool?)
    }

    /// Claims the approval of a deferred call. If the call is refused before the claim, the
    /// approval can still be used later.
    pub async fn resume(
        &self,
        invocation: &Invocation,
        deferred: Deferred,
        entry: &mut Entry,
    ) -> Result<Cleared, EarlyEnd> {
        let Self { store, hooks, machine, .. } = self;
        let asked = deferred.asked(invocation, machine).await?;
        let before_hook = deferred.before_hook(invocation, machine).await?;
        let will_run = self.check_will_run(invocation, &asked).await?;
        let mut permit = None;
        if will_run {
            permit = Some(self.quotas.rates.reserve(&invocation.tool)?);
        }
        let spending = deferred.spending(store)?;
        let mut costs = Vec::new();
        if will_run && invocation.tool.spec.rules.has_budgets() {
            costs = ruling::on_call(invocation, store, &asked).await?.costs;
        }

        let approval = deferred.approval();
        let shown = &approval.request.call.arguments;
        let review = self.review(invocation, &spending, &asked, &costs, shown);
        let edit = match machine.claim(approval.clone(), &review, None).await? {
            Claim::Run(edit) => edit,
            Claim::Reopened(error) | Claim::Closed(error) => return Err(error.into()),
        };
        entry.reopen();

        let basis = Basis::approved(&approval.request, &asked, permit);
        let passed = match edit {
            Some(edit) => edit.record_in(entry)?,
            None => {
                let events = entry.events();
                deferred::judge_again(invocation, hooks, store, asked, before_hook, events).await?
            }
        };
        let by = approval.answer.as_ref().and_then(|answer| answer.by.as_deref());
        check_approver(&passed.ruling.approvers, by, "approve it under today's rules")?;
        Ok(Cleared::new(passed, basis, spending))
    }
}
