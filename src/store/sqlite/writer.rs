//! Which thread commits.
//!
//! A write joins a queue. The first one lets the other ready tasks add theirs, and then it
//! commits them all, right on the runtime's thread, since that takes less time than a hop to
//! another. Whatever could take long goes to the writer thread: a lock that another process
//! holds, a sync, a large batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;

use super::connections::Connections;
use super::fault::Fault;
use super::journal::Journal;
use super::liveness;
use super::queue::{Job, Queue, Reply};
use super::upkeep::Upkeep;
use crate::config::Durability;
use crate::store::model::error::{Result, StoreError};
use crate::store::model::record::Record;

/// How long closing waits for a lock, and for upkeep.
const LAST_WAIT: Duration = Duration::from_millis(400);

/// In memory nothing is lost by waiting, so records are written this many at a time.
const MEMORY_BATCH: usize = 256;

pub struct Writer {
    connections: Arc<Connections>,
    pub upkeep: Arc<Upkeep>,
    queue: Mutex<Queue>,
    /// A task has yielded, and will see to the queue when it runs again.
    flush_is_due: AtomicBool,
    work_waits: Condvar,
    thread_was_woken: AtomicBool,
    durability: Durability,
    stopped: AtomicBool,
}

impl Writer {
    /// The thread is started now: later, tools may have used up the system's threads.
    pub fn start(connections: Arc<Connections>, durability: Durability) -> Result<Arc<Self>> {
        let writer = Arc::new(Self {
            upkeep: Arc::new(Upkeep::new(Arc::clone(&connections))),
            connections,
            queue: Mutex::default(),
            flush_is_due: AtomicBool::new(false),
            work_waits: Condvar::new(),
            thread_was_woken: AtomicBool::new(false),
            durability,
            stopped: AtomicBool::new(false),
        });
        let for_thread = Arc::clone(&writer);
        match std::thread::Builder::new().spawn(move || for_thread.write_until_stopped()) {
            Ok(_) => Ok(writer),
            Err(error) => Err(StoreError::failed(format!("The store has no thread: {error}."))),
        }
    }

    pub async fn append(&self, record: Record) -> Result<()> {
        let (job, reply) = Job::append(record);
        if !self.connections.in_memory() {
            return self.submit(job, reply).await;
        }
        let mut queue = self.queue.lock();
        queue.push(job)?;
        let enough = queue.len() >= MEMORY_BATCH || !queue.fits_one_batch();
        drop(queue);
        if enough {
            self.flush_memory();
        }
        Ok(())
    }

    pub async fn submit<T>(&self, job: Job, reply: Reply<T>) -> Result<T> {
        /// Sees to the queue even if the future is dropped while it yields.
        struct Flush<'a>(&'a Writer);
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
            if !self.connections.in_memory() {
                tokio::task::yield_now().await;
            }
        }
        reply.await.unwrap_or_else(|_| Err(StoreError::closed()))
    }

    pub fn submit_soon(&self, job: Job) -> Result<()> {
        self.enqueue(job).map(|()| self.flush())
    }

    /// Reads the ledger, with the records that have been appended.
    pub async fn read<T, F>(&self, read: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    {
        self.flush_memory();
        self.connections.read(read).await
    }

    /// Writes the records that wait only because the store is in memory.
    pub fn flush_memory(&self) {
        while self.connections.in_memory()
            && !self.queue.lock().is_empty()
            && self.commit_batch(&mut self.connections.journal.lock())
        {}
    }

    fn enqueue(&self, job: Job) -> Result<()> {
        let mut queue = self.queue.lock();
        if self.is_stopped() { Err(StoreError::closed()) } else { queue.push(job) }
    }

    /// Commits the queue here if that is sure to be quick, and else has the writer thread do it.
    fn flush(&self) {
        if self.connections.in_memory() {
            return self.flush_memory();
        }
        // The first commit may have to start the log, which SQLite syncs.
        let quick = self.durability != Durability::Full
            && self.connections.journal.try_lock().is_some_and(|mut journal| {
                journal.has_session()
                    && self.queue.lock().fits_one_batch()
                    && self.commit_batch(&mut journal)
            });
        if !quick {
            self.wake_thread();
        }
    }

    /// False if another process holds the lock.
    fn commit_batch(&self, journal: &mut Journal) -> bool {
        let batch = self.queue.lock().take_batch();
        let bytes = batch.bytes;
        if let Some(held_up) = batch.commit(journal, self.connections.folder.as_deref()) {
            self.queue.lock().put_back(held_up.jobs);
            return false;
        }
        self.upkeep.after_commit(journal, bytes);
        true
    }

    fn wake_thread(&self) {
        let _queue = self.queue.lock();
        self.thread_was_woken.store(true, Ordering::Relaxed);
        self.work_waits.notify_one();
    }

    fn write_until_stopped(&self) {
        const FIRST_PAUSE: Duration = Duration::from_micros(50);
        const LONGEST_PAUSE: Duration = Duration::from_millis(2);

        let folder = self.connections.folder.as_deref();
        let (mut pause, mut swept) = (FIRST_PAUSE, false);
        while self.wait_for_work() {
            let mut journal = self.connections.journal.lock();
            if self.commit_batch(&mut journal) {
                drop(journal);
                pause = FIRST_PAUSE;
                if let (false, Some(folder)) = (swept, folder) {
                    liveness::sweep(folder);
                    swept = true;
                }
            } else {
                self.queue.lock().give_up(self.is_stopped(), &mut journal, folder);
                drop(journal);
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    fn wait_for_work(&self) -> bool {
        let mut queue = self.queue.lock();
        let has_work =
            |queue: &Queue| !queue.is_empty() && self.thread_was_woken.load(Ordering::Relaxed);
        self.work_waits.wait_while(&mut queue, |queue| !has_work(queue) && !self.is_stopped());
        !queue.is_empty()
    }

    pub async fn close(&self) {
        // A lock that has been held for a while already is not worth waiting for.
        let patience = LAST_WAIT.saturating_sub(self.queue.lock().delay());
        let _ = tokio::time::timeout(patience, self.upkeep.finished()).await;
        let wrote = self.thread_was_woken.load(Ordering::Relaxed)
            && self.connections.anchor.check_files().is_ok();
        if wrote {
            let (seal, reply) = Job::change(0, |transaction| transaction.close_session());
            let sealed = tokio::time::timeout(patience, self.submit(seal, reply)).await;
            if !matches!(sealed, Ok(Ok(()))) {
                tracing::warn!("the ledger could not be sealed; its entries are intact");
            }
        }
        self.stop();
        self.connections.close_readers();
        if wrote {
            self.upkeep.fold_log_at_close();
        }
    }

    pub fn stop(&self) {
        self.upkeep.stop();
        let _queue = self.queue.lock();
        self.stopped.store(true, Ordering::Relaxed);
        self.work_waits.notify_one();
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }
}
