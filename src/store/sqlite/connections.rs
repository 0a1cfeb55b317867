//! The one connection that writes, and the few that read on tokio's blocking threads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::error::{SqliteError, unusable_folder};
use super::identity::StoreIdentity;
use super::write_connection::{Transaction, WriteConnection};
use super::{folder, format};
use crate::config::Durability;
use crate::store::database::AccessMode;
use crate::store::model::chain::Signer;
use crate::store::model::error::{Result, StoreError};
use crate::sys;

/// The most reads that run at once. Further reads wait for a slot.
const READERS: usize = 4;

pub struct Connections {
    /// `None` in memory, where the write connection is the only connection.
    pub folder: Option<PathBuf>,
    /// Locked from taking a batch off the queue until the batch is committed, which keeps writes in
    /// order.
    pub write_connection: Mutex<WriteConnection>,
    pub identity: Arc<StoreIdentity>,
    idle_readers: Mutex<Vec<Connection>>,
    reader_slots: Arc<Semaphore>,
}

impl Connections {
    pub fn open(
        folder: Option<&Path>,
        durability: Durability,
        access: AccessMode,
        session_id: &str,
        signer: &Signer,
    ) -> Result<Self> {
        let explain = |error: SqliteError| error.explain(folder);
        let (sql, identity) = match (folder, access) {
            (None, _) => (format::open_in_memory().map_err(explain)?, StoreIdentity::default()),
            (Some(folder), AccessMode::Read) => {
                let sql = format::open_to_read(folder).map_err(explain)?;
                (
                    sql,
                    StoreIdentity::for_reader(folder)
                        .map_err(|error| unusable_folder(folder, &error))?,
                )
            }
            (Some(folder), AccessMode::Write) => {
                let unusable = |error| unusable_folder(folder, &error);
                folder::create(folder).map_err(unusable)?;
                let sql = format::open_to_write(folder, durability).map_err(explain)?;
                (sql, StoreIdentity::for_writer(folder).map_err(unusable)?)
            }
        };
        let identity = Arc::new(identity);
        let write_connection =
            WriteConnection::new(sql, Arc::clone(&identity), signer.clone(), session_id.to_owned());
        Ok(Self {
            folder: folder.map(PathBuf::from),
            write_connection: Mutex::new(write_connection),
            identity,
            idle_readers: Mutex::default(),
            reader_slots: Arc::new(Semaphore::new(READERS)),
        })
    }

    pub fn in_memory(&self) -> bool {
        self.folder.is_none()
    }

    pub fn explain(&self, error: &SqliteError) -> StoreError {
        error.explain(self.folder.as_deref())
    }

    /// Reads a row or two by their key. That is quicker than a change of threads, so it is done on
    /// the caller's thread, with the write connection, unless that would mean waiting for a lock.
    pub async fn look_up<T, F>(self: &Arc<Self>, read: F) -> Result<T>
    where
        T: Send + 'static,
        F: Fn(&Connection) -> Result<T, SqliteError> + Send + 'static,
    {
        if let Some(mut write_connection) = self.write_connection.try_lock() {
            match write_connection.ensure_same_store().and_then(|()| read(&write_connection.sql)) {
                Err(SqliteError::Locked) => {}
                result => return result.map_err(|error| self.explain(&error)),
            }
        }
        self.read(read).await
    }

    /// Reads on one of tokio's blocking threads.
    pub async fn read<T, F>(self: &Arc<Self>, read: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Result<T, SqliteError> + Send + 'static,
    {
        let slot = Arc::clone(&self.reader_slots).acquire_owned().await;
        let connections = Arc::clone(self);
        let task = sys::try_offload(move || {
            let _slot = slot;
            connections.read_blocking(read).map_err(|error| connections.explain(&error))
        });
        task.await.map_err(|error| StoreError::failed(format!("The store failed: {error}.")))?
    }

    /// Reads on this thread, with an idle read connection or a new one.
    pub fn read_blocking<T>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T, SqliteError>,
    ) -> Result<T, SqliteError> {
        let Some(folder) = &self.folder else { return read(&self.write_connection.lock().sql) };
        self.identity.check_files()?;
        let idle = self.idle_readers.lock().pop();
        let sql = match idle {
            Some(sql) => sql,
            None => format::open_to_read(folder)?,
        };
        let result = format::ensure_current(&sql)
            .and_then(|()| self.identity.check_contents(&sql))
            .and_then(|()| read(&sql));
        // `open_to_read` gives an empty database in memory while the store is still being created.
        // That connection would stay empty for ever, so it is not kept.
        if sql.path().is_some_and(|path| !path.is_empty()) {
            self.idle_readers.lock().push(sql);
        }
        result
    }

    /// Commits a transaction outside the queue, for maintenance on a thread that may wait.
    pub fn write_blocking(
        &self,
        change: impl Fn(&Transaction) -> Result<(), SqliteError>,
    ) -> Result<(), SqliteError> {
        format::retry_while_locked(|| {
            let mut write_connection = self.write_connection.lock();
            let transaction = write_connection.begin()?;
            change(&transaction)?;
            transaction.commit()
        })
    }

    pub fn close_readers(&self) {
        self.idle_readers.lock().clear();
    }
}
