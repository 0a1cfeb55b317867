//! sidecall.toml, checked and ready to use: paths are absolute, and rules are compiled.

mod credentials;
mod document;
mod file;
mod hosts;
mod lock;
mod mcp;
mod mcp_file;
mod notify;
pub mod outline;
mod paths;
mod resolve;
mod rules;
mod sandbox;
mod shape;
mod template;
#[cfg(test)]
mod tests;
mod warnings;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value;

pub use self::file::{ConfigFile, Durability, Limits};
pub use self::hosts::{Host, HostPattern, host_and_port};
pub use self::lock::{LOCK_FILE, Lock, Pin, Pins};
pub use self::mcp::{Endpoint, McpOptions, McpSource, Remote};
use self::mcp::{McpFile, Refinement};
pub use self::notify::NotifyTarget;
pub use self::paths::{PathValue, missing_paths};
pub use self::sandbox::sandbox_problems;
pub use self::template::{ArgvTemplate, placeholders};
pub use self::warnings::KnownTool;
use self::warnings::{Guard, RuledArgument};
use crate::diagnostic::{Diagnostic, Report, SourceFile};
use crate::protocol::{Location, Sandbox, ToolOptions, WorkerOptions};
use crate::rules::{NameInRun, Rules};

const LARGEST_FILE: usize = 8 << 20;
/// The file that commands fall back on.
pub const USUAL_FILE: &str = "sidecall.toml";
pub const START_TIMEOUT: Duration = Duration::from_secs(30);
const LEAST_LEASE: Duration = Duration::from_secs(1);
/// Holds [`Config::python_defaults`] as JSON. It is no flag, because `env` may hold credentials.
pub const WORKERS_VARIABLE: &str = "SIDECALL_WORKERS";
/// Holds [`Config::default_sandbox`] as JSON.
pub const SANDBOX_VARIABLE: &str = "SIDECALL_SANDBOX";

#[derive(Clone)]
pub struct Config {
    pub source: Option<Arc<SourceFile>>,
    pub python: Vec<PythonSource>,
    /// The settings that every pool of Python workers has, unless it has its own.
    pub python_defaults: WorkerOptions,
    /// The `[sandbox.NAME]` tables.
    pub sandboxes: IndexMap<String, Sandbox>,
    /// For the host's pickled tools that have no sandbox of their own.
    pub default_sandbox: Option<Sandbox>,
    pub commands: Vec<CommandSource>,
    pub mcp: Vec<McpSource>,
    /// Those that [`Config::complete`] has yet to read, with the tables that add to their servers.
    mcp_files: Vec<McpFile>,
    refinements: Vec<Refinement>,
    /// The names of the servers that those files turn off, or that cannot be served.
    unserved_mcp: Vec<String>,
    pub mcp_file_warnings: Vec<Report>,
    /// With it, only the MCP tools that it pins are served.
    pub lock: Option<Arc<Lock>>,
    /// The values that were taken from the environment. They are masked like secrets.
    pub credentials: Vec<String>,
    /// The variables that hold a remote server's credentials.
    pub withheld_variables: Vec<String>,
    /// An error for each `from_env` whose variable is not set.
    unset: Vec<Diagnostic>,
    pub workers: Vec<WorkerSource>,
    pub tools: IndexMap<String, ToolOptions>,
    pub rules: Rules,
    pub notify: Vec<NotifyTarget>,
    /// `None` leaves it to the mode of approval.
    pub approval_timeout: Option<Duration>,
    pub hook_timeout: Duration,
    pub grace: Duration,
    pub durability: Durability,
    pub retention: Option<Duration>,
    pub lease: Duration,
    pub limits: Limits,
    /// Where the file names tools, for `unmatched_guards`.
    pub guards: Vec<Guard>,
    pub ruled_arguments: Vec<RuledArgument>,
    /// With their places in the file.
    pub names_in_run: Vec<NameInRun>,
    ruled_servers: Vec<(String, Range<usize>)>,
    /// The warnings that do not depend on which tools there are.
    pub warnings: Vec<Diagnostic>,
}

/// How to start a program.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Launch {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub env: IndexMap<String, String>,
    /// The sidecar's variables that it is given beside the usual ones. `None` for all.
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
    pub location: Option<Location>,
}

impl Launch {
    /// All that decides what the program does. `rm {path}` in another folder is another tool.
    pub fn identity(&self) -> Value {
        let folder = self.cwd.canonicalize().unwrap_or_else(|_| self.cwd.clone());
        serde_json::json!([self.argv, self.env, folder.to_string_lossy()])
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            source: None,
            python: Vec::new(),
            python_defaults: WorkerOptions::default(),
            sandboxes: IndexMap::new(),
            default_sandbox: None,
            commands: Vec::new(),
            mcp: Vec::new(),
            mcp_files: Vec::new(),
            refinements: Vec::new(),
            unserved_mcp: Vec::new(),
            mcp_file_warnings: Vec::new(),
            lock: None,
            credentials: Vec::new(),
            withheld_variables: Vec::new(),
            unset: Vec::new(),
            ruled_servers: Vec::new(),
            workers: Vec::new(),
            tools: IndexMap::new(),
            rules: Rules::default(),
            notify: Vec::new(),
            approval_timeout: None,
            hook_timeout: Duration::from_secs(30),
            grace: Duration::from_secs(1),
            durability: Durability::default(),
            retention: None,
            lease: Duration::from_secs(30),
            limits: Limits::default(),
            guards: Vec::new(),
            ruled_arguments: Vec::new(),
            names_in_run: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Box<Report>> {
        Self::parse(SourceFile::read(path, LARGEST_FILE)?)
    }

    /// Adds what only a process that runs tools needs: the variables, and the servers of other files.
    pub fn complete(mut self, mcp_files: &[PathBuf]) -> Result<Self, Box<Report>> {
        if let Some(report) = self.report(self.unset.clone()) {
            return Err(Box::new(report));
        }
        self.read_mcp_files(mcp_files)?;
        Ok(self)
    }

    /// For an approver, who runs none of the project's code.
    #[must_use]
    pub fn without_tools(self) -> Self {
        let Self { durability, lease, limits, notify, .. } = self;
        Self { durability, lease, limits, notify, ..Self::default() }
    }

    /// Takes over what only a restart can change, and gives the keys in which that differs.
    pub fn keep_fixed_settings_of(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(new: &mut T, running: &T) -> bool {
            std::mem::replace(new, running.clone()) != *running
        }
        // A process that is running may still hold an earlier credential.
        self.credentials.extend_from_slice(&running.credentials);
        self.credentials.sort_unstable();
        self.credentials.dedup();
        let differences = [
            ("grace", keep(&mut self.grace, &running.grace)),
            ("durability", keep(&mut self.durability, &running.durability)),
            ("retention", keep(&mut self.retention, &running.retention)),
            ("lease", keep(&mut self.lease, &running.lease)),
            ("limits", keep(&mut self.limits, &running.limits)),
            ("notify", keep(&mut self.notify, &running.notify)),
        ];
        differences.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key).collect()
    }

    /// Each sidecall.toml that lies beside Python tools, in a folder other than this file's.
    pub fn unread_files(&self) -> Vec<PathBuf> {
        let folder_of = |file: &Path| std::path::absolute(file).ok()?.parent()?.canonicalize().ok();
        let own_file = self.source.as_ref().map(|source| source.path.as_path());
        let own_folder = own_file.and_then(folder_of);
        let own_real_file = own_file.and_then(|file| file.canonicalize().ok());
        let mut unread = Vec::new();
        for source in &self.python {
            let file = match &source.target {
                PythonTarget::File(file) => file.with_file_name(USUAL_FILE),
                PythonTarget::Module { root, .. } => root.join(USUAL_FILE),
            };
            let is_read =
                folder_of(&file) == own_folder || file.canonicalize().ok() == own_real_file;
            if file.is_file() && !is_read && !unread.contains(&file) {
                unread.push(file);
            }
        }
        unread
    }

    /// Gives this sandbox to every source of tools that has none.
    pub fn sandbox_by_default(&mut self, sandbox: Sandbox) {
        let python = self.python.iter_mut().map(|source| &mut source.sandbox);
        let commands = self.commands.iter_mut().map(|source| &mut source.sandbox);
        let mcp =
            self.mcp.iter_mut().filter(|source| matches!(source.endpoint, Endpoint::Program(_)));
        let mcp = mcp.map(|source| &mut source.options.sandbox);
        let workers = self.workers.iter_mut().map(|source| &mut source.sandbox);
        for own in python.chain(commands).chain(mcp).chain(workers) {
            own.get_or_insert_with(|| sandbox.clone());
        }
        self.default_sandbox = Some(sandbox);
    }

    /// The configuration, or all that is wrong with it.
    pub fn parse(source: SourceFile) -> Result<Self, Box<Report>> {
        match resolve::config(&source) {
            Ok(config) => Ok(Self { source: Some(Arc::new(source)), ..config }),
            Err(mut diagnostics) => {
                diagnostics.sort_by_key(document::start);
                Err(Box::new(Report { source, diagnostics }))
            }
        }
    }
}

/// The warning for one of [`Config::unread_files`].
pub fn unread_warning(file: &Path) -> String {
    let file = file.display();
    format!("{file} is not read, so its rules and options do not apply. Name it with --config.")
}

/// A path that begins with `~`, or else one from `folder`.
fn in_home_or(folder: &Path, written: &str) -> PathBuf {
    match Path::new(written).strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => folder.join(written).components().collect(),
    }
}

/// As [`Diagnostic::suggest`], but the fix is the name in quotes.
fn suggest_quoted(problem: Diagnostic, name: Option<&str>) -> Diagnostic {
    let replacement = name.map(|name| Value::from(name).to_string());
    Diagnostic { replacement, ..problem.suggest(name) }
}

fn error(message: impl Into<String>, span: Range<usize>) -> Diagnostic {
    Diagnostic::error(message).at(span)
}
