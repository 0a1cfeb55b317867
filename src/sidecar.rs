//! Putting the parts together, and taking them down. Every front end starts here.

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{Config, KnownTool, unread_warning};
use crate::diagnostic::Diagnostic;
use crate::executor::{Executor, Recording};
use crate::protocol::{Error, ErrorKind, ReloadResult};
use crate::providers::{self, Launcher, McpClient, Sources, Supervisor, Tool};
use crate::sandbox::{Sandboxes, withhold_credentials_of};
use crate::store::{StateLocation, Store};
use crate::tools::Registry;
use crate::{logging, sys};

/// Reads the configuration again, from the same files and flags as at the start. It blocks.
pub type ConfigReader = Arc<dyn Fn() -> Result<Config, Error> + Send + Sync>;

pub struct SidecarSettings {
    pub config: Config,
    /// `None` if the configuration cannot be reloaded.
    pub read_config: Option<ConfigReader>,
    pub state: StateLocation,
    /// State folders that this sidecar does not open, but no sandbox may reach either.
    pub other_states: Vec<PathBuf>,
    pub python: Option<PathBuf>,
    pub functions: Vec<Tool>,
    /// False for a command that makes one call or none, and so needs no spare workers.
    pub long_lived: bool,
    pub mcp_client: McpClient,
    pub calls: CallHandling,
}

/// What becomes of the calls that a sidecar is given.
pub enum CallHandling {
    Run,
    Replayed(Box<Recording>),
    /// The sidecar is given no calls.
    NotMade,
}

pub struct Sidecar {
    pub executor: Arc<Executor>,
    pub sources: Arc<Sources>,
    pub supervisor: Arc<Supervisor>,
    pub launcher: Arc<Launcher>,
    /// Held during a reload, so that the file which is read last is the one in force.
    read_config: tokio::sync::Mutex<Option<ConfigReader>>,
}

impl Sidecar {
    /// Resolves once the store is open. The sources load in the background, and the executor waits
    /// for them.
    pub async fn start(settings: SidecarSettings) -> Result<Self, Error> {
        let config = Arc::new(settings.config);
        withhold_credentials_of(&config);
        sys::reserve_threads().map_err(|error| {
            ErrorKind::Overloaded.error(format!("The sidecar cannot start its threads: {error}."))
        })?;
        let store = Store::open(&settings.state, &config).await?;
        start_logging(&settings.state, &config);
        if settings.long_lived {
            for report in config.all_warnings(None).iter().chain(&config.mcp_file_warnings) {
                tracing::warn!("{}", anstream::adapter::strip_str(&report.render()));
            }
        }
        for file in config.unread_files() {
            tracing::warn!("{}", unread_warning(&file));
        }
        let mut state_folders = settings.other_states;
        state_folders.extend(settings.state.folder().map(PathBuf::from));
        let registry = Arc::new(Registry::new(Arc::clone(&config)));
        let supervisor = Supervisor::new(&config, Sandboxes::new(state_folders));
        let launcher = Arc::new(Launcher {
            supervisor: Arc::clone(&supervisor),
            telemetry: Arc::default(),
            interpreter: providers::interpreter(settings.python),
            python_defaults: config.python_defaults.clone(),
            default_sandbox: config.default_sandbox.clone(),
            long_lived: settings.long_lived,
            builds_services: matches!(settings.calls, CallHandling::Run),
        });
        let sources = Sources::start(
            &config,
            &settings.functions,
            &launcher,
            &registry,
            &settings.mcp_client,
        );
        let recording = match settings.calls {
            CallHandling::Replayed(recording) => Some(*recording),
            CallHandling::Run | CallHandling::NotMade => None,
        };
        let executor = Arc::new(Executor::new(registry, store).replaying(recording));
        let read_config = settings.read_config.into();
        Ok(Self { executor, sources, supervisor, launcher, read_config })
    }

    /// The configuration that is in force.
    pub fn config(&self) -> Arc<Config> {
        self.executor.registry().config()
    }

    /// Reads the configuration again, and puts it in force. After an error, or if the future is
    /// dropped, the old configuration stays in force.
    pub async fn reload(&self) -> Result<ReloadResult, Error> {
        let reader = self.read_config.lock().await;
        let Some(read) = reader.clone() else {
            return Err(ErrorKind::InvalidRequest.error("This sidecar has no file to read again."));
        };
        let registry = self.executor.registry();
        registry.loaded().await;
        let reading = sys::try_offload(move || read()).await;
        let mut config =
            reading.map_err(|cause| ErrorKind::InternalError.error(cause.to_string()))??;
        let needs_restart = config.keep_fixed_settings_of(&self.config());
        // New sources start before the configuration is in force, and must already neither inherit
        // nor leak its credentials.
        withhold_credentials_of(&config);
        self.supervisor.mask_credentials_of(&config);
        self.sources.reconfigure(Arc::new(config)).await?;
        tracing::info!("the configuration was reloaded");
        let needs_restart = needs_restart.into_iter().map(str::to_owned).collect();
        Ok(ReloadResult { needs_restart, warnings: self.warnings() })
    }

    /// Warnings about the configuration, and about the tools that are not served.
    fn warnings(&self) -> Vec<String> {
        let config = self.config();
        let registry = self.executor.registry();
        let reports =
            config.all_warnings(None).into_iter().chain(self.executor.unmatched_name_warnings());
        let mut warnings: Vec<_> = reports.map(|report| report.to_error().message).collect();
        warnings.extend(config.mcp_file_warnings.iter().map(|report| report.to_error().message));
        warnings.extend(registry.problems().iter().map(Diagnostic::sentence));
        warnings.extend(registry.failures().into_iter().map(|failure| failure.message));
        warnings
    }

    /// The listed tools, for checking a configuration against.
    pub fn known_tools(&self) -> Vec<KnownTool> {
        let tools = self.executor.registry().listed();
        let known = tools.iter().map(|tool| KnownTool {
            name: tool.name().to_owned(),
            arguments: tool.spec.schema.argument_names(),
            tags: tool.options().tags.clone().unwrap_or_default(),
        });
        known.collect()
    }

    /// Ends every process, and closes the store. Calls must have been answered before.
    pub async fn stop(&self) {
        tokio::join!(self.supervisor.end(), self.executor.notifier().finish());
        self.executor.record_late_results().await;
        self.executor.store().close().await;
    }
}

fn start_logging(state: &StateLocation, config: &Config) {
    match state.folder_for_logs() {
        Ok(folder) => logging::start(folder.as_deref(), config.limits),
        Err(error) => {
            logging::start(None, config.limits);
            tracing::warn!("logs go only to stderr, because they have no folder: {error}");
        }
    }
}
