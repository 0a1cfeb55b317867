//! What a source of tools is to the sidecar.

use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;

use crate::protocol::Error;
use crate::tools::{Offer, Registry, Remarks};

/// Something that has to start before its tools are known.
pub trait Source: Send + Sync {
    /// Publishes the tools. Called again to reload them; a failure then keeps the old ones.
    fn load(&self) -> BoxFuture<'_, Result<(), Error>>;

    /// Sentences for `sidecall check`, about what is no problem but worth knowing.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A source's place in the registry.
#[derive(Clone)]
pub struct Publisher {
    /// Weak, because the registry's tools hold their source.
    registry: Weak<Registry>,
    place: usize,
}

impl Publisher {
    pub fn new(registry: &Arc<Registry>, place: usize) -> Self {
        Self { registry: Arc::downgrade(registry), place }
    }

    /// Replaces the source's tools.
    pub fn publish(&self, offers: Vec<Offer>) {
        self.publish_with(offers, Remarks::default());
    }

    pub fn publish_with(&self, offers: Vec<Offer>, remarks: Remarks) {
        if let Some(registry) = self.registry.upgrade() {
            registry.publish(self.place, offers, remarks);
        }
    }

    /// Says why the source did not load.
    pub fn fail(&self, error: &Error) {
        if let Some(registry) = self.registry.upgrade() {
            registry.fail(self.place, error.clone());
        }
    }
}
