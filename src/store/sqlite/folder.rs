//! The state folder, and the store's files in it.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

pub const FILE: &str = "store.db";
pub const WAL_FILE: &str = "store.db-wal";
const WAL_INDEX_FILE: &str = "store.db-shm";

/// Whether anything was ever stored here.
pub fn has_store(folder: &Path) -> io::Result<bool> {
    match folder.join(FILE).metadata() {
        Ok(file) => Ok(file.len() > 0),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// Makes the folder and an empty store where they are missing, for this user alone.
pub fn create(folder: &Path) -> io::Result<()> {
    create_private(folder)?;
    if folder.join(FILE).exists() {
        return Ok(());
    }
    // The WAL of a deleted store may still be in use, and must not be taken for the new store's.
    // The lock keeps this process from removing the WAL of a store that another process has just
    // created.
    let folder_lock = File::open(folder)?;
    if folder_lock.lock().is_ok() && !folder.join(FILE).exists() {
        for leftover in [WAL_FILE, WAL_INDEX_FILE] {
            let _ = fs::remove_file(folder.join(leftover));
        }
    }
    // SQLite gives the WAL and its index the same mode as the database's file.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(folder.join(FILE)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
