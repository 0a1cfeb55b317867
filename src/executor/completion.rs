//! The stages after approval, which new and resumed calls share: `once` again, the cache, the run,
//! and the hook after it.

use std::sync::Arc;

use super::approval::Cleared;
use super::cache::Cache;
use super::early_end::EarlyEnd;
use super::entry::Entry;
use super::hooks::RegisteredHooks;
use super::invocation::Invocation;
use super::once::Once;
use super::run::RunStage;
use crate::protocol::{Error, Output};

pub struct Completion {
    once: Once,
    cache: Cache,
    run_stage: RunStage,
    hooks: Arc<RegisteredHooks>,
}

impl Completion {
    pub fn new(once: Once, cache: Cache, run_stage: RunStage, hooks: Arc<RegisteredHooks>) -> Self {
        Self { once, cache, run_stage, hooks }
    }

    pub async fn complete(
        &self,
        invocation: &Invocation,
        cleared: Cleared,
        entry: &mut Entry,
    ) -> Result<Output, EarlyEnd> {
        if let Some(asked) = cleared.asked() {
            Box::pin(self.once.admit_approved(invocation, asked, cleared.settled(), entry)).await?;
        }
        let arguments = cleared.settled().seen().clone();
        let outcome = self.run_unless_cached(invocation, cleared, entry).await;
        Ok(self.hooks.after(invocation, &arguments, outcome, entry).await?)
    }

    async fn run_unless_cached(
        &self,
        invocation: &Invocation,
        cleared: Cleared,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let key = self.cache.key(invocation, cleared.settled()).await;
        if let Some(hit) = self.cache.get(key.as_ref()).await {
            entry.note_cache_hit(invocation);
            return Ok(hit);
        }
        let output = self.run_stage.run(invocation, cleared, entry).await?;
        if let Some(key) = &key {
            self.cache.put(invocation, key, &output).await;
        }
        Ok(output)
    }

    /// Resolves when the late results that have come in are in the ledger.
    pub async fn record_late_results(&self) {
        self.run_stage.record_late_results().await;
    }
}
