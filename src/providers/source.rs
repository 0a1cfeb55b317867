//! The trait of a source of tools, and the publisher through which its tools reach the registry.

use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::protocol::Error;
use crate::tools::{Offer, Registry, SourceNotes, SourceTools};

/// A source of tools that has to start before its tools are known.
pub trait Source: Send + Sync {
    /// Publishes the tools. Called again to reload them; a failure then keeps the old ones.
    fn load(&self) -> BoxFuture<'_, Result<(), Error>>;

    /// Sentences for `sidecall check`, about things that are worth knowing but are not problems.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Passes one source's tools to the registry, or holds them until its configuration is in force.
#[derive(Clone)]
pub struct Publisher {
    /// Weak, because the registry's tools hold their source.
    registry: Weak<Registry>,
    stage: Arc<Mutex<SourceStage>>,
    /// Cancelled when the source is no longer staged.
    unstaged: CancellationToken,
}

enum SourceStage {
    /// The source belongs to a configuration that is not yet in force. This holds what it has last
    /// published.
    Staged(Option<SourceTools>),
    /// The source has this index among the configured ones.
    Listed(usize),
    /// The source is no longer configured, and only finishes its calls.
    Retired,
}

impl Publisher {
    pub fn staged(registry: &Arc<Registry>) -> Self {
        let stage = Arc::new(Mutex::new(SourceStage::Staged(None)));
        Self { registry: Arc::downgrade(registry), stage, unstaged: CancellationToken::new() }
    }

    /// The source's tools, for the registry that a reload is about to make.
    pub fn take_tools(&self) -> SourceTools {
        let none = || SourceTools::Loaded(Vec::new(), SourceNotes::default());
        match &mut *self.stage.lock() {
            SourceStage::Listed(index) => SourceTools::Kept(*index),
            SourceStage::Staged(tools) => tools.take().unwrap_or_else(none),
            SourceStage::Retired => none(),
        }
    }

    pub fn list_at(&self, index: usize) {
        *self.stage.lock() = SourceStage::Listed(index);
        self.unstaged.cancel();
    }

    pub fn retire(&self) {
        *self.stage.lock() = SourceStage::Retired;
        self.unstaged.cancel();
    }

    /// Resolves when the registry has the tools of this source's configuration, or never will.
    pub async fn all_published(&self) {
        self.unstaged.cancelled().await;
        if let Some(registry) = self.registry() {
            registry.loaded().await;
        }
    }

    /// `None` once the sidecar has ended.
    pub fn registry(&self) -> Option<Arc<Registry>> {
        self.registry.upgrade()
    }

    /// Replaces the source's tools.
    pub fn publish(&self, offers: Vec<Offer>) {
        self.publish_with(offers, SourceNotes::default());
    }

    pub fn publish_with(&self, offers: Vec<Offer>, notes: SourceNotes) {
        match (&mut *self.stage.lock(), self.registry.upgrade()) {
            (SourceStage::Staged(tools), _) => *tools = Some(SourceTools::Loaded(offers, notes)),
            (SourceStage::Listed(index), Some(registry)) => registry.publish(*index, offers, notes),
            _ => {}
        }
    }

    /// Says why the source did not load.
    pub fn fail(&self, error: &Error) {
        match (&mut *self.stage.lock(), self.registry.upgrade()) {
            (SourceStage::Staged(tools), _) => *tools = Some(SourceTools::Failed(error.clone())),
            (SourceStage::Listed(index), Some(registry)) => registry.fail(*index, error.clone()),
            _ => {}
        }
    }
}
