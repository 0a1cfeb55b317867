//! What the sidecar and a warden say to each other.
//!
//! The sidecar sends a [`Plan`] as one line of JSON. The warden answers with [`STARTED`], and later
//! an [`Ended`], or with [`FAILED`] and a [`Failure`].

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// From the warden. With [`Reach::Proxy`], the socket on which to serve the proxy comes with it.
pub const STARTED: u8 = b'+';
pub const FAILED: u8 = b'-';
/// From the sidecar: send SIGTERM to every process. The end of its input means SIGKILL.
pub const TERMINATE: u8 = b'T';

/// The paths that it grants are absolute, and lead through no link.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub argv: Vec<String>,
    /// Empty for the sidecar's own.
    pub cwd: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    /// The version of Landlock to use. The warden makes up for what that version lacks.
    pub landlock: i32,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Folders whose names may be listed. Nothing under them is granted by that.
    pub list: Vec<PathBuf>,
    pub network: Reach,
    pub memory: Option<u64>,
    pub processes: Option<u32>,
    pub file_size: Option<u64>,
}

/// How much of the network a program reaches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    #[default]
    Nothing,
    /// A network of its own, in which only the sidecar's proxy listens.
    Proxy,
    Everything,
}

/// Why a program did not start.
#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    /// The `errno` of the fork or the exec.
    Program(i32),
    Confinement(String),
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Program(errno) => Self::from_raw_os_error(errno),
            Failure::Confinement(cause) => Self::other(cause),
        }
    }
}

/// The program has ended, and so has all that it started.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Ended {
    /// As `wait` gives it.
    pub status: i32,
    /// The bound for which it was killed.
    pub exceeded: Option<Bound>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bound {
    Memory(u64),
    Processes(u32),
    FileSize(u64),
}
