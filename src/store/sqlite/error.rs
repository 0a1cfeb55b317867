//! What can go wrong with SQLite, and the message for each case, which says how to fix it.

use std::io;
use std::path::Path;
use std::time::Duration;

use rusqlite::ErrorCode;

use super::folder::FILE;
use crate::store::model::error::StoreError;

/// How long a write waits for another process's lock.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

const ELSEWHERE: &str = "choose another folder with --state or SIDECALL_STATE";

pub fn unusable_folder(folder: &Path, error: &io::Error) -> StoreError {
    let fix = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "Free some space",
        _ => "Make it a folder that you can write to",
    };
    StoreError::failed(format!(
        "The state folder {} cannot be used: {error}. {fix}, {ELSEWHERE}, or keep nothing with \
         --state :memory:.",
        folder.display()
    ))
}

/// A failure of SQLite or of its files. [`Self::explain`] turns it into a [`StoreError`].
#[derive(Debug)]
pub enum SqliteError {
    Sql(rusqlite::Error),
    Newer {
        format: i64,
        known: i64,
    },
    /// The state has been moved to the PostgreSQL at this URL.
    Moved(String),
    /// The file is another program's database.
    Foreign,
    Damaged(String),
    /// The files are no longer the store that was opened. The text says what happened to them.
    Replaced(String),
    Locked,
    ReadOnly,
}

impl From<rusqlite::Error> for SqliteError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
        match (error.sqlite_error_code(), &error) {
            (Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed), _) => {
                Self::Locked
            }
            (Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase), _)
            | (_, FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..)) => {
                Self::Damaged(error.to_string())
            }
            (Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied), _) => Self::ReadOnly,
            _ => Self::Sql(error),
        }
    }
}

impl SqliteError {
    pub fn explain(&self, folder: Option<&Path>) -> StoreError {
        let place = match folder {
            Some(folder) => folder.join(FILE).display().to_string(),
            None => "in memory".to_owned(),
        };
        let trouble = match self {
            Self::Newer { format, known } => format!(
                "has format {format}, and this sidecall knows formats up to {known}. It was left \
                 untouched. Upgrade sidecall, or {ELSEWHERE}."
            ),
            Self::Moved(url) => format!(
                "has been moved to {url}. Use that as --state or SIDECALL_STATE. If the move was \
                 cut off, run `sidecall ledger copy` again to complete it."
            ),
            Self::Foreign => format!(
                "is another program's database. It was left untouched. Move it away, or \
                 {ELSEWHERE}."
            ),
            Self::Damaged(cause) => format!(
                "is corrupt ({cause}). Nothing was overwritten. Restore the folder from a backup, \
                 move it away to start afresh, or {ELSEWHERE}."
            ),
            Self::Replaced(how) => format!(
                "{how} while this process had it open. Nothing would be on record, so calls and \
                 approvals are refused. Move the original back, or start sidecall again to use \
                 what is there now."
            ),
            Self::Locked => format!(
                "stayed locked by another process for {} s. End that process's transaction (an \
                 open sqlite3 shell or a paused sidecar, say), then try again.",
                LOCK_TIMEOUT.as_secs()
            ),
            Self::ReadOnly => {
                format!("is read-only. Make it and its folder writable, or {ELSEWHERE}.")
            }
            Self::Sql(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => "cannot grow: the disk is full. Free some space, \
                    then try again. `sidecall ledger prune` keeps the ledger small."
                    .to_owned(),
                Some(ErrorCode::SystemIoFailure) => format!(
                    "cannot be read or written ({error}). If the disk is full, or a quota or a \
                     limit on file size is reached, make room; else {ELSEWHERE}."
                ),
                Some(ErrorCode::CannotOpen) => format!(
                    "cannot be opened. Make it and its folder readable and writable, on a disk \
                     with room, or {ELSEWHERE}."
                ),
                _ => format!("failed: {error}."),
            },
        };
        StoreError::failed(format!("The store {place} {trouble}"))
    }
}
