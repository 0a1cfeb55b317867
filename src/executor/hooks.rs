//! The host's hooks, before a call and after it. A hook that fails or hangs denies.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use globset::{Glob, GlobSet, GlobSetBuilder};
use tokio::time::timeout;

use super::Executor;
use super::invocation::{Invocation, cancelled_unstarted, denied};
use crate::protocol::{
    AfterParams, AfterResult, BeforeParams, BeforeResult, Call, Error, ErrorKind,
    HooksRegisterParams, Json, Output, Ran,
};
use crate::store::Event;

/// Dropping one of these futures tells the hook to stop.
pub trait Hooks: Send + Sync {
    fn before(
        &self,
        params: &BeforeParams<'_>,
    ) -> BoxFuture<'static, Result<BeforeResult, HookFailure>>;
    fn after(
        &self,
        params: &AfterParams<'_>,
    ) -> BoxFuture<'static, Result<AfterResult, HookFailure>>;
}

pub enum HookFailure {
    Failed(String),
    /// The call was cancelled, or the host can no longer answer.
    Cancelled,
}

pub(super) struct Registration {
    before: GlobSet,
    after: GlobSet,
    hooks: Box<dyn Hooks>,
}

impl Executor {
    pub fn register_hooks(
        &self,
        params: HooksRegisterParams,
        hooks: Box<dyn Hooks>,
    ) -> Result<(), Error> {
        let registration =
            Registration { before: globs(params.before)?, after: globs(params.after)?, hooks };
        *self.hooks.write() = Some(Arc::new(registration));
        Ok(())
    }

    fn hooks_for(
        &self,
        tool: &str,
        side: impl Fn(&Registration) -> &GlobSet,
    ) -> Option<Arc<Registration>> {
        self.hooks.read().as_ref().filter(|registration| side(registration).is_match(tool)).cloned()
    }

    pub(super) async fn before(
        &self,
        invocation: &Invocation,
        call: &Call,
    ) -> Result<BeforeResult, Error> {
        let Some(registration) = self.hooks_for(&call.tool, |hooks| &hooks.before) else {
            return Ok(BeforeResult::default());
        };
        let asked = registration.hooks.before(&BeforeParams { call });
        self.await_hook(invocation, asked).await.map_err(|failure| match failure {
            HookFailure::Failed(why) => denied(&call.tool, &format!("a hook failed: {why}")),
            HookFailure::Cancelled => cancelled_unstarted(&call.tool),
        })
    }

    /// A hook may be there to redact, so a result that it has not passed is withheld.
    pub(super) async fn after(
        &self,
        invocation: &mut Invocation,
        call: &Call,
        outcome: Result<Output, Error>,
    ) -> Result<Output, Error> {
        let was_cancelled =
            matches!(&outcome, Err(error) if matches!(error.kind(), ErrorKind::Cancelled { .. }));
        let Some(registration) =
            self.hooks_for(&call.tool, |hooks| &hooks.after).filter(|_| !was_cancelled)
        else {
            return outcome;
        };
        let (value, error) =
            (outcome.as_ref().ok().map(|output| &output.value), outcome.as_ref().err());
        let asked = registration.hooks.after(&AfterParams { call, value, error });
        let failure = match self.await_hook(invocation, asked).await {
            Ok(AfterResult { value: Some(value) }) => {
                invocation.journal.push(Event::Replaced { error: error.map(Json::of) });
                // The tool has had its effect, of which the attachment tells the caller.
                let attachment = outcome.ok().and_then(|output| output.attachment);
                return Ok(Output { value, content: None, attachment });
            }
            Err(failure) if outcome.is_ok() => failure,
            _ => return outcome,
        };
        let (kind, why) = match failure {
            HookFailure::Failed(why) => {
                let reason = format!("a hook failed: {why}");
                (ErrorKind::Denied { reason: reason.clone() }, reason)
            }
            HookFailure::Cancelled => {
                (ErrorKind::Cancelled { stopped: true }, "the call was cancelled".to_owned())
            }
        };
        let message = format!(
            "Tool '{}' ran, but its result is withheld: {why}. Do not repeat the call.",
            call.tool
        );
        Err(kind.error(message).ran(if invocation.cached { Ran::No } else { Ran::Yes }))
    }

    async fn await_hook<T>(
        &self,
        invocation: &Invocation,
        asked: BoxFuture<'static, Result<T, HookFailure>>,
    ) -> Result<T, HookFailure> {
        let patience = self.config.hook_timeout;
        match invocation.origin.cancel.run_until_cancelled(timeout(patience, asked)).await {
            Some(Ok(answer)) => answer,
            Some(Err(_)) => Err(HookFailure::Failed(format!(
                "no answer within {} s (hook_timeout)",
                patience.as_secs_f64()
            ))),
            None => Err(HookFailure::Cancelled),
        }
    }
}

fn globs(patterns: Option<Vec<String>>) -> Result<GlobSet, Error> {
    let invalid = |error| {
        ErrorKind::InvalidParams.error(format!("Invalid params for hooks/register: {error}."))
    };
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().flatten() {
        set.add(Glob::new(pattern).map_err(invalid)?);
    }
    set.build().map_err(invalid)
}
