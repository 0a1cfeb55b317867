//! The configured sources of tools, their loading, and their replacement at a reload.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;

use super::command::CommandTools;
use super::function::Tool;
use super::mcp::{self, McpClient, McpServer};
use super::process::Supervisor;
use super::source::{Publisher, Source};
use super::workers::{DeclaredTools, Launcher, file_of};
use crate::config::{CommandSource, Config, McpSource, Pins, PythonSource, WorkerSource};
use crate::protocol::Error;
use crate::sys;
use crate::tools::{Registry, SourceNotes, SourceTools};

/// Everything that a source is made from. A reload keeps a source running if this is unchanged.
#[derive(PartialEq)]
enum SourceSettings {
    Python(PythonSource),
    Worker(WorkerSource),
    /// An MCP server, with its pins if there is a lock file.
    Mcp(Box<McpSource>, Option<Pins>),
    Commands(Vec<CommandSource>),
}

impl SourceSettings {
    /// The sources of `config`, in the order in which they claim the names of their tools.
    fn all_in(config: &Config) -> Vec<Self> {
        let pins =
            |name| Some(config.lock.as_ref()?.servers.get(name).cloned().unwrap_or_default());
        let python = config.python.iter().cloned().map(Self::Python);
        let workers = config.workers.iter().cloned().map(Self::Worker);
        let mcp = config.mcp.iter().map(|it| Self::Mcp(Box::new(it.clone()), pins(&it.name)));
        let commands = config.commands.chunk_by(|a, b| a.sandbox == b.sandbox);
        python
            .chain(workers)
            .chain(mcp)
            .chain(commands.map(|it| Self::Commands(it.into())))
            .collect()
    }
}

/// A source with its settings. Once this is dropped, the source's processes end with their last
/// call.
struct ConfiguredSource {
    settings: SourceSettings,
    tools: Box<dyn Source>,
    publisher: Publisher,
    supervisor: Arc<Supervisor>,
    file: Option<PathBuf>,
    mcp_server: Option<McpServer>,
    has_loaded: AtomicBool,
}

impl ConfiguredSource {
    async fn load(&self) -> Result<(), Error> {
        if let Err(mut error) = self.tools.load().await {
            self.supervisor.credentials().mask(&mut error.message);
            self.publisher.fail(&error);
            return Err(error);
        }
        self.has_loaded.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn has_loaded(&self) -> bool {
        self.has_loaded.load(Ordering::Relaxed)
    }
}

impl Drop for ConfiguredSource {
    fn drop(&mut self) {
        self.publisher.retire();
    }
}

pub struct Sources {
    configured: Mutex<Vec<Arc<ConfiguredSource>>>,
    launcher: Arc<Launcher>,
    registry: Arc<Registry>,
    mcp_client: McpClient,
}

impl Sources {
    /// Begins to load every source. [`Registry::loaded`] tells when that is done.
    pub fn start(
        config: &Config,
        functions: &[Tool],
        launcher: &Arc<Launcher>,
        registry: &Arc<Registry>,
        mcp_client: &McpClient,
    ) -> Arc<Self> {
        let sources = Arc::new(Self {
            configured: Mutex::default(),
            launcher: Arc::clone(launcher),
            registry: Arc::clone(registry),
            mcp_client: mcp_client.clone(),
        });
        let configured: Vec<_> =
            SourceSettings::all_in(config).into_iter().map(|it| sources.make(it)).collect();
        sources.list(configured.clone());
        let functions = functions.iter().map(Tool::offer).collect();
        registry.publish(configured.len(), functions, SourceNotes::default());

        let supervisor = Arc::clone(&launcher.supervisor);
        let loading = registry.begin_loading();
        sys::spawn_task(async move {
            // A source that our own ending cuts short has not failed.
            tokio::select! {
                biased;
                () = supervisor.ending() => {}
                _ = join_all(configured.iter().map(|source| source.load())) => {}
            }
            drop(loading);
        });
        sources
    }

    fn make(&self, settings: SourceSettings) -> Arc<ConfiguredSource> {
        let launcher = &self.launcher;
        let supervisor = &self.launcher.supervisor;
        let publisher = Publisher::staged(&self.registry);
        let mut file = None;
        let mut mcp_server = None;
        let tools: Box<dyn Source> = match &settings {
            SourceSettings::Python(source) => {
                file = file_of(&source.target);
                Box::new(DeclaredTools::of_python(source, launcher, publisher.clone()))
            }
            SourceSettings::Worker(source) => {
                Box::new(DeclaredTools::of_worker(source, launcher, publisher.clone()))
            }
            SourceSettings::Mcp(source, pins) => {
                let client = &self.mcp_client;
                let publisher = publisher.clone();
                let in_use = mcp::new_source(source, pins.clone(), client, supervisor, publisher);
                mcp_server = Some(in_use.server.clone());
                Box::new(in_use)
            }
            SourceSettings::Commands(sources) => {
                Box::new(CommandTools::new(sources, supervisor, publisher.clone()))
            }
        };
        let supervisor = Arc::clone(supervisor);
        let has_loaded = AtomicBool::new(false);
        Arc::new(ConfiguredSource {
            settings,
            tools,
            publisher,
            supervisor,
            file,
            mcp_server,
            has_loaded,
        })
    }

    /// Makes these the configured sources.
    fn list(&self, configured: Vec<Arc<ConfiguredSource>>) {
        for (index, source) in configured.iter().enumerate() {
            source.publisher.list_at(index);
        }
        let earlier = std::mem::replace(&mut *self.configured.lock(), configured.clone());
        for source in
            earlier.iter().filter(|old| !configured.iter().any(|new| Arc::ptr_eq(old, new)))
        {
            source.publisher.retire();
        }
    }

    /// Loads the sources of `config` that are new, and then puts `config` in force. After an error,
    /// or if the future is dropped, nothing has changed. Only one call may be under way.
    pub async fn reconfigure(&self, config: Arc<Config>) -> Result<(), Error> {
        let mut unclaimed = self.configured.lock().clone();
        let index_of_functions = unclaimed.len();
        let mut configured = Vec::new();
        let mut required = Vec::new();
        let mut retried = Vec::new();
        for settings in SourceSettings::all_in(&config) {
            let same = unclaimed.iter().position(|source| source.settings == settings);
            let earlier = same.map(|index| unclaimed.remove(index));
            if let Some(running) = &earlier
                && running.has_loaded()
            {
                configured.push(Arc::clone(running));
                continue;
            }
            let source = self.make(settings);
            // A source that was already broken may fail again without failing the reload, or it
            // would keep a new rule from taking effect.
            if earlier.is_some() {
                retried.push(Arc::clone(&source));
            } else {
                required.push(Arc::clone(&source));
            }
            configured.push(source);
        }
        let retries = async { Ok(join_all(retried.iter().map(|source| source.load())).await) };
        tokio::try_join!(try_join_all(required.iter().map(|source| source.load())), retries)?;

        let mut tools: Vec<_> =
            configured.iter().map(|source| source.publisher.take_tools()).collect();
        tools.push(SourceTools::Kept(index_of_functions));
        self.registry.reconfigure(config, tools)?;
        self.list(configured);
        Ok(())
    }

    pub fn mcp_servers(&self) -> Vec<McpServer> {
        self.configured.lock().iter().filter_map(|source| source.mcp_server.clone()).collect()
    }

    /// The files that were named as sources of tools.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let configured = self.configured.lock().clone();
        configured.into_iter().filter_map(|source| source.file.clone())
    }

    /// What the sources have to say about how they were loaded.
    pub fn notes(&self) -> Vec<String> {
        self.configured.lock().iter().flat_map(|source| source.tools.notes()).collect()
    }

    /// Loads one of [`Self::files`] again. If that fails, its old tools stay.
    pub async fn reload(&self, file: &Path) -> Result<(), Error> {
        let configured = self.configured.lock().clone();
        for source in configured.iter().filter(|source| source.file.as_deref() == Some(file)) {
            source.load().await?;
        }
        Ok(())
    }
}
