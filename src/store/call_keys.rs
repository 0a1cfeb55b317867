//! Finding the calls that a new one repeats. A key leads to entries of the ledger, and goes with them.

use std::cmp::Reverse;
use std::time::Duration;

use rusqlite::{Connection, params};

use super::error::Fault;
use super::{Result, Store, clock};

/// A call that has taken a key.
#[derive(Debug, Clone)]
pub struct KeyHolder {
    /// Rises each time that any call takes a key.
    pub place: i64,
    pub invocation_id: String,
    pub definition: String,
    pub idempotency_key: String,
}

#[derive(Debug, Clone, Default)]
pub struct KeyClaim {
    pub keys: Vec<String>,
    /// Its entry must be in the ledger.
    pub invocation_id: String,
    pub definition: String,
    pub idempotency_key: String,
    /// For so long, the entry is not pruned.
    pub needed_for: Duration,
    /// The place of the newest holder that the claimant knows of.
    pub newest_known: i64,
    /// The holders that need not be found any more.
    pub obsolete: Vec<String>,
}

impl Store {
    /// The calls, other than `asker`, that hold any of the keys, newest first.
    pub async fn key_holders(&self, keys: &[String], asker: &str) -> Result<Vec<KeyHolder>> {
        let (keys, asker) = (keys.to_vec(), asker.to_owned());
        self.database().look_up(move |sql| holders(sql, &keys, &asker)).await
    }

    /// False, with nothing changed, if another call has taken one of the keys meanwhile.
    pub async fn take_keys(&self, claim: KeyClaim) -> Result<bool> {
        self.database().write(0, move |transaction| take(transaction.sql, &claim)).await
    }

    pub async fn release_keys(&self, keys: &[String], invocation_id: &str) -> Result<()> {
        let (keys, id) = (keys.to_vec(), invocation_id.to_owned());
        let release = move |sql: &Connection| keys.iter().try_for_each(|key| remove(sql, key, &id));
        self.database().write(0, move |transaction| release(transaction.sql)).await
    }
}

fn holders(sql: &Connection, keys: &[String], asker: &str) -> Result<Vec<KeyHolder>, Fault> {
    let mut find = sql.prepare_cached(
        "SELECT place, invocation, definition, idempotency_key FROM call_keys
         WHERE key = ? AND invocation != ?",
    )?;
    let mut found = Vec::new();
    for key in keys {
        let mut rows = find.query([key, asker])?;
        while let Some(row) = rows.next()? {
            found.push(KeyHolder {
                place: row.get(0)?,
                invocation_id: row.get(1)?,
                definition: row.get(2)?,
                idempotency_key: row.get(3)?,
            });
        }
    }
    found.sort_by_key(|holder| Reverse(holder.place));
    // A call takes its keys together, so its rows are neighbours.
    found.dedup_by(|a, b| a.invocation_id == b.invocation_id);
    Ok(found)
}

fn take(sql: &Connection, claim: &KeyClaim) -> Result<bool, Fault> {
    let KeyClaim { keys, invocation_id, definition, idempotency_key, .. } = claim;
    let newest = holders(sql, keys, invocation_id)?.first().map(|holder| holder.place);
    if newest.is_some_and(|place| place > claim.newest_known) {
        return Ok(false);
    }
    let needed_until = clock::now().saturating_add(clock::micros(claim.needed_for));
    for key in keys {
        for holder in claim.obsolete.iter().chain([invocation_id]) {
            remove(sql, key, holder)?;
        }
        sql.prepare_cached("INSERT INTO call_keys VALUES (NULL,?,?,?,?,?)")?.execute(params![
            key,
            invocation_id,
            needed_until,
            definition,
            idempotency_key
        ])?;
    }
    Ok(true)
}

fn remove(sql: &Connection, key: &str, invocation_id: &str) -> Result<(), Fault> {
    let mut remove =
        sql.prepare_cached("DELETE FROM call_keys WHERE key = ? AND invocation = ?")?;
    Ok(remove.execute([key, invocation_id]).map(drop)?)
}
