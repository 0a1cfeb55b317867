//! Rebuilding a deferred call from its stored request.

use std::sync::Arc;

use super::machine::Machine;
use super::snapshot::Snapshot;
use crate::executor::compare::is_same;
use crate::executor::errors::denied;
use crate::executor::hooks::RegisteredHooks;
use crate::executor::invocation::{Invocation, Origin};
use crate::executor::screen::{self, Passed, Screened};
use crate::executor::settle::{self, Audience, Settled};
use crate::executor::spending::Spending;
use crate::executor::validate;
use crate::protocol::{ApprovalMode, CallParams, Context, Error, ErrorKind, Json, ResumeParams};
use crate::store::{Approval, Event, Store};
use crate::tools::{Guard, Tool};

/// A deferred request, and the tool that it was made for.
pub struct Deferred {
    approval: Approval,
    tool: Arc<Tool>,
    snapshot: Snapshot,
}

impl Deferred {
    pub fn new(approval: Approval, tool: Arc<Tool>) -> Result<Self, Error> {
        Ok(Self { snapshot: Snapshot::read(&approval)?, approval, tool })
    }

    pub fn approval(&self) -> &Approval {
        &self.approval
    }

    /// Refuses a sidecar that was started without the budgets, which would let the call past them.
    pub fn spending(&self, store: &Store) -> Result<Spending, Error> {
        if let Some(budget) = self.snapshot.budgets.first()
            && !self.tool.guard.rules.has_budgets()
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
        machine: &Machine,
    ) -> Result<Settled, Error> {
        let shown =
            Some(&self.approval.request.call.arguments).filter(|_| self.snapshot.is_settled);
        self.restore(invocation, machine, &self.snapshot.arguments, shown).await
    }

    /// The call as a hook was given it, if that rewrote it.
    pub async fn before_hook(
        &self,
        invocation: &Invocation,
        machine: &Machine,
    ) -> Result<Option<Settled>, Error> {
        let Some(sent) = &self.snapshot.before_hook else { return Ok(None) };
        self.restore(invocation, machine, sent, self.snapshot.seen_by_hook.as_ref()).await.map(Some)
    }

    async fn restore(
        &self,
        invocation: &Invocation,
        machine: &Machine,
        sent: &Json,
        shown: Option<&Json>,
    ) -> Result<Settled, Error> {
        let sent = invocation.with_guard(sent, Guard::without_fixed).await;
        let checked = validate::check(invocation, &sent).await?;
        let settled = settle::settle(invocation, checked, Audience::RuleOrApprover).await?;
        let Some(shown) = shown else { return Ok(settled) };
        match settled.with_values_shown(invocation, shown).await {
            Some(settled) => Ok(settled),
            None => Err(machine.void(&self.approval).await?),
        }
    }
}

/// Today's rules and hooks have their say, but cannot change what was approved. A hook is given
/// what it was given the first time, so one that rewrites arrives at the same arguments.
pub async fn screen_again(
    invocation: &Invocation,
    hooks: &RegisteredHooks,
    store: &Store,
    approved: Settled,
    before_hook: Option<Settled>,
    events: &mut Vec<Event>,
) -> Result<Screened, Error> {
    let given = before_hook.unwrap_or_else(|| approved.clone());
    let screened = screen::screen(invocation, hooks, store, given, events).await?;
    let Screened::Passed(passed) = &screened else { return Ok(screened) };
    if is_same(passed.settled.seen(), approved.seen()).await {
        return Ok(screened);
    }
    if passed.before_hook.is_some() {
        if !is_same(passed.settled.sent(), approved.sent()).await {
            let reason = "a hook now rewrites it to arguments that were not approved";
            return Err(denied(invocation.name(), reason));
        }
        // Only a default that the hook leaves out was made anew, and the approved one runs.
        let arguments = invocation.mask_arguments(approved.seen()).await;
        events.push(Event::Rewritten { arguments });
    }
    let ruling = screen::rule(invocation, store, &approved, events).await?;
    Ok(Screened::Passed(Box::new(Passed { settled: approved, ruling, before_hook: None })))
}
