//! What a source of tools is to the sidecar.

use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::protocol::Error;
use crate::tools::{Offer, Registry, Remarks, SourceTools};

/// Something that has to start before its tools are known.
pub trait Source: Send + Sync {
    /// Publishes the tools. Called again to reload them; a failure then keeps the old ones.
    fn load(&self) -> BoxFuture<'_, Result<(), Error>>;

    /// Sentences for `sidecall check`, about what is no problem but worth knowing.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A source's way into the registry.
#[derive(Clone)]
pub struct Publisher {
    /// Weak, because the registry's tools hold their source.
    registry: Weak<Registry>,
    standing: Arc<Mutex<Standing>>,
    /// Cancelled when the source is no longer staged.
    unstaged: CancellationToken,
}

enum Standing {
    /// The source belongs to a configuration that is not yet in force. This is its latest word.
    Staged(Option<SourceTools>),
    /// The source has this place among the configured ones.
    Listed(usize),
    /// The source only finishes its calls.
    Retired,
}

impl Publisher {
    pub fn staged(registry: &Arc<Registry>) -> Self {
        let standing = Arc::new(Mutex::new(Standing::Staged(None)));
        Self { registry: Arc::downgrade(registry), standing, unstaged: CancellationToken::new() }
    }

    /// What the source brings to a reload.
    pub fn take_tools(&self) -> SourceTools {
        let none = || SourceTools::Loaded(Vec::new(), Remarks::default());
        match &mut *self.standing.lock() {
            Standing::Listed(place) => SourceTools::Kept(*place),
            Standing::Staged(tools) => tools.take().unwrap_or_else(none),
            Standing::Retired => none(),
        }
    }

    pub fn list_at(&self, place: usize) {
        *self.standing.lock() = Standing::Listed(place);
        self.unstaged.cancel();
    }

    pub fn retire(&self) {
        *self.standing.lock() = Standing::Retired;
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
        self.publish_with(offers, Remarks::default());
    }

    pub fn publish_with(&self, offers: Vec<Offer>, remarks: Remarks) {
        match (&mut *self.standing.lock(), self.registry.upgrade()) {
            (Standing::Staged(tools), _) => *tools = Some(SourceTools::Loaded(offers, remarks)),
            (Standing::Listed(place), Some(registry)) => registry.publish(*place, offers, remarks),
            _ => {}
        }
    }

    /// Says why the source did not load.
    pub fn fail(&self, error: &Error) {
        match (&mut *self.standing.lock(), self.registry.upgrade()) {
            (Standing::Staged(tools), _) => *tools = Some(SourceTools::Failed(error.clone())),
            (Standing::Listed(place), Some(registry)) => registry.fail(*place, error.clone()),
            _ => {}
        }
    }
}
