//! Stage 5: reusing a result. It comes after approval, so a hit never skips that.

use std::time::Duration;

use serde_json::json;

use super::invocation::{Invocation, mask_value};
use super::quotas::run_of;
use super::settle::Settled;
use crate::json;
use crate::protocol::{CacheScope, Json, Output};
use crate::store::Store;
use crate::tools::Guard;

#[derive(Clone)]
pub struct Cache(Store);

/// Where one call's result is cached, and for how long.
pub struct CacheKey {
    digest: String,
    ttl: Duration,
}

impl Cache {
    pub fn new(store: Store) -> Self {
        Self(store)
    }

    /// `None` for a call whose result is not cached.
    pub async fn key(&self, invocation: &Invocation, settled: &Settled) -> Option<CacheKey> {
        let (tool, context) = (&invocation.tool, &invocation.context);
        let ttl = tool.cache_ttl()?;
        if invocation.attachment.is_some() {
            return None; // the result may depend on it
        }
        let scope = match (tool.options().cache_scope.unwrap_or_default(), context.get("threadId"))
        {
            (CacheScope::Global, _) => json!("global"),
            (CacheScope::Thread, Some(thread)) => json!({ "thread": thread }),
            _ => run_of(invocation, &self.0),
        };
        let for_digest = |_: &Guard, seen: &Json| json::for_digest(seen.text());
        let arguments = invocation.with_guard(settled.seen(), for_digest).await;
        let key =
            json!([tool.definition(), tool.instance(), arguments, scope, context.get("userId")]);
        Some(CacheKey { digest: json::digest(&key), ttl })
    }

    pub async fn get(&self, key: Option<&CacheKey>) -> Option<Output> {
        let CacheKey { digest, ttl } = key?;
        let found = self.0.cached(digest, *ttl).await;
        found.inspect_err(|error| tracing::warn!("the cache could not be read: {error}")).ok()?
    }

    pub async fn put(&self, invocation: &Invocation, key: &CacheKey, output: &Output) {
        if output.attachment.is_some() {
            return; // a hit would lack it
        }
        for part in std::iter::once(&output.value).chain(&output.content) {
            if mask_value(invocation.secrets(), part).await.is_some() {
                return;
            }
        }
        if let Err(error) = self.0.cache(&key.digest, output, key.ttl).await {
            tracing::warn!("a result could not be cached: {error}");
        }
    }
}
