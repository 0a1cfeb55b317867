//! An index from each run, thread, user and agent to the blocks that hold its calls. Like a block's
//! summary, it is made afterwards, so that a commit writes no page for it.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::error::SqliteError;
use super::format;
use super::ids::{self, BLOCK, entries_of, ids_of, ids_within};
use crate::store::model::chain::PLACE_BITS;
use crate::store::model::event;
use crate::store::model::filter::Order;
use crate::store::model::label::Label;

/// The first block that is not in the index yet.
pub fn first_unindexed(sql: &Connection) -> Result<i64, SqliteError> {
    if format::of_open_store(sql)? < 2 {
        return Ok(0);
    }
    Ok(sql.prepare_cached("SELECT indexed_blocks FROM totals")?.query_row([], |row| row.get(0))?)
}

/// The oldest block that is ready to be indexed. The last two blocks never are, because their calls
/// may still be running.
pub fn next_block_to_index(sql: &Connection) -> Result<Option<i64>, SqliteError> {
    let first: Option<i64> = sql
        .prepare_cached("SELECT min(id) FROM records WHERE id >= ?")?
        .query_row([ids_of(first_unindexed(sql)? * BLOCK)[0]], |row| row.get(0))?;
    let newest = ids::last_entry(sql)? / BLOCK;
    Ok(first.map(|id| (id >> PLACE_BITS) / BLOCK).filter(|block| block + 2 <= newest))
}

/// The keys of all the labels that the calls of a block have.
pub fn in_block(sql: &Connection, block: i64) -> Result<BTreeSet<i64>, SqliteError> {
    let mut read = sql.prepare_cached(
        "SELECT events FROM records WHERE id BETWEEN ? AND ? AND tool IS NOT NULL",
    )?;
    let mut rows = read.query(ids_within(&entries_of(block)))?;
    let mut keys = BTreeSet::new();
    while let Some(row) = rows.next()? {
        if let Some(context) = event::context_in(row.get_ref(0)?.as_bytes().unwrap_or_default()) {
            keys.extend(Label::IN_CONTEXT.iter().filter_map(|label| label.key_in(&context)));
        }
    }
    Ok(keys)
}

pub fn save(sql: &Connection, block: i64, keys: &BTreeSet<i64>) -> Result<(), SqliteError> {
    let mut add = sql.prepare_cached("INSERT OR IGNORE INTO labels VALUES (?, ?)")?;
    for key in keys {
        add.execute([*key, block])?;
    }
    sql.execute("UPDATE totals SET indexed_blocks = max(indexed_blocks, ?)", [block + 1])?;
    Ok(())
}

/// Whether the index leads to everything that is in a block.
pub fn are_complete(sql: &Connection, block: i64) -> Result<bool, SqliteError> {
    let mut find = sql.prepare_cached("SELECT 1 FROM labels WHERE label = ? AND block = ?")?;
    for key in in_block(sql, block)? {
        if !find.exists([key, block])? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Skips, from `block` on, the blocks that the index rules out for one of the `keys`. The block
/// that is given may still lack some of the keys. `None` if no block is left.
pub fn nearest_block(
    sql: &Connection,
    keys: &[i64],
    mut block: i64,
    order: Order,
) -> Result<Option<i64>, SqliteError> {
    if keys.is_empty() {
        return Ok(Some(block));
    }
    let unindexed = first_unindexed(sql)?;
    for &key in keys {
        if block >= unindexed {
            break;
        }
        let mut find = sql.prepare_cached(match order {
            Order::NewestFirst => "SELECT max(block) FROM labels WHERE label = ? AND block <= ?",
            Order::OldestFirst => "SELECT min(block) FROM labels WHERE label = ? AND block >= ?",
        })?;
        block = match (find.query_row([key, block], |row| row.get(0))?, order) {
            (Some(found), _) => found,
            (None, Order::NewestFirst) => return Ok(None),
            (None, Order::OldestFirst) => unindexed,
        };
    }
    Ok(Some(block))
}
