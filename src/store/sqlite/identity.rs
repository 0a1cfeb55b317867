//! Noticing that the store is no longer the one that this process opened.
//!
//! SQLite goes on using a file that was deleted or moved, and no other process would ever see what
//! it writes there. Such a store is refused rather than reopened: the calls in flight, the used
//! approvals and the counts are in the old file, and a copy may be from before them.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

use super::error::SqliteError;
use super::folder::{FILE, WAL_FILE};
use crate::store::model::chain::Hash;

/// The files that this process opened, and the last record that it wrote to them. A store in memory
/// has neither.
#[derive(Default)]
pub struct StoreIdentity {
    files: Vec<OpenedFile>,
    last_record: Mutex<Option<WrittenRecord>>,
}

struct OpenedFile {
    path: PathBuf,
    /// The device and the inode, which no other file can get while SQLite holds this file open.
    id: (u64, u64),
}

#[derive(Clone, Copy)]
pub struct WrittenRecord {
    pub id: i64,
    pub session: i64,
    pub seq: i64,
    pub hash: Hash,
}

impl StoreIdentity {
    pub fn for_reader(folder: &Path) -> io::Result<Self> {
        Self::at(folder, &[FILE])
    }

    /// Commits go to the WAL, so a writer depends on that file too.
    pub fn for_writer(folder: &Path) -> io::Result<Self> {
        Self::at(folder, &[FILE, WAL_FILE])
    }

    fn at(folder: &Path, names: &[&str]) -> io::Result<Self> {
        let mut files = Vec::new();
        for name in names {
            let path = folder.join(name);
            let file = path.metadata()?;
            files.push(OpenedFile { path, id: (file.dev(), file.ino()) });
        }
        Ok(Self { files, last_record: Mutex::default() })
    }

    /// Fails unless each path still leads to the file that was opened. Gives the time at which the
    /// database's own file was last written.
    pub fn check_files(&self) -> Result<Option<SystemTime>, SqliteError> {
        let mut modified = None;
        for OpenedFile { path, id } in &self.files {
            match path.metadata() {
                Ok(file) if (file.dev(), file.ino()) == *id => {
                    modified = modified.or(file.modified().ok());
                }
                Ok(_) => return Err(SqliteError::Replaced("was replaced".into())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Err(SqliteError::Replaced("was deleted or moved".into()));
                }
                Err(error) => {
                    return Err(SqliteError::Replaced(format!("went out of reach ({error})")));
                }
            }
        }
        Ok(modified)
    }

    /// Fails if the last record that this process wrote is neither stored nor pruned. A backup that
    /// is copied over the files keeps their inodes, so only this check notices it.
    pub fn check_contents(&self, sql: &Connection) -> Result<(), SqliteError> {
        let Some(last) = *self.last_record.lock() else { return Ok(()) };
        let mut find = sql.prepare_cached("SELECT hash = ? FROM records WHERE id = ?")?;
        let is_intact = match find.query_row((last.hash, last.id), |row| row.get(0)).optional()? {
            Some(has_our_hash) => has_our_hash,
            None => was_pruned(sql, &last)?,
        };
        if is_intact {
            Ok(())
        } else {
            Err(SqliteError::Replaced("was overwritten, and lost its latest record,".into()))
        }
    }

    pub fn note_committed(&self, record: WrittenRecord) {
        if !self.files.is_empty() {
            *self.last_record.lock() = Some(record);
        }
    }
}

/// Pruning leaves a checkpoint that covers the record, or one that covers its whole session.
fn was_pruned(sql: &Connection, record: &WrittenRecord) -> Result<bool, SqliteError> {
    let mut find = sql.prepare_cached(
        "SELECT 1 FROM checkpoints WHERE session = ?1 AND ?2 BETWEEN first AND last
                                      OR session = 0 AND ?1 BETWEEN first AND last",
    )?;
    Ok(find.exists([record.session, record.seq])?)
}
