//! Removing old entries, and leaving checkpoints that keep each chain whole.

use std::collections::HashSet;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::chain::{Checkpoint, KEY_VARIABLE, Session};
use super::clock::{self, Micros};
use super::database::Database;
use super::error::Fault;
use super::journal::{Transaction, ids_of};
use super::query::Reader;
use super::summary::BLOCK;
use super::{Filter, Order, Result, Store, StoreError, Story, conversations, liveness};
use crate::protocol::Time;

/// Entries to a transaction: few enough that calls wait only a few milliseconds.
const CHUNK: usize = 500;

#[derive(Debug, Default, Serialize)]
pub struct Pruned {
    pub removed: u64,
    /// Entries that began before the cut-off, and are under way, needed or changed since.
    pub kept: u64,
}

impl Store {
    /// Removes the entries in which nothing has happened since `before`, and nothing will.
    pub async fn prune(&self, before: Time, dry_run: bool) -> Result<Pruned> {
        let before = before.0.as_microsecond();
        self.database().off_thread(move |database| database.prune(before, dry_run)).await
    }

    /// Whether the ledger is signed, and this process has no key to sign with.
    pub async fn lacks_key(&self) -> Result<bool> {
        self.database().off_thread(Database::lacks_key).await
    }

    /// Gives free pages back to the file system. Writers wait until it is done.
    pub async fn compact(&self) -> Result<()> {
        let compact = "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        self.database().read(|sql| Ok(sql.execute_batch(compact)?)).await
    }
}

impl Database {
    /// Spares the search through a ledger whose oldest records are all young enough.
    pub(super) fn prune_if_due(self: &Arc<Self>, before: Micros) -> Result<()> {
        let due = self.read_blocking(|sql| {
            let oldest = "SELECT 1 FROM (SELECT time FROM records LIMIT 1000) WHERE time < ?";
            Ok(sql.prepare(oldest)?.exists([before])?)
        })?;
        if due { self.prune(before, false).map(drop) } else { Ok(()) }
    }

    fn lacks_key(self: &Arc<Self>) -> Result<bool> {
        let signed = |sql: &Connection| {
            Ok(sql.prepare("SELECT 1 FROM sessions WHERE key_id IS NOT NULL")?.exists([])?)
        };
        Ok(self.signer.key_id().is_none() && self.read_blocking(signed)?)
    }

    fn prune(self: &Arc<Self>, before: Micros, dry_run: bool) -> Result<Pruned> {
        if !dry_run && self.lacks_key()? {
            return Err(StoreError::failed(format!(
                "This ledger is signed, so its checkpoints must be too. Set {KEY_VARIABLE} to \
                 prune it."
            )));
        }
        let cutoff = clock::time(before);
        let filter = Filter { before: Some(cutoff), ..Filter::default() };
        let is_old = |story: &&Story| {
            !story.is_under_way() && story.steps.iter().all(|step| step.at < cutoff)
        };
        let (mut pruned, mut next) = (Pruned::default(), Some(0));
        while next.is_some() && !self.is_stopped() {
            let page = self.read_blocking(|sql| {
                Reader::new(sql, &self.state).page(&filter, Order::OldestFirst, next, CHUNK)
            })?;
            let old =
                self.read_blocking(|sql| unneeded(sql, page.stories.iter().filter(is_old)))?;
            let removed = if dry_run || old.is_empty() {
                old.len() as u64
            } else {
                self.write_blocking(move |transaction| remove_entries(transaction, &old))?
            };
            pruned.removed += removed;
            pruned.kept += page.stories.len() as u64 - removed;
            next = page.next;
        }
        if !dry_run && !self.is_stopped() {
            self.remove_idle_conversations(before)?;
            let emptied = self.read_blocking(|sql| self.emptied_sessions(sql))?;
            for sessions in emptied.chunks(CHUNK).map(<[_]>::to_vec) {
                self.write_blocking(move |transaction| remove_sessions(transaction, &sessions))?;
            }
            self.write_blocking(|transaction| {
                let expired = "DELETE FROM cache WHERE expires_at <= ?";
                Ok(transaction.sql.execute(expired, [clock::now()])?)
            })?;
        }
        Ok(pruned)
    }

    fn remove_idle_conversations(self: &Arc<Self>, before: Micros) -> Result<()> {
        loop {
            let state = self.state.clone();
            let remove = move |transaction: &mut Transaction| {
                conversations::remove_oldest_idle(transaction.sql, &state, before)
            };
            if !self.write_blocking(remove)? || self.is_stopped() {
                return Ok(());
            }
        }
    }

    /// Dead sessions whose whole chain is one sound checkpoint. Any other stays, as evidence.
    fn emptied_sessions(&self, sql: &Connection) -> Result<Vec<i64>, Fault> {
        let mut find = sql.prepare(&format!(
            "{} WHERE number IN (SELECT session FROM checkpoints WHERE first = 1)",
            Session::SELECT
        ))?;
        let sessions: Vec<_> = find.query_map([], Session::with_seal)?.collect::<Result<_, _>>()?;
        let (mut emptied, mut killed) = (Vec::new(), false);
        for (session, seal) in sessions {
            let checkpoints = checkpoints_of(sql, session.number)?;
            let [whole] = &checkpoints[..] else { continue };
            let sound = self
                .signer
                .matching(session.key_id.as_deref())
                .is_none_or(|signer| seal == session.seal(&signer));
            if sound
                && whole.last >= session.records
                && whole.key_id.as_deref() == self.signer.key_id()
                && whole.seal == whole.expected_seal(&self.signer)
                && !liveness::is_alive(&self.state, &session.id)
            {
                killed |= !session.closed;
                emptied.push(session.number);
            }
        }
        // Only a search tells whether a killed session wrote more after its last seal.
        if killed {
            let mut find = sql.prepare("SELECT DISTINCT session FROM records")?;
            let in_use: HashSet<i64> =
                find.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
            emptied.retain(|number| !in_use.contains(number));
        }
        Ok(emptied)
    }
}

/// The number and the last record of each entry that neither `once` nor a conversation still needs.
fn unneeded<'a>(
    sql: &Connection,
    stories: impl Iterator<Item = &'a Story>,
) -> Result<Vec<(i64, i64)>, Fault> {
    let mut is_needed = sql
        .prepare_cached("SELECT 1 FROM needed_entries WHERE invocation = ? AND needed_until > ?")?;
    let mut entries = Vec::new();
    for story in stories {
        if !is_needed.exists(params![story.entry.invocation_id, clock::now()])? {
            entries.push((story.number, story.last_record));
        }
    }
    Ok(entries)
}

fn checkpoints_of(sql: &Connection, session: i64) -> Result<Vec<Checkpoint>, Fault> {
    let mut find = sql.prepare_cached(&format!("{} WHERE session = ?", Checkpoint::SELECT))?;
    Ok(find.query_map([session], Checkpoint::from_row)?.collect::<Result<_, _>>()?)
}

/// Takes each entry's number and last record, and spares an entry that has grown since.
fn remove_entries(transaction: &Transaction, entries: &[(i64, i64)]) -> Result<u64, Fault> {
    let sql = transaction.sql;
    let mut links_of = sql.prepare_cached(
        "SELECT id, session, seq, hash FROM records WHERE id BETWEEN ? AND ? ORDER BY id",
    )?;
    let (mut links, mut removed, mut highest) = (Vec::new(), 0, 0);
    for &(number, last_record) in entries {
        let found: Vec<(i64, Place)> = links_of
            .query_map(ids_of(number), |row| {
                Ok((row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?)))
            })?
            .collect::<Result<_, _>>()?;
        if found.last().is_none_or(|(id, _)| *id != last_record) {
            continue;
        }
        links.extend(found.into_iter().map(|(_, place)| place));
        sql.prepare_cached("DELETE FROM records WHERE id BETWEEN ? AND ?")?
            .execute(ids_of(number))?;
        sql.prepare_cached("DELETE FROM approvals WHERE entry = ?")?.execute([number])?;
        (removed, highest) = (removed + 1, number.max(highest));
    }
    sql.execute("UPDATE totals SET last_pruned_entry = max(last_pruned_entry, ?)", [highest])?;
    let lowest = entries.first().map_or(0, |(number, _)| *number);
    sql.execute(
        "DELETE FROM summaries WHERE block BETWEEN ?1 AND ?2 AND NOT EXISTS
         (SELECT 1 FROM records WHERE id >= block * ?3 AND id < (block + 1) * ?3)",
        [lowest / BLOCK, highest / BLOCK, ids_of(BLOCK)[0]],
    )?;
    leave_checkpoints(transaction, links)?;
    Ok(removed)
}

fn remove_sessions(transaction: &Transaction, numbers: &[i64]) -> Result<(), Fault> {
    let mut places = Vec::new();
    for &number in numbers {
        if transaction.sql.execute("DELETE FROM sessions WHERE number = ?", [number])? > 0 {
            transaction.sql.execute("DELETE FROM checkpoints WHERE session = ?", [number])?;
            places.push((Checkpoint::OF_SESSIONS, number, Vec::new()));
        }
    }
    leave_checkpoints(transaction, places)
}

/// A session, a place in its chain, and the hash there.
type Place = (i64, i64, Vec<u8>);

fn leave_checkpoints(transaction: &Transaction, mut places: Vec<Place>) -> Result<(), Fault> {
    places.sort_unstable();
    for stretch in places.chunk_by(|a, b| a.0 == b.0 && a.1.checked_add(1) == Some(b.1)) {
        let ((session, first, _), (_, last, head)) = (&stretch[0], &stretch[stretch.len() - 1]);
        let mut new = Checkpoint {
            session: *session,
            first: *first,
            last: *last,
            head: head.clone(),
            key_id: transaction.signer.key_id().map(str::to_owned),
            seal: Vec::new(),
        };
        if let Some(earlier) = take_neighbour(transaction, *session, "last + 1", new.first)? {
            new.first = earlier.first;
        }
        if let Some(later) = take_neighbour(transaction, *session, "first - 1", new.last)? {
            (new.last, new.head) = (later.last, later.head);
        }
        let seal = new.expected_seal(transaction.signer);
        transaction
            .sql
            .prepare_cached("REPLACE INTO checkpoints VALUES (?,?,?,?,?,?)")?
            .execute(params![new.session, new.first, new.last, new.head, new.key_id, seal])?;
    }
    Ok(())
}

/// Removes an adjoining checkpoint so that it can be merged, but only one that this process would
/// have sealed alike: merging must not put a good seal on a forgery.
fn take_neighbour(
    transaction: &Transaction,
    session: i64,
    edge: &str,
    at: i64,
) -> Result<Option<Checkpoint>, Fault> {
    let Transaction { sql, signer, .. } = transaction;
    let found = sql
        .prepare_cached(&format!("{} WHERE session = ? AND {edge} = ?", Checkpoint::SELECT))?
        .query_row([session, at], Checkpoint::from_row)
        .optional()?
        .filter(|found| found.seal == found.expected_seal(signer));
    if let Some(found) = &found {
        sql.prepare_cached("DELETE FROM checkpoints WHERE session = ? AND first = ?")?
            .execute([session, found.first])?;
    }
    Ok(found)
}
