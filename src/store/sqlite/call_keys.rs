//! The table of the keys that calls hold.

use rusqlite::{Connection, params};

use super::error::SqliteError;
use crate::store::model::change::{Applied, KeyClaim, KeyHolder, Refusal};
use crate::store::model::clock;

pub fn holders(sql: &Connection, keys: &[String]) -> Result<Vec<KeyHolder>, SqliteError> {
    let mut find = sql.prepare_cached(
        "SELECT place, invocation, definition, idempotency_key FROM call_keys WHERE key = ?",
    )?;
    let mut found = Vec::new();
    for key in keys {
        let mut rows = find.query([key])?;
        while let Some(row) = rows.next()? {
            found.push(KeyHolder {
                place: row.get(0)?,
                invocation_id: row.get(1)?,
                definition: row.get(2)?,
                idempotency_key: row.get(3)?,
            });
        }
    }
    Ok(found)
}

pub fn take(sql: &Connection, claim: &KeyClaim) -> Result<Applied, SqliteError> {
    let KeyClaim { keys, invocation_id, definition, idempotency_key, .. } = claim;
    if let Some(known) = &claim.known {
        let is_known = |holder: &KeyHolder| {
            known.iter().any(|seen| {
                seen.invocation_id == holder.invocation_id && seen.place >= holder.place
            })
        };
        let current = holders(sql, keys)?;
        if current.iter().any(|holder| holder.invocation_id != *invocation_id && !is_known(holder))
        {
            return Ok(Err(Refusal::Conflict));
        }
    }
    for holder in claim.obsolete.iter().chain([invocation_id]) {
        release(sql, keys, holder)?;
    }
    let needed_until = clock::now().saturating_add(claim.needed_for);
    let mut add = sql.prepare_cached("INSERT INTO call_keys VALUES (NULL,?,?,?,?,?)")?;
    for key in keys {
        add.execute(params![key, invocation_id, needed_until, definition, idempotency_key])?;
    }
    Ok(Ok(()))
}

pub fn release(sql: &Connection, keys: &[String], invocation_id: &str) -> Result<(), SqliteError> {
    let mut remove =
        sql.prepare_cached("DELETE FROM call_keys WHERE key = ? AND invocation = ?")?;
    for key in keys {
        remove.execute([key, invocation_id])?;
    }
    Ok(())
}
