//! Stage 6: reusing a cached result. This comes after approval, so that a hit never skips it.

use std::time::Duration;

use serde_json::{Value, json};

use super::invocation::{Invocation, mask_value};
use super::quotas::run_scope;
use super::settle::Settled;
use crate::json::{self, Document, Kind, Node};
use crate::protocol::{CacheScope, Json, Output};
use crate::store::Store;
use crate::tools::ToolSpec;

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
        // The result may depend on an attachment, which the sidecar does not read.
        if invocation.attachment.is_some() {
            return None;
        }
        let scope = tool.options().cache_scope.unwrap_or_default();
        let scope = match (scope, context.get("threadId")) {
            (CacheScope::Global, _) => json!("global"),
            (CacheScope::Thread, Some(thread)) => json!({ "thread": thread }),
            _ => run_scope(invocation, &self.0),
        };
        let for_digest = |_: &ToolSpec, seen: &Json| json::for_digest(seen.text());
        let arguments = invocation.with_spec(settled.seen(), for_digest).await;
        let mut key = vec![
            json!(tool.definition()),
            json!(tool.instance()),
            arguments,
            scope,
            json!(context.get("userId")),
        ];
        if settled.is_converted() {
            key.push(invocation.with_spec(settled.sent(), shape_as_sent).await);
        }
        Some(CacheKey { digest: json::digest(&key.into()), ttl })
    }

    pub async fn get(&self, key: Option<&CacheKey>) -> Option<Output> {
        let CacheKey { digest, ttl } = key?;
        self.0.cached(digest, *ttl).await.unwrap_or_else(|error| {
            tracing::warn!("the cache could not be read: {error}");
            None
        })
    }

    /// Caches a result, unless it has an attachment, which a hit would lack, or holds a secret.
    pub async fn put(&self, invocation: &Invocation, key: &CacheKey, output: &Output) {
        if output.attachment.is_some() {
            return;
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

/// The part of the key for what converted values do not show. A pydantic model also knows which of
/// its fields were sent, and what its validators noted in private. So the key has the names of the
/// arguments that were sent, and each object as it was sent.
fn shape_as_sent(_: &ToolSpec, sent: &Json) -> Value {
    let sent = Document::parse(sent.text());
    let mut is_object = |node: Node| node.kind() == Kind::Object;
    let members = sent.root().members().map(|(name, value)| {
        (name, if value.any(&mut is_object) { json::for_digest(value.text()) } else { Value::Null })
    });
    members.collect()
}
