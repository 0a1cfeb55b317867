//! Noticing that the store is no longer the one that this process opened.
//!
//! SQLite goes on using a file that was deleted or moved, and nobody else would ever see what it
//! writes there. Such a store is refused and not reopened: the calls in flight, the used approvals
//! and the counts are in the old one, and a copy may be from before them.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

use super::fault::Fault;
use super::folder::{FILE, LOG_FILE};
use crate::store::model::chain::Hash;

/// The files that this process opened, and the last record that it put in them. A store in memory
/// has neither.
#[derive(Default)]
pub struct Anchor {
    files: Vec<OpenedFile>,
    last_record: Mutex<Option<WrittenRecord>>,
}

struct OpenedFile {
    path: PathBuf,
    /// The device and the inode, which no other file gets while SQLite holds this one open.
    id: (u64, u64),
}

#[derive(Clone, Copy)]
pub struct WrittenRecord {
    pub id: i64,
    pub session: i64,
    pub seq: i64,
    pub hash: Hash,
}

impl Anchor {
    pub fn for_reader(folder: &Path) -> io::Result<Self> {
        Self::at(folder, &[FILE])
    }

    /// Commits go to SQLite's log, so a writer depends on that file too.
    pub fn for_writer(folder: &Path) -> io::Result<Self> {
        Self::at(folder, &[FILE, LOG_FILE])
    }

    fn at(folder: &Path, names: &[&str]) -> io::Result<Self> {
        let opened = |name| {
            let path = folder.join(name);
            path.metadata().map(|file| OpenedFile { path, id: (file.dev(), file.ino()) })
        };
        let files = names.iter().map(opened).collect::<io::Result<_>>()?;
        Ok(Self { files, last_record: Mutex::default() })
    }

    /// Fails unless each path still leads to the file that was opened. Gives the time at which the
    /// database's own file was last written.
    pub fn check_files(&self) -> Result<Option<SystemTime>, Fault> {
        let mut modified = None;
        for OpenedFile { path, id } in &self.files {
            match path.metadata() {
                Ok(file) if (file.dev(), file.ino()) == *id => {
                    modified = modified.or(file.modified().ok());
                }
                Ok(_) => return Err(Fault::Displaced("was replaced".into())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Err(Fault::Displaced("was deleted or moved".into()));
                }
                Err(error) => return Err(Fault::Displaced(format!("went out of reach ({error})"))),
            }
        }
        Ok(modified)
    }

    /// Fails if the last record is neither there nor pruned. A copy that is written over the files
    /// leaves them their inodes, and shows only in this way.
    pub fn check_contents(&self, sql: &Connection) -> Result<(), Fault> {
        let Some(last) = *self.last_record.lock() else { return Ok(()) };
        let mut find = sql.prepare_cached("SELECT hash = ? FROM records WHERE id = ?")?;
        let is_ours = find.query_row((last.hash, last.id), |row| row.get(0)).optional()?;
        if is_ours.map_or_else(|| was_pruned(sql, &last), Ok)? {
            Ok(())
        } else {
            Err(Fault::Displaced("was overwritten, and lost its latest record,".into()))
        }
    }

    pub fn committed(&self, record: WrittenRecord) {
        if !self.files.is_empty() {
            *self.last_record.lock() = Some(record);
        }
    }
}

/// Pruning leaves a checkpoint for the record, or, once its session has ended, for all of that.
fn was_pruned(sql: &Connection, record: &WrittenRecord) -> Result<bool, Fault> {
    let mut find = sql.prepare_cached(
        "SELECT 1 FROM checkpoints WHERE session = ?1 AND ?2 BETWEEN first AND last
                                      OR session = 0 AND ?1 BETWEEN first AND last",
    )?;
    Ok(find.exists([record.session, record.seq])?)
}
