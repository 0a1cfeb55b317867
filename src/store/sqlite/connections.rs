//! The one connection that writes, and the few that read on tokio's blocking threads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::anchor::Anchor;
use super::fault::{Fault, unusable_folder};
use super::journal::{Journal, Transaction};
use super::{folder, format};
use crate::config::Durability;
use crate::store::database::Access;
use crate::store::model::chain::Signer;
use crate::store::model::error::{Result, StoreError};

const READERS: usize = 4;

pub struct Connections {
    /// `None` in memory, where the journal's connection is the only one.
    pub folder: Option<PathBuf>,
    /// Held from taking a batch off the queue until it is committed, which keeps the order.
    pub journal: Mutex<Journal>,
    pub anchor: Arc<Anchor>,
    idle_readers: Mutex<Vec<Connection>>,
    reader_slots: Arc<Semaphore>,
}

impl Connections {
    pub fn open(
        folder: Option<&Path>,
        durability: Durability,
        access: Access,
        session_id: &str,
        signer: &Signer,
    ) -> Result<Self> {
        let explain = |fault: Fault| fault.explain(folder);
        let (sql, anchor) = match (folder, access) {
            (None, _) => (format::open_in_memory().map_err(explain)?, Anchor::default()),
            (Some(folder), Access::Read) => {
                let sql = format::open_to_read(folder).map_err(explain)?;
                (sql, Anchor::for_reader(folder).map_err(|error| unusable_folder(folder, &error))?)
            }
            (Some(folder), Access::Write) => {
                let unusable = |error| unusable_folder(folder, &error);
                folder::create(folder).map_err(unusable)?;
                let sql = format::open_to_write(folder, durability).map_err(explain)?;
                (sql, Anchor::for_writer(folder).map_err(unusable)?)
            }
        };
        let anchor = Arc::new(anchor);
        let journal = Journal::new(sql, Arc::clone(&anchor), signer.clone(), session_id.to_owned());
        Ok(Self {
            folder: folder.map(PathBuf::from),
            journal: Mutex::new(journal),
            anchor,
            idle_readers: Mutex::default(),
            reader_slots: Arc::new(Semaphore::new(READERS)),
        })
    }

    pub fn in_memory(&self) -> bool {
        self.folder.is_none()
    }

    pub fn explain(&self, fault: &Fault) -> StoreError {
        fault.explain(self.folder.as_deref())
    }

    /// Reads a row or two by their key, right here if nothing is in the way.
    pub async fn look_up<T, F>(self: &Arc<Self>, read: F) -> Result<T>
    where
        T: Send + 'static,
        F: Fn(&Connection) -> Result<T, Fault> + Send + 'static,
    {
        let attempt =
            |journal: &mut Journal| journal.ensure_in_place().and_then(|()| read(&journal.sql));
        match self.journal.try_lock().map(|mut journal| attempt(&mut journal)) {
            None | Some(Err(Fault::Locked)) => {}
            Some(result) => return result.map_err(|fault| self.explain(&fault)),
        }
        self.read(read).await
    }

    /// Reads on another thread.
    pub async fn read<T, F>(self: &Arc<Self>, read: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    {
        let slot = Arc::clone(&self.reader_slots).acquire_owned().await;
        let connections = Arc::clone(self);
        let task = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            connections.read_blocking(read).map_err(|fault| connections.explain(&fault))
        });
        task.await.map_err(|error| StoreError::failed(format!("The store failed: {error}.")))?
    }

    pub fn read_blocking<T>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let Some(folder) = &self.folder else { return read(&self.journal.lock().sql) };
        self.anchor.check_files()?;
        let idle = self.idle_readers.lock().pop();
        let sql = idle.map_or_else(|| format::open_to_read(folder), Ok)?;
        let result = format::ensure_current(&sql)
            .and_then(|()| self.anchor.check_contents(&sql))
            .and_then(|()| read(&sql));
        // The stand-in for a store that is not made yet would stay empty for ever.
        if sql.path().is_some_and(|path| !path.is_empty()) {
            self.idle_readers.lock().push(sql);
        }
        result
    }

    /// A transaction of a chore's own, from a thread that may wait.
    pub fn write_blocking(
        &self,
        change: impl Fn(&Transaction) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        format::patiently(|| {
            let mut journal = self.journal.lock();
            let transaction = journal.begin()?;
            change(&transaction)?;
            transaction.commit()
        })
    }

    pub fn close_readers(&self) {
        self.idle_readers.lock().clear();
    }
}
