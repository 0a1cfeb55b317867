//! Appending to the ledger: a transaction, this session's chain, and the entry of each call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, params};

use super::anchor::{Anchor, WrittenRecord};
use super::fault::Fault;
use super::ids::{BLOCK, ids_of, last_entry};
use super::{format, query, runs};
use crate::store::model::chain::{Session, Signer};
use crate::store::model::clock;
use crate::store::model::record::{FollowUp, Record};

/// How many stopped calls are remembered at least, to spare a search if their tool returns.
const STOPPED_CALLS: usize = 20_000;

/// The entries that this process may still add to. It spares the ledger an index.
#[derive(Default)]
struct OpenEntries {
    /// Bounded by the calls in flight.
    running: HashMap<String, i64>,
    /// The newer and the older half.
    stopped: [HashMap<String, i64>; 2],
}

impl OpenEntries {
    fn get(&self, invocation: &str) -> Option<i64> {
        let [newer, older] = &self.stopped;
        [&self.running, newer, older].iter().find_map(|entries| entries.get(invocation)).copied()
    }

    fn release(&mut self, record: &Record, entry: Option<i64>) {
        if record.follow_up == FollowUp::More {
            return;
        }
        let entry = self.running.remove(&record.invocation).or(entry);
        if let (FollowUp::MaybeLateResult, Some(entry)) = (record.follow_up, entry) {
            if self.stopped[0].len() >= STOPPED_CALLS {
                self.stopped.swap(0, 1);
                self.stopped[0].clear();
            }
            self.stopped[0].insert(record.invocation.clone(), entry);
        }
    }
}

/// The connection that writes, and what this process knows of the ledger's end.
pub struct Journal {
    pub sql: Connection,
    anchor: Arc<Anchor>,
    /// When the database's file had last been written, as of the last check.
    modified: Option<SystemTime>,
    signer: Signer,
    session_id: String,
    /// As of the last commit. A process that records nothing has none.
    session: Option<Session>,
    entries: OpenEntries,
    /// Set when an entry begins a block, so that an earlier one is ready for its summary.
    pub began_block: bool,
}

impl Journal {
    pub fn new(sql: Connection, anchor: Arc<Anchor>, signer: Signer, session_id: String) -> Self {
        Self {
            sql,
            anchor,
            modified: None,
            signer,
            session_id,
            session: None,
            entries: OpenEntries::default(),
            began_block: false,
        }
    }

    /// Fails if the store is no longer the one that was opened.
    pub fn ensure_in_place(&mut self) -> Result<(), Fault> {
        self.check_files()?;
        self.anchor.check_contents(&self.sql)
    }

    fn check_files(&mut self) -> Result<(), Fault> {
        let modified = self.anchor.check_files()?;
        if std::mem::replace(&mut self.modified, modified) != modified {
            // SQLite would go on reading its cached pages of a file that was overwritten.
            self.sql.execute_batch("PRAGMA shrink_memory")?;
        }
        Ok(())
    }

    /// Takes the write lock, or fails at once with [`Fault::Locked`].
    pub fn begin(&mut self) -> Result<Transaction<'_>, Fault> {
        self.check_files()?;
        self.sql.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let transaction = Transaction {
            sql: &self.sql,
            anchor: &self.anchor,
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
        transaction.anchor.check_contents(transaction.sql)?;
        Ok(transaction)
    }

    /// Lets go of a call that this record ends, whether or not it could be written.
    pub fn release(&mut self, record: &Record, entry: Option<i64>) {
        self.entries.release(record, entry);
    }

    pub fn has_session(&self) -> bool {
        self.session.is_some()
    }
}

impl Drop for Journal {
    /// Closing folds the log and removes it by its path, where another store's may be by now.
    fn drop(&mut self) {
        if self.ensure_in_place().is_err() {
            let _ = self.sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}

/// Rolls back when dropped, in the database and in what the journal remembers.
pub struct Transaction<'a> {
    pub sql: &'a Connection,
    signer: &'a Signer,
    pub session_id: &'a str,
    session: Option<Session>,
    anchor: &'a Anchor,
    last_written: Option<WrittenRecord>,
    committed_session: &'a mut Option<Session>,
    entries: &'a mut OpenEntries,
    began_block: &'a mut bool,
    new_entries: Vec<String>,
    last_entry: Option<i64>,
    committed: bool,
}

impl Transaction<'_> {
    /// Adds a record to its call's entry, or begins one. Gives the entry's number.
    pub fn append(&mut self, record: &Record) -> Result<i64, Fault> {
        let known = match self.entries.get(&record.invocation) {
            None if !record.opens_entry() => self.find_entry(&record.invocation)?,
            known => known,
        };
        if let Some(used) = &record.run_tool {
            runs::add(self.sql, used, record.time)?;
        }
        self.append_to(known, record)
    }

    /// Begins a new entry also if the known one has been pruned.
    fn append_to(&mut self, known: Option<i64>, record: &Record) -> Result<i64, Fault> {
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

    fn last_record(&self, entry: i64) -> Result<Option<i64>, Fault> {
        let mut find =
            self.sql.prepare_cached("SELECT max(id) FROM records WHERE id BETWEEN ? AND ?")?;
        Ok(find.query_row(ids_of(entry), |row| row.get(0))?)
    }

    /// For a call that another process deferred, or that this one has let go of.
    fn find_entry(&self, invocation: &str) -> Result<Option<i64>, Fault> {
        let mut find =
            self.sql.prepare_cached("SELECT entry FROM approvals WHERE invocation = ?")?;
        match find.query_row([invocation], |row| row.get(0)).optional()? {
            None => query::find(self.sql, invocation),
            deferred => Ok(deferred),
        }
    }

    fn next_entry(&mut self) -> Result<i64, Fault> {
        let last = match self.last_entry {
            Some(last) => last,
            None => last_entry(self.sql)?,
        };
        Ok(*self.last_entry.insert(last + 1))
    }

    fn insert(&mut self, id: i64, record: &Record) -> Result<(), Fault> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.start_session()?,
        };
        let session = self.session.insert(session);
        let Record { invocation, time, outcome, tool, run_id, call_id, events, .. } = record;
        let hash = session.extend(id, record, self.signer);
        let (number, seq) = (session.number, session.records);
        self.sql.prepare_cached("INSERT INTO records VALUES (?,?,?,?,?,?,?,?,?,?,?)")?.execute(
            params![
                id, number, seq, time, outcome, tool, run_id, call_id, invocation, hash, events
            ],
        )?;
        self.last_written = Some(WrittenRecord { id, session: number, seq, hash });
        // A record after the closing seal must not look like one that was forged.
        if session.closed { self.seal() } else { Ok(()) }
    }

    fn start_session(&self) -> Result<Session, Fault> {
        let number = self.sql.query_row(
            "SELECT 1 + max((SELECT ifnull(max(number), 0) FROM sessions),
                            (SELECT ifnull(max(last), 0) FROM checkpoints WHERE session = 0))",
            [],
            |row| row.get(0),
        )?;
        let session = Session::begin(number, self.session_id, clock::now(), self.signer);
        self.save(&session)?;
        Ok(session)
    }

    pub fn seal(&self) -> Result<(), Fault> {
        self.session.as_ref().map_or(Ok(()), |session| self.save(&session.sealed(self.signer)))
    }

    /// Seals the chain as one that has ended in order.
    pub fn close_session(&mut self) -> Result<(), Fault> {
        if let Some(session) = &mut self.session {
            session.closed = true;
        }
        self.seal()
    }

    fn save(&self, session: &Session) -> Result<(), Fault> {
        let Session { number, id, started, key_id, records, head, closed, seal } = session;
        self.sql
            .prepare_cached("REPLACE INTO sessions VALUES (?,?,?,?,?,?,?,?)")?
            .execute(params![number, id, started, key_id, records, head, closed, seal])?;
        Ok(())
    }

    pub fn commit(mut self) -> Result<(), Fault> {
        self.sql.prepare_cached("COMMIT")?.execute([])?;
        *self.committed_session = self.session.take();
        self.committed = true;
        if let Some(record) = self.last_written {
            self.anchor.committed(record);
        }
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.committed {
            return;
        }
        // After some errors SQLite has rolled back already, and then this one fails.
        let _ = self.sql.execute_batch("ROLLBACK");
        for invocation in &self.new_entries {
            self.entries.running.remove(invocation);
        }
    }
}
