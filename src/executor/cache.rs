//! Stage 4: reusing a result. It comes after approval, so a hit never skips that.

use std::time::Duration;

use serde_json::json;

use super::Executor;
use super::invocation::Invocation;
use super::validate::Checked;
use crate::json;
use crate::protocol::{CacheScope, Error, Output};
use crate::tools::Tool;

/// Where one call's result is cached, and for how long.
pub(super) struct Slot {
    key: String,
    ttl: Duration,
}

impl Executor {
    pub(super) fn cache_slot(
        &self,
        invocation: &Invocation,
        tool: &Tool,
        checked: &Checked,
    ) -> Option<Slot> {
        let ttl = tool.options().cache_ttl.map(|ttl| ttl.0).filter(|ttl| !ttl.is_zero())?;
        if invocation.attachment.is_some() {
            return None; // the result may depend on it
        }
        let context = &invocation.context;
        let scope = match (tool.options().cache_scope.unwrap_or_default(), context.get("threadId"))
        {
            (CacheScope::Global, _) => json!("global"),
            (CacheScope::Thread, Some(thread)) => json!({ "thread": thread }),
            _ => self.run_of(invocation),
        };
        // Closures that are made per request have one definition, and different contents.
        let instance = (!tool.listed).then_some(&tool.id);
        let key =
            json!([tool.definition(), instance, checked.arguments(), scope, context.get("userId")]);
        Some(Slot { key: json::digest(&key), ttl })
    }

    pub(super) async fn cached(
        &self,
        invocation: &mut Invocation,
        slot: Option<&Slot>,
    ) -> Option<Output> {
        let found = self.store.cached(&slot?.key).await;
        let hit = found
            .inspect_err(|error| tracing::warn!("the cache could not be read: {error}"))
            .ok()?;
        invocation.cached = hit.is_some();
        hit
    }

    pub(super) async fn remember(
        &self,
        invocation: &Invocation,
        slot: Option<Slot>,
        outcome: &Result<Output, Error>,
    ) {
        let (Some(slot), Ok(output), false) = (slot, outcome, invocation.cached) else { return };
        if output.attachment.is_some() {
            return; // a hit would lack it
        }
        let mut parts = std::iter::once(&output.value).chain(&output.content);
        if parts.any(|part| invocation.secrets.masked(part).is_some()) {
            return;
        }
        if let Err(error) = self.store.cache(&slot.key, output, slot.ttl).await {
            tracing::warn!("a result could not be cached: {error}");
        }
    }
}
