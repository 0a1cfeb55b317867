//! Two bounded tables of values by key: cached results, and the counts behind `max_calls`.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};

use super::error::Fault;
use super::{Result, Store, clock};
use crate::protocol::{Json, Output};

/// Past this many pairs of run and tool, the count that was used longest ago is forgotten.
const MAX_COUNTS: i64 = 100_000;

/// No one result may take more than this part of the cache.
const LARGEST_SHARE: usize = 8;

impl Store {
    /// A result that is younger than `ttl`, and than the one that it was kept for.
    pub async fn cached(&self, key: &str, ttl: Duration) -> Result<Option<Output>> {
        let key = key.to_owned();
        self.database()
            .look_up(move |sql| {
                // A result from the future is of unknown age: the clock has been set back.
                let mut find = sql.prepare_cached(
                    "SELECT value, content FROM cache
                     WHERE key = ?1 AND stored_at <= ?2 AND ?2 < expires_at
                       AND ?2 - stored_at < ?3",
                )?;
                let found: Option<(String, Option<String>)> = find
                    .query_row(params![key, clock::now(), clock::micros(ttl)], |row| {
                        Ok((row.get(0)?, row.get(1)?))
                    })
                    .optional()?;
                let Some((value, content)) = found else { return Ok(None) };
                let content = content.as_deref().map(serde_json::from_str).transpose()?;
                Ok(Some(Output { content, ..Output::of(serde_json::from_str(&value)?) }))
            })
            .await
    }

    /// Keeps a result, unless it is too large. Expired results make room first, then the oldest.
    pub async fn cache(&self, key: &str, output: &Output, ttl: Duration) -> Result<()> {
        let limits = self.database().limits;
        let (key, Output { value, content, .. }) = (key.to_owned(), output.clone());
        let bytes = key.len() + value.text().len() + content.as_ref().map_or(0, |c| c.text().len());
        if bytes > limits.cache_bytes / LARGEST_SHARE {
            return Ok(());
        }
        self.database()
            .write(bytes, move |transaction| {
                let (sql, now) = (transaction.sql, clock::now());
                sql.prepare_cached("DELETE FROM cache WHERE key = ?")?.execute([&key])?;
                sql.prepare_cached(
                    "DELETE FROM cache
                     WHERE rowid IN (SELECT rowid FROM cache WHERE expires_at <= ? LIMIT 16)",
                )?
                .execute([now])?;
                sql.prepare_cached("INSERT INTO cache VALUES (?,?,?,?,?,?)")?.execute(params![
                    key,
                    now,
                    now.saturating_add(clock::micros(ttl)),
                    bytes as i64,
                    content.as_ref().map(Json::text),
                    value.text(),
                ])?;
                let mut evict = sql.prepare_cached(
                    "DELETE FROM cache WHERE rowid = (SELECT min(rowid) FROM cache)
                     AND (SELECT cache_entries > ? OR cache_bytes > ? FROM totals)",
                )?;
                let bounds = [limits.cache_entries, limits.cache_bytes];
                while evict.execute(bounds.map(|n| i64::try_from(n).unwrap_or(i64::MAX)))? > 0 {}
                Ok(())
            })
            .await
    }

    pub async fn calls_made(&self, key: &str) -> Result<u32> {
        let key = key.to_owned();
        self.database().look_up(move |sql| count_of(sql, &key)).await
    }

    /// Counts one more call. False, with nothing counted, if `max` had been reached.
    pub async fn count_call(&self, key: &str, max: u32) -> Result<bool> {
        let key = key.to_owned();
        self.database()
            .write(key.len(), move |transaction| {
                let sql = transaction.sql;
                let made = count_of(sql, &key)?;
                let allowed = made < max;
                sql.prepare_cached("DELETE FROM counts WHERE key = ?")?.execute([&key])?;
                sql.prepare_cached("INSERT INTO counts VALUES (?, ?)")?
                    .execute(params![key, made + u32::from(allowed)])?;
                sql.prepare_cached(
                    "DELETE FROM counts WHERE rowid = (SELECT min(rowid) FROM counts)
                     AND (SELECT counts > ? FROM totals)",
                )?
                .execute([MAX_COUNTS])?;
                Ok(allowed)
            })
            .await
    }

    pub async fn uncount_call(&self, key: &str) -> Result<()> {
        let key = key.to_owned();
        let uncount = "UPDATE counts SET calls = max(calls - 1, 0) WHERE key = ?";
        self.database()
            .write(key.len(), move |transaction| {
                transaction.sql.prepare_cached(uncount)?.execute([&key])?;
                Ok(())
            })
            .await
    }
}

fn count_of(sql: &Connection, key: &str) -> Result<u32, Fault> {
    let mut find = sql.prepare_cached("SELECT calls FROM counts WHERE key = ?")?;
    Ok(find.query_row([key], |row| row.get(0)).optional()?.unwrap_or(0))
}
