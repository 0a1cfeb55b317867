//! Stage 7: running the tool within its quotas and budgets, retrying it, and recording the late
//! outcome of a tool that could not be stopped.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::approval::Cleared;
use super::entry::{Entry, keep_result};
use super::errors::mask_and_truncate;
use super::hooks::RegisteredHooks;
use super::interruption::{Interrupter, Interruption};
use super::invocation::{Invocation, mask_value};
use super::job::{self, JobFailure, OwnerRequest};
use super::quotas::{ConcurrencySlot, Quotas, RatePermit};
use super::settle::Settled;
use crate::protocol::{Error, ErrorKind, Output, Ran};
use crate::store::{Event, Store};
use crate::tools::LateOutcome;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub struct RunStage {
    store: Store,
    quotas: Arc<Quotas>,
    hooks: Arc<RegisteredHooks>,
    /// One task for each tool that could not be stopped and may still be running.
    abandoned: TaskTracker,
    most_abandoned: usize,
}

impl RunStage {
    pub fn new(
        store: Store,
        quotas: Arc<Quotas>,
        hooks: Arc<RegisteredHooks>,
        most_abandoned: usize,
    ) -> Self {
        Self { store, quotas, hooks, abandoned: TaskTracker::new(), most_abandoned }
    }

    pub async fn run(
        &self,
        invocation: &Invocation,
        mut cleared: Cleared,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        if self.abandoned.len() >= self.most_abandoned {
            let message =
                "Too many tools that could not be stopped are still running. Try again later.";
            return Err(ErrorKind::Overloaded.error(message));
        }
        let permit = match cleared.take_permit() {
            Some(permit) => permit,
            None => self.quotas.rates.reserve(&invocation.tool)?,
        };
        self.quotas.count_call(invocation).await?;
        let outcome = self.attempts(invocation, &cleared, permit, entry).await;
        if outcome.as_ref().is_err_and(Error::did_not_run) {
            self.quotas.uncount_call(invocation);
            cleared.spending().give_back();
        }
        outcome
    }

    async fn attempts(
        &self,
        invocation: &Invocation,
        cleared: &Cleared,
        mut permit: RatePermit,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let options = invocation.tool.options();
        // An approval covers one run, unless a second does no harm.
        let may_repeat = !cleared.was_approved() || options.idempotent == Some(true);
        let retries = if may_repeat { options.retries.unwrap_or(0) } else { 0 };
        let mut attempt = 1;
        let mut backoff = FIRST_BACKOFF;
        let mut ran = Ran::No;
        loop {
            let outcome = self.attempt(invocation, cleared, attempt, &mut permit, entry).await;
            if !outcome.as_ref().is_err_and(Error::did_not_run) {
                permit.spend();
            }
            let mut error = match outcome {
                Ok(output) => return Ok(output),
                Err(error) => invocation.mask_error(error),
            };
            // If this attempt did not start the tool, an earlier one may have.
            if error.did_not_run() {
                error.data.ran = ran;
            }
            ran = error.data.ran;
            if attempt > retries || !is_retryable(&error) {
                return Err(error);
            }
            permit.release();
            permit = match self.quotas.rates.reserve(&invocation.tool) {
                Ok(permit) => permit,
                Err(_) => {
                    return Err(error.adding("It was not tried again (max_calls_per_minute)."));
                }
            };
            entry.events().push(Event::AttemptFailed { attempt, error: error.without_content() });
            if invocation.origin.cancel.run_until_cancelled(sleep(backoff)).await.is_none() {
                return Err(Interruption::Cancel.error(invocation.name(), ran));
            }
            attempt = attempt.saturating_add(1);
            backoff = LONGEST_BACKOFF.min(backoff * 2);
        }
    }

    async fn attempt(
        &self,
        invocation: &Invocation,
        cleared: &Cleared,
        attempt: u32,
        permit: &mut RatePermit,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        // Settling counts towards the timeout, but not for an approved call, which could otherwise
        // use up its approval with no time left to run.
        let follows_settling = attempt == 1 && !cleared.was_approved();
        let used = if follows_settling { invocation.settling_time() } else { Duration::ZERO };
        let interrupter = Interrupter::start_at(invocation, used);
        interrupter.check(invocation.name())?;
        let turn = async {
            let slot = self.quotas.slots.acquire(invocation).await?;
            permit.start(interrupter.clock()).await;
            Ok(slot)
        };
        let slot = interrupter.unless_interrupted(turn).await.unwrap_or_else(|interruption| {
            let advice = "It waited for other calls of this tool: raise max_concurrency.";
            Err(interruption.error_while_waiting(invocation.name(), advice))
        })?;
        if attempt == 1 && !cleared.costs().is_empty() {
            let reserving = cleared.spending().reserve_for_start(invocation, cleared.costs());
            if let Some(shortfall) = Box::pin(reserving).await? {
                return Err(shortfall.deny(invocation.name(), entry.events()));
            }
        }
        entry.commit_start(invocation, attempt).await?;
        cleared.spending().spend();
        let (arguments, settled) = cleared.settled().for_owner();
        let relies_on_definition = cleared.was_approved() || invocation.tool.cache_ttl().is_some();
        let request = OwnerRequest::Execute { arguments, settled, relies_on_definition };
        let outcome = job::perform(invocation, request, &interrupter).await;
        let refused = std::mem::take(&mut *invocation.refused_hosts.lock());
        if !refused.is_empty() {
            let hosts = refused.into_iter().map(|host| invocation.mask_text(host)).collect();
            entry.events().push(Event::HostsRefused { hosts });
        }
        outcome.map_err(|failure| match failure {
            JobFailure::Ended(error) => error,
            JobFailure::StillRunning(error, late) => {
                self.await_late_outcome(invocation, cleared.settled(), late, slot);
                error
            }
        })
    }

    /// Waits in the background for a tool that could not be stopped, which keeps its slot
    /// meanwhile. Its outcome goes through the hook, and into the ledger.
    fn await_late_outcome(
        &self,
        invocation: &Invocation,
        settled: &Settled,
        late: LateOutcome,
        slot: Option<ConcurrencySlot>,
    ) {
        let (store, hooks) = (self.store.clone(), Arc::clone(&self.hooks));
        let (call, secrets) = (invocation.call(settled.seen().clone()), invocation.secrets());
        let keeps_result = invocation.keeps_result();
        self.abandoned.spawn(async move {
            let outcome = late.await;
            drop(slot);
            let Some(outcome) = outcome else { return };
            let outcome = outcome.map_err(|error| mask_and_truncate(&secrets, error));
            let id = &call.invocation_id;
            let event = match hooks.after_late(&call, outcome).await {
                Ok(Output { value, content, mcp_members, .. }) => {
                    let value = mask_value(Arc::clone(&secrets), &value).await.unwrap_or(value);
                    if keeps_result {
                        let kept = Output { content, mcp_members, ..Output::of(value.clone()) };
                        keep_result(&store, id, kept, secrets).await;
                    }
                    Event::Late { value: Some(value), error: None }
                }
                Err(error) => {
                    let error = mask_and_truncate(&secrets, error).without_content();
                    Event::Late { value: None, error: Some(error) }
                }
            };
            if let Err(error) = store.record(id, vec![event]).await {
                tracing::warn!("the late result of {id} could not be recorded: {error}");
            }
        });
    }

    /// Resolves when the late results that have come in are in the ledger.
    pub async fn record_late_results(&self) {
        self.abandoned.close();
        self.abandoned.wait().await;
    }
}

/// Whether another attempt could succeed.
fn is_retryable(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::ToolFailed { .. }
            | ErrorKind::Crashed { .. }
            | ErrorKind::Timeout { stopped: true }
    )
}
