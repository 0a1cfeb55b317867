//! Where the state lives.

use std::env;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::format::{FILE, LOG_FILE, LOG_INDEX_FILE};
use super::{Result, StoreError};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StateDir {
    Memory,
    /// An absolute path.
    Disk(PathBuf),
}

impl StateDir {
    /// `--state`, else `SIDECALL_STATE`, else this working directory's own folder.
    pub fn resolve(flag: Option<&str>) -> Result<Self> {
        let named = flag.map(OsString::from).or_else(|| variable("SIDECALL_STATE"));
        let folder = match named {
            Some(name) if name == ":memory:" => return Ok(Self::Memory),
            Some(name) => std::path::absolute(name),
            None => default_folder(),
        };
        folder.map(Self::Disk).map_err(|error| {
            StoreError::failed(format!(
                "There is no state folder: {error}. Name one with --state or SIDECALL_STATE."
            ))
        })
    }

    /// Where other sidecars of this user keep their state, unless they are told otherwise.
    pub fn usual_folders() -> Vec<PathBuf> {
        let named = Self::resolve(None).ok().and_then(|state| state.folder().map(PathBuf::from));
        named.into_iter().chain(default_base().ok()).collect()
    }

    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Memory => None,
            Self::Disk(folder) => Some(folder),
        }
    }

    /// Whether anything was ever stored here.
    pub fn has_store(&self) -> Result<bool> {
        let Some(folder) = self.folder() else { return Ok(false) };
        match folder.join(FILE).metadata() {
            Ok(file) => Ok(file.len() > 0),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(StoreError::folder(folder, &error)),
        }
    }
}

/// Makes the folder and an empty store where they are missing, for this user alone.
pub fn create(folder: &Path) -> io::Result<()> {
    create_private(folder)?;
    if folder.join(FILE).exists() {
        return Ok(());
    }
    // The log of a deleted store may still be in use, and must not be taken for the new one's. The
    // lock keeps this from removing the log of a store that another process has just made.
    let turn = File::open(folder)?;
    if turn.lock().is_ok() && !folder.join(FILE).exists() {
        for leftover in [LOG_FILE, LOG_INDEX_FILE] {
            let _ = fs::remove_file(folder.join(leftover));
        }
    }
    // SQLite gives its other files the mode of this one.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(folder.join(FILE)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn default_folder() -> io::Result<PathBuf> {
    Ok(default_base()?.join(folder_name(&env::current_dir()?)))
}

fn default_base() -> io::Result<PathBuf> {
    let usual =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    let base = variable("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|base| base.is_absolute())
        .or_else(|| Some(env::home_dir().filter(|home| home.is_absolute())?.join(usual)))
        .ok_or_else(|| io::Error::other("this user has no home directory"))?;
    Ok(base.join("sidecall"))
}

/// A name that a person can recognise, and a hash that tells equal names apart.
fn folder_name(project: &Path) -> String {
    let name = project.file_name().map_or("root".into(), |name| name.to_string_lossy());
    let name: String =
        name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let hash = Sha256::digest(project.as_os_str().as_encoded_bytes());
    format!("{name}-{}", hex::encode(&hash[..6]))
}
