//! The maintenance that writes make necessary: checkpointing SQLite's write-ahead log (WAL),
//! indexing the ledger, and keeping a store in memory small. Commits start these tasks. No timer
//! does, so an idle sidecar never wakes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;

use super::connections::Connections;
use super::error::SqliteError;
use super::summary::BlockSummary;
use super::write_connection::WriteConnection;
use super::{ids, labels, runs};
use crate::store::model::chain::PLACE_BITS;
use crate::store::model::clock;

const PAGE_BYTES: usize = 4096;

/// The WAL is checkpointed once it has this many pages: 16 MiB.
const MOST_WAL_PAGES: i64 = 4096;

/// How many pages this process writes between two checks of the WAL's size. Other processes fill
/// the WAL too.
const PAGES_PER_SIZE_CHECK: usize = 256;

/// A store in memory keeps between one and two times this much of the latest events.
const MEMORY_BYTES: usize = 2 << 20;

/// A task that runs on a thread of its own, and at most once at a time.
struct BackgroundTask {
    thread_name: &'static str,
    /// Completes "could not …" in a warning.
    purpose: &'static str,
    run: fn(&Maintenance) -> Result<(), SqliteError>,
    /// Locked by the task's thread while it runs.
    running: Arc<tokio::sync::Mutex<()>>,
}

pub struct Maintenance {
    connections: Arc<Connections>,
    /// How much has been written since the last check: pages on disk, or bytes in memory.
    written: AtomicUsize,
    /// In memory, the newest entry when it was last trimmed.
    trim_mark: Mutex<i64>,
    checkpointing: BackgroundTask,
    indexing: BackgroundTask,
    stopped: AtomicBool,
}

impl Maintenance {
    pub fn new(connections: Arc<Connections>) -> Self {
        Self {
            connections,
            written: AtomicUsize::new(0),
            trim_mark: Mutex::new(0),
            checkpointing: BackgroundTask {
                thread_name: "store-wal",
                purpose: "fold the store's log",
                run: Self::checkpoint_wal,
                running: Arc::default(),
            },
            indexing: BackgroundTask {
                thread_name: "store-index",
                purpose: "index the ledger",
                run: Self::index,
                running: Arc::default(),
            },
            stopped: AtomicBool::new(false),
        }
    }

    /// Resolves once the tasks that are running have ended.
    pub async fn finished(&self) {
        for task in [&self.indexing, &self.checkpointing] {
            drop(task.running.lock().await);
        }
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub fn after_commit(self: &Arc<Self>, write_connection: &mut WriteConnection, bytes: usize) {
        let began_block = std::mem::take(&mut write_connection.began_block);
        if self.connections.in_memory() {
            if self.count_written(bytes, MEMORY_BYTES) {
                self.report("trim the ledger", self.trim(&write_connection.sql));
            }
            return;
        }
        if self.count_written(1 + bytes / PAGE_BYTES, PAGES_PER_SIZE_CHECK)
            && wal_checkpoint(&write_connection.sql, "NOOP")
                .is_ok_and(|wal| wal.pages >= MOST_WAL_PAGES)
        {
            self.start(&self.checkpointing);
        }
        if began_block {
            self.start(&self.indexing);
        }
    }

    /// Adds `amount` to what has been written. True if that reaches `enough`, and the count then
    /// starts again.
    fn count_written(&self, amount: usize, enough: usize) -> bool {
        let due = self.written.fetch_add(amount, Ordering::Relaxed) + amount >= enough;
        if due {
            self.written.store(0, Ordering::Relaxed);
        }
        due
    }

    /// Starts a task's thread, unless the task is running.
    fn start(self: &Arc<Self>, task: &BackgroundTask) {
        let Ok(running) = Arc::clone(&task.running).try_lock_owned() else { return };
        let BackgroundTask { thread_name, purpose, run, .. } = *task;
        let maintenance = Arc::clone(self);
        let thread = std::thread::Builder::new().name(thread_name.to_owned()).spawn(move || {
            maintenance.report(purpose, run(&maintenance));
            // The connections are let go of first, because `finished` waits for `running`.
            drop(maintenance);
            drop(running);
        });
        if let Err(error) = thread {
            tracing::warn!("could not start a thread to {purpose}: {error}");
        }
    }

    fn report(&self, purpose: &str, result: Result<(), SqliteError>) {
        if let Err(error) = result {
            tracing::warn!("could not {purpose}: {}", self.connections.explain(&error));
        }
    }

    /// Gives each block that is ready its summary and its labels.
    fn index(&self) -> Result<(), SqliteError> {
        while !self.stopped.load(Ordering::Relaxed) {
            let next = self.connections.read_blocking(|sql| {
                let Some(block) = labels::next_block_to_index(sql)? else { return Ok(None) };
                Ok(Some((block, BlockSummary::of(sql, block)?, labels::in_block(sql, block)?)))
            })?;
            let Some((block, summary, keys)) = next else { break };
            self.connections.write_blocking(|transaction| {
                summary.save(transaction.sql)?;
                labels::save(transaction.sql, block, &keys)
            })?;
            // Each label may have changed a page of its own.
            self.written.fetch_add(keys.len(), Ordering::Relaxed);
        }
        Ok(())
    }

    fn checkpoint_wal(&self) -> Result<(), SqliteError> {
        // A passive checkpoint does most of the copying, while writes go on.
        let wal = self.connections.read_blocking(|sql| wal_checkpoint(sql, "PASSIVE"))?;
        let reader_lags = wal.pages - wal.copied > MOST_WAL_PAGES / 2;
        if wal.busy || wal.pages < MOST_WAL_PAGES || reader_lags {
            return Ok(());
        }
        match restart_wal(&mut self.connections.write_connection.lock()) {
            Err(SqliteError::Locked) => Ok(()),
            restarted => restarted,
        }
    }

    /// A short-lived process never writes enough to check the WAL's size, but many of them add up.
    pub fn checkpoint_at_close(&self) {
        if let Some(mut write_connection) =
            self.connections.write_connection.try_lock_for(Duration::from_millis(100))
            && write_connection.ensure_same_store().is_ok()
        {
            let _ = wal_checkpoint(&write_connection.sql, "PASSIVE");
        }
    }

    /// Removes from a store in memory the entries that it had at the last trim, except those that
    /// are still needed.
    fn trim(&self, sql: &Connection) -> Result<(), SqliteError> {
        let is_unneeded =
            "invocation NOT IN (SELECT invocation FROM needed_entries WHERE needed_until > ?2)";
        let newest = ids::last_entry(sql)?;
        let old = std::mem::replace(&mut *self.trim_mark.lock(), newest);
        sql.execute("UPDATE totals SET last_pruned_entry = ?", [old])?;
        sql.execute(
            &format!(
                "DELETE FROM approvals WHERE entry <= ?1 AND state NOT IN ('open', 'approved')
                 AND {is_unneeded}"
            ),
            [old, clock::now()],
        )?;
        sql.execute(
            &format!(
                "DELETE FROM records WHERE id <= ?1 AND {is_unneeded}
                 AND id >> ?3 NOT IN (SELECT entry FROM approvals)"
            ),
            [ids::ids_of(old)[1], clock::now(), PLACE_BITS.into()],
        )?;
        runs::trim(sql)
    }
}

/// The WAL starts over only once all of it has been copied, so writes must pause for the last part.
fn restart_wal(write_connection: &mut WriteConnection) -> Result<(), SqliteError> {
    write_connection.sql.busy_timeout(Duration::from_millis(50))?;
    let restarted = wal_checkpoint(&write_connection.sql, "RESTART");
    write_connection.sql.busy_timeout(Duration::ZERO)?;
    restarted?;
    // The next commit syncs the new WAL's header. Committing a seal here spares a call that wait.
    let transaction = write_connection.begin()?;
    transaction.seal()?;
    transaction.commit()
}

/// What `PRAGMA wal_checkpoint` answers.
struct WalStatus {
    busy: bool,
    pages: i64,
    /// How many of the pages are in the database's file by now.
    copied: i64,
}

/// The mode `NOOP` copies nothing, and only gives the status.
fn wal_checkpoint(sql: &Connection, mode: &str) -> Result<WalStatus, SqliteError> {
    Ok(sql.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| {
        Ok(WalStatus { busy: row.get(0)?, pages: row.get(1)?, copied: row.get(2)? })
    })?)
}
