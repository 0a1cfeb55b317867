//! Saving a block, with the sidecar's own rights, in a folder that earlier blocks could change.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Component, Path};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, open, openat, unlinkat};

use crate::sys;

/// The components of a relative path. `None` if the path is empty or absolute, or has a `..`.
pub fn plain_components(path: &str) -> Option<Vec<&Path>> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let names = parts.map(|part| match part {
        Component::Normal(name) => Some(Path::new(name)),
        _ => None,
    });
    names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
}

/// Writes `code` to the path `names` inside `folder`. Earlier code may have left links in the
/// folder or in its place, so no link is followed and no file is reused.
pub fn save(folder: &Path, names: &[&Path], code: &str) -> io::Result<()> {
    let (name, subfolders) = names.split_last().ok_or(io::ErrorKind::InvalidFilename)?;
    let as_folder = sys::ENTER_FOLDER | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let components = folder.iter().skip(1).map(Path::new).chain(subfolders.iter().copied());
    let mut folder = open("/", as_folder, Mode::empty())?;
    for subfolder in components {
        _ = mkdirat(&folder, subfolder, Mode::from_raw_mode(0o777));
        folder = openat(&folder, subfolder, as_folder, Mode::empty())?;
    }
    _ = unlinkat(&folder, *name, AtFlags::empty());
    let as_new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(openat(&folder, *name, as_new, Mode::from_raw_mode(0o666))?)
        .write_all(code.as_bytes())
}
