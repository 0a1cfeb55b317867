//! Telling every process on a state folder that a deferred request has changed, with no polling.
//!
//! A writer changes the file `changed` after its commit. It opens that file before the commit and
//! keeps it open, so if it is killed in between, the closing is what the watchers see.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::OnceLock;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Result, StateDir, StoreError};

const FILE: &str = "changed";

pub struct ChangeSignal {
    /// `None` for a store in memory.
    path: Option<PathBuf>,
    file: OnceLock<File>,
    watcher: Mutex<Option<RecommendedWatcher>>,
    changes: watch::Sender<()>,
}

impl ChangeSignal {
    pub fn new(state: &StateDir) -> Self {
        Self {
            path: state.folder().map(|folder| folder.join(FILE)),
            file: OnceLock::new(),
            watcher: Mutex::default(),
            changes: watch::Sender::new(()),
        }
    }

    /// Signals once `commit` has ended.
    pub async fn after<T>(&self, commit: impl Future<Output = T>) -> T {
        let file = self.open();
        let committed = commit.await;
        self.changes.send_replace(());
        if let Err(error) = file.and_then(|file| file.map_or(Ok(()), |f| f.write_all_at(b"!", 0))) {
            tracing::warn!("other processes could not be told of a change to a request: {error}");
        }
        committed
    }

    pub fn subscribe(&self) -> Result<watch::Receiver<()>> {
        let mut watcher = self.watcher.lock();
        if let (None, Some(path)) = (&*watcher, &self.path) {
            let changes = self.changes.clone();
            let start = || {
                self.open()?;
                let mut watcher = notify::recommended_watcher(move |_| changes.send_replace(()))?;
                watcher.watch(path, RecursiveMode::NonRecursive).map(|()| watcher)
            };
            *watcher = Some(start().map_err(|error: notify::Error| {
                StoreError::failed(format!("{} cannot be watched: {error}.", path.display()))
            })?);
        }
        Ok(self.changes.subscribe())
    }

    fn open(&self) -> io::Result<Option<&File>> {
        if let (None, Some(path)) = (self.file.get(), &self.path) {
            let mut options = OpenOptions::new();
            _ = self.file.set(options.write(true).create(true).mode(0o600).open(path)?);
        }
        Ok(self.file.get())
    }
}
