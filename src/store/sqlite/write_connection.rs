//! The connection that writes, and its transactions, which append to the ledger and extend this
//! session's chain.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, params};

use super::error::SqliteError;
use super::identity::{StoreIdentity, WrittenRecord};
use super::ids::{BLOCK, ids_of, last_entry};
use super::{format, query, runs};
use crate::store::model::chain::{SessionChain, Signer};
use crate::store::model::clock;
use crate::store::model::record::{FollowUp, Record};

/// At least this many stopped calls are remembered, which spares a search of the ledger if their
/// tool returns late.
const STOPPED_CALLS: usize = 20_000;

/// The entry numbers of the calls that this process may still write about. Remembering them here
/// spares the ledger an index by invocation.
#[derive(Default)]
struct OpenEntries {
    /// Bounded by the calls in flight.
    running: HashMap<String, i64>,
    /// When this reaches `STOPPED_CALLS`, it replaces `stopped_earlier`.
    stopped: HashMap<String, i64>,
    stopped_earlier: HashMap<String, i64>,
}

impl OpenEntries {
    fn get(&self, invocation: &str) -> Option<i64> {
        let tables = [&self.running, &self.stopped, &self.stopped_earlier];
        tables.iter().find_map(|entries| entries.get(invocation)).copied()
    }

    fn release(&mut self, record: &Record, entry: Option<i64>) {
        if record.follow_up == FollowUp::More {
            return;
        }
        let entry = self.running.remove(&record.invocation).or(entry);
        if record.follow_up == FollowUp::MaybeLateResult
            && let Some(entry) = entry
        {
            if self.stopped.len() >= STOPPED_CALLS {
                self.stopped_earlier = std::mem::take(&mut self.stopped);
            }
            self.stopped.insert(record.invocation.clone(), entry);
        }
    }
}

/// The connection that writes, and what this process knows of the ledger's end.
pub struct WriteConnection {
    pub sql: Connection,
    identity: Arc<StoreIdentity>,
    /// When the database's file had last been written, as of the last check.
    modified: Option<SystemTime>,
    signer: Signer,
    session_id: String,
    /// This session's chain, as of the last commit. `None` until the process has written a record.
    session: Option<SessionChain>,
    entries: OpenEntries,
    /// Set when an entry begins a block, which means that an earlier block is ready to be indexed.
    pub began_block: bool,
}

impl WriteConnection {
    pub fn new(
        sql: Connection,
        identity: Arc<StoreIdentity>,
        signer: Signer,
        session_id: String,
    ) -> Self {
        Self {
            sql,
            identity,
            modified: None,
            signer,
            session_id,
            session: None,
            entries: OpenEntries::default(),
            began_block: false,
        }
    }

    /// Fails if the store is no longer the one that was opened.
    pub fn ensure_same_store(&mut self) -> Result<(), SqliteError> {
        self.check_files()?;
        self.identity.check_contents(&self.sql)
    }

    fn check_files(&mut self) -> Result<(), SqliteError> {
        let modified = self.identity.check_files()?;
        if self.modified != modified {
            self.modified = modified;
            // SQLite would go on reading its cached pages of a file that was overwritten.
            self.sql.execute_batch("PRAGMA shrink_memory")?;
        }
        Ok(())
    }

    /// Takes the write lock, or fails at once with [`SqliteError::Locked`].
    pub fn begin(&mut self) -> Result<Transaction<'_>, SqliteError> {
        self.check_files()?;
        self.sql.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let transaction = Transaction {
            sql: &self.sql,
            identity: &self.identity,
            last_written: None,
            signer: &self.signer,
            session_id: &self.session_id,
            session: self.session.clone(),
            committed_session: &mut self.session,
            entries: &mut self.entries,
            began_block: &mut self.began_block,
            new_entries: Vec::new(),
            last_entry: None,
            committed: false,
        };
        format::ensure_current(transaction.sql)?;
        transaction.identity.check_contents(transaction.sql)?;
        Ok(transaction)
    }

    /// Forgets a call's entry if `record` ends the call, whether or not the record could be
    /// written.
    pub fn release(&mut self, record: &Record, entry: Option<i64>) {
        self.entries.release(record, entry);
    }

    pub fn has_session(&self) -> bool {
        self.session.is_some()
    }
}

impl Drop for WriteConnection {
    /// Closing a connection checkpoints the WAL and removes it by its path. If the store was
    /// replaced, that path is the new store's WAL, so both are turned off.
    fn drop(&mut self) {
        if self.ensure_same_store().is_err() {
            let _ = self.sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}

/// A write transaction. Dropping it without a commit rolls back both the database and what the
/// connection remembers.
pub struct Transaction<'a> {
    pub sql: &'a Connection,
    signer: &'a Signer,
    pub session_id: &'a str,
    /// The chain with this transaction's records. The commit copies it to `committed_session`.
    session: Option<SessionChain>,
    identity: &'a StoreIdentity,
    last_written: Option<WrittenRecord>,
    committed_session: &'a mut Option<SessionChain>,
    entries: &'a mut OpenEntries,
    began_block: &'a mut bool,
    new_entries: Vec<String>,
    last_entry: Option<i64>,
    committed: bool,
}

impl Transaction<'_> {
    /// Adds a record to its call's entry, or begins an entry. Gives the entry's number.
    pub fn append(&mut self, record: &Record) -> Result<i64, SqliteError> {
        let known = match self.entries.get(&record.invocation) {
            None if !record.opens_entry() => self.find_entry(&record.invocation)?,
            known => known,
        };
        if let Some(used) = &record.run_tool {
            runs::add(self.sql, used, record.time)?;
        }
        self.append_to(known, record)
    }

    /// Adds a record to the `known` entry. Begins a new entry if none is known, or if that entry
    /// has been pruned.
    fn append_to(&mut self, known: Option<i64>, record: &Record) -> Result<i64, SqliteError> {
        if let Some(entry) = known
            && let Some(last) = self.last_record(entry)?
        {
            // A full entry fails on its primary key, and does not spill into the next one.
            self.insert(ids_of(entry)[1].min(last + 1), record)?;
            return Ok(entry);
        }
        let entry = self.next_entry()?;
        self.new_entries.push(record.invocation.clone());
        self.entries.running.insert(record.invocation.clone(), entry);
        self.insert(ids_of(entry)[0], record)?;
        *self.began_block |= entry % BLOCK == 0;
        Ok(entry)
    }

    fn last_record(&self, entry: i64) -> Result<Option<i64>, SqliteError> {
        let mut find =
            self.sql.prepare_cached("SELECT max(id) FROM records WHERE id BETWEEN ? AND ?")?;
        Ok(find.query_row(ids_of(entry), |row| row.get(0))?)
    }

    /// Searches for the entry of a call that another process deferred, or that this process has
    /// forgotten.
    fn find_entry(&self, invocation: &str) -> Result<Option<i64>, SqliteError> {
        let mut find =
            self.sql.prepare_cached("SELECT entry FROM approvals WHERE invocation = ?")?;
        match find.query_row([invocation], |row| row.get(0)).optional()? {
            None => query::find(self.sql, invocation),
            deferred => Ok(deferred),
        }
    }

    fn next_entry(&mut self) -> Result<i64, SqliteError> {
        let last = match self.last_entry {
            Some(last) => last,
            None => last_entry(self.sql)?,
        };
        self.last_entry = Some(last + 1);
        Ok(last + 1)
    }

    fn insert(&mut self, id: i64, record: &Record) -> Result<(), SqliteError> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.start_session()?,
        };
        let session = self.session.insert(session);
        let Record { invocation, time, outcome, tool, run_id, call_id, events, .. } = record;
        let hash = session.extend(id, record, self.signer);
        let number = session.number;
        let seq = session.records;
        self.sql.prepare_cached("INSERT INTO records VALUES (?,?,?,?,?,?,?,?,?,?,?)")?.execute(
            params![
                id, number, seq, time, outcome, tool, run_id, call_id, invocation, hash, events
            ],
        )?;
        self.last_written = Some(WrittenRecord { id, session: number, seq, hash });
        // A record that comes after the closing seal is sealed too, or it would look forged.
        if session.closed { self.seal() } else { Ok(()) }
    }

    fn start_session(&self) -> Result<SessionChain, SqliteError> {
        let number = self.sql.query_row(
            "SELECT 1 + max((SELECT ifnull(max(number), 0) FROM sessions),
                            (SELECT ifnull(max(last), 0) FROM checkpoints WHERE session = 0))",
            [],
            |row| row.get(0),
        )?;
        let session = SessionChain::begin(number, self.session_id, clock::now(), self.signer);
        self.save(&session)?;
        Ok(session)
    }

    pub fn seal(&self) -> Result<(), SqliteError> {
        let Some(session) = &self.session else { return Ok(()) };
        self.save(&session.sealed(self.signer))
    }

    /// Seals the chain as one that has ended in order.
    pub fn close_session(&mut self) -> Result<(), SqliteError> {
        if let Some(session) = &mut self.session {
            session.closed = true;
        }
        self.seal()
    }

    fn save(&self, session: &SessionChain) -> Result<(), SqliteError> {
        let SessionChain { number, id, started, key_id, records, head, closed, seal } = session;
        self.sql
            .prepare_cached("REPLACE INTO sessions VALUES (?,?,?,?,?,?,?,?)")?
            .execute(params![number, id, started, key_id, records, head, closed, seal])?;
        Ok(())
    }

    pub fn commit(mut self) -> Result<(), SqliteError> {
        self.sql.prepare_cached("COMMIT")?.execute([])?;
        *self.committed_session = self.session.take();
        self.committed = true;
        if let Some(record) = self.last_written {
            self.identity.note_committed(record);
        }
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.committed {
            return;
        }
        // After some errors SQLite has rolled back already, and then this statement fails.
        let _ = self.sql.execute_batch("ROLLBACK");
        for invocation in &self.new_entries {
            self.entries.running.remove(invocation);
        }
    }
}
