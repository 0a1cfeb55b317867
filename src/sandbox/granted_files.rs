//! Telling whether a running sandbox still has the files that its paths name. The kernel grants a
//! file and not its name, so a file that is replaced later is out of reach.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

pub struct GrantedFiles {
    pub recorded_at: Instant,
    /// The inode of each path in `read` and `write`.
    inodes: Vec<(PathBuf, Option<u64>)>,
    /// A folder's time changes when a file in it is added or replaced.
    code_folders: Vec<(PathBuf, Option<SystemTime>)>,
}

impl GrantedFiles {
    pub(super) fn record(named: &[PathBuf], code_folders: &[PathBuf]) -> Self {
        Self {
            recorded_at: Instant::now(),
            inodes: named.iter().map(|path| (path.clone(), inode(path))).collect(),
            code_folders: code_folders.iter().map(|path| (path.clone(), modified(path))).collect(),
        }
    }

    /// The paths in `read` and `write` that name other files now.
    pub fn replaced(&self) -> impl Iterator<Item = &PathBuf> {
        self.inodes.iter().filter(|(path, recorded)| inode(path) != *recorded).map(|(path, _)| path)
    }

    /// Whether a new sandbox would be granted the same files, its code included.
    pub fn is_current(&self) -> bool {
        self.replaced().next().is_none()
            && self.code_folders.iter().all(|(path, recorded)| modified(path) == *recorded)
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|metadata| metadata.ino())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}
