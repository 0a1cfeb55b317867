//! The tables of approval requests and of decisions. Triggers fill the table of decisions.

use std::collections::HashSet;

use rusqlite::{Connection, Params, Row, params};

use super::error::SqliteError;
use super::liveness::Liveness;
use crate::store::model::approval::{
    ApprovalRow, ApprovalSelection, DecisionRow, FoundApproval, OpenCount,
};
use crate::store::model::change::{Applied, Refusal, StateAndAnswer};
use crate::store::model::clock::{self, Micros};

const LIVE: &str = "state IN ('open', 'approved')";
const OPEN_TO_OTHERS: &str = "state = 'open' AND mode != 'wait'";

/// Checks that a request may be added. [`insert`] adds it later, once its entry has a number.
pub fn admit(sql: &Connection, row: &ApprovalRow, most_live: i64) -> Result<Applied, SqliteError> {
    let equal = format!("SELECT 1 FROM approvals WHERE fingerprint = ? AND {LIVE}");
    if sql.prepare_cached(&equal)?.exists([&row.fingerprint])? {
        return Ok(Err(Refusal::Conflict));
    }
    let mut count = sql.prepare_cached(&format!("SELECT count(*) FROM approvals WHERE {LIVE}"))?;
    let live: i64 = count.query_row([], |row| row.get(0))?;
    Ok(if live < most_live { Ok(()) } else { Err(Refusal::Full) })
}

pub fn insert(sql: &Connection, entry: i64, row: &ApprovalRow) -> Result<(), SqliteError> {
    sql.prepare_cached("INSERT INTO approvals VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,NULL)")?
        .execute(params![
            entry,
            row.id,
            row.invocation,
            row.session_id,
            row.keyed,
            row.mode,
            row.state,
            row.requested_at,
            row.expires_at,
            row.fingerprint,
            row.definition,
            row.reason,
            row.answer,
            row.call,
            row.guards,
        ])?;
    Ok(())
}

/// Changes a request that is as `from` says, and that expires later than `expires_after`.
pub fn set(
    sql: &Connection,
    id: &str,
    from: &StateAndAnswer,
    to: &StateAndAnswer,
    expires_after: Micros,
) -> Result<Applied, SqliteError> {
    let now = clock::now();
    let mut update = sql.prepare_cached(
        "UPDATE approvals SET state = ?1, answer = ?2,
             closed_at = iif(?1 = 'open', NULL, ifnull(closed_at, min(?7, expires_at)))
         WHERE id = ?3 AND state = ?4 AND answer IS ?5 AND expires_at > ?6",
    )?;
    let changed = update.execute(params![
        to.state,
        to.answer,
        id,
        from.state,
        from.answer,
        expires_after,
        now
    ])?;
    Ok(if changed > 0 { Ok(()) } else { Err(Refusal::Conflict) })
}

pub fn find(
    sql: &Connection,
    selection: &ApprovalSelection,
    mut liveness: Liveness,
) -> Result<Vec<FoundApproval>, SqliteError> {
    let rows = match selection {
        ApprovalSelection::Id(id) => select(sql, "id = ?", [id])?,
        ApprovalSelection::LiveWithFingerprint(fingerprint) => {
            select(sql, &format!("fingerprint = ? AND {LIVE}"), [fingerprint])?
        }
        ApprovalSelection::LiveAfter { entry, limit } => {
            // The inner query sorts only row ids, and so reads no arguments of requests beyond this
            // page.
            let condition = format!(
                "rowid IN (SELECT rowid FROM approvals INDEXED BY approvals_live
                           WHERE {LIVE} AND entry > ? ORDER BY entry LIMIT ?)"
            );
            let mut rows = select(sql, &condition, params![entry, limit])?;
            rows.sort_by_key(|row| row.entry);
            rows
        }
        ApprovalSelection::OpenBefore { entry, limit } => {
            let newest = format!("{OPEN_TO_OTHERS} AND entry < ? ORDER BY entry DESC LIMIT ?");
            select(sql, &newest, params![entry, limit])?
        }
        ApprovalSelection::ClosedBefore { place: (time, entry), limit } => {
            let latest = "closed_at IS NOT NULL AND (closed_at, entry) < (?, ?)
                          ORDER BY closed_at DESC, entry DESC LIMIT ?";
            select(sql, latest, params![time, entry, limit])?
        }
        ApprovalSelection::Lapsed { now, limit } => lapsed(sql, *now, *limit, &mut liveness)?,
    };
    let with_asker = |row: ApprovalRow| {
        let asker_is_dead = is_held_by_dead_session(&row.mode, &row.session_id, &mut liveness);
        FoundApproval { row, asker_is_dead }
    };
    Ok(rows.into_iter().map(with_asker).collect())
}

fn is_held_by_dead_session(mode: &str, session_id: &str, liveness: &mut Liveness) -> bool {
    mode != "defer" && !liveness.is_alive(session_id)
}

/// Finds lapsed requests by a few small columns, and reads the whole rows only of those.
fn lapsed(
    sql: &Connection,
    now: Micros,
    limit: u32,
    liveness: &mut Liveness,
) -> Result<Vec<ApprovalRow>, SqliteError> {
    let mut find = sql.prepare_cached(&format!(
        "SELECT id, mode, expires_at, session_id FROM approvals WHERE {LIVE}"
    ))?;
    let mut rows = find.query([])?;
    let mut found = Vec::new();
    while found.len() < limit as usize
        && let Some(row) = rows.next()?
    {
        let (id, mode, expires_at, session_id): (String, String, Micros, String) =
            row.try_into()?;
        if expires_at <= now || is_held_by_dead_session(&mode, &session_id, liveness) {
            found.extend(select(sql, "id = ?", [id])?);
        }
    }
    Ok(found)
}

fn select(
    sql: &Connection,
    condition: &str,
    with: impl Params,
) -> Result<Vec<ApprovalRow>, SqliteError> {
    let mut find = sql.prepare_cached(&format!("SELECT * FROM approvals WHERE {condition}"))?;
    Ok(find.query_map(with, from_row)?.collect::<Result<_, _>>()?)
}

fn from_row(row: &Row) -> rusqlite::Result<ApprovalRow> {
    Ok(ApprovalRow {
        entry: row.get("entry")?,
        id: row.get("id")?,
        invocation: row.get("invocation")?,
        session_id: row.get("session_id")?,
        keyed: row.get("keyed")?,
        mode: row.get("mode")?,
        state: row.get("state")?,
        requested_at: row.get("requested_at")?,
        expires_at: row.get("expires_at")?,
        fingerprint: row.get("fingerprint")?,
        definition: row.get("definition")?,
        reason: row.get("reason")?,
        answer: row.get("answer")?,
        call: row.get("call")?,
        guards: row.get("guards")?,
        // A store that is opened only for reading is not migrated, and format 1 has no such column.
        closed_at: row.get("closed_at").unwrap_or_default(),
    })
}

pub fn ids(sql: &Connection, part: &str, limit: u32) -> Result<Vec<String>, SqliteError> {
    let mut find = sql.prepare(&format!(
        "SELECT id FROM approvals
         WHERE substr(id, 1, length(?1)) = ?1 OR substr(id, -length(?1)) = ?1
         ORDER BY {LIVE} DESC, entry DESC LIMIT ?2"
    ))?;
    Ok(find.query_map(params![part, limit], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub fn open_in_session(sql: &Connection, session_id: &str) -> Result<HashSet<String>, SqliteError> {
    let mut find = sql.prepare_cached(&format!(
        "SELECT id FROM approvals INDEXED BY approvals_live
         WHERE {LIVE} AND state = 'open' AND session_id = ?"
    ))?;
    Ok(find.query_map([session_id], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub fn open_count(sql: &Connection) -> Result<OpenCount, SqliteError> {
    let mut count = sql.prepare_cached(&format!(
        "SELECT count(*), ifnull(sum(entry), 0) FROM approvals WHERE {OPEN_TO_OTHERS}"
    ))?;
    Ok(count.query_row([], |row| Ok(OpenCount { requests: row.get(0)?, checksum: row.get(1)? }))?)
}

pub fn next_expiry(sql: &Connection) -> Result<Option<Micros>, SqliteError> {
    let next = format!(
        "SELECT min(expires_at) FROM approvals INDEXED BY approvals_live
         WHERE {LIVE} AND mode = 'defer'"
    );
    Ok(sql.query_row(&next, [], |row| row.get(0))?)
}

pub fn last_decision(sql: &Connection) -> Result<i64, SqliteError> {
    Ok(sql.query_row("SELECT ifnull(max(number), 0) FROM decisions", [], |row| row.get(0))?)
}

pub fn decisions(
    sql: &Connection,
    after: i64,
    began_at: i64,
    limit: u32,
) -> Result<Vec<DecisionRow>, SqliteError> {
    let mut find = sql.prepare_cached(
        "SELECT number, outcome, approvals.* FROM decisions JOIN approvals ON id = approval
         WHERE number > ?1 AND (number > ?2 OR NOT heard OR state = 'approved')
         ORDER BY number LIMIT ?3",
    )?;
    let found = find.query_map(params![after, began_at, limit], |row| {
        Ok(DecisionRow { number: row.get(0)?, outcome: row.get(1)?, approval: from_row(row)? })
    })?;
    Ok(found.collect::<Result<_, _>>()?)
}

pub fn mark_heard_up_to(sql: &Connection, number: i64) -> Result<(), SqliteError> {
    let mark = "UPDATE decisions SET heard = 1 WHERE number <= ? AND NOT heard";
    Ok(sql.execute(mark, [number]).map(drop)?)
}

pub fn mark_heard(sql: &Connection, approval_id: &str) -> Result<(), SqliteError> {
    let mark = "UPDATE decisions SET heard = 1 WHERE approval = ? AND NOT heard";
    Ok(sql.execute(mark, [approval_id]).map(drop)?)
}
