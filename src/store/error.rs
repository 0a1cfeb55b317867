//! What can go wrong with the store, each with its fix.

use std::io;
use std::path::Path;

use rusqlite::ErrorCode;

use super::StateDir;
use super::format::{FILE, FORMAT};
use super::queue::PATIENCE;
use crate::protocol::{self, ErrorKind};

const ELSEWHERE: &str = "choose another folder with --state or SIDECALL_STATE";

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    kind: ErrorKind,
    message: String,
}

impl StoreError {
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(super) fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::StoreFailed, message)
    }

    pub(super) fn folder(folder: &Path, error: &io::Error) -> Self {
        let fix = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "Free some space",
            _ => "Make it a folder that you can write to",
        };
        Self::failed(format!(
            "The state folder {} cannot be used: {error}. {fix}, {ELSEWHERE}, or keep nothing \
             with --state :memory:.",
            folder.display()
        ))
    }
}

impl From<StoreError> for protocol::Error {
    fn from(error: StoreError) -> Self {
        error.kind.error(error.message)
    }
}

/// A failure inside the store, before it is put in words.
#[derive(Debug)]
pub enum Fault {
    Sql(rusqlite::Error),
    Newer(i64),
    /// A database, but not one of ours.
    Foreign,
    Damaged(String),
    /// It is no longer the store that was opened. The text says what happened to it.
    Displaced(String),
    Locked,
    ReadOnly,
}

impl From<rusqlite::Error> for Fault {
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

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a row does not hold the JSON that it should: {error}"))
    }
}

impl Fault {
    pub fn explain(&self, state: &StateDir) -> StoreError {
        let place = match state.folder() {
            Some(folder) => folder.join(FILE).display().to_string(),
            None => "in memory".to_owned(),
        };
        let trouble = match self {
            Self::Newer(format) => format!(
                "has format {format}, and this sidecall knows formats up to {FORMAT}. It was left \
                 untouched. Upgrade sidecall, or {ELSEWHERE}."
            ),
            Self::Foreign => format!(
                "is another program's database. It was left untouched. Move it away, or \
                 {ELSEWHERE}."
            ),
            Self::Damaged(cause) => format!(
                "is corrupt ({cause}). Nothing was overwritten. Restore the folder from a backup, \
                 move it away to start afresh, or {ELSEWHERE}."
            ),
            Self::Displaced(how) => format!(
                "{how} while this process had it open. Nothing would be on record, so calls and \
                 approvals are refused. Move the original back, or start sidecall again to use \
                 what is there now."
            ),
            Self::Locked => format!(
                "stayed locked by another process for {} s. End that process's transaction (an \
                 open sqlite3 shell or a paused sidecar, say), then try again.",
                PATIENCE.as_secs()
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
