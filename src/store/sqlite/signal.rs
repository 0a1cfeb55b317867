//! Telling every process on a state folder that a request has changed, with no polling.
//!
//! A writer changes the file `changed` after its commit. The writer keeps that file open all its
//! life, so if it is killed between the commit and the signal, the watchers see the file being
//! closed.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::store::model::error::{Result, StoreError};

const FILE: &str = "changed";

/// The default signal has no file, and reaches only this process.
#[derive(Default)]
pub struct ChangeSignal {
    file: Option<(PathBuf, File)>,
    watcher: Mutex<Option<RecommendedWatcher>>,
    changes: watch::Sender<()>,
}

impl ChangeSignal {
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let path = folder.join(FILE);
        let file =
            OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(&path)?;
        Ok(Self { file: Some((path, file)), ..Self::default() })
    }

    pub fn send(&self) {
        self.changes.send_replace(());
        if let Some((_, file)) = &self.file
            && let Err(error) = file.write_all_at(b"!", 0)
        {
            tracing::warn!("other processes could not be told of a change to a request: {error}");
        }
    }

    pub fn subscribe(&self) -> Result<watch::Receiver<()>> {
        let mut watcher = self.watcher.lock();
        if watcher.is_none()
            && let Some((path, _)) = &self.file
        {
            *watcher = Some(self.watch(path).map_err(|error| {
                StoreError::failed(format!("{} cannot be watched: {error}.", path.display()))
            })?);
        }
        Ok(self.changes.subscribe())
    }

    fn watch(&self, path: &Path) -> notify::Result<RecommendedWatcher> {
        let changes = self.changes.clone();
        let mut watcher = notify::recommended_watcher(move |_| changes.send_replace(()))?;
        watcher.watch(path, RecursiveMode::NonRecursive)?;
        Ok(watcher)
    }
}
