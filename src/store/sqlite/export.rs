//! Reading a whole state out of its folder, and marking the folder as moved.

use std::fs::File;
use std::path::{Path, PathBuf};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};

use super::error::{LOCK_TIMEOUT, SqliteError, unusable_folder};
use super::{format, liveness};
use crate::config::Durability;
use crate::store::model::dump::{Destination, DumpRow, DumpValue};
use crate::store::model::error::{Result, StoreError};

/// A batch ends at this many rows, or once it holds `BATCH_BYTES`.
const BATCH_ROWS: usize = 2000;
const BATCH_BYTES: usize = 4 << 20;

/// Each table that is moved, and the query for its rows. `summaries` and `labels` stay behind,
/// because PostgreSQL has indexes of its own.
const TABLES: [(&str, &str); 18] = [
    ("sessions", "SELECT * FROM sessions"),
    ("checkpoints", "SELECT * FROM checkpoints"),
    ("records", "SELECT id >> 20 AS entry, id & 0xfffff AS place, * FROM records"),
    (
        "approvals",
        "SELECT approvals.*, number AS decision, outcome AS decided, ifnull(heard, 0) AS heard
         FROM approvals LEFT JOIN decisions ON approval = id",
    ),
    ("notices", "SELECT * FROM notices"),
    ("credentials", "SELECT * FROM credentials"),
    ("ui_address", "SELECT * FROM ui_address"),
    ("cache", "SELECT rowid AS place, * FROM cache"),
    ("counts", "SELECT rowid AS place, * FROM counts"),
    ("call_keys", "SELECT * FROM call_keys"),
    ("results", "SELECT rowid AS place, * FROM results"),
    ("conversations", "SELECT * FROM conversations"),
    ("conversation_steps", "SELECT * FROM conversation_steps"),
    ("conversation_waits", "SELECT * FROM conversation_waits"),
    ("budget_accounts", "SELECT * FROM budget_accounts"),
    ("budget_slots", "SELECT * FROM budget_slots"),
    ("run_tools", "SELECT * FROM run_tools"),
    // The last numbers are moved too, so that none is used again, not even that of a pruned entry
    // or decision.
    (
        "last_numbers",
        "SELECT last_pruned_entry AS entry,
                (SELECT seq FROM sqlite_sequence WHERE name = 'decisions') AS decision
         FROM totals",
    ),
];

pub struct Export {
    sql: Connection,
    folder: PathBuf,
    /// A lock on the folder, which keeps a second move from removing this move's mark.
    _lock: File,
}

impl Export {
    /// Migrates the store to the current format, so that no older sidecall, which would not know
    /// the mark, can open it.
    pub fn open(folder: &Path) -> Result<Self> {
        let unusable = |error| unusable_folder(folder, &error);
        let lock = File::open(folder).map_err(unusable)?;
        lock.lock().map_err(unusable)?;
        let explain = |error: SqliteError| error.explain(Some(folder));
        let sql = format::open_to_write(folder, Durability::Full).map_err(explain)?;
        sql.busy_timeout(LOCK_TIMEOUT).map_err(|error| explain(error.into()))?;
        Ok(Self { sql, folder: folder.to_owned(), _lock: lock })
    }

    pub fn destination(&self) -> Result<Option<Destination>> {
        destination(&self.sql).map_err(|error| self.explain(error))
    }

    /// Marks the folder as moved. No sidecar opens a marked folder.
    pub fn mark(&self, Destination { url, store_id, move_id }: &Destination) -> Result<()> {
        let marked =
            self.sql.execute("INSERT INTO moved VALUES (?, ?, ?)", [url, store_id, move_id]);
        marked.map(drop).map_err(|error| self.explain(error))
    }

    pub fn unmark(&self) -> Result<()> {
        self.sql.execute("DELETE FROM moved", []).map(drop).map_err(|error| self.explain(error))
    }

    pub fn is_in_use(&self) -> bool {
        liveness::is_any_alive(&self.folder)
    }

    /// Hands over each table's rows, all from one snapshot.
    pub async fn each_batch(
        &self,
        mut take: impl AsyncFnMut(&'static str, Vec<DumpRow>) -> Result<()>,
    ) -> Result<()> {
        let snapshot = self.sql.unchecked_transaction().map_err(|error| self.explain(error))?;
        for (table, select) in TABLES {
            let mut select = snapshot.prepare(select).map_err(|error| self.explain(error))?;
            let columns: Vec<_> = select.column_names().map(String::from).collect();
            let mut rows = select.query([]).map_err(|error| self.explain(error))?;
            loop {
                let batch = next_batch(&mut rows, &columns).map_err(|error| self.explain(error))?;
                if batch.is_empty() {
                    break;
                }
                take(table, batch).await?;
            }
        }
        Ok(())
    }

    fn explain(&self, error: impl Into<SqliteError>) -> StoreError {
        error.into().explain(Some(&self.folder))
    }
}

fn next_batch(rows: &mut rusqlite::Rows, columns: &[String]) -> Result<Vec<DumpRow>, SqliteError> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    while batch.len() < BATCH_ROWS
        && bytes < BATCH_BYTES
        && let Some(row) = rows.next()?
    {
        let mut cells = DumpRow::new();
        for (index, column) in columns.iter().enumerate() {
            let value = row.get_ref(index)?;
            bytes += value.as_bytes().map_or(0, <[u8]>::len);
            let cell = match value {
                ValueRef::Null => DumpValue::Null,
                ValueRef::Text(_) => DumpValue::Text(row.get(index)?),
                ValueRef::Blob(blob) => DumpValue::Bytes(blob.to_vec()),
                ValueRef::Integer(_) | ValueRef::Real(_) => DumpValue::Integer(row.get(index)?),
            };
            cells.insert(column.clone(), cell);
        }
        batch.push(cells);
    }
    Ok(batch)
}

fn destination(sql: &Connection) -> Result<Option<Destination>, SqliteError> {
    let found = sql.query_row("SELECT url, store_id, move_id FROM moved", [], |row| {
        Ok(Destination { url: row.get(0)?, store_id: row.get(1)?, move_id: row.get(2)? })
    });
    Ok(found.optional()?)
}

pub fn ensure_unmoved(sql: &Connection) -> Result<(), SqliteError> {
    match format::retry_while_locked(|| destination(sql))? {
        Some(destination) => Err(SqliteError::Moved(destination.url)),
        None => Ok(()),
    }
}
