//! Where the state lives.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, io};

use sha2::{Digest, Sha256};

use super::model::error::{Result, StoreError};
use super::postgres::{self, Address, PASSWORD_VARIABLE};
use super::sqlite;

const STATE_VARIABLE: &str = "SIDECALL_STATE";

/// Where the state lives. `Display` writes it as `--state` takes it, but never with a password.
#[derive(Clone, PartialEq, Eq)]
pub enum StateLocation {
    Memory,
    /// An absolute path.
    Folder(PathBuf),
    Postgres(Arc<Address>),
}

impl StateLocation {
    /// `--state`, else `SIDECALL_STATE`, else this working directory's own folder.
    pub fn resolve(flag: Option<&str>) -> Result<Self> {
        let folder = match flag.map(OsString::from).or_else(|| variable(STATE_VARIABLE)) {
            Some(name) if name == ":memory:" => return Ok(Self::Memory),
            Some(name) if postgres::is_meant_as_address(&name.to_string_lossy()) => {
                return Ok(Self::Postgres(Arc::new(Address::parse(&name.to_string_lossy())?)));
            }
            Some(name) => std::path::absolute(name),
            None => default_folder(),
        };
        folder.map(Self::Folder).map_err(|error| {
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

    /// Whether another process can see what is stored here.
    pub fn is_shared(&self) -> bool {
        *self != Self::Memory
    }

    /// A database's URL with its password. Pass it only to another sidecall process, in its
    /// environment.
    pub fn url_with_password(&self) -> Option<&str> {
        let Self::Postgres(address) = self else { return None };
        Some(address.with_password())
    }

    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Folder(folder) => Some(folder),
            Self::Memory | Self::Postgres(_) => None,
        }
    }

    /// The folder that holds this machine's logs. When the state is in PostgreSQL, that is the
    /// working directory's default folder, which is created here.
    pub fn folder_for_logs(&self) -> io::Result<Option<PathBuf>> {
        let Self::Postgres(_) = self else { return Ok(self.folder().map(PathBuf::from)) };
        let folder = default_folder()?;
        sqlite::create_private(&folder)?;
        Ok(Some(folder))
    }

    /// Whether anything was ever stored here.
    pub async fn has_store(&self) -> Result<bool> {
        match self {
            Self::Memory => Ok(false),
            Self::Folder(folder) => sqlite::has_store(folder),
            Self::Postgres(address) => postgres::has_store(address).await,
        }
    }

    /// The changes to a child's environment that keep database passwords from it: this state's, and
    /// the one in `SIDECALL_STATE`. `None` removes a variable.
    pub fn variables_for_children(&self) -> Vec<(&'static str, Option<String>)> {
        let mut variables = Vec::new();
        let named = variable(STATE_VARIABLE).map(|name| name.to_string_lossy().into_owned());
        if let Some(named) = named.filter(|name| postgres::is_meant_as_address(name)) {
            let shown = Address::parse(&named).ok().map(|address| address.to_string());
            variables.push((STATE_VARIABLE, shown));
        }
        if matches!(self, Self::Postgres(address) if address.uses_password_variable()) {
            variables.push((PASSWORD_VARIABLE, None));
        }
        variables
    }
}

impl fmt::Display for StateLocation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Memory => out.write_str(":memory:"),
            Self::Folder(folder) => folder.display().fmt(out),
            Self::Postgres(address) => address.fmt(out),
        }
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn default_folder() -> io::Result<PathBuf> {
    Ok(default_base()?.join(folder_name(&env::current_dir()?)))
}

/// The folder that holds the default state folder of every project.
fn default_base() -> io::Result<PathBuf> {
    if let Some(base) = variable("XDG_STATE_HOME").map(PathBuf::from)
        && base.is_absolute()
    {
        return Ok(base.join("sidecall"));
    }
    let Some(home) = env::home_dir().filter(|home| home.is_absolute()) else {
        return Err(io::Error::other("this user has no home directory"));
    };
    let usual =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    Ok(home.join(usual).join("sidecall"))
}

/// A name that a person can recognise, and a hash that tells equal names apart.
fn folder_name(project: &Path) -> String {
    let name = project.file_name().map_or("root".into(), |name| name.to_string_lossy());
    let name: String =
        name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let hash = Sha256::digest(project.as_os_str().as_encoded_bytes());
    format!("{name}-{}", hex::encode(&hash[..6]))
}
