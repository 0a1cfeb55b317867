//! Comparing paths that may lead through symbolic links.

use std::path::{Path, PathBuf};

/// The first of `others` that holds `path`, or lies within it.
pub fn overlapping<'a>(path: &Path, others: &'a [PathBuf]) -> Option<&'a PathBuf> {
    others.iter().find(|other| other.starts_with(path) || path.starts_with(other))
}

pub fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Whether the path, or a folder on the way to it, lies within one of `roots`.
pub fn leads_through(path: &Path, roots: &[PathBuf]) -> bool {
    path.ancestors().any(|part| is_within(&real_path(part), roots))
}

/// Whether a link inside a writable folder leads the path out of that folder. A sandboxed process
/// can plant such a link, to be granted more at the next start.
pub fn leaves_by_a_link(path: &Path, writable: &[PathBuf]) -> bool {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = real_path(&path);
    let links = path.ancestors().filter(|part| part.is_symlink());
    links.filter_map(Path::parent).map(real_path).any(|folder_of_link| {
        let roots: Vec<_> =
            writable.iter().filter(|root| folder_of_link.starts_with(root)).collect();
        !roots.is_empty() && !roots.iter().any(|root| real.starts_with(root))
    })
}

/// The path without links, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if part == std::path::Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}
