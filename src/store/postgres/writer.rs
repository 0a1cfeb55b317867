//! The task that commits, one batch at a time, and keeps the lease.
//!
//! After any failure, it looks the commit up before it sends another. If that cannot be done
//! quickly, the database is away: new writes are refused at once, while outcomes are kept until it
//! is back.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::fault::{Fault, Outage};
use super::journal::{Commit, Journal, LeaseChange, Receipt};
use super::lease::{DatabaseClock, OwnLease, SentAt};
use super::queue::{Job, Queue};
use crate::store::model::chain::Signer;
use crate::store::model::change::Applied;
use crate::store::model::clock;
use crate::store::model::error::{Result, StoreError};
use crate::store::queue::QueuedJob;

/// How long a commit may take, and a second more for each MiB. It is longer than a wait for a lock.
const COMMIT_PATIENCE: Duration = Duration::from_secs(3);
/// How long calls wait for a commit to be looked up, which is enough to connect again.
const LOOK_UP_PATIENCE: Duration = Duration::from_millis(1500);
/// One attempt to look it up may take longer, while calls are refused.
const ATTEMPT_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long the outcome of a tool that has run waits for the database, before its caller is told.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(5);
/// A job fails once this many commits that it was in have, though the database is there.
const MOST_FAILURES: u32 = 3;
/// One that outlasts an outage is tried for some minutes, and then must not hold up the others.
const MOST_FAILURES_OF_OUTCOME: u32 = 300;
const LAST_WAIT: Duration = Duration::from_secs(2);

/// A backend whose client has vanished in the middle of a message keeps its locks, and no timeout
/// of the server's applies to it. A role may end its own backends.
const END_STUCK_COMMITS: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = current_user AND datname = current_database() AND state = 'active'
      AND wait_event = 'ClientRead' AND query_start < now() - interval '2 s'
      AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'sidecall.leases'::regclass)";

pub struct Writer {
    shared: Arc<Shared>,
    task: Mutex<Option<AbortOnDropHandle<()>>>,
}

struct Shared {
    queue: Mutex<Queue>,
    work_waits: Notify,
    closing: CancellationToken,
    outage: Arc<Outage>,
    /// Why the latest commit failed, if it did.
    failure: Mutex<Option<StoreError>>,
    lease: OwnLease,
    clock: Arc<DatabaseClock>,
}

impl Writer {
    /// Takes a lease for the session.
    pub async fn start(
        connection: Connection,
        lease: Duration,
        session_id: &str,
        signer: &Signer,
        clock: Arc<DatabaseClock>,
        outage: Arc<Outage>,
    ) -> Result<Self, Fault> {
        let (journal, sent) =
            (Journal::new(session_id, signer, clock::micros(lease)), SentAt::now());
        let (taker, patience) = (&journal, ATTEMPT_PATIENCE);
        let time =
            connection.within(patience, |socket| async move { taker.take_lease(&socket).await });
        clock.observe(time.await?, sent);
        let shared = Arc::new(Shared {
            queue: Mutex::default(),
            work_waits: Notify::new(),
            closing: CancellationToken::new(),
            outage,
            failure: Mutex::default(),
            lease: OwnLease::new(lease, sent),
            clock,
        });
        let task = tokio::spawn(Task { connection, journal, shared: Arc::clone(&shared) }.run());
        Ok(Self { shared, task: Mutex::new(Some(AbortOnDropHandle::new(task))) })
    }

    pub fn lease(&self) -> &OwnLease {
        &self.shared.lease
    }

    pub fn enqueue(&self, job: Job) -> Result<()> {
        if self.shared.closing.is_cancelled() {
            return Err(StoreError::closed());
        }
        if !job.outlasts_outage()
            && let Err(outage) = self.shared.outage.ensure_none()
        {
            job.remainder().map(|rest| self.enqueue(rest)).transpose()?;
            return Err(outage);
        }
        self.shared.queue.lock().push(job)?;
        self.shared.work_waits.notify_one();
        Ok(())
    }

    /// A job that outlasts an outage is written later even if this fails.
    pub async fn submit(&self, mut job: Job) -> Result<Applied> {
        let (mut reply, outlasts_outage) = (job.reply(), job.outlasts_outage());
        let mut patience =
            if job.is_worth_waiting_for() { OUTCOME_PATIENCE } else { Duration::ZERO };
        self.enqueue(job)?;
        // The task fails the other jobs itself.
        if !outlasts_outage {
            return reply.await.unwrap_or_else(|_| Err(StoreError::closed()));
        }
        loop {
            if patience.is_zero() {
                self.shared.outage.ensure_none()?;
                self.shared.failure.lock().clone().map_or(Ok(()), Err)?;
            }
            match timeout(patience.max(LONGEST_PAUSE), &mut reply).await {
                Ok(answer) => return answer.unwrap_or_else(|_| Err(StoreError::closed())),
                Err(_) => patience = Duration::ZERO,
            }
        }
    }

    pub async fn close(&self) {
        self.shared.closing.cancel();
        let Some(task) = self.task.lock().take() else { return };
        if timeout(LAST_WAIT, task).await.is_err() {
            tracing::warn!(
                "the store did not answer, so the ledger was not sealed, and may lack the outcomes \
                 of the last calls"
            );
        }
    }
}

struct Task {
    connection: Connection,
    journal: Journal,
    shared: Arc<Shared>,
}

impl Task {
    async fn run(mut self) {
        loop {
            self.wait_for_work().await;
            let jobs = self.shared.queue.lock().take_batch();
            let is_last = jobs.is_empty() && self.shared.closing.is_cancelled();
            let was_made = self
                .commit(jobs, if is_last { LeaseChange::End } else { LeaseChange::Renew })
                .await;
            if is_last && was_made {
                return self.connection.close().await;
            }
        }
    }

    /// Resolves with nothing in the queue when the lease is due, or the store is closing.
    async fn wait_for_work(&self) {
        let Shared { queue, work_waits, closing, lease, .. } = &*self.shared;
        while queue.lock().is_empty() {
            tokio::select! {
                biased;
                () = work_waits.notified() => {}
                () = closing.cancelled() => return,
                () = sleep(lease.due_in()) => return,
            }
        }
    }

    async fn commit(&mut self, mut jobs: Vec<Job>, lease_change: LeaseChange) -> bool {
        let bytes: usize = jobs.iter().map(Job::bytes).sum();
        let patience = COMMIT_PATIENCE + Duration::from_secs(bytes as u64 >> 20);
        let (mut commit, sent, now) = (None, SentAt::now(), self.shared.clock.now());
        let (journal, batch, prepared) = (&mut self.journal, &jobs, &mut commit);
        let attempt = self.connection.within(patience, |socket| async move {
            let commit = journal.prepare(&socket, batch, lease_change, now).await?;
            Journal::send(&socket, prepared.insert(commit)).await
        });
        let (answer, fault) = match attempt.await {
            Ok(receipt) => (self.shared.take(receipt, sent), None),
            Err(fault) => (self.look_up(&mut jobs, &fault).await, Some(fault)),
        };
        if let (Some(commit), Some(answer)) = (commit, answer) {
            self.shared.failure.lock().take();
            self.finish(commit, jobs, &answer);
            return true;
        }
        self.journal.skip();
        if let Some(fault) = fault {
            let is_repeat = self
                .shared
                .failure
                .lock()
                .replace(fault.explain(&self.connection.address))
                .is_some();
            self.retry(jobs, &fault);
            if is_repeat && fault.may_pass() {
                sleep(LONGEST_PAUSE).await;
            }
        }
        false
    }

    /// The answer to the commit that failed with `fault`, if it was made after all.
    async fn look_up(&self, jobs: &mut [Job], fault: &Fault) -> Option<Vec<i64>> {
        tracing::info!(
            "a commit failed, and is looked up: {}",
            fault.explain(&self.connection.address)
        );
        let mut pause = FIRST_PAUSE;
        let mut may_be_stuck = fault.has_code(&SqlState::LOCK_NOT_AVAILABLE);
        loop {
            let (journal, sent, ends_stuck) = (&self.journal, SentAt::now(), may_be_stuck);
            let mut attempt = pin!(self.connection.within(ATTEMPT_PATIENCE, |socket| async move {
                if ends_stuck {
                    _ = socket.query(END_STUCK_COMMITS, &[]).await;
                }
                journal.look_up(&socket).await
            }));
            let found = match timeout(LOOK_UP_PATIENCE, &mut attempt).await {
                Ok(found) => found,
                Err(_) => {
                    self.begin_outage(jobs, &Fault::silent_for(COMMIT_PATIENCE));
                    attempt.await
                }
            };
            match found {
                Ok(receipt) => {
                    if self.shared.outage.end() {
                        tracing::warn!("the store {} is back", self.connection.address);
                    }
                    return self.shared.take(receipt, sent);
                }
                Err(fault) => self.begin_outage(jobs, &fault),
            }
            sleep(pause).await;
            (pause, may_be_stuck) = (LONGEST_PAUSE.min(pause * 2), true);
        }
    }

    fn begin_outage(&self, jobs: &mut [Job], fault: &Fault) {
        let error = fault.explain(&self.connection.address);
        if self.shared.outage.begin(error.clone()) {
            tracing::warn!("{error}");
        }
        jobs.iter_mut().filter(|job| !job.outlasts_outage()).for_each(|job| job.abandon(&error));
        self.shared.queue.lock().keep_what_outlasts_outage(&error);
    }

    fn finish(&mut self, commit: Commit, jobs: Vec<Job>, answer: &[i64]) {
        let (results, mut undoings) = (self.journal.accept(commit, &jobs, answer), Vec::new());
        for (mut job, applied) in jobs.into_iter().zip(results) {
            job.answer(Ok(applied));
            if job.is_abandoned() && applied.is_ok() {
                undoings.extend(job.undoing(self.shared.clock.now()));
            }
        }
        self.shared.queue.lock().put_back(undoings);
    }

    /// For the jobs of a commit that is known not to have been made.
    fn retry(&mut self, jobs: Vec<Job>, fault: &Fault) {
        let is_passing = fault.may_pass();
        let (was_alone, mut again) = (jobs.len() == 1, Vec::new());
        for mut job in jobs {
            job.failures += 1;
            job.goes_alone |= !is_passing;
            let most = if job.outlasts_outage() { MOST_FAILURES_OF_OUTCOME } else { MOST_FAILURES };
            let may_retry = if is_passing { job.failures < most } else { !was_alone };
            if may_retry && !job.is_abandoned() {
                again.push(job);
            } else {
                again.extend(job.remainder());
                self.journal.release(&job);
                job.answer(Err(fault.explain(&self.connection.address)));
            }
        }
        self.shared.queue.lock().put_back(again);
    }
}

impl Shared {
    /// Every receipt renews the lease, and tells the time.
    fn take(&self, receipt: Receipt, sent: SentAt) -> Option<Vec<i64>> {
        self.clock.observe(receipt.time, sent);
        self.lease.renew(sent);
        receipt.answer
    }
}
