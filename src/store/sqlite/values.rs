//! Three bounded tables of values by key: the cache, whole results, and counts of calls.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::error::SqliteError;
use crate::store::model::change::{Applied, KeptResult, Refusal};
use crate::store::model::clock::{self, Micros};

fn result_in(row: &Row) -> rusqlite::Result<KeptResult> {
    Ok(KeptResult { value: row.get(0)?, content: row.get(1)?, bytes: row.get(2)? })
}

pub fn cached(sql: &Connection, key: &str, ttl: Micros) -> Result<Option<KeptResult>, SqliteError> {
    // A result from the future is of unknown age: the clock has been set back.
    let mut find = sql.prepare_cached(
        "SELECT value, content, bytes FROM cache
         WHERE key = ?1 AND stored_at <= ?2 AND ?2 < expires_at AND ?2 - stored_at < ?3",
    )?;
    Ok(find.query_row(params![key, clock::now(), ttl], result_in).optional()?)
}

pub fn cache(
    sql: &Connection,
    key: &str,
    KeptResult { value, content, bytes }: &KeptResult,
    ttl: Micros,
    most_entries: i64,
    most_bytes: i64,
) -> Result<(), SqliteError> {
    let now = clock::now();
    sql.prepare_cached("DELETE FROM cache WHERE key = ?")?.execute([key])?;
    sql.prepare_cached(
        "DELETE FROM cache WHERE rowid IN (SELECT rowid FROM cache WHERE expires_at <= ? LIMIT 16)",
    )?
    .execute([now])?;
    sql.prepare_cached("INSERT INTO cache VALUES (?,?,?,?,?,?)")?.execute(params![
        key,
        now,
        now.saturating_add(ttl),
        bytes,
        content,
        value
    ])?;
    let mut evict = sql.prepare_cached(
        "DELETE FROM cache WHERE rowid = (SELECT min(rowid) FROM cache)
         AND (SELECT cache_entries > ? OR cache_bytes > ? FROM totals)",
    )?;
    while evict.execute([most_entries, most_bytes])? > 0 {}
    Ok(())
}

pub fn remove_expired(sql: &Connection) -> Result<(), SqliteError> {
    Ok(sql.execute("DELETE FROM cache WHERE expires_at <= ?", [clock::now()]).map(drop)?)
}

pub fn kept_result(sql: &Connection, invocation: &str) -> Result<Option<KeptResult>, SqliteError> {
    let mut find =
        sql.prepare_cached("SELECT value, content, bytes FROM results WHERE invocation = ?")?;
    Ok(find.query_row([invocation], result_in).optional()?)
}

pub fn keep_result(
    sql: &Connection,
    invocation: &str,
    KeptResult { value, content, bytes }: &KeptResult,
    most_bytes: i64,
) -> Result<(), SqliteError> {
    let added = sql
        .prepare_cached("INSERT OR IGNORE INTO results VALUES (?,?,?,?)")?
        .execute(params![invocation, bytes, content, value])?;
    let mut count = sql.prepare_cached(
        "UPDATE totals SET result_bytes = result_bytes + ? RETURNING result_bytes",
    )?;
    let mut total: i64 = count.query_row([added as i64 * bytes], |row| row.get(0))?;
    while total > most_bytes {
        let (oldest, freed): (i64, i64) = sql.query_row(
            "SELECT rowid, bytes FROM results WHERE (bytes > 0) = 1 ORDER BY rowid",
            [],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )?;
        let empty = "UPDATE results SET bytes = 0, content = NULL, value = NULL WHERE rowid = ?";
        sql.execute(empty, [oldest])?;
        total = count.query_row([-freed], |row| row.get(0))?;
    }
    Ok(())
}

pub fn count_of(sql: &Connection, key: &str) -> Result<u32, SqliteError> {
    let mut find = sql.prepare_cached("SELECT calls FROM counts WHERE key = ?")?;
    Ok(find.query_row([key], |row| row.get(0)).optional()?.unwrap_or(0))
}

/// Counts a call, unless `max` is reached. The row is written anew either way, so that a count is
/// not forgotten while it refuses calls.
pub fn count(
    sql: &Connection,
    key: &str,
    max: u32,
    most_counts: i64,
) -> Result<Applied, SqliteError> {
    let made = count_of(sql, key)?;
    let allowed = made < max;
    sql.prepare_cached("DELETE FROM counts WHERE key = ?")?.execute([key])?;
    sql.prepare_cached("INSERT INTO counts VALUES (?, ?)")?
        .execute(params![key, made + u32::from(allowed)])?;
    sql.prepare_cached(
        "DELETE FROM counts WHERE rowid = (SELECT min(rowid) FROM counts)
         AND (SELECT counts > ? FROM totals)",
    )?
    .execute([most_counts])?;
    Ok(if allowed { Ok(()) } else { Err(Refusal::Full) })
}

pub fn uncount(sql: &Connection, key: &str) -> Result<(), SqliteError> {
    let uncount = "UPDATE counts SET calls = max(calls - 1, 0) WHERE key = ?";
    Ok(sql.prepare_cached(uncount)?.execute([key]).map(drop)?)
}
