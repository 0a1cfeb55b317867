//! Which thread commits.
//!
//! A write joins a queue. The task that adds the first write yields, so that other ready tasks can
//! add theirs. It then commits them all on the runtime's own thread, which takes less time than a
//! change of threads. Whatever could take long goes to the writer thread instead: waiting for
//! another process's lock, a sync, or a large batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;

use super::connections::Connections;
use super::error::{LOCK_TIMEOUT, SqliteError};
use super::liveness;
use super::maintenance::Maintenance;
use super::queue::{self, SqliteQueue, SqliteWrite, WriteOperation};
use super::write_connection::WriteConnection;
use crate::config::Durability;
use crate::store::model::change::Applied;
use crate::store::model::error::{Result, StoreError};
use crate::store::model::record::Record;

/// How long closing waits for a lock, and for maintenance.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(400);

/// In memory nothing is lost by waiting, so records are written this many at a time.
const MEMORY_BATCH: usize = 256;

pub struct SqliteWriter {
    connections: Arc<Connections>,
    maintenance: Arc<Maintenance>,
    queue: Mutex<SqliteQueue>,
    /// Set while a task has yielded, and will flush the queue when it runs again.
    flush_is_due: AtomicBool,
    work_waits: Condvar,
    /// Never reset. A session's first commit always goes to the thread, so on disk this also says
    /// whether the process has tried to write.
    thread_was_woken: AtomicBool,
    durability: Durability,
    stopped: AtomicBool,
}

impl SqliteWriter {
    /// Starts the writer thread right away, because later the tools may have used up the system's
    /// threads.
    pub fn start(connections: Arc<Connections>, durability: Durability) -> Result<Arc<Self>> {
        let writer = Arc::new(Self {
            maintenance: Arc::new(Maintenance::new(Arc::clone(&connections))),
            connections,
            queue: Mutex::default(),
            flush_is_due: AtomicBool::new(false),
            work_waits: Condvar::new(),
            thread_was_woken: AtomicBool::new(false),
            durability,
            stopped: AtomicBool::new(false),
        });
        let for_thread = Arc::clone(&writer);
        let thread = std::thread::Builder::new().name("store-writer".to_owned());
        match thread.spawn(move || for_thread.write_until_stopped()) {
            Ok(_) => Ok(writer),
            Err(error) => Err(StoreError::failed(format!("The store has no thread: {error}."))),
        }
    }

    pub async fn append(&self, record: Record) -> Result<()> {
        let append = WriteOperation::Append(record);
        if !self.connections.in_memory() {
            return self.submit(append).await.map(drop);
        }
        let (write, _reply) = SqliteWrite::new(append);
        let mut queue = self.queue.lock();
        queue.push(write)?;
        let enough = queue.len() >= MEMORY_BATCH || !queue.fits_one_batch();
        drop(queue);
        if enough {
            self.flush_memory();
        }
        Ok(())
    }

    pub async fn submit(&self, operation: WriteOperation) -> Result<Applied> {
        /// Flushes the queue even if the future is dropped while it yields.
        struct FlushOnDrop<'a>(&'a SqliteWriter);
        impl Drop for FlushOnDrop<'_> {
            fn drop(&mut self) {
                self.0.flush_is_due.store(false, Ordering::SeqCst);
                self.0.flush();
            }
        }

        let (write, reply) = SqliteWrite::new(operation);
        self.enqueue(write)?;
        // Tokio resumes the tasks that have yielded in reverse order. So only the first task
        // yields, and the others are woken by their replies, which keeps calls in the order in
        // which they came.
        if !self.flush_is_due.swap(true, Ordering::SeqCst) {
            let _flush = FlushOnDrop(self);
            if !self.connections.in_memory() {
                tokio::task::yield_now().await;
            }
        }
        reply.await.unwrap_or_else(|_| Err(StoreError::closed()))
    }

    /// Queues a write that nobody waits for.
    pub fn submit_soon(&self, operation: WriteOperation) -> Result<()> {
        let (write, _reply) = SqliteWrite::new(operation);
        self.enqueue(write)?;
        self.flush();
        Ok(())
    }

    /// Reads the ledger, including the records that a store in memory has only queued so far.
    pub async fn read<T, F>(&self, read: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Result<T, SqliteError> + Send + 'static,
    {
        self.flush_memory();
        self.connections.read(read).await
    }

    /// Writes the records that wait only because the store is in memory.
    pub fn flush_memory(&self) {
        if !self.connections.in_memory() {
            return;
        }
        while !self.queue.lock().is_empty() {
            if !self.commit_batch(&mut self.connections.write_connection.lock()) {
                return;
            }
        }
    }

    fn enqueue(&self, write: SqliteWrite) -> Result<()> {
        let mut queue = self.queue.lock();
        if self.is_stopped() { Err(StoreError::closed()) } else { queue.push(write) }
    }

    /// Commits the queue here if that is sure to be quick, and else has the writer thread do it.
    fn flush(&self) {
        if self.connections.in_memory() {
            self.flush_memory();
        } else if !self.commit_if_quick() {
            self.wake_thread();
        }
    }

    /// False if the queue is left for the writer thread.
    fn commit_if_quick(&self) -> bool {
        if self.durability == Durability::Full {
            return false;
        }
        let Some(mut write_connection) = self.connections.write_connection.try_lock() else {
            return false;
        };
        // A session's first commit may have to start the WAL, whose header SQLite syncs.
        if !write_connection.has_session() || !self.queue.lock().fits_one_batch() {
            return false;
        }
        self.commit_batch(&mut write_connection)
    }

    /// Commits the next batch. False if another process holds the lock, and writes were put back.
    fn commit_batch(&self, write_connection: &mut WriteConnection) -> bool {
        let (batch, bytes) = self.queue.lock().take_batch();
        let held_up = queue::commit(batch, write_connection, self.connections.folder.as_deref());
        if !held_up.is_empty() {
            self.queue.lock().put_back(held_up);
            return false;
        }
        self.maintenance.after_commit(write_connection, bytes);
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
        let mut pause = FIRST_PAUSE;
        let mut uncleaned_folder = folder;
        while self.wait_for_work() {
            let mut write_connection = self.connections.write_connection.lock();
            if self.commit_batch(&mut write_connection) {
                drop(write_connection);
                pause = FIRST_PAUSE;
                // Done once, after the first commit, so that it does not delay the start.
                if let Some(folder) = uncleaned_folder.take() {
                    liveness::remove_dead_files(folder);
                }
            } else {
                // A store that has stopped fails every write, and not only the overdue ones.
                let ahead = if self.is_stopped() { LOCK_TIMEOUT } else { Duration::ZERO };
                self.queue.lock().fail_overdue(
                    Instant::now() + ahead,
                    &mut write_connection,
                    folder,
                );
                drop(write_connection);
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    /// Blocks until there is something to commit. False once the writer has stopped and the queue
    /// is empty.
    fn wait_for_work(&self) -> bool {
        let mut queue = self.queue.lock();
        let has_work = |queue: &SqliteQueue| {
            !queue.is_empty() && self.thread_was_woken.load(Ordering::Relaxed)
        };
        self.work_waits.wait_while(&mut queue, |queue| !has_work(queue) && !self.is_stopped());
        !queue.is_empty()
    }

    pub async fn close(&self) {
        // A lock that has been held for a while already is not worth waiting for.
        let time_limit = CLOSE_TIMEOUT.saturating_sub(self.queue.lock().delay());
        let _ = tokio::time::timeout(time_limit, self.maintenance.finished()).await;
        let wrote = self.thread_was_woken.load(Ordering::Relaxed)
            && self.connections.identity.check_files().is_ok();
        if wrote {
            let sealed =
                tokio::time::timeout(time_limit, self.submit(WriteOperation::CloseSession)).await;
            if !matches!(sealed, Ok(Ok(_))) {
                tracing::warn!("the ledger could not be sealed; its entries are intact");
            }
        }
        self.stop();
        self.connections.close_readers();
        if wrote {
            self.maintenance.checkpoint_at_close();
        }
    }

    pub fn stop(&self) {
        self.maintenance.stop();
        let _queue = self.queue.lock();
        self.stopped.store(true, Ordering::Relaxed);
        self.work_waits.notify_one();
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }
}
