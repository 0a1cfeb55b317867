//! What the sidecar and a warden say to each other.
//!
//! The sidecar sends a [`SandboxPlan`] as one line of JSON. The warden answers with [`STARTED`],
//! and later a [`SandboxExit`], or with [`FAILED`] and a [`WardenFailure`].

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// From the warden: the program runs. With [`NetworkAccess::Proxy`], the socket on which to serve
/// the proxy is attached.
pub const STARTED: u8 = b'+';
/// From the warden: the program did not start, and a [`WardenFailure`] follows.
pub const FAILED: u8 = b'-';
/// From the sidecar: send SIGTERM to every process. Closing the socket asks for SIGKILL.
pub const TERMINATE: u8 = b'T';

/// What to run, and with which rights. The granted paths are absolute, and lead through no link.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SandboxPlan {
    pub argv: Vec<String>,
    /// Empty for the sidecar's own working directory.
    pub cwd: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    /// The version of Landlock to use. The warden makes up for what that version lacks.
    pub landlock: i32,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Folders whose names may be listed. Nothing under them is granted by that.
    pub list: Vec<PathBuf>,
    pub network: NetworkAccess,
    pub memory: Option<u64>,
    pub processes: Option<u32>,
    pub file_size: Option<u64>,
}

/// How much of the network a program reaches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NetworkAccess {
    #[default]
    Nothing,
    /// A network of its own, in which only the sidecar's proxy listens.
    Proxy,
    Everything,
}

/// Why a program did not start.
#[derive(Debug, Serialize, Deserialize)]
pub enum WardenFailure {
    /// The `errno` of the fork or the exec.
    Program(i32),
    Confinement(String),
}

impl From<WardenFailure> for io::Error {
    fn from(failure: WardenFailure) -> Self {
        match failure {
            WardenFailure::Program(errno) => Self::from_raw_os_error(errno),
            WardenFailure::Confinement(cause) => Self::other(cause),
        }
    }
}

/// The program has ended, and so has all that it started.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SandboxExit {
    /// The status as `wait` gives it.
    pub status: i32,
    /// The bound for which the program was killed.
    pub exceeded: Option<Bound>,
}

/// One of a sandbox's limits on resources, with its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bound {
    Memory(u64),
    Processes(u32),
    FileSize(u64),
}
