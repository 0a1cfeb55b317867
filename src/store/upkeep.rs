//! Chores that writes bring about: folding SQLite's log into the database, summaries,
//! `retention`, and keeping a store in memory small. No timer starts them, so an idle sidecar
//! never wakes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::database::Database;
use super::error::Fault;
use super::journal::{self, Journal};
use super::{StateDir, clock};

const PAGE_BYTES: usize = 4096;

/// The log is folded once it has this many pages: 16 MiB.
const LOG_PAGES: i64 = 4096;

/// How many pages this process writes between two looks at the log, which others fill too.
const PAGES_PER_LOOK: usize = 256;

/// A store in memory keeps between one and two times this much of the latest events.
const MEMORY_BYTES: usize = 2 << 20;

pub struct Upkeep {
    retention: Option<Duration>,
    next_retention: Mutex<Instant>,
    /// Since the last look: pages on disk, bytes in memory.
    written: AtomicUsize,
    /// In memory, the newest entry when it was last trimmed.
    trim_mark: Mutex<i64>,
    /// Each is held by the thread that does that chore.
    folding: Arc<tokio::sync::Mutex<()>>,
    summarising: Arc<tokio::sync::Mutex<()>>,
    pruning: Arc<tokio::sync::Mutex<()>>,
}

impl Upkeep {
    pub fn new(retention: Option<Duration>) -> Self {
        Self {
            retention,
            next_retention: Mutex::new(Instant::now()),
            written: AtomicUsize::new(0),
            trim_mark: Mutex::new(0),
            folding: Arc::default(),
            summarising: Arc::default(),
            pruning: Arc::default(),
        }
    }

    pub async fn finished(&self) {
        for chore in [&self.pruning, &self.summarising, &self.folding] {
            drop(chore.lock().await);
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
}

impl Database {
    pub(super) fn after_commit(self: &Arc<Self>, journal: &mut Journal, bytes: usize) {
        if self.state == StateDir::Memory {
            if self.upkeep.has_written(bytes, MEMORY_BYTES) {
                report("trim the ledger", self.trim(&journal.sql));
            }
        } else if self.upkeep.has_written(1 + bytes / PAGE_BYTES, PAGES_PER_LOOK)
            && checkpoint(&journal.sql, "NOOP").is_ok_and(|log| log.pages >= LOG_PAGES)
        {
            self.start(&self.upkeep.folding, |database| {
                report("fold the store's log", database.fold_log());
            });
        }
        if std::mem::take(&mut journal.began_block) && self.state != StateDir::Memory {
            self.start(&self.upkeep.summarising, |database| {
                report("summarise the ledger", database.summarise());
            });
        }
        self.apply_retention_if_due();
    }

    /// Runs a chore on a thread of its own, unless it is running.
    fn start(self: &Arc<Self>, turn: &Arc<tokio::sync::Mutex<()>>, chore: fn(&Arc<Self>)) {
        let Ok(turn) = Arc::clone(turn).try_lock_owned() else { return };
        let database = Arc::clone(self);
        let thread = std::thread::Builder::new().spawn(move || {
            chore(&database);
            drop(database);
            drop(turn);
        });
        report("start a thread", thread.map(drop));
    }

    fn fold_log(self: &Arc<Self>) -> super::Result<()> {
        // Most of the work, while writes go on. It does no good while a reader lags far behind.
        let log = self.read_blocking(|sql| checkpoint(sql, "PASSIVE"))?;
        if log.busy || log.pages < LOG_PAGES || log.pages - log.folded > LOG_PAGES / 2 {
            return Ok(());
        }
        // The log starts over only if all of it is folded, so writes must pause for the rest.
        let mut journal = self.journal.lock();
        let mut finish = || {
            journal.sql.busy_timeout(Duration::from_millis(50))?;
            let folded = checkpoint(&journal.sql, "RESTART");
            journal.sql.busy_timeout(Duration::ZERO)?;
            folded?;
            // The next commit syncs the new log's header: let it be this one.
            let mut transaction = journal.begin()?;
            transaction.seal(false)?;
            transaction.commit()
        };
        match finish() {
            Ok(()) | Err(Fault::Locked) => Ok(()),
            Err(fault) => Err(fault.explain(&self.state)),
        }
    }

    /// Short-lived processes never write enough to look at the log, but they all add to it.
    pub(super) fn fold_log_at_close(&self) {
        if let Some(mut journal) = self.journal.try_lock_for(Duration::from_millis(100))
            && journal.ensure_in_place().is_ok()
        {
            let _ = checkpoint(&journal.sql, "PASSIVE");
        }
    }

    /// At the start, and then hourly while calls are made.
    pub(super) fn apply_retention_if_due(self: &Arc<Self>) {
        let Some(retention) = self.upkeep.retention else { return };
        let (now, mut next) = (Instant::now(), self.upkeep.next_retention.lock());
        if now < *next || self.state == StateDir::Memory {
            return;
        }
        *next = now + retention.clamp(Duration::from_secs(1), Duration::from_secs(3600));
        self.start(&self.upkeep.pruning, |database| {
            let age = database.upkeep.retention.map_or(i64::MAX, clock::micros);
            report("apply `retention`", database.prune_if_due(clock::now().saturating_sub(age)));
        });
    }

    /// Forgets the entries that were there at the last trim, but for those that are still needed.
    fn trim(&self, sql: &Connection) -> Result<(), String> {
        let is_unneeded =
            "invocation NOT IN (SELECT invocation FROM needed_entries WHERE needed_until > ?2)";
        let trim = || -> Result<(), Fault> {
            let newest = journal::last_entry(sql)?;
            let old = std::mem::replace(&mut *self.upkeep.trim_mark.lock(), newest);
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
                [journal::ids_of(old)[1], clock::now(), journal::PLACE_BITS.into()],
            )?;
            Ok(())
        };
        trim().map_err(|fault| fault.explain(&self.state).to_string())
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

fn report(chore: &str, result: Result<(), impl std::fmt::Display>) {
    if let Err(error) = result {
        tracing::warn!("could not {chore}: {error}");
    }
}
