//! A pool of workers: started on demand, with a spare, and lent to calls in the order they came.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};

use super::members::Members;
use super::policy::Policy;
use super::python::{Loaded, Pickle};
use super::recipe::{Cause, StartFailure};
use super::spawner::Spawner;
use super::worker::Worker;
use crate::protocol::ErrorKind;
use crate::tools::{Clock, Ending, Job, STATE_LOST, Task};

/// After the system has refused a process, a pool makes do with its workers for this long.
const EXHAUSTION_PAUSE: Duration = Duration::from_secs(1);
const FORKED_SPARES: usize = 3;

pub struct Pool {
    pub policy: Policy,
    pub spawner: Arc<Spawner>,
    this: Weak<Self>,
    /// Held by the call that is first in line. It is fair, so calls pass in the order they came.
    line: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    /// Wakes the call that is first in line.
    changed: Notify,
    /// Whether a worker is starting, or leaving to make room for one.
    is_loading: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    members: Members,
    starting: usize,
    /// Workers that were told to stop, and have not ended. They count towards `count`.
    leaving: usize,
    /// The calls in line.
    waiting: usize,
    /// Counts the calls that have joined the line.
    last_ticket: u64,
    /// A worker with older code is of no use.
    generation: u64,
    refusal: Option<Refusal>,
    /// Why and when the last start failed, if it did. No spare is started then.
    failed_start: Option<(Cause, Instant)>,
    has_idle_timer: bool,
}

/// A failed start, which waiting calls are told of.
struct Refusal {
    failure: StartFailure,
    /// It holds for every call up to this ticket. With none, it holds for the first in line.
    last_ticket: Option<u64>,
}

impl Pool {
    pub fn new(policy: Policy, spawner: Arc<Spawner>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            policy,
            spawner,
            this: this.clone(),
            line: tokio::sync::Mutex::default(),
            state: Mutex::default(),
            changed: Notify::new(),
            is_loading: watch::Sender::new(false),
        })
    }

    /// Resolves when the pool has a worker, so that what keeps one from starting shows now.
    pub async fn warm(self: &Arc<Self>) -> Result<(), StartFailure> {
        self.spawner.recipe.check_sandbox().await?;
        if self.spawner.launcher.long_lived && self.state.lock().members.len() == 0 {
            self.wait_in_line().await?;
        }
        Ok(())
    }

    /// Loads a pickle in one process, which shows its errors, and adds it to those of new workers.
    pub async fn add(self: &Arc<Self>, pickle: &Arc<Pickle>) -> Result<(), StartFailure> {
        let has_workers = self.state.lock().members.len() > 0;
        let loaded = if !(self.spawner.spawns() && has_workers) {
            self.spawner.load(pickle).await?
        } else if let Some(lease) = self.lease_idle() {
            lease.worker.load(pickle).await?
        } else {
            Loaded::WithoutImports
        };
        self.spawner.add(pickle);
        if loaded == Loaded::WithImports && self.policy.service.is_none() {
            // A spare that lacks the tool is none. Other workers have state, and load it on demand.
            let mut state = self.state.lock();
            state.members.retire_where(|member| member.served == 0 && !member.worker.has(pickle));
            self.adjust(&mut state);
        }
        self.warm().await
    }

    /// Replaces the workers whose code is older, each when its calls have ended.
    pub fn retire_before(&self, generation: u64) {
        let mut state = self.state.lock();
        state.generation = generation;
        if state.members.active().any(|member| member.served > 0) {
            self.warn_if_service("its code was loaded again");
        }
        state.members.retire_where(|member| member.worker.code.generation < generation);
        self.adjust(&mut state);
    }

    /// A worker for the job, or the job's ending. The job's clock stands still while one is loading.
    pub async fn lease(self: &Arc<Self>, job: Job<'_>) -> Result<Lease, Ending> {
        tokio::select! {
            biased;
            () = job.stop.cancelled() => Err(self.still_waiting()),
            lease = self.wait_in_line() => {
                lease.map_err(|failure| Ending::Failed(failure.for_call(job.tool.name())))
            }
            () = self.pause_while_loading(job.clock) => Err(Ending::NeverStarted),
        }
    }

    async fn wait_in_line(self: &Arc<Self>) -> Result<Lease, StartFailure> {
        let (place, arrival) = (PlaceInLine::take(self), Instant::now());
        let _first = self.line.lock().await;
        self.spawner.launcher.supervisor.host_has_room().await;
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.state.lock();
                if let Some(lease) =
                    self.take_free(&mut state, self.policy.calls_per_worker(), arrival)
                {
                    return Ok(lease);
                }
                if let Some(failure) = state.refusal_for(place.ticket) {
                    return Err(failure);
                }
                self.adjust(&mut state);
            }
            changed.await;
        }
    }

    fn lease_idle(self: &Arc<Self>) -> Option<Lease> {
        self.take_free(&mut self.state.lock(), 1, Instant::now())
    }

    /// A worker that started after the call's `arrival` is never too old, so the search ends.
    fn take_free(
        self: &Arc<Self>,
        state: &mut State,
        most_calls: usize,
        arrival: Instant,
    ) -> Option<Lease> {
        let has_no_state = self.policy.service.is_none() && !self.policy.keeps_state();
        loop {
            let member = state.members.next_free(most_calls)?;
            let is_too_old =
                has_no_state && member.worker.process().has_lost_a_grant(arrival.into());
            if member.worker.is_fit() && !is_too_old {
                member.calls += 1;
                return Some(Lease { pool: Arc::clone(self), worker: Arc::clone(&member.worker) });
            }
            member.is_retired = true;
            if member.calls == 0 {
                self.warn_if_service("its worker ended between calls");
            }
        }
    }

    async fn pause_while_loading(&self, clock: &Clock) {
        let mut is_loading = self.is_loading.subscribe();
        while is_loading.wait_for(|is_loading| *is_loading).await.is_ok() {
            let _pause = clock.pause();
            _ = is_loading.wait_for(|is_loading| !is_loading).await;
        }
    }

    fn still_waiting(&self) -> Ending {
        let (mut state, count) = (self.state.lock(), self.count());
        if state.members.next_free(self.policy.calls_per_worker()).is_some() {
            return Ending::NeverStarted;
        }
        Ending::StillWaiting(match state.failed_start {
            Some((Cause::Exhausted, _)) => {
                "Every worker was busy, and the system had no room for another.".to_owned()
            }
            _ => format!(
                "It waited for a worker, and all were busy (count = {count}). Raise count or \
                 calls_per_worker, in Workers(...) or in sidecall.toml."
            ),
        })
    }

    fn count(&self) -> usize {
        self.policy.count(|| self.spawner.forks())
    }

    /// Sends retired workers away, and starts those that are missing. Call it after every change.
    fn adjust(&self, state: &mut State) {
        let Some(pool) = self.this.upgrade() else { return };
        for member in state.members.take_retired() {
            state.leaving += 1;
            tokio::spawn(Arc::clone(&pool).send_away(member.worker));
        }
        while self.needs_a_worker(state) {
            state.starting += 1;
            tokio::spawn(Arc::clone(&pool).start_worker());
        }
        if let Some(limit) = self.policy.idle_timeout()
            && !state.has_idle_timer
            && state.members.active().count() > 1
        {
            state.has_idle_timer = true;
            tokio::spawn(retire_idle(self.this.clone(), limit));
        }
        let is_loading = state.starting + state.leaving > 0;
        self.is_loading.send_if_modified(|was| std::mem::replace(was, is_loading) != is_loading);
    }

    fn needs_a_worker(&self, state: &State) -> bool {
        let launcher = &self.spawner.launcher;
        let active = state.members.active().count();
        let calls =
            state.waiting + state.members.active().map(|member| member.calls).sum::<usize>();
        let needed = calls.div_ceil(self.policy.calls_per_worker());
        // The spare does not compete with a worker that a call is waiting for.
        let wants_spare = launcher.long_lived
            && state.failed_start.is_none()
            && (active > 0 || needed == 0)
            && !launcher.supervisor.is_ending();
        let spares = if wants_spare { self.spares(needed) } else { 0 };
        if active + state.starting >= needed + spares {
            return false;
        }
        let must_make_do = active > 0
            && state.failed_start.is_some_and(|(cause, at)| {
                cause == Cause::Exhausted && at.elapsed() < EXHAUSTION_PAUSE
            });
        !must_make_do
            && state.refusal.is_none()
            && state.members.len() + state.starting + state.leaving < self.count()
            && (state.starting == 0 || self.spawner.starts_side_by_side())
    }

    /// A template forks one worker at a time, which takes 10 ms with pandas loaded. So while it has
    /// calls, a pool of forks keeps a few ahead. A service's object may be costly, so it keeps one.
    fn spares(&self, needed: usize) -> usize {
        let is_cheap = self.policy.service.is_none() && self.spawner.forks();
        if needed > 0 && is_cheap { FORKED_SPARES } else { 1 }
    }

    async fn start_worker(self: Arc<Self>) {
        let generation = self.state.lock().generation;
        let started = async {
            let worker = self.spawner.start(generation).await?;
            let service =
                self.policy.service.clone().filter(|_| self.spawner.launcher.builds_services);
            worker.begin(&Policy { service, ..self.policy.clone() }).await?;
            self.spawner.unload_removed(&worker);
            Ok(worker)
        };
        let started: Result<_, StartFailure> = started.await;

        let mut state = self.state.lock();
        state.starting -= 1;
        match started {
            Ok(worker) => {
                let generation = state.generation;
                state.members.add(worker);
                state.members.retire_where(|member| member.worker.code.generation < generation);
                (state.failed_start, state.refusal) = (None, None);
            }
            Err(failure) => state.start_failed(failure),
        }
        self.adjust(&mut state);
        self.changed.notify_waiters();
    }

    async fn send_away(self: Arc<Self>, worker: Arc<Worker>) {
        worker.process().stop().await;
        let mut state = self.state.lock();
        state.leaving -= 1;
        self.adjust(&mut state);
    }

    fn warn_if_service(&self, why: &str) {
        let launcher = &self.spawner.launcher;
        if let (Some(service), false) = (&self.policy.service, launcher.supervisor.is_ending()) {
            let warning =
                format!("The service {service} is built again, and its state was lost: {why}.");
            launcher.telemetry.warn(&warning);
        }
    }

    fn report_damage(&self, damage: &str) {
        let (label, telemetry) = (&self.spawner.recipe.label, &self.spawner.launcher.telemetry);
        if self.policy.service.is_some() {
            self.warn_if_service(damage);
        } else if self.policy.keeps_state() {
            telemetry.warn(&format!(
                "The worker of {label} is replaced, and its state was lost: {damage}."
            ));
        } else {
            telemetry.inform(&format!("A worker of {label} is replaced: {damage}."));
        }
    }
}

impl State {
    fn start_failed(&mut self, failure: StartFailure) {
        tracing::info!("a worker did not start: {}", failure.error);
        self.failed_start = Some((failure.cause, Instant::now()));
        let has_workers = self.members.active().count() > 0;
        let last_ticket = match failure.cause {
            _ if self.waiting <= self.starting => return,
            Cause::Exhausted if has_workers => return,
            Cause::Broken if !has_workers => Some(self.last_ticket),
            _ => None,
        };
        self.refusal = Some(Refusal { failure, last_ticket });
    }

    /// The failure that the call which is first in line must give up with, if there is one.
    fn refusal_for(&mut self, ticket: u64) -> Option<StartFailure> {
        let refusal = self.refusal.take()?;
        let failure = refusal.failure.clone();
        match refusal.last_ticket {
            Some(last) if ticket > last => return None,
            Some(_) => self.refusal = Some(refusal),
            None => {}
        }
        Some(failure)
    }
}

async fn retire_idle(pool: Weak<Pool>, limit: Duration) {
    let look = || {
        let pool = pool.upgrade()?;
        let mut state = pool.state.lock();
        let next = state.members.retire_idle(limit);
        pool.adjust(&mut state);
        state.has_idle_timer = next.is_some();
        next
    };
    while let Some(next) = look() {
        sleep_until(next).await;
    }
}

/// Counts a call among those that wait, for as long as it lives.
struct PlaceInLine<'a> {
    pool: &'a Pool,
    ticket: u64,
}

impl<'a> PlaceInLine<'a> {
    fn take(pool: &'a Pool) -> Self {
        let mut state = pool.state.lock();
        state.waiting += 1;
        state.last_ticket += 1;
        pool.adjust(&mut state);
        Self { pool, ticket: state.last_ticket }
    }
}

impl Drop for PlaceInLine<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.waiting -= 1;
        if state.waiting == 0 {
            state.refusal = None;
        }
        self.pool.adjust(&mut state);
    }
}

/// One call's share of a worker.
pub struct Lease {
    pool: Arc<Pool>,
    pub worker: Arc<Worker>,
}

impl Lease {
    pub async fn run(&self, job: Job<'_>, pickle: Option<&Pickle>) -> Ending {
        let policy = &self.pool.policy;
        if job.task == Task::Execute
            && let Some(member) = self.pool.state.lock().members.find(&self.worker)
        {
            member.served += 1;
            member.is_retired |= member.served >= policy.recycle_after();
        }
        match self.worker.run(job, pickle).await {
            ending if policy.service.is_none() => ending,
            Ending::Stopped => {
                self.warn_if_retried(job);
                Ending::StoppedWithService
            }
            Ending::Failed(error) if matches!(error.kind(), ErrorKind::Crashed { .. }) => {
                self.warn_if_retried(job);
                Ending::Failed(error.adding(STATE_LOST))
            }
            ending => ending,
        }
    }

    /// A retry that succeeds hides the error which says that a service's state was lost.
    fn warn_if_retried(&self, job: Job<'_>) {
        if job.tool.options().retries.is_some_and(|retries| retries > 0) {
            self.pool.warn_if_service(&format!("a call of '{}' ended it", job.tool.name()));
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        if let Some(member) = state.members.release(&self.worker)
            && !member.is_retired
            && !self.worker.is_fit()
        {
            member.is_retired = true;
            if let Some(damage) = self.worker.damage() {
                self.pool.report_damage(&damage);
            }
        }
        self.pool.adjust(&mut state);
        self.pool.changed.notify_waiters();
    }
}
