//! Putting the parts together, and taking them down. Every front end starts here.

use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{Config, KnownTool};
use crate::executor::Executor;
use crate::protocol::{Error, ErrorKind};
use crate::providers::{self, Launcher, McpClient, Sources, Supervisor, Tool};
use crate::sandbox::{Sandboxes, withhold_credentials_of};
use crate::store::{Location, Store};
use crate::tools::Registry;
use crate::{logging, sys};

pub struct Settings {
    pub config: Config,
    pub state: Location,
    /// State folders that this sidecar does not open, but no sandbox may reach either.
    pub other_states: Vec<PathBuf>,
    pub python: Option<PathBuf>,
    pub functions: Vec<Tool>,
    /// False for a command that makes one call or none, and so needs no spare workers.
    pub long_lived: bool,
    pub mcp_client: McpClient,
}

pub struct Sidecar {
    pub config: Arc<Config>,
    pub executor: Arc<Executor>,
    pub sources: Arc<Sources>,
    pub supervisor: Arc<Supervisor>,
    pub launcher: Arc<Launcher>,
}

impl Sidecar {
    /// Resolves once the store is open. The sources load in the background, and the executor waits for them.
    pub async fn start(settings: Settings) -> Result<Self, Error> {
        let config = Arc::new(settings.config);
        withhold_credentials_of(&config);
        sys::reserve_threads().map_err(|error| {
            ErrorKind::Overloaded.error(format!("The sidecar cannot start its threads: {error}."))
        })?;
        let store = Store::open(&settings.state, &config).await?;
        let log_folder = settings.state.folder_for_logs();
        logging::start(log_folder.as_ref().ok().and_then(Option::as_deref), config.limits);
        if let Err(error) = log_folder {
            tracing::warn!("logs go only to stderr, because they have no folder: {error}");
        }
        let warnings = config.all_warnings(None);
        for report in
            warnings.iter().chain(&config.mcp_file_warnings).filter(|_| settings.long_lived)
        {
            tracing::warn!("{}", anstream::adapter::strip_str(&report.render()));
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
        });
        let sources = Sources::start(
            &config,
            &settings.functions,
            &launcher,
            &registry,
            &settings.mcp_client,
        );
        let executor = Arc::new(Executor::new(Arc::clone(&config), registry, store));
        Ok(Self { config, executor, sources, supervisor, launcher })
    }

    /// The listed tools, for checking a configuration against.
    pub fn known_tools(&self) -> Vec<KnownTool> {
        let tools = self.executor.registry().listed();
        let known = tools.iter().map(|tool| KnownTool {
            name: tool.name().to_owned(),
            arguments: tool.guard.schema.argument_names(),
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
