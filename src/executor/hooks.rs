//! The host's hooks, before a call and after it. A hook that fails or hangs denies the call.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use globset::{Glob, GlobSet, GlobSetBuilder};
use parking_lot::RwLock;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::entry::Entry;
use super::errors::{cancelled_unstarted, denied};
use super::invocation::Invocation;
use crate::protocol::{
    AfterParams, AfterResult, BeforeParams, BeforeResult, Call, Error, ErrorKind,
    HooksRegisterParams, Json, Output, Ran,
};
use crate::store::Event;
use crate::tools::Registry;

/// The host's hooks. Dropping one of the returned futures tells the hook to stop.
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

pub struct RegisteredHooks {
    registration: RwLock<Option<Arc<HookRegistration>>>,
    /// The registry has the configuration in force, and so `hook_timeout`.
    registry: Arc<Registry>,
}

struct HookRegistration {
    before: GlobSet,
    after: GlobSet,
    hooks: Box<dyn Hooks>,
}

impl RegisteredHooks {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self { registration: RwLock::default(), registry }
    }

    pub fn register(
        &self,
        params: HooksRegisterParams,
        hooks: Box<dyn Hooks>,
    ) -> Result<(), Error> {
        let registration =
            HookRegistration { before: globs(params.before)?, after: globs(params.after)?, hooks };
        *self.registration.write() = Some(Arc::new(registration));
        Ok(())
    }

    /// Whether any hook sees this tool's calls.
    pub fn cover(&self, tool: &str) -> bool {
        self.find(|hooks| hooks.before.is_match(tool) || hooks.after.is_match(tool)).is_some()
    }

    fn find(&self, is_wanted: impl Fn(&HookRegistration) -> bool) -> Option<Arc<HookRegistration>> {
        self.registration.read().as_ref().filter(|registration| is_wanted(registration)).cloned()
    }

    pub async fn before(
        &self,
        invocation: &Invocation,
        arguments: &Json,
    ) -> Result<BeforeResult, Error> {
        let tool = invocation.name();
        let Some(registration) = self.find(|hooks| hooks.before.is_match(tool)) else {
            return Ok(BeforeResult::default());
        };
        let asked =
            registration.hooks.before(&BeforeParams { call: &invocation.call(arguments.clone()) });
        self.answer_to(asked, &invocation.origin.cancel).await.map_err(|failure| match failure {
            HookFailure::Failed(why) => denied(tool, &format!("a hook failed: {why}")),
            HookFailure::Cancelled => cancelled_unstarted(tool),
        })
    }

    /// Shows the outcome to the hook, which may replace it. If the hook fails, a result is
    /// withheld, because the hook may be there to redact it.
    pub async fn after(
        &self,
        invocation: &Invocation,
        arguments: &Json,
        outcome: Result<Output, Error>,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let was_cancelled = outcome.as_ref().is_err_and(Error::is_cancel);
        if was_cancelled || !self.cover(invocation.name()) {
            return outcome;
        }
        let call = invocation.call(arguments.clone());
        match self.replacement(&call, &outcome, &invocation.origin.cancel).await {
            Ok(Some(value)) => {
                entry.events().push(Event::Replaced {
                    error: outcome.as_ref().err().map(Error::without_content),
                });
                // The attachment is kept, because it tells the caller of effects that the tool has
                // had.
                let attachment = outcome.ok().and_then(|output| output.attachment);
                Ok(Output { attachment, ..Output::of(value) })
            }
            Err(failure) if outcome.is_ok() => {
                Err(withheld(&call.tool, failure).ran(entry.ran_for_result()))
            }
            _ => outcome,
        }
    }

    /// Like [`Self::after`], for an outcome that came after its call had been answered.
    pub async fn after_late(
        &self,
        call: &Call,
        outcome: Result<Output, Error>,
    ) -> Result<Output, Error> {
        match self.replacement(call, &outcome, &CancellationToken::new()).await {
            Ok(Some(value)) => Ok(Output::of(value)),
            Err(failure) if outcome.is_ok() => Err(withheld(&call.tool, failure).ran(Ran::Yes)),
            _ => outcome,
        }
    }

    async fn replacement(
        &self,
        call: &Call,
        outcome: &Result<Output, Error>,
        cancel: &CancellationToken,
    ) -> Result<Option<Json>, HookFailure> {
        let Some(registration) = self.find(|hooks| hooks.after.is_match(&call.tool)) else {
            return Ok(None);
        };
        let (value, error) = match outcome {
            Ok(output) => (Some(&output.value), None),
            Err(error) => (None, Some(error)),
        };
        let asked = registration.hooks.after(&AfterParams { call, value, error });
        Ok(self.answer_to(asked, cancel).await?.value)
    }

    async fn answer_to<T>(
        &self,
        asked: BoxFuture<'static, Result<T, HookFailure>>,
        cancel: &CancellationToken,
    ) -> Result<T, HookFailure> {
        let limit = self.registry.config().hook_timeout;
        match cancel.run_until_cancelled(timeout(limit, asked)).await {
            Some(Ok(answer)) => answer,
            Some(Err(_)) => Err(HookFailure::Failed(format!(
                "no answer within {} s (hook_timeout)",
                limit.as_secs_f64()
            ))),
            None => Err(HookFailure::Cancelled),
        }
    }
}

fn withheld(tool: &str, failure: HookFailure) -> Error {
    let (kind, why) = match failure {
        HookFailure::Failed(why) => {
            let reason = format!("a hook failed: {why}");
            (ErrorKind::Denied { reason: reason.clone() }, reason)
        }
        HookFailure::Cancelled => {
            (ErrorKind::Cancelled { stopped: true }, "the call was cancelled".to_owned())
        }
    };
    kind.error(format!(
        "Tool '{tool}' ran, but its result is withheld: {why}. Do not repeat the call."
    ))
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
