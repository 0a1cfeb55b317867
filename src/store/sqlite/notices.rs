//! The table of notifications.

use rusqlite::{Connection, OptionalExtension, params};

use super::error::SqliteError;
use crate::store::model::change::{Applied, Notice, Refusal};
use crate::store::model::clock::{self, Micros};

pub fn take(
    sql: &Connection,
    Notice { approval, target }: &Notice,
    lasts: Micros,
    most_tries: i64,
) -> Result<Applied, SqliteError> {
    let now = clock::now();
    let mut find = sql.prepare_cached(
        "SELECT ifnull(tries, 0), iif(tries IS NULL, 0, due_at)
         FROM approvals LEFT JOIN notices ON approval = id AND target = ?
         WHERE id = ? AND state = 'open' AND expires_at > ?",
    )?;
    // A notice that has no row yet has had no tries, and is due at once.
    let found: Option<(i64, Option<Micros>)> =
        find.query_row(params![target, approval, now], |row| row.try_into()).optional()?;
    let Some((tries, Some(due_at))) = found.filter(|(tries, _)| *tries < most_tries) else {
        return Ok(Err(Refusal::Full));
    };
    if due_at > now {
        return Ok(Err(Refusal::Conflict));
    }
    let take = "INSERT OR REPLACE INTO notices VALUES (?, ?, ?, ?)";
    sql.execute(take, params![approval, target, tries + 1, now.saturating_add(lasts)])?;
    Ok(Ok(()))
}

pub fn delay(sql: &Connection, notice: &Notice, wait: Option<Micros>) -> Result<(), SqliteError> {
    let delay =
        "UPDATE notices SET due_at = ? WHERE approval = ? AND target = ? AND due_at IS NOT NULL";
    let due_at = wait.map(|wait| clock::now().saturating_add(wait));
    Ok(sql.execute(delay, params![due_at, notice.approval, notice.target]).map(drop)?)
}
