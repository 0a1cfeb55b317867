//! The tools that each run has used.

use std::collections::HashSet;

use rusqlite::{Connection, params};

use super::error::SqliteError;
use super::{ids, labels};
use crate::store::model::clock::Micros;
use crate::store::model::record::RunTool;

/// A store in memory keeps this many of the newest rows. It cannot go by which runs still have
/// entries, because it drops entries too soon.
const MOST_IN_MEMORY: i64 = 100_000;

pub fn add(sql: &Connection, used: &RunTool, time: Micros) -> Result<(), SqliteError> {
    sql.prepare_cached("INSERT OR IGNORE INTO run_tools VALUES (?,?,?,?)")?
        .execute(params![used.run, used.tool, used.tags, time])?;
    Ok(())
}

pub fn tools(sql: &Connection, run: i64) -> Result<Vec<RunTool>, SqliteError> {
    let mut find =
        sql.prepare_cached("SELECT tool, tags FROM run_tools WHERE run = ? ORDER BY time")?;
    let found =
        find.query_map([run], |row| Ok(RunTool { run, tool: row.get(0)?, tags: row.get(1)? }))?;
    Ok(found.collect::<Result<_, _>>()?)
}

/// Forgets the runs that were last added to before `before`, and have no entry left.
pub fn remove_ended(sql: &Connection, before: Micros) -> Result<(), SqliteError> {
    let mut find = sql.prepare("SELECT run FROM run_tools GROUP BY run HAVING max(time) < ?")?;
    let mut ended: HashSet<i64> =
        find.query_map([before], |row| row.get(0))?.collect::<Result<_, _>>()?;
    if ended.is_empty() {
        return Ok(());
    }
    // Only the blocks that are not indexed yet have to be read. The index answers for the others.
    let mut is_indexed = sql.prepare("SELECT 1 FROM labels WHERE label = ?")?;
    for block in labels::first_unindexed(sql)?..=ids::last_entry(sql)? / ids::BLOCK {
        for key in labels::in_block(sql, block)? {
            ended.remove(&key);
        }
    }
    for run in ended {
        if !is_indexed.exists([run])? {
            sql.prepare_cached("DELETE FROM run_tools WHERE run = ?")?.execute([run])?;
        }
    }
    Ok(())
}

pub fn trim(sql: &Connection) -> Result<(), SqliteError> {
    let oldest_kept = "SELECT time FROM run_tools ORDER BY time DESC LIMIT 1 OFFSET ?1 - 1";
    let trim = format!(
        "DELETE FROM run_tools WHERE (SELECT count(*) FROM run_tools) > ?1 AND time < ({oldest_kept})"
    );
    Ok(sql.execute(&trim, [MOST_IN_MEMORY]).map(drop)?)
}
