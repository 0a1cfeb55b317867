//! Tells when files have been saved.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A save is over after this long without an event. One save is several events, and between them
/// the file may be empty or gone.
const QUIET_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct SaveWatcher {
    changes: Arc<SavedFiles>,
    watcher: Option<RecommendedWatcher>,
}

#[derive(Default)]
struct SavedFiles {
    files: Mutex<IndexSet<PathBuf>>,
    more: Notify,
}

impl SaveWatcher {
    /// Watches these files in place of the earlier ones. A save that has been noticed is not lost.
    pub fn watch(&mut self, files: &IndexSet<PathBuf>) -> notify::Result<()> {
        // Events name real paths, so links are resolved. For a file that does not exist yet, its
        // folder's are.
        let real = |file: &Path| {
            let in_real_folder =
                || Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
            file.canonicalize().ok().or_else(in_real_folder).unwrap_or_else(|| file.to_owned())
        };
        let watched: Vec<_> = files.iter().map(|file| (real(file), file.to_owned())).collect();
        // Folders are watched and not files, because an editor that saves by renaming replaces the
        // file.
        let folders: IndexSet<_> =
            watched.iter().filter_map(|(real, _)| real.parent().map(Path::to_owned)).collect();

        let noted = Arc::clone(&self.changes);
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // Loading a file reads it, and that must not count as a change.
            let Some(event) = event.ok().filter(|event| !event.kind.is_access()) else { return };
            for (real, file) in &watched {
                if event.need_rescan() || event.paths.contains(real) {
                    noted.files.lock().insert(file.clone());
                    noted.more.notify_one();
                }
            }
        })?;
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            watcher.watch(folder, RecursiveMode::NonRecursive)?;
        }
        self.watcher = Some(watcher);
        Ok(())
    }

    /// The files that have been saved since the last call, once there are some.
    pub async fn next(&self) -> IndexSet<PathBuf> {
        self.changes.more.notified().await;
        while tokio::time::timeout(QUIET_TIME, self.changes.more.notified()).await.is_ok() {}
        std::mem::take(&mut self.changes.files.lock())
    }
}
