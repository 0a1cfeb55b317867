//! Which sessions are alive. Each session holds a lock on a file of its own. The system releases
//! that lock however the process ends, and a later process with the same pid does not inherit it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::folder::create_private;

const FOLDER: &str = "sessions";

/// The locked file that shows that this session is alive.
pub struct SessionLock {
    path: PathBuf,
    _lock: File,
}

impl SessionLock {
    pub fn claim(folder: &Path, session_id: &str) -> io::Result<Self> {
        let folder = folder.join(FOLDER);
        create_private(&folder)?;
        let path = folder.join(session_id);
        loop {
            let file = File::create(&path)?;
            file.lock()?;
            // Until it was locked, the file looked like a dead session's, and another process may
            // have removed it.
            if file.metadata()?.nlink() > 0 {
                return Ok(Self { path, _lock: file });
            }
        }
    }
}

impl Drop for SessionLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Says whether sessions are alive, and checks each session's file only once.
#[derive(Clone, Default)]
pub struct Liveness {
    /// `None` in memory, where this session is the only one.
    folder: Option<PathBuf>,
    known: HashMap<String, bool>,
}

impl Liveness {
    pub fn in_folder(folder: Option<&Path>) -> Self {
        Self { folder: folder.map(PathBuf::from), known: HashMap::new() }
    }

    pub fn is_alive(&mut self, session_id: &str) -> bool {
        let Some(folder) = &self.folder else { return true };
        *self.known.entry(session_id.to_owned()).or_insert_with(|| is_alive(folder, session_id))
    }

    pub fn is_known(&self, session_id: &str) -> bool {
        self.known.contains_key(session_id)
    }
}

pub fn is_any_alive(folder: &Path) -> bool {
    let mut files = fs::read_dir(folder.join(FOLDER)).into_iter().flatten().flatten();
    files.any(|file| is_alive(folder, &file.file_name().to_string_lossy()))
}

/// In doubt a session counts as alive, because being taken for dead cancels its requests for good.
fn is_alive(folder: &Path, session_id: &str) -> bool {
    if uuid::Uuid::try_parse(session_id).is_err() {
        return false;
    }
    match File::open(folder.join(FOLDER).join(session_id)) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// Removes the files that killed sessions have left.
pub fn remove_dead_files(folder: &Path) {
    for entry in fs::read_dir(folder.join(FOLDER)).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| uuid::Uuid::try_parse(name).is_ok())
            && let Ok(file) = File::open(entry.path())
            && file.try_lock_shared().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
