//! Running an audit over one snapshot of the store.

use rusqlite::Connection;

use super::error::SqliteError;
use super::ids::{BLOCK, LAST_ENTRY, entries_of, ids_of};
use super::summary::BlockSummary;
use super::{labels, prune};
use crate::store::model::audit::{Audit, AuditReport};
use crate::store::model::chain::HashedRecord;

pub fn is_signed(sql: &Connection) -> Result<bool, SqliteError> {
    Ok(sql.prepare("SELECT 1 FROM sessions WHERE key_id IS NOT NULL")?.exists([])?)
}

pub fn run(sql: &Connection, mut audit: Audit) -> Result<AuditReport, SqliteError> {
    let sql = &sql.unchecked_transaction()?;
    let damage: String = sql.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if damage != "ok" {
        return Err(SqliteError::Damaged(damage.replace('\n', " ")));
    }
    audit.begin(prune::select_checkpoints(sql, "1", [])?, prune::select_sessions(sql, "1")?);
    // Only the ids are sorted, in a temporary file if they are many.
    let mut order = sql.prepare("SELECT id FROM records ORDER BY session, seq")?;
    let mut load = sql.prepare(
        "SELECT session, seq, time, hash, outcome, tool, run_id, call_id, invocation, events
         FROM records WHERE id = ?",
    )?;
    for id in order.query_map([], |row| row.get(0))? {
        let id = id?;
        load.query_row([id], |row| {
            let bytes = |column| row.get_ref(column).ok()?.as_bytes().ok();
            let session = row.get(0)?;
            let seq = row.get(1)?;
            let time = row.get(2)?;
            let record =
                HashedRecord { id, session, seq, time, texts: [4, 5, 6, 7, 8, 9].map(bytes) };
            audit.check_record(&record, bytes(3).unwrap_or_default());
            Ok(())
        })?;
    }
    check_indexes(sql, &mut audit)?;
    Ok(audit.finish())
}

/// Checks the summaries and the labels. A false one would hide entries from filters just as
/// removing the entries would.
fn check_indexes(sql: &Connection, audit: &mut Audit) -> Result<(), SqliteError> {
    let unindexed = labels::first_unindexed(sql)?;
    let mut next = sql.prepare("SELECT min(id) / ?1 FROM records WHERE id >= ?1 * ?2")?;
    let mut from = 0;
    while from <= LAST_ENTRY / BLOCK
        && let Some(block) = next.query_row([ids_of(BLOCK)[0], from], |row| row.get(0))?
    {
        let (first, last) = entries_of(block).into_inner();
        if let Some(summary) = BlockSummary::load(sql, block)?
            && !summary.covers_its_block(sql)?
        {
            audit.problem(
                format!("the summary of entries {first} to {last} does not fit them"),
                None,
            );
        }
        if block < unindexed && !labels::are_complete(sql, block)? {
            audit.problem(format!("the labels of entries {first} to {last} do not fit them"), None);
        }
        from = block + 1;
    }
    Ok(())
}
