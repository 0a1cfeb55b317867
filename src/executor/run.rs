//! Stage 5: running the tool under its timeout, stopping it, and trying again.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Executor;
use super::approval::Cleared;
use super::invocation::{Invocation, cancelled_unstarted};
use super::quota::Place;
use super::record::tidy;
use crate::protocol::{Call, Error, ErrorKind, Json, Output, Ran};
use crate::store::Event;
use crate::tools::{Clock, Ending, Job, ProgressSink, STATE_LOST, Task, Tool};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// What ends one attempt early.
struct Watch {
    cancel: CancellationToken,
    timeout: Option<Duration>,
    clock: Clock,
}

#[derive(Clone, Copy)]
enum Interruption {
    Cancel,
    Timeout(Duration),
}

impl Watch {
    fn start(invocation: &Invocation, tool: &Tool) -> Self {
        let timeout = tool.timeout().into_iter().chain(invocation.timeout).min();
        Self { cancel: invocation.origin.cancel.clone(), timeout, clock: Clock::start() }
    }

    async fn interruption(&self) -> Interruption {
        let Some(timeout) = self.timeout else {
            self.cancel.cancelled().await;
            return Interruption::Cancel;
        };
        match self.cancel.run_until_cancelled(self.clock.reaches(timeout)).await {
            Some(()) => Interruption::Timeout(timeout),
            None => Interruption::Cancel,
        }
    }

    /// Nothing is started for a call that is over already.
    fn check(&self, tool: &str) -> Result<(), Error> {
        let interruption = match self.timeout {
            _ if self.cancel.is_cancelled() => Interruption::Cancel,
            Some(timeout) if self.clock.elapsed() >= timeout => Interruption::Timeout(timeout),
            _ => return Ok(()),
        };
        Err(interruption.error(tool, Ran::No, true))
    }

    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Interruption> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            interruption = self.interruption() => Err(interruption),
        }
    }
}

impl Interruption {
    fn error(self, tool: &str, ran: Ran, stopped: bool) -> Error {
        let state = match (ran, stopped) {
            (Ran::No, _) => "It had not started.",
            (_, true) => "It was stopped, and may have done part of its work.",
            (_, false) => "It could not be stopped, and may still finish its work.",
        };
        match self {
            Self::Cancel if ran == Ran::No => cancelled_unstarted(tool),
            Self::Cancel => ErrorKind::Cancelled { stopped }
                .error(format!("The call to '{tool}' was cancelled. {state}")),
            Self::Timeout(limit) => ErrorKind::Timeout { stopped }
                .error(format!("Tool '{tool}' exceeded {:?}s. {state}", limit.as_secs_f64())),
        }
        .ran(ran)
    }

    /// The error of a call whose turn never came. Only a timeout is worth `advice`.
    fn error_while_waiting(self, tool: &str, advice: &str) -> Error {
        let error = self.error(tool, Ran::No, true);
        match self {
            Self::Cancel => error,
            Self::Timeout(_) => error.adding(advice),
        }
    }
}

impl Executor {
    pub(super) async fn run(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        cleared: Cleared,
    ) -> Result<Output, Error> {
        let (call, was_approved) = cleared.into_call();
        if self.abandoned.len() >= self.config.limits.calls_in_flight {
            let message =
                "Too many tools that could not be stopped are still running. Try again later.";
            return Err(ErrorKind::Overloaded.error(message));
        }
        self.count_call(invocation, tool).await?;
        let outcome = self.attempts(invocation, tool, &call, was_approved).await;
        if outcome.as_ref().is_err_and(|error| error.data.ran == Ran::No) {
            self.uncount_call(invocation, tool).await;
        }
        outcome
    }

    async fn attempts(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        call: &Call,
        was_approved: bool,
    ) -> Result<Output, Error> {
        // An approval covers one run.
        let may_repeat = !was_approved || tool.options().idempotent == Some(true);
        let retries = tool.options().retries.filter(|_| may_repeat).unwrap_or(0);
        let (mut attempt, mut backoff, mut ran) = (1, FIRST_BACKOFF, Ran::No);
        loop {
            let mut error = match self.attempt(invocation, tool, call, attempt).await {
                Ok(output) => return Ok(output),
                Err(error) => tidy(&invocation.secrets, error),
            };
            if error.data.ran == Ran::No {
                error.data.ran = ran;
            }
            ran = error.data.ran;
            let may_pass = matches!(
                error.kind(),
                ErrorKind::ToolFailed { .. }
                    | ErrorKind::Crashed { .. }
                    | ErrorKind::Timeout { stopped: true }
            );
            if attempt > retries || !may_pass {
                return Err(error);
            }
            invocation.journal.push(Event::AttemptFailed { attempt, error: Json::of(&error) });
            if invocation.origin.cancel.run_until_cancelled(sleep(backoff)).await.is_none() {
                return Err(Interruption::Cancel.error(tool.name(), ran, true));
            }
            (attempt, backoff) = (attempt.saturating_add(1), (backoff * 2).min(LONGEST_BACKOFF));
        }
    }

    async fn attempt(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        call: &Call,
        attempt: u32,
    ) -> Result<Output, Error> {
        let watch = Watch::start(invocation, tool);
        watch.check(tool.name())?;
        let place = match watch.unless_interrupted(self.quotas.place(invocation, tool)).await {
            Ok(place) => place?,
            Err(interruption) => {
                let advice = "It waited for other calls of this tool: raise max_concurrency.";
                return Err(interruption.error_while_waiting(tool.name(), advice));
            }
        };
        invocation.journal.push(Event::Started { attempt });
        self.flush(invocation).await?;
        self.perform(Task::Execute, invocation, tool, call, &watch, place).await
    }

    /// Asks a tool that `validates` whether it would take the call.
    pub(super) async fn consult(
        &self,
        invocation: &Invocation,
        tool: &Tool,
        call: &Call,
    ) -> Result<(), Error> {
        if tool.validates {
            let watch = Watch::start(invocation, tool);
            let consulted =
                self.perform(Task::Validate, invocation, tool, call, &watch, None).await;
            consulted.map_err(|error| error.ran(Ran::No))?;
        }
        Ok(())
    }

    async fn perform(
        &self,
        task: Task,
        invocation: &Invocation,
        tool: &Tool,
        call: &Call,
        watch: &Watch,
        place: Option<Place>,
    ) -> Result<Output, Error> {
        watch.check(tool.name())?;
        let (stop, progress) = (CancellationToken::new(), masked_progress(invocation));
        let job = Job {
            task,
            tool,
            call,
            secrets: &invocation.secrets,
            progress: progress.as_ref(),
            traceparent: invocation.traceparent.as_deref(),
            attachment: invocation.attachment.as_ref(),
            stop: &stop,
            clock: &watch.clock,
        };
        let mut running = pin!(tool.runner.run(job));
        let (ending, interruption) = match watch.unless_interrupted(&mut running).await {
            // A tool that stops unasked has lost its host.
            Ok(ending) => (ending, Interruption::Cancel),
            Err(interruption) => {
                stop.cancel();
                (running.await, interruption)
            }
        };
        let (ran, stopped) = match ending {
            Ending::Returned(output) => return Ok(output),
            Ending::Failed(error) => return Err(error),
            Ending::NeverStarted => (Ran::No, true),
            Ending::StillWaiting(advice) => {
                return Err(interruption.error_while_waiting(tool.name(), &advice));
            }
            Ending::StoppedWithService => {
                let ran = if task == Task::Validate { Ran::No } else { Ran::Yes };
                return Err(interruption.error(tool.name(), ran, true).adding(STATE_LOST));
            }
            _ if task == Task::Validate => (Ran::No, true),
            Ending::Stopped => (Ran::Yes, true),
            Ending::Abandoned(late) => {
                self.keep_watch(invocation, late, place);
                (Ran::Yes, false)
            }
        };
        Err(interruption.error(tool.name(), ran, stopped))
    }

    /// A tool that could not be stopped keeps its slot, and what it returns goes to the ledger.
    fn keep_watch(
        &self,
        invocation: &Invocation,
        late: BoxFuture<'static, Option<Result<Output, Error>>>,
        place: Option<Place>,
    ) {
        let (store, id, secrets) =
            (self.store.clone(), invocation.id.clone(), invocation.secrets.clone());
        self.abandoned.spawn(async move {
            let outcome = late.await;
            drop(place);
            let event = match outcome {
                Some(Ok(output)) => {
                    Event::Late { value: Some(secrets.mask_json(&output.value)), error: None }
                }
                Some(Err(error)) => {
                    Event::Late { value: None, error: Some(Json::of(&tidy(&secrets, error))) }
                }
                None => return,
            };
            if let Err(error) = store.record(&id, vec![event]).await {
                tracing::warn!("the late result of {id} could not be recorded: {error}");
            }
        });
    }
}

fn masked_progress(invocation: &Invocation) -> Option<ProgressSink> {
    let sink = Arc::clone(invocation.origin.progress.as_ref()?);
    let secrets = invocation.secrets.clone();
    Some(Arc::new(move |value| sink(secrets.mask_json(&value))))
}
