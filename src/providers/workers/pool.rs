//! A pool of workers: started on demand, with a spare, and lent to calls in the order they came.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};

use super::launch::{FailureCause, StartFailure};
use super::members::PoolMembers;
use super::policy::PoolPolicy;
use super::python::{Pickle, PickleLoad};
use super::spawner::Spawner;
use super::worker::Worker;
use crate::protocol::ErrorKind;
use crate::sys;
use crate::tools::{Clock, Ending, Job, JobKind, STATE_LOST};

/// After the system has refused it a process, a pool that has workers starts no more for this long.
const EXHAUSTION_PAUSE: Duration = Duration::from_secs(1);
const FORKED_SPARES: usize = 3;

pub struct Pool {
    pub policy: PoolPolicy,
    pub spawner: Arc<Spawner>,
    this: Weak<Self>,
    /// Held by the call that is first in line. The lock is fair, so calls keep their order.
    line: tokio::sync::Mutex<()>,
    state: Mutex<PoolState>,
    /// Wakes the call that is first in line.
    changed: Notify,
    /// Whether a worker is starting, or is being stopped to make room for one.
    is_loading: watch::Sender<bool>,
}

#[derive(Default)]
struct PoolState {
    members: PoolMembers,
    starting: usize,
    /// Workers that were told to stop, and have not ended. They count towards `count`.
    stopping: usize,
    /// How many calls are in line.
    waiting: usize,
    /// The number of the last call that has joined the line.
    last_ticket: u64,
    /// The oldest generation of code that a worker may have.
    generation: u64,
    failure_to_report: Option<FailedStart>,
    /// Why and when the last start failed, if it did. No spare is started while this is set.
    last_failure: Option<(FailureCause, Instant)>,
    has_idle_timer: bool,
}

/// A failed start, which waiting calls are told of.
struct FailedStart {
    failure: StartFailure,
    /// Every call up to this ticket fails. With `None`, only the first in line does.
    last_ticket: Option<u64>,
}

impl Pool {
    pub fn new(policy: PoolPolicy, spawner: Arc<Spawner>) -> Arc<Self> {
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

    /// Resolves when the pool has a worker, so that a failure to start one shows now and not at the
    /// first call.
    pub async fn warm(self: &Arc<Self>) -> Result<(), StartFailure> {
        self.spawner.spec.check_sandbox().await?;
        if self.spawner.launcher.long_lived && self.state.lock().members.len() == 0 {
            self.wait_in_line().await?;
        }
        Ok(())
    }

    /// Loads a pickle in one process, which shows its errors, and adds it to those of new workers.
    pub async fn add(self: &Arc<Self>, pickle: &Arc<Pickle>) -> Result<(), StartFailure> {
        let has_workers = self.state.lock().members.len() > 0;
        // A template must load the pickle in any case. Otherwise an idle worker saves a start.
        let loaded = if !self.spawner.spawns() || !has_workers {
            self.spawner.load(pickle).await?
        } else if let Some(lease) = self.lease_idle() {
            lease.worker.load(pickle).await?
        } else {
            PickleLoad::WithoutImports
        };
        self.spawner.add(pickle);
        if loaded == PickleLoad::WithImports && self.policy.service.is_none() {
            // A spare that would first have to import the tool saves no time, so it is replaced.
            // Workers that have served calls have state, and load the pickle on demand.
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

    /// A worker for the job, or the job's ending. The job's clock stops while a worker loads.
    pub async fn lease(self: &Arc<Self>, job: Job<'_>) -> Result<WorkerLease, Ending> {
        tokio::select! {
            biased;
            () = job.stop.cancelled() => Err(self.still_waiting()),
            lease = self.wait_in_line() => {
                lease.map_err(|failure| Ending::Failed(failure.for_call(job.tool.name())))
            }
            () = self.pause_while_loading(job.clock) => Err(Ending::NeverStarted),
        }
    }

    async fn wait_in_line(self: &Arc<Self>) -> Result<WorkerLease, StartFailure> {
        let place = PlaceInLine::take(self);
        let arrival = Instant::now();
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
                if let Some(failure) = state.failure_for(place.ticket) {
                    return Err(failure);
                }
                self.adjust(&mut state);
            }
            changed.await;
        }
    }

    fn lease_idle(self: &Arc<Self>) -> Option<WorkerLease> {
        self.take_free(&mut self.state.lock(), 1, Instant::now())
    }

    /// Leases a worker that has fewer than `most_calls` calls, and retires the unusable ones that
    /// it comes across. A worker that started after the call's `arrival` never counts as outdated,
    /// or the call could wait for ever.
    fn take_free(
        self: &Arc<Self>,
        state: &mut PoolState,
        most_calls: usize,
        arrival: Instant,
    ) -> Option<WorkerLease> {
        let has_no_state = self.policy.service.is_none() && !self.policy.keeps_state();
        loop {
            let member = state.members.next_free(most_calls)?;
            let is_outdated =
                has_no_state && member.worker.process().has_lost_a_grant(arrival.into());
            if member.worker.is_usable() && !is_outdated {
                member.calls += 1;
                return Some(WorkerLease {
                    pool: Arc::clone(self),
                    worker: Arc::clone(&member.worker),
                });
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
        let mut state = self.state.lock();
        let count = self.count();
        if state.members.next_free(self.policy.calls_per_worker()).is_some() {
            return Ending::NeverStarted;
        }
        Ending::StillWaiting(match state.last_failure {
            Some((FailureCause::Exhausted, _)) => {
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

    /// Stops retired workers, and starts those that are missing. Call this after every change of
    /// the state.
    fn adjust(&self, state: &mut PoolState) {
        let Some(pool) = self.this.upgrade() else { return };
        for member in state.members.take_retired() {
            state.stopping += 1;
            sys::spawn_task(Arc::clone(&pool).stop_worker(member.worker));
        }
        while self.needs_a_worker(state) {
            state.starting += 1;
            sys::spawn_task(Arc::clone(&pool).start_worker());
        }
        if let Some(limit) = self.policy.idle_timeout()
            && !state.has_idle_timer
            && state.members.active().count() > 1
        {
            state.has_idle_timer = true;
            sys::spawn_task(retire_idle(self.this.clone(), limit));
        }
        let is_loading = state.starting + state.stopping > 0;
        self.is_loading.send_if_modified(|was| std::mem::replace(was, is_loading) != is_loading);
    }

    fn needs_a_worker(&self, state: &PoolState) -> bool {
        let launcher = &self.spawner.launcher;
        let active = state.members.active().count();
        let calls =
            state.waiting + state.members.active().map(|member| member.calls).sum::<usize>();
        let needed = calls.div_ceil(self.policy.calls_per_worker());
        // The spare does not compete with a worker that a call is waiting for.
        let wants_spare = launcher.long_lived
            && state.last_failure.is_none()
            && (active > 0 || needed == 0)
            && !launcher.supervisor.is_ending();
        let spares = if wants_spare { self.spares(needed) } else { 0 };
        if active + state.starting >= needed + spares {
            return false;
        }
        let is_exhausted = active > 0
            && state.last_failure.is_some_and(|(cause, at)| {
                cause == FailureCause::Exhausted && at.elapsed() < EXHAUSTION_PAUSE
            });
        !is_exhausted
            && state.failure_to_report.is_none()
            && state.members.len() + state.starting + state.stopping < self.count()
            && (state.starting == 0 || self.spawner.can_start_in_parallel())
    }

    /// How many spare workers to keep. A template forks one worker at a time, which takes 10 ms
    /// with pandas loaded, so a busy pool of forks keeps a few ahead. A service's object may be
    /// costly to build, so its pool keeps only one.
    fn spares(&self, needed: usize) -> usize {
        let is_cheap = self.policy.service.is_none() && self.spawner.forks();
        if needed > 0 && is_cheap { FORKED_SPARES } else { 1 }
    }

    async fn start_worker(self: Arc<Self>) {
        let generation = self.state.lock().generation;
        let started = async {
            let worker = self.spawner.start(generation).await?;
            let mut policy = self.policy.clone();
            if !self.spawner.launcher.builds_services {
                policy.service = None;
            }
            worker.begin(&policy).await?;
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
                state.last_failure = None;
                state.failure_to_report = None;
            }
            Err(failure) => state.start_failed(failure),
        }
        self.adjust(&mut state);
        self.changed.notify_waiters();
    }

    async fn stop_worker(self: Arc<Self>, worker: Arc<Worker>) {
        worker.process().stop().await;
        let mut state = self.state.lock();
        state.stopping -= 1;
        self.adjust(&mut state);
    }

    fn warn_if_service(&self, why: &str) {
        let launcher = &self.spawner.launcher;
        if let Some(service) = &self.policy.service
            && !launcher.supervisor.is_ending()
        {
            let warning =
                format!("The service {service} is built again, and its state was lost: {why}.");
            launcher.telemetry.warn(&warning);
        }
    }

    fn report_damage(&self, damage: &str) {
        let label = &self.spawner.spec.label;
        let telemetry = &self.spawner.launcher.telemetry;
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

impl PoolState {
    fn start_failed(&mut self, failure: StartFailure) {
        tracing::info!("a worker did not start: {}", failure.error);
        self.last_failure = Some((failure.cause, Instant::now()));
        let has_workers = self.members.active().count() > 0;
        // Each waiting call may yet get one of the workers that are still starting.
        if self.waiting <= self.starting {
            return;
        }
        let last_ticket = match failure.cause {
            FailureCause::Exhausted if has_workers => return,
            FailureCause::Broken if !has_workers => Some(self.last_ticket),
            _ => None,
        };
        self.failure_to_report = Some(FailedStart { failure, last_ticket });
    }

    /// The failure that the call which is first in line must give up with, if there is one.
    fn failure_for(&mut self, ticket: u64) -> Option<StartFailure> {
        let failed = self.failure_to_report.take()?;
        let Some(last_ticket) = failed.last_ticket else { return Some(failed.failure) };
        if ticket > last_ticket {
            return None;
        }
        let failure = failed.failure.clone();
        // The calls behind this one fail too.
        self.failure_to_report = Some(failed);
        Some(failure)
    }
}

async fn retire_idle(pool: Weak<Pool>, limit: Duration) {
    let retire_due = || {
        let pool = pool.upgrade()?;
        let mut state = pool.state.lock();
        let next = state.members.retire_idle(limit);
        pool.adjust(&mut state);
        state.has_idle_timer = next.is_some();
        next
    };
    while let Some(next) = retire_due() {
        sleep_until(next).await;
    }
}

/// Counts a call among those that wait, until it is dropped.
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
            state.failure_to_report = None;
        }
        self.pool.adjust(&mut state);
    }
}

/// One call's share of a worker.
pub struct WorkerLease {
    pool: Arc<Pool>,
    pub worker: Arc<Worker>,
}

impl WorkerLease {
    pub async fn run(&self, job: Job<'_>, pickle: Option<&Pickle>) -> Ending {
        let policy = &self.pool.policy;
        if job.kind == JobKind::Execute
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

    /// Warns that a service's state was lost if the tool has retries, because a retry that succeeds
    /// would hide the error that says so.
    fn warn_if_retried(&self, job: Job<'_>) {
        if job.tool.options().retries.is_some_and(|retries| retries > 0) {
            self.pool.warn_if_service(&format!("a call of '{}' ended it", job.tool.name()));
        }
    }
}

impl Drop for WorkerLease {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        if let Some(member) = state.members.release(&self.worker)
            && !member.is_retired
            && !self.worker.is_usable()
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
