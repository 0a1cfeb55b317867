//! How entries, records and blocks are numbered. This is part of the format.

use std::ops::RangeInclusive;

use rusqlite::Connection;

use super::error::SqliteError;
use crate::store::model::chain::PLACE_BITS;

/// The highest number that an entry can have.
pub const LAST_ENTRY: i64 = i64::MAX >> PLACE_BITS;

/// How many entries make a block, the unit that summaries and labels index.
pub const BLOCK: i64 = 1024;

/// The lowest and the highest id that an entry's records can have.
pub fn ids_of(entry: i64) -> [i64; 2] {
    [entry << PLACE_BITS, (entry << PLACE_BITS) | ((1 << PLACE_BITS) - 1)]
}

/// The lowest and the highest id that the records of a range of entries can have.
pub fn ids_within(entries: &RangeInclusive<i64>) -> [i64; 2] {
    [ids_of(*entries.start())[0], ids_of(*entries.end())[1]]
}

pub fn entries_of(block: i64) -> RangeInclusive<i64> {
    block * BLOCK..=block * BLOCK + (BLOCK - 1)
}

/// The highest number that an entry has ever had.
pub fn last_entry(sql: &Connection) -> Result<i64, SqliteError> {
    let (id, pruned): (Option<i64>, i64) = sql
        .prepare_cached("SELECT (SELECT max(id) FROM records), last_pruned_entry FROM totals")?
        .query_row([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(pruned.max(id.unwrap_or(0) >> PLACE_BITS))
}
