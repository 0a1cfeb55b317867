//! Handling files whose paths a sandboxed process may be changing at the same time.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, chmod, fstat, openat2};
use rustix::io::{Errno, Result};

/// Gives a descriptor that only names the file. It fails with `LOOP` if the path has a link.
pub fn open_without_links(path: &Path) -> Result<OwnedFd> {
    openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// The device and inode of a file.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    let stat = fstat(open_without_links(path).ok()?).ok()?;
    Some((stat.st_dev, stat.st_ino))
}

/// A path that leads to this very file, whatever is renamed meanwhile.
pub fn proc_path(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Where the file is now.
pub fn current_path(file: &OwnedFd) -> Result<PathBuf> {
    fs::read_link(proc_path(file)).map_err(|_| Errno::ACCESS)
}

/// Removes a folder with its contents, even where the program has taken away our right to enter a
/// subfolder.
pub fn remove_tree(root: &Path) {
    if fs::remove_dir_all(root).is_ok() {
        return;
    }
    let mut waiting = vec![root.to_owned()];
    while let Some(path) = waiting.pop() {
        let Ok(folder) = open_without_links(&path) else { continue };
        _ = chmod(proc_path(&folder), Mode::RWXU);
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(folders.map(|entry| entry.path()));
    }
    _ = fs::remove_dir_all(root);
}
