//! The task that commits, one batch at a time, and renews the lease.
//!
//! After any failure, the task looks the commit up before it sends another. If the look-up does not
//! succeed quickly, an outage begins: new writes are refused at once, and the outcomes of calls are
//! kept until the database is back.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::committer::{Commit, Committer, LeaseChange, Receipt};
use super::connection::{PostgresConnection, Socket};
use super::error::PostgresError;
use super::lease::{DatabaseClock, OwnLease, SentAt};
use super::outage::Outage;
use super::queue::{PostgresQueue, PostgresWrite};
use crate::store::model::chain::Signer;
use crate::store::model::change::Applied;
use crate::store::model::clock;
use crate::store::model::error::{Result, StoreError};
use crate::store::queue::PendingWrite;
use crate::sys;

/// How long a commit may take, plus a second for each MiB. This is longer than the `lock_timeout`
/// in `commit.sql`.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long calls wait for a commit to be looked up, which is enough to connect again.
const LOOK_UP_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long one attempt at a look-up may take. Calls are refused for whatever exceeds
/// `LOOK_UP_TIMEOUT`.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long the outcome of a tool that has run waits for the database, before its caller is told.
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(5);
/// A write fails once this many commits with it in them have failed, although the database can be
/// reached.
const MOST_FAILURES: u32 = 3;
/// A write that outlasts an outage fails after this many failed commits. That takes some minutes,
/// after which it must not hold up the other writes.
const MOST_FAILURES_OF_OUTCOME: u32 = 300;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Ends the backends whose client has vanished in the middle of a message. Such a backend keeps its
/// locks, and none of the server's timeouts applies to it. A role may end its own backends.
const END_STUCK_COMMITS: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = current_user AND datname = current_database() AND state = 'active'
      AND wait_event = 'ClientRead' AND query_start < now() - interval '2 s'
      AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'sidecall.leases'::regclass)";

pub struct PostgresWriter {
    shared: Arc<WriterShared>,
    task: Mutex<Option<AbortOnDropHandle<()>>>,
}

struct WriterShared {
    queue: Mutex<PostgresQueue>,
    work_waits: Notify,
    closing: CancellationToken,
    outage: Arc<Outage>,
    /// Why the latest commit failed, if it did.
    failure: Mutex<Option<StoreError>>,
    lease: OwnLease,
    clock: Arc<DatabaseClock>,
}

impl PostgresWriter {
    /// Takes a lease for the session.
    pub async fn start(
        connection: PostgresConnection,
        lease: Duration,
        session_id: &str,
        signer: &Signer,
        clock: Arc<DatabaseClock>,
        outage: Arc<Outage>,
    ) -> Result<Self, PostgresError> {
        let committer = Committer::new(session_id, signer, clock::micros(lease));
        let sent = SentAt::now();
        let taker = &committer;
        let take_lease = |socket: Arc<Socket>| async move { taker.take_lease(&socket).await };
        clock.observe(connection.within(ATTEMPT_TIMEOUT, take_lease).await?, sent);
        let shared = Arc::new(WriterShared {
            queue: Mutex::default(),
            work_waits: Notify::new(),
            closing: CancellationToken::new(),
            outage,
            failure: Mutex::default(),
            lease: OwnLease::new(lease, sent),
            clock,
        });
        let task = sys::spawn_task(
            CommitTask { connection, committer, shared: Arc::clone(&shared) }.run(),
        );
        Ok(Self { shared, task: Mutex::new(Some(AbortOnDropHandle::new(task))) })
    }

    pub fn lease(&self) -> &OwnLease {
        &self.shared.lease
    }

    pub fn enqueue(&self, write: PostgresWrite) -> Result<()> {
        if self.shared.closing.is_cancelled() {
            return Err(StoreError::closed());
        }
        if !write.outlasts_outage()
            && let Err(outage) = self.shared.outage.ensure_none()
        {
            if let Some(remainder) = write.remainder() {
                self.enqueue(remainder)?;
            }
            return Err(outage);
        }
        self.shared.queue.lock().push(write)?;
        self.shared.work_waits.notify_one();
        Ok(())
    }

    /// Queues a write and waits for its result. A write that outlasts an outage is still made later
    /// if this fails.
    pub async fn submit(&self, mut write: PostgresWrite) -> Result<Applied> {
        let mut reply = write.reply();
        let outlasts_outage = write.outlasts_outage();
        let has_call_outcome = write.has_call_outcome();
        self.enqueue(write)?;
        if !outlasts_outage {
            // The task fails such a write itself when an outage begins.
            return reply.await.unwrap_or_else(|_| Err(StoreError::closed()));
        }
        if has_call_outcome && let Ok(answer) = timeout(OUTCOME_TIMEOUT, &mut reply).await {
            return answer.unwrap_or_else(|_| Err(StoreError::closed()));
        }
        loop {
            self.shared.ensure_working()?;
            if let Ok(answer) = timeout(LONGEST_PAUSE, &mut reply).await {
                return answer.unwrap_or_else(|_| Err(StoreError::closed()));
            }
        }
    }

    pub async fn close(&self) {
        self.shared.closing.cancel();
        let Some(task) = self.task.lock().take() else { return };
        if timeout(CLOSE_TIMEOUT, task).await.is_err() {
            tracing::warn!(
                "the store did not answer, so the ledger was not sealed, and may lack the outcomes \
                 of the last calls"
            );
        }
    }
}

struct CommitTask {
    connection: PostgresConnection,
    committer: Committer,
    shared: Arc<WriterShared>,
}

impl CommitTask {
    async fn run(mut self) {
        loop {
            self.wait_for_work().await;
            let writes = self.shared.queue.lock().take_batch();
            let is_last = writes.is_empty() && self.shared.closing.is_cancelled();
            let lease_change = if is_last { LeaseChange::End } else { LeaseChange::Renew };
            let was_made = self.commit(writes, lease_change).await;
            if is_last && was_made {
                return self.connection.close().await;
            }
        }
    }

    /// Resolves once a write is queued, the lease is due for renewal, or the store is closing.
    async fn wait_for_work(&self) {
        let WriterShared { queue, work_waits, closing, lease, .. } = &*self.shared;
        while queue.lock().is_empty() {
            tokio::select! {
                biased;
                () = work_waits.notified() => {}
                () = closing.cancelled() => return,
                () = sleep(lease.due_in()) => return,
            }
        }
    }

    /// Sends one commit. False if it was not made: its writes have then been failed or queued
    /// again.
    async fn commit(&mut self, mut writes: Vec<PostgresWrite>, lease_change: LeaseChange) -> bool {
        let bytes: usize = writes.iter().map(PostgresWrite::bytes).sum();
        let time_limit = COMMIT_TIMEOUT + Duration::from_secs(bytes as u64 >> 20);
        let sent = SentAt::now();
        let now = self.shared.clock.now();
        // Kept outside the attempt, because a look-up may find that it was made after all.
        let mut commit = None;
        let committer = &mut self.committer;
        let batch = &writes;
        let prepared = &mut commit;
        let attempt = self.connection.within(time_limit, |socket| async move {
            let commit = committer.prepare(&socket, batch, lease_change, now).await?;
            Committer::send(&socket, prepared.insert(commit)).await
        });
        let (answer, error) = match attempt.await {
            Ok(receipt) => (self.shared.note_receipt(receipt, sent), None),
            Err(error) => (self.look_up(&mut writes, &error).await, Some(error)),
        };
        if let (Some(commit), Some(answer)) = (commit, answer) {
            self.shared.failure.lock().take();
            self.finish(commit, writes, &answer);
            return true;
        }
        self.committer.skip();
        if let Some(error) = error {
            let failure = error.explain(&self.connection.address);
            let is_repeat = self.shared.failure.lock().replace(failure).is_some();
            self.retry(writes, &error);
            if is_repeat && error.is_transient() {
                sleep(LONGEST_PAUSE).await;
            }
        }
        false
    }

    /// Looks up the commit that failed with `error`, for as long as it takes. Gives its answer if
    /// it was made after all.
    async fn look_up(
        &self,
        writes: &mut [PostgresWrite],
        error: &PostgresError,
    ) -> Option<Vec<i64>> {
        tracing::info!(
            "a commit failed, and is looked up: {}",
            error.explain(&self.connection.address)
        );
        let mut pause = FIRST_PAUSE;
        let mut may_be_stuck = error.has_code(&SqlState::LOCK_NOT_AVAILABLE);
        loop {
            let committer = &self.committer;
            let sent = SentAt::now();
            let mut attempt =
                pin!(self.connection.within(ATTEMPT_TIMEOUT, move |socket| async move {
                    if may_be_stuck {
                        _ = socket.query(END_STUCK_COMMITS, &[]).await;
                    }
                    committer.look_up(&socket).await
                }));
            let found = match timeout(LOOK_UP_TIMEOUT, &mut attempt).await {
                Ok(found) => found,
                Err(_) => {
                    self.begin_outage(writes, &PostgresError::silent_for(COMMIT_TIMEOUT));
                    attempt.await
                }
            };
            match found {
                Ok(receipt) => {
                    if self.shared.outage.end() {
                        tracing::warn!("the store {} is back", self.connection.address);
                    }
                    return self.shared.note_receipt(receipt, sent);
                }
                Err(error) => self.begin_outage(writes, &error),
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            may_be_stuck = true;
        }
    }

    fn begin_outage(&self, writes: &mut [PostgresWrite], error: &PostgresError) {
        let error = error.explain(&self.connection.address);
        if self.shared.outage.begin(error.clone()) {
            tracing::warn!("{error}");
        }
        for write in writes.iter_mut().filter(|write| !write.outlasts_outage()) {
            write.abandon(&error);
        }
        self.shared.queue.lock().keep_what_outlasts_outage(&error);
    }

    fn finish(&mut self, commit: Commit, writes: Vec<PostgresWrite>, answer: &[i64]) {
        let results = self.committer.accept(commit, &writes, answer);
        let mut compensations = Vec::new();
        for (mut write, applied) in writes.into_iter().zip(results) {
            write.answer(Ok(applied));
            if write.is_abandoned() && applied.is_ok() {
                compensations.extend(write.compensation(self.shared.clock.now()));
            }
        }
        self.shared.queue.lock().put_back(compensations);
    }

    /// Queues again, or fails, each write of a commit that is known not to have been made.
    fn retry(&mut self, writes: Vec<PostgresWrite>, error: &PostgresError) {
        let is_transient = error.is_transient();
        let was_alone = writes.len() == 1;
        let mut again = Vec::new();
        for mut write in writes {
            write.failures += 1;
            write.goes_alone |= !is_transient;
            let most =
                if write.outlasts_outage() { MOST_FAILURES_OF_OUTCOME } else { MOST_FAILURES };
            let may_retry = if is_transient { write.failures < most } else { !was_alone };
            if may_retry && !write.is_abandoned() {
                again.push(write);
            } else {
                again.extend(write.remainder());
                self.committer.release(&write);
                write.answer(Err(error.explain(&self.connection.address)));
            }
        }
        self.shared.queue.lock().put_back(again);
    }
}

impl WriterShared {
    /// Fails during an outage, and while the latest commit is one that failed.
    fn ensure_working(&self) -> Result<()> {
        self.outage.ensure_none()?;
        match &*self.failure.lock() {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    /// Every receipt renews the lease and corrects the clock. Gives the receipt's answer.
    fn note_receipt(&self, receipt: Receipt, sent: SentAt) -> Option<Vec<i64>> {
        self.clock.observe(receipt.time, sent);
        self.lease.renew(sent);
        receipt.answer
    }
}
