//! The configured sources of tools, and their loading.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;

use super::command::Commands;
use super::function::Tool;
use super::mcp::{McpClient, McpServer};
use super::source::{Publisher, Source};
use super::workers::{DeclaredTools, Launcher, file_of};
use crate::config::Config;
use crate::protocol::Error;
use crate::tools::{Registry, Remarks};

struct Slot {
    source: Box<dyn Source>,
    publisher: Publisher,
    file: Option<Box<Path>>,
}

impl Slot {
    async fn load(&self) -> Result<(), Error> {
        self.source.load().await.inspect_err(|error| self.publisher.fail(error))
    }
}

pub struct Sources {
    slots: Vec<Slot>,
    mcp_servers: Vec<McpServer>,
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
        let supervisor = &launcher.supervisor;
        let mut slots = Vec::new();
        let mut add = |file: Option<&Path>, make: &mut dyn FnMut(Publisher) -> Box<dyn Source>| {
            let publisher = Publisher::new(registry, slots.len());
            slots.push(Slot {
                source: make(publisher.clone()),
                publisher,
                file: file.map(Box::from),
            });
        };

        for source in &config.python {
            add(file_of(&source.target).as_deref(), &mut |publisher| {
                Box::new(DeclaredTools::of_python(source, launcher, publisher))
            });
        }
        for source in &config.workers {
            add(None, &mut |publisher| {
                Box::new(DeclaredTools::of_worker(source, launcher, publisher))
            });
        }
        let mut mcp_servers = Vec::new();
        for source in &config.mcp {
            add(None, &mut |publisher| {
                let lock = config.lock.as_deref();
                let server = McpServer::new(source, lock, mcp_client, supervisor, publisher);
                mcp_servers.push(server.clone());
                Box::new(server)
            });
        }
        for sources in config.commands.chunk_by(|a, b| a.sandbox == b.sandbox) {
            add(None, &mut |publisher| Box::new(Commands::new(sources, supervisor, publisher)));
        }
        registry.publish(
            slots.len(),
            functions.iter().map(Tool::offer).collect(),
            Remarks::default(),
        );

        let sources = Arc::new(Self { slots, mcp_servers });
        let (loading, gate) = (Arc::clone(&sources), registry.begin_loading());
        let supervisor = Arc::clone(supervisor);
        tokio::spawn(async move {
            // A source that our own ending cuts short has not failed.
            tokio::select! {
                biased;
                () = supervisor.ending() => {}
                _ = join_all(loading.slots.iter().map(Slot::load)) => {}
            }
            drop(gate);
        });
        sources
    }

    pub fn mcp_servers(&self) -> &[McpServer] {
        &self.mcp_servers
    }

    /// The files that were named as sources of tools.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.slots.iter().filter_map(|slot| slot.file.as_deref())
    }

    /// What the sources have to say about how they were loaded.
    pub fn notes(&self) -> Vec<String> {
        self.slots.iter().flat_map(|slot| slot.source.notes()).collect()
    }

    /// Loads one of [`Self::files`] again. If that fails, its old tools stay.
    pub async fn reload(&self, file: &Path) -> Result<(), Error> {
        for slot in self.slots.iter().filter(|slot| slot.file.as_deref() == Some(file)) {
            slot.load().await?;
        }
        Ok(())
    }
}
