//! The configuration that a sidecar runs with.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::file::{Durability, Limits};
use super::lock::Lock;
use super::mcp::{McpEndpoint, McpFile, McpOverrides, McpSource};
use super::notify::NotifyTarget;
use super::references::References;
use super::sources::{CommandSource, PythonSource, WorkerSource};
use crate::diagnostic::{Diagnostic, Report, SourceFile};
use crate::protocol::{Sandbox, ToolOptions, WorkerOptions};
use crate::rules::Rules;

/// The file that commands fall back on.
pub const CONFIG_FILE: &str = "sidecall.toml";
/// Holds [`Config::python_defaults`] as JSON. It is not a flag, because anybody can read a command
/// line, and `env` may hold credentials.
pub const WORKERS_VARIABLE: &str = "SIDECALL_WORKERS";
/// Holds [`Config::default_sandbox`] as JSON.
pub const SANDBOX_VARIABLE: &str = "SIDECALL_SANDBOX";

#[derive(Clone)]
pub struct Config {
    /// The file that this was read from, if any.
    pub source: Option<Arc<SourceFile>>,

    pub python: Vec<PythonSource>,
    pub commands: Vec<CommandSource>,
    pub mcp: Vec<McpSource>,
    pub workers: Vec<WorkerSource>,
    /// The settings that every pool of Python workers has, unless it has its own.
    pub python_defaults: WorkerOptions,
    /// The `[sandbox.NAME]` tables.
    pub sandboxes: IndexMap<String, Sandbox>,
    /// The sandbox of the host's pickled tools that have none of their own.
    pub default_sandbox: Option<Sandbox>,
    /// If there is a lock, only the MCP tools that it pins are served.
    pub lock: Option<Arc<Lock>>,

    /// The `[tool.NAME]` tables.
    pub tools: IndexMap<String, ToolOptions>,
    pub rules: Rules,
    pub notify: Vec<NotifyTarget>,
    /// With `None`, the mode of approval decides.
    pub approval_timeout: Option<Duration>,
    pub hook_timeout: Duration,
    pub grace: Duration,
    pub durability: Durability,
    pub retention: Option<Duration>,
    pub lease: Duration,
    pub limits: Limits,

    /// The values that were taken from the environment. They are masked like secrets.
    pub credentials: Vec<String>,
    /// The variables that hold a remote server's credentials. No child inherits them.
    pub withheld_variables: Vec<String>,

    /// The warnings about each list of MCP servers that has some.
    pub mcp_file_warnings: Vec<Report>,
    /// The warnings about sidecall.toml that do not depend on which tools there are.
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) references: References,
    /// The servers that a list turns off or that cannot be served. Rules may still name them.
    pub(super) unserved_mcp: Vec<String>,
    pub(super) postponed: Postponed,
}

/// What parsing leaves to [`Config::complete`], because only a process that runs tools needs it.
#[derive(Clone, Default)]
pub struct Postponed {
    pub mcp_files: Vec<McpFile>,
    pub mcp_overrides: Vec<McpOverrides>,
    /// An error for each `from_env` whose variable is not set.
    pub unset_variables: Vec<Diagnostic>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            source: None,
            python: Vec::new(),
            commands: Vec::new(),
            mcp: Vec::new(),
            workers: Vec::new(),
            python_defaults: WorkerOptions::default(),
            sandboxes: IndexMap::new(),
            default_sandbox: None,
            lock: None,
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
            credentials: Vec::new(),
            withheld_variables: Vec::new(),
            mcp_file_warnings: Vec::new(),
            warnings: Vec::new(),
            references: References::default(),
            unserved_mcp: Vec::new(),
            postponed: Postponed::default(),
        }
    }
}

impl Config {
    /// Only the settings that an approver needs, who runs none of the project's code.
    #[must_use]
    pub fn without_tools(self) -> Self {
        let Self { durability, lease, limits, notify, .. } = self;
        Self { durability, lease, limits, notify, ..Self::default() }
    }

    /// For a reload: copies from `running` the settings that only a restart can change. Gives the
    /// keys of those that the new file has set differently.
    pub fn keep_fixed_settings_of(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(new: &mut T, running: &T) -> bool {
            let differs = new != running;
            new.clone_from(running);
            differs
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

    /// Gives this sandbox to every source of tools that has none.
    pub fn sandbox_by_default(&mut self, sandbox: Sandbox) {
        let python = self.python.iter_mut().map(|source| &mut source.sandbox);
        let commands = self.commands.iter_mut().map(|source| &mut source.sandbox);
        let mcp =
            self.mcp.iter_mut().filter(|source| matches!(source.endpoint, McpEndpoint::Program(_)));
        let mcp = mcp.map(|source| &mut source.options.sandbox);
        let workers = self.workers.iter_mut().map(|source| &mut source.sandbox);
        for own in python.chain(commands).chain(mcp).chain(workers) {
            own.get_or_insert_with(|| sandbox.clone());
        }
        self.default_sandbox = Some(sandbox);
    }

    /// A report on the configuration's file. `None` if there is nothing to report.
    pub(super) fn report(&self, diagnostics: Vec<Diagnostic>) -> Option<Report> {
        if diagnostics.is_empty() {
            return None;
        }
        Some(Report { source: self.source.as_deref()?.clone(), diagnostics })
    }
}
