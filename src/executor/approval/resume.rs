//! Running a deferred call once it has been approved.

use std::sync::Arc;

use serde_json::Value;

use super::edit::Snapshot;
use super::{Verdict, pending, refusal, too_late};
use crate::executor::Executor;
use crate::executor::invocation::{Invocation, Origin, cancelled_unstarted, denied};
use crate::executor::screen::{self, Passed, Screened};
use crate::executor::validate::{self, Checked};
use crate::protocol::{
    ApprovalMode, ApprovalState, Arguments, CallResult, Error, ErrorKind, Json, Output,
};
use crate::store::Approval;
use crate::tools::Tool;

impl Executor {
    pub async fn resume(
        &self,
        approval_id: &str,
        traceparent: Option<String>,
        origin: Origin,
    ) -> Result<CallResult, Error> {
        self.ready().await;
        let approval =
            self.store.approval(approval_id).await?.ok_or_else(|| too_late(approval_id, None))?;
        let mut invocation = Invocation::continuing(&approval.request.call, origin);
        invocation.traceparent = traceparent;
        let outcome = self.resumed(&mut invocation, &approval).await;
        if !invocation.recorded {
            // Nothing was claimed, so the call's story has not moved on.
            invocation.journal.clear();
        }
        self.finish(invocation, outcome).await
    }

    /// The tool of a request that is approved, if nothing stands in the way of running it now.
    async fn runnable(
        &self,
        invocation: &Invocation,
        approval: &Approval,
    ) -> Result<Arc<Tool>, Error> {
        let (id, name) = (&approval.request.approval_id, &approval.request.call.tool);
        if approval.request.mode != ApprovalMode::Defer {
            let message = format!(
                "The approval request {id} was not deferred, so there is nothing to resume."
            );
            return Err(ErrorKind::InvalidParams.error(message));
        }
        if !matches!(approval.state, ApprovalState::Open | ApprovalState::Approved) {
            return Err(refusal(approval));
        }
        let tool = match self.registry.named(name) {
            Ok(tool) => self.unchanged(approval, tool).await?,
            Err(_) if approval.state == ApprovalState::Open => {
                return Err(pending(&approval.request));
            }
            Err(error) => return Err(error),
        };
        if approval.state == ApprovalState::Open {
            return Err(pending(&approval.request));
        }
        self.check_calls_left(invocation, &tool).await?;
        self.quotas.check_rate(&tool)?;
        Ok(tool)
    }

    /// Whatever refuses the call before the claim leaves its approval to be used later.
    async fn resumed(
        &self,
        invocation: &mut Invocation,
        approval: &Approval,
    ) -> Result<Output, Error> {
        let (id, tool) =
            (&approval.request.approval_id, &*self.runnable(invocation, approval).await?);
        let (snapshot, shown) = Snapshot::read(approval)?;
        invocation.timeout = snapshot.timeout.map(|timeout| timeout.0);
        let before = (&shown, &snapshot.arguments);
        let mut edited = self.screen_stored_edit(invocation, tool, before, approval).await;
        if let Err(error) = &edited {
            if matches!(error.kind(), ErrorKind::InvalidArguments { .. } | ErrorKind::Denied { .. })
            {
                self.reopen(id, error).await?;
            }
            return Err(error.clone());
        }
        if invocation.origin.cancel.is_cancelled() {
            return Err(cancelled_unstarted(tool.name()));
        }

        let claimed =
            self.store.transition(id, ApprovalState::Approved, ApprovalState::Used, None).await?;
        let claimed =
            claimed.map_err(|found| found.as_ref().map_or_else(|| too_late(id, None), refusal))?;
        invocation.recorded = true;
        // The request may have been opened and approved again meanwhile.
        if edit_of(&claimed).map(Json::text) != edit_of(approval).map(Json::text) {
            invocation.journal.clear();
            edited = self.screen_stored_edit(invocation, tool, before, &claimed).await;
        }
        let screened = match edited? {
            Some(screened) => screened,
            None => self.screen_again(invocation, tool, &snapshot).await?,
        };
        self.carry_out(invocation, tool, Verdict::of(screened, true)).await
    }

    async fn screen_stored_edit(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        before: (&Arguments, &Arguments),
        approval: &Approval,
    ) -> Result<Option<Screened>, Error> {
        match edit_of(approval) {
            Some(edit) => self.screen_edit(invocation, tool, before, edit).await,
            None => Ok(None),
        }
    }

    /// Today's rules and hooks have their say, but cannot change what was approved. A hook is given
    /// what it was given the first time, so one that rewrites arrives at the same arguments.
    async fn screen_again(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        snapshot: &Snapshot,
    ) -> Result<Screened, Error> {
        let sent = check_stored(
            invocation,
            tool,
            snapshot.before_hook.as_ref().unwrap_or(&snapshot.arguments),
        )?;
        match self.screen(invocation, tool, sent).await? {
            Screened::Passed(passed) if *passed.checked.arguments() != snapshot.arguments => {
                if passed.before_hook.is_some() {
                    return Err(denied(
                        tool.name(),
                        "a hook now rewrites it to arguments that were not approved",
                    ));
                }
                let checked = check_stored(invocation, tool, &snapshot.arguments)?;
                let ruling = screen::rule(invocation, tool, &checked).await?;
                Ok(Screened::Passed(Box::new(Passed { checked, ruling, before_hook: None })))
            }
            screened => Ok(screened),
        }
    }
}

fn edit_of(approval: &Approval) -> Option<&Json> {
    approval.answer.as_ref()?.arguments.as_ref()
}

fn check_stored(
    invocation: &mut Invocation,
    tool: &Tool,
    arguments: &Arguments,
) -> Result<Checked, Error> {
    let sent =
        validate::as_sent(&tool.guard, Value::Object(arguments.clone()), arguments, arguments);
    validate::check(invocation, tool, sent)
}
