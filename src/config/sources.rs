//! The sources of tools that a configuration names, apart from MCP servers.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;

use super::template::ArgvTemplate;
use crate::protocol::{Location, Sandbox, WorkerOptions};

/// How long a source may take to start, unless it has a `start_timeout`.
pub const START_TIMEOUT: Duration = Duration::from_secs(30);

/// How to start a program.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Launch {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub env: IndexMap<String, String>,
    /// The sidecar's variables that the program inherits beside `PATH`, `HOME` and their like.
    /// With `None` it inherits them all.
    pub inherited: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum PythonTarget {
    File(PathBuf),
    Module { name: String, root: PathBuf },
}

#[derive(Debug, Clone, PartialEq)]
pub struct PythonSource {
    pub target: PythonTarget,
    pub sandbox: Option<Sandbox>,
    pub pool: WorkerOptions,
}

#[derive(Debug, Clone, PartialEq)]
pub struct WorkerSource {
    pub launch: Launch,
    pub sandbox: Option<Sandbox>,
    pub pool: WorkerOptions,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CommandSource {
    pub name: String,
    pub description: String,
    pub launch: Launch,
    pub sandbox: Option<Sandbox>,
    pub template: ArgvTemplate,
    pub input_schema: Value,
    /// Where the file declares the command.
    pub location: Option<Location>,
}

impl Launch {
    /// All that decides what the program does. `rm {path}` in another folder is another tool.
    pub fn identity(&self) -> Value {
        let folder = self.cwd.canonicalize().unwrap_or_else(|_| self.cwd.clone());
        serde_json::json!([self.argv, self.env, folder.to_string_lossy()])
    }
}
