//! Stage 6: running the tool within its quotas, trying again, and hearing from one that was given
//! up on.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::approval::Cleared;
use super::entry::{Entry, keep_result};
use super::errors::mask_and_truncate;
use super::hooks::RegisteredHooks;
use super::invocation::{Invocation, mask_value};
use super::job::{self, JobFailure, LateOutcome, Request};
use super::quotas::{Quotas, RatePermit, Slot};
use super::settle::Settled;
use super::watch::{Interruption, Watch};
use crate::protocol::{Error, ErrorKind, Output, Ran};
use crate::store::{Event, Store};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub struct Runs {
    store: Store,
    quotas: Arc<Quotas>,
    hooks: Arc<RegisteredHooks>,
    /// One task for each tool that was given up on and may still run.
    abandoned: TaskTracker,
    most_abandoned: usize,
}

impl Runs {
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
        if outcome.as_ref().is_err_and(|error| error.data.ran == Ran::No) {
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
        // An approval covers one run.
        let may_repeat = !cleared.was_approved() || options.idempotent == Some(true);
        let retries = options.retries.filter(|_| may_repeat).unwrap_or(0);
        let (mut attempt, mut backoff, mut ran) = (1, FIRST_BACKOFF, Ran::No);
        loop {
            let outcome = self.attempt(invocation, cleared, attempt, &mut permit, entry).await;
            if !outcome.as_ref().is_err_and(|error| error.data.ran == Ran::No) {
                permit.spend();
            }
            let mut error = match outcome {
                Ok(output) => return Ok(output),
                Err(error) => invocation.mask_error(error),
            };
            if error.data.ran == Ran::No {
                error.data.ran = ran;
            }
            ran = error.data.ran;
            if attempt > retries || !may_pass(&error) {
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
                return Err(Interruption::Cancel.error(invocation.name(), ran, true));
            }
            (attempt, backoff) = (attempt.saturating_add(1), (backoff * 2).min(LONGEST_BACKOFF));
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
        // An approval must not be used up on a call that has no time left.
        let follows_settling = attempt == 1 && !cleared.was_approved();
        let used = if follows_settling { invocation.settling_time() } else { Duration::ZERO };
        let watch = Watch::start_at(invocation, used);
        watch.check(invocation.name())?;
        let turn = async {
            let slot = self.quotas.slots.acquire(invocation).await?;
            permit.start(watch.clock()).await;
            Ok(slot)
        };
        let slot = watch.unless_interrupted(turn).await.unwrap_or_else(|interruption| {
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
        let request = Request::Execute { arguments, settled, relies_on_definition };
        let outcome = job::perform(invocation, request, &watch).await;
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

    /// A tool that could not be stopped keeps its slot. What it returns passes the hook, and goes
    /// to the ledger.
    fn await_late_outcome(
        &self,
        invocation: &Invocation,
        settled: &Settled,
        late: LateOutcome,
        slot: Option<Slot>,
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

/// Whether another attempt could end otherwise.
fn may_pass(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::ToolFailed { .. }
            | ErrorKind::Crashed { .. }
            | ErrorKind::Timeout { stopped: true }
    )
}
