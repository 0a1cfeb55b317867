//! Chores that writes bring about: folding SQLite's log into the database, indexing the ledger, and
//! keeping a store in memory small. No timer starts them, so an idle sidecar never wakes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;

use super::connections::Connections;
use super::fault::Fault;
use super::journal::Journal;
use super::summary::Summary;
use super::{ids, labels, runs};
use crate::store::model::chain::PLACE_BITS;
use crate::store::model::clock;

const PAGE_BYTES: usize = 4096;

/// The log is folded once it has this many pages: 16 MiB.
const LOG_PAGES: i64 = 4096;

/// How many pages this process writes between two looks at the log, which others fill too.
const PAGES_PER_LOOK: usize = 256;

/// A store in memory keeps between one and two times this much of the latest events.
const MEMORY_BYTES: usize = 2 << 20;

type Turn = Arc<tokio::sync::Mutex<()>>;

pub struct Upkeep {
    connections: Arc<Connections>,
    /// Since the last look: pages on disk, bytes in memory.
    written: AtomicUsize,
    /// In memory, the newest entry when it was last trimmed.
    trim_mark: Mutex<i64>,
    /// Each is held by the thread that does that chore.
    folding: Turn,
    indexing: Turn,
    stopped: AtomicBool,
}

impl Upkeep {
    pub fn new(connections: Arc<Connections>) -> Self {
        Self {
            connections,
            written: AtomicUsize::new(0),
            trim_mark: Mutex::new(0),
            folding: Arc::default(),
            indexing: Arc::default(),
            stopped: AtomicBool::new(false),
        }
    }

    pub async fn finished(&self) {
        for chore in [&self.indexing, &self.folding] {
            drop(chore.lock().await);
        }
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub fn after_commit(self: &Arc<Self>, journal: &mut Journal, bytes: usize) {
        let began_block = std::mem::take(&mut journal.began_block);
        if self.connections.in_memory() {
            if self.has_written(bytes, MEMORY_BYTES) {
                self.report("trim the ledger", self.trim(&journal.sql));
            }
            return;
        }
        if self.has_written(1 + bytes / PAGE_BYTES, PAGES_PER_LOOK)
            && checkpoint(&journal.sql, "NOOP").is_ok_and(|log| log.pages >= LOG_PAGES)
        {
            self.start(&self.folding, "fold the store's log", Self::fold_log);
        }
        if began_block {
            self.start(&self.indexing, "index the ledger", Self::index);
        }
    }

    /// Whether `amount` brings what was written to `enough`; the count then starts again.
    fn has_written(&self, amount: usize, enough: usize) -> bool {
        let due = self.written.fetch_add(amount, Ordering::Relaxed) + amount >= enough;
        if due {
            self.written.store(0, Ordering::Relaxed);
        }
        due
    }

    /// Runs a chore on a thread of its own, unless it is running.
    fn start(
        self: &Arc<Self>,
        turn: &Turn,
        name: &'static str,
        chore: fn(&Self) -> Result<(), Fault>,
    ) {
        let Ok(turn) = Arc::clone(turn).try_lock_owned() else { return };
        let upkeep = Arc::clone(self);
        let thread = std::thread::Builder::new().spawn(move || {
            upkeep.report(name, chore(&upkeep));
            drop(upkeep);
            drop(turn);
        });
        if let Err(error) = thread {
            tracing::warn!("could not start a thread to {name}: {error}");
        }
    }

    fn report(&self, chore: &str, result: Result<(), Fault>) {
        if let Err(fault) = result {
            tracing::warn!("could not {chore}: {}", self.connections.explain(&fault));
        }
    }

    /// Gives each block its summary and its labels, but for the last two, whose calls may be running.
    fn index(&self) -> Result<(), Fault> {
        while !self.stopped.load(Ordering::Relaxed) {
            let next = self.connections.read_blocking(|sql| {
                let Some(block) = labels::next_block_to_index(sql)? else { return Ok(None) };
                Ok(Some((block, Summary::of(sql, block)?, labels::in_block(sql, block)?)))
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

    fn fold_log(&self) -> Result<(), Fault> {
        // Most of the work, while writes go on. It does no good while a reader lags far behind.
        let log = self.connections.read_blocking(|sql| checkpoint(sql, "PASSIVE"))?;
        if log.busy || log.pages < LOG_PAGES || log.pages - log.folded > LOG_PAGES / 2 {
            return Ok(());
        }
        // The log starts over only if all of it is folded, so writes must pause for the rest.
        let mut journal = self.connections.journal.lock();
        let mut finish = || {
            journal.sql.busy_timeout(Duration::from_millis(50))?;
            let folded = checkpoint(&journal.sql, "RESTART");
            journal.sql.busy_timeout(Duration::ZERO)?;
            folded?;
            // The next commit syncs the new log's header: let it be this one.
            let transaction = journal.begin()?;
            transaction.seal()?;
            transaction.commit()
        };
        match finish() {
            Err(Fault::Locked) => Ok(()),
            finished => finished,
        }
    }

    /// Short-lived processes never write enough to look at the log, but they all add to it.
    pub fn fold_log_at_close(&self) {
        if let Some(mut journal) = self.connections.journal.try_lock_for(Duration::from_millis(100))
            && journal.ensure_in_place().is_ok()
        {
            let _ = checkpoint(&journal.sql, "PASSIVE");
        }
    }

    /// Forgets the entries that were there at the last trim, but for those that are still needed.
    fn trim(&self, sql: &Connection) -> Result<(), Fault> {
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

struct Log {
    busy: bool,
    pages: i64,
    folded: i64,
}

fn checkpoint(sql: &Connection, mode: &str) -> Result<Log, Fault> {
    Ok(sql.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| {
        Ok(Log { busy: row.get(0)?, pages: row.get(1)?, folded: row.get(2)? })
    })?)
}
