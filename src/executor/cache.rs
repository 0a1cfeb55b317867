//! Stage 5: reusing a result. It comes after approval, so a hit never skips that.

use std::time::Duration;

use serde_json::{Value, json};

use super::invocation::{Invocation, mask_value};
use super::quotas::run_of;
use super::settle::Settled;
use crate::json::{self, Document, Kind, Node};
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
        let mut key = vec![
            json!(tool.definition()),
            json!(tool.instance()),
            arguments,
            scope,
            json!(context.get("userId")),
        ];
        if settled.is_converted() {
            key.push(invocation.with_guard(settled.sent(), traces_in_models).await);
        }
        Some(CacheKey { digest: json::digest(&key.into()), ttl })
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
        for part in std::iter::once(&output.value).chain(&output.content).chain(&output.mcp_members)
        {
            if mask_value(invocation.secrets(), part).await.is_some() {
                return;
            }
        }
        if let Err(error) = self.0.cache(&key.digest, output, key.ttl).await {
            tracing::warn!("a result could not be cached: {error}");
        }
    }
}

/// A model can tell more than its values: which fields were sent, and what its validators have
/// noted in private. So these count too: the names that were sent, and any object as it was sent.
fn traces_in_models(_: &Guard, sent: &Json) -> Value {
    let sent = Document::parse(sent.text());
    let mut is_object = |node: Node| node.kind() == Kind::Object;
    let traces = sent.root().members().map(|(name, value)| {
        (name, if value.any(&mut is_object) { json::for_digest(value.text()) } else { Value::Null })
    });
    traces.collect()
}
