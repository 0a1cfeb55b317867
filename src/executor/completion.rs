//! The second half of the pipeline, which a new call and a resumed one both come to.

use std::sync::Arc;

use super::approval::Clearance;
use super::cache::Cache;
use super::entry::Entry;
use super::hooks::RegisteredHooks;
use super::invocation::Invocation;
use super::once::Once;
use super::run::Runs;
use crate::protocol::{Error, Output};

pub struct Completion {
    once: Once,
    cache: Cache,
    runs: Runs,
    hooks: Arc<RegisteredHooks>,
}

impl Completion {
    pub fn new(once: Once, cache: Cache, runs: Runs, hooks: Arc<RegisteredHooks>) -> Self {
        Self { once, cache, runs, hooks }
    }

    pub async fn carry_out(
        &self,
        invocation: &Invocation,
        clearance: Clearance,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let cleared = match clearance {
            Clearance::Run(cleared) => cleared,
            Clearance::Answered(output) => return Ok(output),
        };
        if let Some(asked) = cleared.asked() {
            let repeat = self.once.admit_approved(invocation, asked, cleared.settled(), entry);
            if let Some(output) = Box::pin(repeat).await? {
                return Ok(output);
            }
        }
        let arguments = cleared.settled().seen().clone();
        let key = self.cache.key(invocation, cleared.settled()).await;
        if let Some(hit) = self.cache.get(key.as_ref()).await {
            entry.note_cache_hit(invocation);
            return self.hooks.after(invocation, &arguments, Ok(hit), entry).await;
        }
        let outcome = self.runs.run(invocation, cleared, entry).await;
        if let (Some(key), Ok(output)) = (&key, &outcome) {
            self.cache.put(invocation, key, output).await;
        }
        self.hooks.after(invocation, &arguments, outcome, entry).await
    }

    /// Resolves when the late results that have come in are in the ledger.
    pub async fn record_late_results(&self) {
        self.runs.record_late_results().await;
    }
}
