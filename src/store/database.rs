//! Which thread does the work.
//!
//! A write joins a queue. The first one lets the other ready tasks add theirs, and then it
//! commits them all, right on the runtime's thread, since that takes less time than a hop to
//! another. Whatever could take long goes to the writer thread: a lock that another process
//! holds, a sync, a large batch. Queries run on tokio's blocking threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::anchor::Anchor;
use super::chain::Signer;
use super::error::Fault;
use super::journal::{Journal, Record, Transaction};
use super::liveness::{self, Presence};
use super::queue::{Job, Queue, Reply};
use super::signal::ChangeSignal;
use super::upkeep::Upkeep;
use super::{Result, StateDir, StoreError, format, state_dir};
use crate::config::{Config, Durability, Limits};

const READERS: usize = 4;

/// How long closing waits for a lock, and for upkeep.
const LAST_WAIT: Duration = Duration::from_millis(400);

/// In memory nothing is lost by waiting, so records are written this many at a time.
const MEMORY_BATCH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct Database {
    pub state: StateDir,
    pub session_id: String,
    pub signer: Signer,
    pub limits: Limits,
    pub upkeep: Upkeep,
    pub signal: ChangeSignal,
    /// Held from taking a batch off the queue until it is committed, which keeps the order.
    pub journal: Mutex<Journal>,
    anchor: Arc<Anchor>,
    queue: Mutex<Queue>,
    /// A task has yielded, and will see to the queue when it runs again.
    flush_is_due: AtomicBool,
    work_waits: Condvar,
    writer_was_woken: AtomicBool,
    full_durability: bool,
    stopped: AtomicBool,
    idle_readers: Mutex<Vec<Connection>>,
    reader_slots: Arc<Semaphore>,
    presence: Mutex<Option<Presence>>,
}

impl Database {
    pub fn open(state: &StateDir, config: &Config, how: Access, signer: Signer) -> Result<Self> {
        let session_id = uuid::Uuid::now_v7().to_string();
        let full_durability = matches!(config.durability, Durability::Full);
        let explain = |fault: Fault| fault.explain(state);
        let (sql, anchor, presence) = match (state.folder(), how) {
            (None, _) => (format::open_in_memory().map_err(explain)?, Anchor::default(), None),
            (Some(folder), Access::Read) => {
                let sql = format::open_to_read(folder).map_err(explain)?;
                let anchor = Anchor::for_reader(folder)
                    .map_err(|error| StoreError::folder(folder, &error))?;
                (sql, anchor, None)
            }
            (Some(folder), Access::Write) => {
                let unusable = |error| StoreError::folder(folder, &error);
                state_dir::create(folder).map_err(unusable)?;
                let sql = format::open_to_write(folder, full_durability).map_err(explain)?;
                let anchor = Anchor::for_writer(folder).map_err(unusable)?;
                (sql, anchor, Some(Presence::claim(folder, &session_id).map_err(unusable)?))
            }
        };
        let signal = match (state.folder(), how) {
            (Some(folder), Access::Write) => ChangeSignal::in_folder(folder)
                .map_err(|error| StoreError::folder(folder, &error))?,
            _ => ChangeSignal::default(),
        };
        let anchor = Arc::new(anchor);
        let journal = Journal::new(sql, Arc::clone(&anchor), signer.clone(), session_id.clone());
        Ok(Self {
            state: state.clone(),
            journal: Mutex::new(journal),
            anchor,
            session_id,
            signer,
            limits: config.limits,
            upkeep: Upkeep::new(config.retention),
            signal,
            queue: Mutex::default(),
            flush_is_due: AtomicBool::new(false),
            work_waits: Condvar::new(),
            writer_was_woken: AtomicBool::new(false),
            full_durability,
            stopped: AtomicBool::new(false),
            idle_readers: Mutex::default(),
            reader_slots: Arc::new(Semaphore::new(READERS)),
            presence: Mutex::new(presence),
        })
    }

    fn in_memory(&self) -> bool {
        self.state == StateDir::Memory
    }

    pub async fn append(self: &Arc<Self>, record: Record) -> Result<()> {
        let (job, reply) = Job::append(record);
        if !self.in_memory() {
            return self.submit(job, reply).await;
        }
        let mut queue = self.queue.lock();
        queue.push(job)?;
        let enough = queue.len() >= MEMORY_BATCH || !queue.fits_one_batch();
        drop(queue);
        if enough {
            self.drain(&mut self.journal.lock());
        }
        Ok(())
    }

    /// Makes a change atomically. `bytes` is about how much it writes.
    pub async fn write<T, F>(self: &Arc<Self>, bytes: usize, change: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnMut(&mut Transaction) -> Result<T, Fault> + Send + 'static,
    {
        let (job, reply) = Job::change(bytes, change);
        self.submit(job, reply).await
    }

    /// Like [`Self::write`], from a thread that may wait.
    pub fn write_blocking<T, F>(self: &Arc<Self>, change: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnMut(&mut Transaction) -> Result<T, Fault> + Send + 'static,
    {
        let (job, reply) = Job::change(0, change);
        self.enqueue(job)?;
        self.wake_writer();
        reply.blocking_recv().unwrap_or_else(|_| Err(closed()))
    }

    fn enqueue(&self, job: Job) -> Result<()> {
        let mut queue = self.queue.lock();
        if self.is_stopped() { Err(closed()) } else { queue.push(job) }
    }

    async fn submit<T>(self: &Arc<Self>, job: Job, reply: Reply<T>) -> Result<T> {
        /// Sees to the queue even if the future is dropped while it yields.
        struct Flush<'a>(&'a Arc<Database>);
        impl Drop for Flush<'_> {
            fn drop(&mut self) {
                self.0.flush_is_due.store(false, Ordering::SeqCst);
                self.0.flush();
            }
        }

        self.enqueue(job)?;
        // Tasks that yield are resumed last first. So only the first one does, and the others are
        // woken by their replies, which keeps calls in the order in which they came.
        if !self.flush_is_due.swap(true, Ordering::SeqCst) {
            let _flush = Flush(self);
            if !self.in_memory() {
                tokio::task::yield_now().await;
            }
        }
        reply.await.unwrap_or_else(|_| Err(closed()))
    }

    /// Commits the queue here if that is sure to be quick, and else has the writer thread do it.
    fn flush(self: &Arc<Self>) {
        if self.in_memory() {
            return self.drain(&mut self.journal.lock());
        }
        // The first commit may have to start the log, which SQLite syncs.
        let quick = !self.full_durability
            && self.journal.try_lock().is_some_and(|mut journal| {
                journal.has_session()
                    && self.queue.lock().fits_one_batch()
                    && self.commit_batch(&mut journal)
            });
        if !quick {
            self.wake_writer();
        }
    }

    fn drain(self: &Arc<Self>, journal: &mut Journal) {
        while !self.queue.lock().is_empty() && self.commit_batch(journal) {}
    }

    /// False if another process holds the lock.
    fn commit_batch(self: &Arc<Self>, journal: &mut Journal) -> bool {
        let batch = self.queue.lock().take_batch();
        let bytes = batch.bytes;
        if let Some(held_up) = batch.commit(journal, &self.state) {
            self.queue.lock().put_back(held_up);
            return false;
        }
        self.after_commit(journal, bytes);
        true
    }

    /// Call it once, at the start: later, tools may have used up the system's threads.
    pub fn start_writer(self: &Arc<Self>) -> Result<()> {
        let database = Arc::clone(self);
        match std::thread::Builder::new().spawn(move || database.write_until_stopped()) {
            Ok(_) => Ok(()),
            Err(error) => Err(StoreError::failed(format!("The store has no thread: {error}."))),
        }
    }

    fn wake_writer(&self) {
        let _queue = self.queue.lock();
        self.writer_was_woken.store(true, Ordering::Relaxed);
        self.work_waits.notify_one();
    }

    fn write_until_stopped(self: Arc<Self>) {
        const FIRST_PAUSE: Duration = Duration::from_micros(50);
        const LONGEST_PAUSE: Duration = Duration::from_millis(2);

        let mut pause = FIRST_PAUSE;
        let mut swept = false;
        while self.wait_for_work() {
            let mut journal = self.journal.lock();
            if self.commit_batch(&mut journal) {
                drop(journal);
                pause = FIRST_PAUSE;
                if let (false, Some(folder)) = (swept, self.state.folder()) {
                    liveness::sweep(folder);
                    swept = true;
                }
            } else {
                self.queue.lock().give_up(self.is_stopped(), &mut journal, &self.state);
                drop(journal);
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    fn wait_for_work(&self) -> bool {
        let mut queue = self.queue.lock();
        let has_work =
            |queue: &Queue| !queue.is_empty() && self.writer_was_woken.load(Ordering::Relaxed);
        self.work_waits.wait_while(&mut queue, |queue| !has_work(queue) && !self.is_stopped());
        !queue.is_empty()
    }

    /// Reads a row or two by their key, right here if nothing is in the way.
    pub async fn look_up<T, F>(self: &Arc<Self>, read: F) -> Result<T>
    where
        T: Send + 'static,
        F: Fn(&Connection) -> Result<T, Fault> + Send + 'static,
    {
        let attempt =
            |journal: &mut Journal| journal.ensure_in_place().and_then(|()| read(&journal.sql));
        match self.journal.try_lock().map(|mut journal| attempt(&mut journal)) {
            None | Some(Err(Fault::Locked)) => {}
            Some(result) => return result.map_err(|fault| fault.explain(&self.state)),
        }
        self.read(read).await
    }

    /// Reads on another thread.
    pub async fn read<T, F>(self: &Arc<Self>, read: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    {
        self.off_thread(|database| database.read_blocking(read)).await
    }

    pub async fn off_thread<T, F>(self: &Arc<Self>, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    {
        let slot = Arc::clone(&self.reader_slots).acquire_owned().await;
        let database = Arc::clone(self);
        let task = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            work(&database)
        });
        task.await.map_err(|error| StoreError::failed(format!("The store failed: {error}.")))?
    }

    pub fn read_blocking<T>(
        self: &Arc<Self>,
        read: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        let explain = |fault: Fault| fault.explain(&self.state);
        let Some(folder) = self.state.folder() else {
            let mut journal = self.journal.lock();
            self.drain(&mut journal);
            return read(&journal.sql).map_err(explain);
        };
        self.anchor.check_files().map_err(explain)?;
        let idle = self.idle_readers.lock().pop();
        let sql = idle.map_or_else(|| format::open_to_read(folder), Ok).map_err(explain)?;
        let result = format::ensure_current(&sql)
            .and_then(|()| self.anchor.check_contents(&sql))
            .and_then(|()| read(&sql));
        // The stand-in for a store that is not made yet would stay empty for ever.
        if sql.path().is_some_and(|path| !path.is_empty()) {
            self.idle_readers.lock().push(sql);
        }
        result.map_err(explain)
    }

    pub async fn close(self: &Arc<Self>) {
        if self.presence.lock().is_none() {
            return self.stop();
        }
        // A lock that has been held for a while already is not worth waiting for.
        let patience = LAST_WAIT.saturating_sub(self.queue.lock().delay());
        let _ = tokio::time::timeout(patience, self.upkeep.finished()).await;
        let wrote =
            self.writer_was_woken.load(Ordering::Relaxed) && self.anchor.check_files().is_ok();
        if wrote {
            let seal = self.write(0, |transaction| transaction.seal(true));
            if !matches!(tokio::time::timeout(patience, seal).await, Ok(Ok(()))) {
                tracing::warn!("the ledger could not be sealed; its entries are intact");
            }
        }
        self.stop();
        self.idle_readers.lock().clear();
        if wrote {
            self.fold_log_at_close();
        }
    }

    pub fn stop(&self) {
        self.presence.lock().take();
        let _queue = self.queue.lock();
        self.stopped.store(true, Ordering::Relaxed);
        self.work_waits.notify_one();
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }
}

fn closed() -> StoreError {
    StoreError::failed("The store is closed, because the sidecar is ending.")
}
