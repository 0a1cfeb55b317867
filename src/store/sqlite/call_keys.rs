//! The table of the keys that calls hold.

use rusqlite::{Connection, params};

use super::fault::Fault;
use crate::store::model::change::{Applied, KeyClaim, KeyHolder, Refusal};
use crate::store::model::clock;

pub fn holders(sql: &Connection, keys: &[String]) -> Result<Vec<KeyHolder>, Fault> {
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

pub fn take(sql: &Connection, claim: &KeyClaim) -> Result<Applied, Fault> {
    let KeyClaim { keys, invocation_id, definition, idempotency_key, .. } = claim;
    let is_known = |holder: &KeyHolder| {
        let is_it =
            |it: &KeyHolder| it.invocation_id == holder.invocation_id && it.place >= holder.place;
        holder.invocation_id == *invocation_id
            || claim.known.as_ref().is_none_or(|known| known.iter().any(is_it))
    };
    if !holders(sql, keys)?.iter().all(is_known) {
        return Ok(Err(Refusal::Conflict));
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

pub fn release(sql: &Connection, keys: &[String], invocation_id: &str) -> Result<(), Fault> {
    let mut remove =
        sql.prepare_cached("DELETE FROM call_keys WHERE key = ? AND invocation = ?")?;
    keys.iter().try_for_each(|key| Ok(remove.execute([key, invocation_id]).map(drop)?))
}
