//! Reading a whole state out of its folder, and marking the folder as moved.

use std::fs::File;
use std::path::{Path, PathBuf};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};

use super::fault::{Fault, PATIENCE, unusable_folder};
use super::{format, liveness};
use crate::config::Durability;
use crate::store::model::dump::{Cell, Destination, Row};
use crate::store::model::error::{Result, StoreError};

/// Rows are handed over so many at a time, or once they have so many bytes.
const BATCH_ROWS: usize = 2000;
const BATCH_BYTES: usize = 4 << 20;

/// Each table that is moved, and its rows. Summaries and labels are SQLite's own indexes.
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
    // So that no number is used again, not even one whose entry or decision is gone.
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
    /// Keeps a second move from taking this one's mark away.
    _lock: File,
}

impl Export {
    /// It is migrated to the current format, which no older sidecall would open and write to.
    pub fn open(folder: &Path) -> Result<Self> {
        let lock = File::open(folder).and_then(|file| file.lock().map(|()| file));
        let lock = lock.map_err(|error| unusable_folder(folder, &error))?;
        let open = || {
            let sql = format::open_to_write(folder, Durability::Full)?;
            sql.busy_timeout(PATIENCE)?;
            Ok(Self { sql, folder: folder.to_owned(), _lock: lock })
        };
        open().map_err(|fault: Fault| fault.explain(Some(folder)))
    }

    pub fn destination(&self) -> Result<Option<Destination>> {
        destination(&self.sql).map_err(|fault| self.explain(fault))
    }

    /// From now on, no sidecar opens the folder.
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
        mut take: impl AsyncFnMut(&'static str, Vec<Row>) -> Result<()>,
    ) -> Result<()> {
        let snapshot = self.sql.unchecked_transaction().map_err(|error| self.explain(error))?;
        for (table, select) in TABLES {
            let mut select = snapshot.prepare(select).map_err(|error| self.explain(error))?;
            let columns: Vec<_> = select.column_names().map(String::from).collect();
            let mut rows = select.query([]).map_err(|error| self.explain(error))?;
            loop {
                let batch = next_batch(&mut rows, &columns).map_err(|fault| self.explain(fault))?;
                if batch.is_empty() {
                    break;
                }
                take(table, batch).await?;
            }
        }
        Ok(())
    }

    fn explain(&self, fault: impl Into<Fault>) -> StoreError {
        fault.into().explain(Some(&self.folder))
    }
}

fn next_batch(rows: &mut rusqlite::Rows, columns: &[String]) -> Result<Vec<Row>, Fault> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_ROWS
        && bytes < BATCH_BYTES
        && let Some(row) = rows.next()?
    {
        let mut cells = Row::new();
        for (index, column) in columns.iter().enumerate() {
            let value = row.get_ref(index)?;
            bytes += value.as_bytes().map_or(0, <[u8]>::len);
            let cell = match value {
                ValueRef::Null => Cell::Null,
                ValueRef::Text(_) => Cell::Text(row.get(index)?),
                ValueRef::Blob(blob) => Cell::Bytes(blob.to_vec()),
                ValueRef::Integer(_) | ValueRef::Real(_) => Cell::Integer(row.get(index)?),
            };
            cells.insert(column.clone(), cell);
        }
        batch.push(cells);
    }
    Ok(batch)
}

fn destination(sql: &Connection) -> Result<Option<Destination>, Fault> {
    let found = sql.query_row("SELECT url, store_id, move_id FROM moved", [], |row| {
        Ok(Destination { url: row.get(0)?, store_id: row.get(1)?, move_id: row.get(2)? })
    });
    Ok(found.optional()?)
}

pub fn ensure_unmoved(sql: &Connection) -> Result<(), Fault> {
    let found = format::patiently(|| destination(sql))?;
    found.map_or(Ok(()), |destination| Err(Fault::Moved(destination.url)))
}
