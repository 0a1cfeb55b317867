//! Telling whether a running sandbox still has the files that its paths name. The kernel grants a
//! file and not its name, so one that is replaced later is out of reach.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::sys::confine::Plan;

pub struct GrantedFiles {
    inodes: Vec<(PathBuf, Option<u64>)>,
    /// A folder's time changes when a file in it is added or replaced.
    code_folders: Vec<(PathBuf, Option<SystemTime>)>,
}

impl GrantedFiles {
    pub(super) fn of(plan: &Plan) -> Self {
        let granted = plan.read.iter().chain(&plan.write);
        Self {
            inodes: granted.map(|path| (path.clone(), inode(path))).collect(),
            code_folders: plan.list.iter().map(|path| (path.clone(), modified(path))).collect(),
        }
    }

    pub fn is_current(&self) -> bool {
        self.inodes.iter().all(|(path, then)| inode(path) == *then)
            && self.code_folders.iter().all(|(path, then)| modified(path) == *then)
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|facts| facts.ino())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}
