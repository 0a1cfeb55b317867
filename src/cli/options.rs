//! The flags that commands share, and the sidecar that they describe.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;

use super::error::CliError;
use super::output::OutputFormat;
use crate::config::{
    CONFIG_FILE, Config, LOCK_FILE, Lock, PythonSource, PythonTarget, SANDBOX_VARIABLE,
    WORKERS_VARIABLE, unread_warning,
};
use crate::diagnostic::Report;
use crate::executor::Recording;
use crate::protocol::{Seconds, WorkerOptions};
use crate::providers::{McpClient, Tool};
use crate::sandbox::withhold_password_of;
use crate::sidecar::{CallHandling, Sidecar, SidecarSettings};
use crate::store::StateLocation;

/// The values of `--approval`.
pub const APPROVAL_MODES: [&str; 4] = ["wait", "external", "defer", "deny"];
/// The error for `--approval external` or `defer` with a state that no other process can see.
pub const NOBODY_CAN_ANSWER: &str =
    "No other process can answer a request that is kept in :memory:. Name a folder.";
/// The files that `run` and `check` fall back on.
const AGENTS_FILES: [&str; 2] = ["agents.yaml", "agents.yml"];

/// The Rust functions that this program was built with.
pub static FUNCTIONS: OnceLock<Vec<Tool>> = OnceLock::new();

#[derive(clap::Args, Clone, Default)]
pub struct ToolFlags {
    /// A Python file or module of tools; may be repeated
    #[arg(long, value_name = "FILE_OR_MODULE")]
    pub tools: Vec<String>,
    /// The configuration file. Commands other than serve and mcp fall back on ./sidecall.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A JSON list of MCP servers, as Claude, Cursor and VS Code keep it; may be repeated
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Vec<PathBuf>,
    /// The interpreter that runs Python tools
    #[arg(long, value_name = "PROGRAM")]
    pub python: Option<PathBuf>,
}

#[derive(clap::Args, Clone, Default)]
pub struct StateFlag {
    /// Where the ledger, approvals and cache are: a folder, a postgresql:// URL or :memory:
    /// [env: SIDECALL_STATE]
    #[arg(long, value_name = "DIR_OR_URL")]
    pub state: Option<String>,
}

#[derive(clap::Args, Clone, Default)]
pub struct ReplayFlag {
    /// Answer each call from this ledger export. No tool runs, nobody is asked, and the state is
    /// not opened
    #[arg(long, value_name = "FILE")]
    pub replay: Option<PathBuf>,
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct JsonFlag {
    /// Print the result, or {"error": ...}, as JSON
    #[arg(long)]
    json: bool,
}

impl JsonFlag {
    pub fn format(self) -> OutputFormat {
        if self.json { OutputFormat::Json } else { OutputFormat::Text }
    }
}

/// Parses the value of a flag that takes seconds.
pub fn seconds(text: &str) -> Result<Seconds, &'static str> {
    text.parse().ok().and_then(Seconds::new).ok_or("expected a number of seconds, such as 2.5")
}

impl StateFlag {
    /// Where the state is. This also keeps a database's password from every child.
    pub fn resolve(&self) -> Result<StateLocation, CliError> {
        let state = StateLocation::resolve(self.state.as_deref());
        withhold_password_of(state.as_ref().unwrap_or(&StateLocation::Memory));
        state.map_err(CliError::setup)
    }
}

impl ToolFlags {
    /// The same flags, with ./sidecall.toml if it is there and no other file is named.
    #[must_use]
    pub fn or_default_config(mut self) -> Self {
        if self.config.is_none() && Path::new(CONFIG_FILE).exists() {
            self.config = Some(CONFIG_FILE.into());
        }
        self
    }

    pub fn names_a_source(&self) -> bool {
        !self.tools.is_empty() || self.config.is_some() || !self.mcp_config.is_empty()
    }

    /// The configuration file alone, for a command that runs no tool.
    pub fn read_config(&self) -> Result<Config, Box<Report>> {
        match &self.config {
            Some(path) => Config::load(path),
            None => Ok(Config::default()),
        }
    }

    /// The configuration file, with its variables, the lists of MCP servers and their lock.
    pub fn read_all(&self) -> Result<Config, Box<Report>> {
        let mut config = self.read_config()?.complete(&self.mcp_config)?;
        if config.mcp.is_empty() {
            return Ok(config);
        }
        for path in self.lock_paths() {
            if let Some(lock) = Lock::read(&path)? {
                config.lock = Some(Arc::new(lock));
                break;
            }
        }
        Ok(config)
    }

    /// Where a lock may stand, the usual place first. It stands beside the files that name the
    /// servers, because a host may start the sidecar anywhere.
    pub fn lock_paths(&self) -> Vec<PathBuf> {
        let files = self.config.iter().chain(&self.mcp_config);
        let places = files.flat_map(|file| [std::path::absolute(file), file.canonicalize()]);
        places.flatten().map(|file| file.with_file_name(LOCK_FILE)).collect()
    }

    /// The configuration, with `--tools` among its sources.
    pub fn load(&self) -> Result<Config, CliError> {
        self.add_to(self.read_all()?)
    }

    /// Adds `--tools`, and the settings that a client gives in the environment.
    pub fn add_to(&self, mut config: Config) -> Result<Config, CliError> {
        config.python_defaults = json_in_variable(WORKERS_VARIABLE)?.unwrap_or_default();
        for tools in &self.tools {
            let target = if tools.ends_with(".py") || tools.contains('/') {
                PythonTarget::File(std::path::absolute(tools)?)
            } else {
                PythonTarget::Module { name: tools.clone(), root: std::env::current_dir()? }
            };
            if !config.python.iter().any(|source| is_same_target(&source.target, &target)) {
                config.python.push(PythonSource {
                    target,
                    sandbox: None,
                    pool: WorkerOptions::default(),
                });
            }
        }
        if let Some(sandbox) = json_in_variable(SANDBOX_VARIABLE)? {
            config.sandbox_by_default(sandbox);
        }
        Ok(config)
    }

    /// A sidecar for a command that records nothing, and so opens no state folder.
    pub async fn start_without_state(
        &self,
        config: Config,
        state: &StateFlag,
        mcp_client: McpClient,
    ) -> Result<Sidecar, CliError> {
        let settings = self.settings_in_memory(config, state, CallHandling::NotMade);
        Sidecar::start(SidecarSettings { mcp_client, ..settings }).await.map_err(CliError::setup)
    }

    /// A sidecar for `serve` or `mcp`, which can read its configuration again.
    pub async fn start_long_lived(
        &self,
        state: &StateFlag,
        replay: &ReplayFlag,
        mcp_client: McpClient,
    ) -> Result<Sidecar, CliError> {
        let flags = self.clone();
        let read_config = Some(Arc::new(move || flags.load().map_err(CliError::into_error)) as _);
        let settings = SidecarSettings {
            long_lived: true,
            mcp_client,
            read_config,
            ..self.settings_for_calls(state, replay)?
        };
        let sidecar = Sidecar::start(settings).await.map_err(CliError::setup)?;
        // A ./sidecall.toml is not read unless it is named, which may come as a surprise.
        if self.config.is_none()
            && let Some(unread) = self.clone().or_default_config().config
            // The sidecar has warned of one that lies beside its tools.
            && !sidecar.config().unread_files().contains(&std::path::absolute(&unread)?)
        {
            tracing::warn!("{}", unread_warning(&unread));
        }
        Ok(sidecar)
    }

    pub fn settings(&self, state: StateLocation) -> Result<SidecarSettings, CliError> {
        Ok(self.settings_with(self.load()?, state))
    }

    /// The settings for a command whose calls are run, or with `--replay` are replayed.
    pub fn settings_for_calls(
        &self,
        state: &StateFlag,
        replay: &ReplayFlag,
    ) -> Result<SidecarSettings, CliError> {
        let Some(file) = &replay.replay else { return self.settings(state.resolve()?) };
        let calls = CallHandling::Replayed(Box::new(Recording::read(file)?));
        Ok(self.settings_in_memory(self.load()?, state, calls))
    }

    /// Settings with a state in memory. The state that `--state` names is not opened, but is still
    /// kept out of every sandbox's reach.
    fn settings_in_memory(
        &self,
        config: Config,
        state: &StateFlag,
        calls: CallHandling,
    ) -> SidecarSettings {
        let mut settings =
            SidecarSettings { calls, ..self.settings_with(config, StateLocation::Memory) };
        if let Ok(StateLocation::Folder(folder)) = state.resolve() {
            settings.other_states.push(folder);
        }
        settings
    }

    /// The settings for an approver, who runs none of the project's code, and need not have its
    /// credentials.
    pub fn settings_without_tools(
        &self,
        state: StateLocation,
    ) -> Result<SidecarSettings, CliError> {
        let config = self.read_config()?.without_tools();
        Ok(SidecarSettings { functions: Vec::new(), ..self.settings_with(config, state) })
    }

    fn settings_with(&self, config: Config, state: StateLocation) -> SidecarSettings {
        SidecarSettings {
            config,
            read_config: None,
            state,
            other_states: StateLocation::usual_folders(),
            python: self.python.clone(),
            functions: FUNCTIONS.get().cloned().unwrap_or_default(),
            long_lived: false,
            mcp_client: McpClient::absent(),
            calls: CallHandling::Run,
        }
    }
}

/// The agents.yaml in the working directory, if there is one.
pub fn default_agents_file() -> Option<PathBuf> {
    AGENTS_FILES.into_iter().map(PathBuf::from).find(|path| path.exists())
}

fn json_in_variable<T: DeserializeOwned>(name: &str) -> Result<Option<T>, CliError> {
    let Some(json) = std::env::var_os(name) else { return Ok(None) };
    serde_json::from_slice(json.as_encoded_bytes())
        .map(Some)
        .map_err(|error| CliError::usage(format!("{name} is not valid: {error}.")))
}

fn is_same_target(a: &PythonTarget, b: &PythonTarget) -> bool {
    match (a, b) {
        (PythonTarget::File(a), PythonTarget::File(b)) => {
            a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
        }
        (PythonTarget::Module { name: a, .. }, PythonTarget::Module { name: b, .. }) => a == b,
        _ => false,
    }
}
