//! Rebuilding a deferred call from its stored request.

use std::sync::Arc;

use super::machine::StateMachine;
use super::refusals::voided;
use super::snapshot::CallSnapshot;
use crate::executor::compare::is_same;
use crate::executor::early_end::EarlyEnd;
use crate::executor::errors::denied;
use crate::executor::hooks::RegisteredHooks;
use crate::executor::invocation::{Invocation, Origin};
use crate::executor::judge::{self, Passed};
use crate::executor::ruling;
use crate::executor::settle::{self, Settled};
use crate::executor::spending::Spending;
use crate::protocol::{ApprovalMode, CallParams, Context, Error, ErrorKind, Json, ResumeParams};
use crate::store::{Approval, Event, Store};
use crate::tools::Tool;

/// A deferred request, and the tool that it was made for.
pub struct Deferred {
    approval: Approval,
    tool: Arc<Tool>,
    snapshot: CallSnapshot,
}

impl Deferred {
    pub fn new(approval: Approval, tool: Arc<Tool>) -> Result<Self, Error> {
        Ok(Self { snapshot: CallSnapshot::read(&approval)?, approval, tool })
    }

    pub fn approval(&self) -> &Approval {
        &self.approval
    }

    /// The call's spending. This fails in a sidecar that has no budgets for the tool although the
    /// call had some, because resuming it there would bypass them.
    pub fn spending(&self, store: &Store) -> Result<Spending, Error> {
        if let Some(budget) = self.snapshot.budgets.first()
            && !self.tool.spec.rules.has_budgets()
        {
            return Err(ErrorKind::InvalidRequest.error(format!(
                "This call draws on the budget '{budget}', and this sidecar has no budget for its \
                 tool. Resume it with a configuration that has one."
            )));
        }
        Ok(Spending::new(store, self.waived()))
    }

    pub fn waived(&self) -> Vec<String> {
        self.snapshot.waived.clone()
    }

    pub fn invocation(&self, resume: ResumeParams, origin: Origin) -> Invocation {
        let call = &self.approval.request.call;
        let params = CallParams {
            call_id: Some(call.call_id.clone()),
            context: Some(Context::clone(&call.context)),
            approval: Some(ApprovalMode::Defer),
            timeout: self.snapshot.timeout,
            traceparent: resume.traceparent,
            attachment: resume.attachment,
            ..CallParams::default()
        };
        let mut invocation =
            Invocation::new(&call.invocation_id, Arc::clone(&self.tool), params, origin);
        invocation.deferred_by = Some(self.approval.session_id.clone());
        invocation
    }

    /// The call as the approver was asked about it.
    pub async fn asked(
        &self,
        invocation: &Invocation,
        machine: &StateMachine,
    ) -> Result<Settled, Error> {
        let request = &self.approval.request;
        let shown = if self.snapshot.is_settled { Some(&request.call.arguments) } else { None };
        self.restore(invocation, machine, &self.snapshot.arguments, shown).await
    }

    /// The call as a hook was given it, if the hook rewrote it.
    pub async fn before_hook(
        &self,
        invocation: &Invocation,
        machine: &StateMachine,
    ) -> Result<Option<Settled>, Error> {
        let Some(sent) = &self.snapshot.before_hook else { return Ok(None) };
        self.restore(invocation, machine, sent, self.snapshot.seen_by_hook.as_ref()).await.map(Some)
    }

    /// Settles what was `sent` again. The request becomes void if the tool can no longer be given
    /// the values that were `shown`.
    async fn restore(
        &self,
        invocation: &Invocation,
        machine: &StateMachine,
        sent: &Json,
        shown: Option<&Json>,
    ) -> Result<Settled, Error> {
        let settled = settle::settle_stored(invocation, sent).await?;
        let Some(shown) = shown else { return Ok(settled) };
        if let Some(settled) = settled.with_values_shown(invocation, shown).await {
            return Ok(settled);
        }
        machine.void(&self.approval).await?;
        Err(voided(&self.approval))
    }
}

/// Applies today's rules and hooks to an approved call. They may stop it, but cannot change what
/// was approved. A hook is given the same arguments as the first time, so that one which rewrites
/// them comes to the same result.
pub async fn judge_again(
    invocation: &Invocation,
    hooks: &RegisteredHooks,
    store: &Store,
    approved: Settled,
    before_hook: Option<Settled>,
    events: &mut Vec<Event>,
) -> Result<Box<Passed>, EarlyEnd> {
    let given = before_hook.unwrap_or_else(|| approved.clone());
    let passed = judge::judge(invocation, hooks, store, given, events).await?;
    if is_same(passed.settled.seen(), approved.seen()).await {
        return Ok(passed);
    }
    if passed.before_hook.is_some() {
        if !is_same(passed.settled.sent(), approved.sent()).await {
            let reason = "a hook now rewrites it to arguments that were not approved";
            return Err(denied(invocation.name(), reason).into());
        }
        // The two differ only in a default that is new each time. The call runs with the approved
        // one.
        let arguments = invocation.mask_arguments(approved.seen()).await;
        events.push(Event::Rewritten { arguments });
    }
    let ruling = ruling::enforce(invocation, store, &approved, events).await?;
    Ok(Box::new(Passed { settled: approved, ruling, before_hook: None }))
}
