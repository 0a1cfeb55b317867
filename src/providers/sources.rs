//! The configured sources of tools, their loading, and their replacement at a reload.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;

use super::command::Commands;
use super::function::Tool;
use super::mcp::{McpClient, McpServer};
use super::process::Supervisor;
use super::source::{Publisher, Source};
use super::workers::{DeclaredTools, Launcher, file_of};
use crate::config::{CommandSource, Config, McpSource, Pins, PythonSource, WorkerSource};
use crate::protocol::Error;
use crate::tools::{Registry, Remarks, SourceTools};

/// All that a source is made from. While this stays equal, a reload keeps the source running.
#[derive(PartialEq)]
enum Settings {
    Python(PythonSource),
    Worker(WorkerSource),
    /// With its pins, if there is a lock file.
    Mcp(Box<McpSource>, Option<Pins>),
    Commands(Vec<CommandSource>),
}

impl Settings {
    /// In the order in which sources get the names of their tools.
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

/// Once this is dropped, the source's processes end with their last call.
struct Slot {
    settings: Settings,
    source: Box<dyn Source>,
    publisher: Publisher,
    supervisor: Arc<Supervisor>,
    file: Option<PathBuf>,
    mcp_server: Option<McpServer>,
    has_loaded: AtomicBool,
}

impl Slot {
    async fn load(&self) -> Result<(), Error> {
        if let Err(mut error) = self.source.load().await {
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

impl Drop for Slot {
    fn drop(&mut self) {
        self.publisher.retire();
    }
}

pub struct Sources {
    slots: Mutex<Vec<Arc<Slot>>>,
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
            slots: Mutex::default(),
            launcher: Arc::clone(launcher),
            registry: Arc::clone(registry),
            mcp_client: mcp_client.clone(),
        });
        let slots: Vec<_> =
            Settings::all_in(config).into_iter().map(|it| sources.slot(it)).collect();
        sources.list(slots.clone());
        let functions = functions.iter().map(Tool::offer).collect();
        registry.publish(slots.len(), functions, Remarks::default());

        let (supervisor, gate) = (Arc::clone(&launcher.supervisor), registry.begin_loading());
        tokio::spawn(async move {
            // A source that our own ending cuts short has not failed.
            tokio::select! {
                biased;
                () = supervisor.ending() => {}
                _ = join_all(slots.iter().map(|slot| slot.load())) => {}
            }
            drop(gate);
        });
        sources
    }

    fn slot(&self, settings: Settings) -> Arc<Slot> {
        let (launcher, supervisor) = (&self.launcher, &self.launcher.supervisor);
        let publisher = Publisher::staged(&self.registry);
        let (mut file, mut mcp_server) = (None, None);
        let source: Box<dyn Source> = match &settings {
            Settings::Python(source) => {
                file = file_of(&source.target);
                Box::new(DeclaredTools::of_python(source, launcher, publisher.clone()))
            }
            Settings::Worker(source) => {
                Box::new(DeclaredTools::of_worker(source, launcher, publisher.clone()))
            }
            Settings::Mcp(source, pins) => {
                let (client, publisher) = (&self.mcp_client, publisher.clone());
                let used =
                    McpServer::new_in_use(source, pins.clone(), client, supervisor, publisher);
                mcp_server = Some(used.server.clone());
                Box::new(used)
            }
            Settings::Commands(sources) => {
                Box::new(Commands::new(sources, supervisor, publisher.clone()))
            }
        };
        let (supervisor, has_loaded) = (Arc::clone(supervisor), AtomicBool::new(false));
        Arc::new(Slot { settings, source, publisher, supervisor, file, mcp_server, has_loaded })
    }

    /// Makes these the configured sources.
    fn list(&self, slots: Vec<Arc<Slot>>) {
        for (place, slot) in slots.iter().enumerate() {
            slot.publisher.list_at(place);
        }
        let earlier = std::mem::replace(&mut *self.slots.lock(), slots.clone());
        for slot in earlier.iter().filter(|old| !slots.iter().any(|new| Arc::ptr_eq(old, new))) {
            slot.publisher.retire();
        }
    }

    /// Loads the sources of `config` that are new, and then puts it in force. With an error, or if
    /// it is dropped, nothing has changed. Only one may be under way.
    pub async fn reconfigure(&self, config: Arc<Config>) -> Result<(), Error> {
        let mut unclaimed = self.slots.lock().clone();
        let place_of_functions = unclaimed.len();
        let (mut slots, mut required, mut retried) = (Vec::new(), Vec::new(), Vec::new());
        for settings in Settings::all_in(&config) {
            let same = unclaimed.iter().position(|slot| slot.settings == settings);
            let slot = match same.map(|index| unclaimed.remove(index)) {
                Some(running) if running.has_loaded() => running,
                broken => {
                    // A source that was broken before does not keep a new rule from holding.
                    let loads = if broken.is_some() { &mut retried } else { &mut required };
                    let slot = self.slot(settings);
                    loads.push(Arc::clone(&slot));
                    slot
                }
            };
            slots.push(slot);
        }
        let retries = async { Ok(join_all(retried.iter().map(|slot| slot.load())).await) };
        tokio::try_join!(try_join_all(required.iter().map(|slot| slot.load())), retries)?;

        let mut tools: Vec<_> = slots.iter().map(|slot| slot.publisher.take_tools()).collect();
        tools.push(SourceTools::Kept(place_of_functions));
        self.registry.reconfigure(config, tools)?;
        self.list(slots);
        Ok(())
    }

    pub fn mcp_servers(&self) -> Vec<McpServer> {
        self.slots.lock().iter().filter_map(|slot| slot.mcp_server.clone()).collect()
    }

    /// The files that were named as sources of tools.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let slots = self.slots.lock().clone();
        slots.into_iter().filter_map(|slot| slot.file.clone())
    }

    /// What the sources have to say about how they were loaded.
    pub fn notes(&self) -> Vec<String> {
        self.slots.lock().iter().flat_map(|slot| slot.source.notes()).collect()
    }

    /// Loads one of [`Self::files`] again. If that fails, its old tools stay.
    pub async fn reload(&self, file: &Path) -> Result<(), Error> {
        let slots = self.slots.lock().clone();
        for slot in slots.iter().filter(|slot| slot.file.as_deref() == Some(file)) {
            slot.load().await?;
        }
        Ok(())
    }
}
