//! The reads that pruning plans from, and carrying out its plan.

use std::collections::HashSet;

use rusqlite::{Connection, Params, params};

use super::error::SqliteError;
use super::ids::{BLOCK, ids_of};
use super::liveness::Liveness;
use crate::store::model::chain::{Checkpoint, SessionChain};
use crate::store::model::change::{Applied, Refusal};
use crate::store::model::clock;
use crate::store::model::pruning::{ChainPosition, Checkpoints, PruningPlan};

/// The positions of an entry's records in their chains. `None` while a key or a conversation needs
/// the entry.
pub fn positions(sql: &Connection, entry: i64) -> Result<Option<Vec<ChainPosition>>, SqliteError> {
    let mut is_needed = sql
        .prepare_cached("SELECT 1 FROM needed_entries WHERE invocation = ? AND needed_until > ?")?;
    let mut find = sql.prepare_cached(
        "SELECT session, seq, hash, invocation FROM records WHERE id BETWEEN ? AND ?",
    )?;
    let mut rows = find.query(ids_of(entry))?;
    let mut positions = Vec::new();
    while let Some(row) = rows.next()? {
        if positions.is_empty()
            && is_needed.exists(params![row.get::<_, String>(3)?, clock::now()])?
        {
            return Ok(None);
        }
        positions.push(ChainPosition { session: row.get(0)?, seq: row.get(1)?, hash: row.get(2)? });
    }
    Ok(Some(positions))
}

pub fn checkpoints(sql: &Connection, sessions: &[i64]) -> Result<Checkpoints, SqliteError> {
    let mut checkpoints = Checkpoints { prunings: prunings(sql)?, found: Vec::new() };
    for session in sessions {
        checkpoints.found.extend(select_checkpoints(sql, "session = ?", [session])?);
    }
    Ok(checkpoints)
}

fn prunings(sql: &Connection) -> Result<i64, SqliteError> {
    Ok(sql.query_row("SELECT prunings FROM totals", [], |row| row.get(0))?)
}

pub fn select_checkpoints(
    sql: &Connection,
    condition: &str,
    with: impl Params,
) -> Result<Vec<Checkpoint>, SqliteError> {
    let mut find = sql.prepare_cached(&format!("SELECT * FROM checkpoints WHERE {condition}"))?;
    let found = find.query_map(with, |row| {
        Ok(Checkpoint {
            session: row.get("session")?,
            first: row.get("first")?,
            last: row.get("last")?,
            head: row.get("head")?,
            key_id: row.get("key_id")?,
            seal: row.get("seal")?,
        })
    })?;
    Ok(found.collect::<Result<_, _>>()?)
}

pub fn select_sessions(
    sql: &Connection,
    condition: &str,
) -> Result<Vec<SessionChain>, SqliteError> {
    let mut find = sql.prepare(&format!("SELECT * FROM sessions WHERE {condition}"))?;
    let found = find.query_map([], |row| {
        Ok(SessionChain {
            number: row.get("number")?,
            id: row.get("id")?,
            started: row.get("started")?,
            key_id: row.get("key_id")?,
            records: row.get("records")?,
            head: row.get("head")?,
            closed: row.get("closed")?,
            seal: row.get("seal")?,
        })
    })?;
    Ok(found.collect::<Result<_, _>>()?)
}

pub fn emptied_sessions(
    sql: &Connection,
    mut liveness: Liveness,
) -> Result<Vec<SessionChain>, SqliteError> {
    let pruned = "number IN (SELECT session FROM checkpoints WHERE first = 1 AND last >= records)";
    let mut sessions = select_sessions(sql, pruned)?;
    sessions.retain(|session| !liveness.is_alive(&session.id));
    // Only a search of the whole ledger tells whether a killed session wrote more after its last
    // seal.
    if sessions.iter().any(|session| !session.closed) {
        let mut find = sql.prepare("SELECT DISTINCT session FROM records")?;
        let in_use: HashSet<i64> =
            find.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        sessions.retain(|session| !in_use.contains(&session.number));
    }
    Ok(sessions)
}

pub fn carry_out(sql: &Connection, plan: &PruningPlan) -> Result<Applied, SqliteError> {
    if !still_fits(sql, plan)? {
        return Ok(Err(Refusal::Conflict));
    }
    for &entry in &plan.entries {
        sql.prepare_cached("DELETE FROM records WHERE id BETWEEN ? AND ?")?
            .execute(ids_of(entry))?;
        sql.prepare_cached("DELETE FROM approvals WHERE entry = ?")?.execute([entry])?;
    }
    if let (Some(lowest), Some(highest)) = (plan.entries.first(), plan.entries.last()) {
        sql.execute("UPDATE totals SET last_pruned_entry = max(last_pruned_entry, ?)", [highest])?;
        sql.execute(
            "DELETE FROM summaries WHERE block BETWEEN ?1 AND ?2 AND NOT EXISTS
             (SELECT 1 FROM records WHERE id >= block * ?3 AND id < (block + 1) * ?3)",
            [lowest / BLOCK, highest / BLOCK, ids_of(BLOCK)[0]],
        )?;
    }
    for session in &plan.sessions {
        sql.execute("DELETE FROM sessions WHERE number = ?", [session])?;
        sql.execute("DELETE FROM checkpoints WHERE session = ?", [session])?;
    }
    for Checkpoint { session, first, .. } in &plan.dropped {
        sql.prepare_cached("DELETE FROM checkpoints WHERE session = ? AND first = ?")?
            .execute([session, first])?;
    }
    for Checkpoint { session, first, last, head, key_id, seal } in &plan.added {
        sql.prepare_cached("REPLACE INTO checkpoints VALUES (?,?,?,?,?,?)")?
            .execute(params![session, first, last, head, key_id, seal])?;
    }
    sql.execute("UPDATE totals SET prunings = prunings + 1", [])?;
    Ok(Ok(()))
}

/// Whether the ledger is still as it was when the plan was made.
fn still_fits(sql: &Connection, plan: &PruningPlan) -> Result<bool, SqliteError> {
    let mut count = sql.prepare_cached("SELECT count(*) FROM records WHERE id BETWEEN ? AND ?")?;
    let mut records = 0;
    for &entry in &plan.entries {
        records += count.query_row(ids_of(entry), |row| row.get::<_, i64>(0))?;
    }
    Ok(records == plan.records && prunings(sql)? == plan.prunings)
}

/// An indexed block has a summary for as long as it has entries.
pub fn remove_labels_of_pruned_blocks(sql: &Connection) -> Result<(), SqliteError> {
    let remove = "DELETE FROM labels WHERE block NOT IN (SELECT block FROM summaries)";
    Ok(sql.execute(remove, []).map(drop)?)
}
