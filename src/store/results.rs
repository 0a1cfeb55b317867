//! Giving a result again: from the cache, or to a call that repeats an earlier call.
//!
//! The ledger holds most results whole. Only a result that the ledger cuts, or that has content
//! blocks, is also kept in a table of its own.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::handle::Store;
use super::model::change::{Change, KeptResult, bound};
use super::model::error::Result;
use super::model::{clock, cut};
use crate::protocol::{Json, Output};

/// No single result may take more than an eighth of the cache.
const LARGEST_SHARE: usize = 8;

impl Store {
    /// The cached result, if it is younger than both `ttl` and the TTL that it was stored with.
    pub async fn cached(&self, key: &str, ttl: Duration) -> Result<Option<Output>> {
        match self.database().cached(key, clock::micros(ttl)).await? {
            Some(kept) => decode(kept).map_err(|error| self.damaged(error)),
            None => Ok(None),
        }
    }

    /// Caches a result, unless it is too large.
    pub async fn cache(&self, key: &str, output: &Output, ttl: Duration) -> Result<()> {
        let limits = self.handle().limits;
        let bytes = key.len() + bytes_of(output);
        if bytes > limits.cache_bytes / LARGEST_SHARE {
            return Ok(());
        }
        let change = Change::Cache {
            key: key.to_owned(),
            result: encode(output, bytes),
            ttl: clock::micros(ttl),
            most_entries: bound(limits.cache_entries),
            most_bytes: bound(limits.cache_bytes),
        };
        self.database().apply(change, None).await.map(drop)
    }

    /// Keeps a result that the ledger cannot hold whole. Call this before the result is recorded.
    pub async fn keep_result(&self, invocation_id: &str, output: Output) -> Result<()> {
        let limits = self.handle().limits;
        let bytes = bytes_of(&output);
        let is_small = output.value.text().len() <= limits.stored_value_bytes;
        let is_value_alone = output.content.is_none() && output.mcp_members.is_none();
        if is_small && is_value_alone && !cut::may_have_mark(&output.value) {
            return Ok(());
        }
        let fits = bytes <= limits.result_bytes;
        let change = Change::KeepResult {
            invocation: invocation_id.to_owned(),
            result: if fits { encode(&output, bytes) } else { KeptResult::default() },
            most_bytes: bound(limits.result_bytes),
        };
        self.database().apply(change, None).await.map(drop)
    }

    /// The whole of a result that the ledger has as `recorded`. `None` if only a part of the result
    /// is left.
    pub async fn whole_result(
        &self,
        invocation_id: &str,
        recorded: Json,
    ) -> Result<Option<Output>> {
        match self.database().kept_result(invocation_id).await? {
            Some(kept) => decode(kept).map_err(|error| self.damaged(error)),
            None if cut::may_have_mark(&recorded) => Ok(None),
            None => Ok(Some(Output::of(recorded))),
        }
    }
}

/// What the `content` column holds for an MCP result that has further members. Otherwise the column
/// holds the list of blocks itself.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WithMembers {
    content: Option<Json>,
    members: Json,
}

fn bytes_of(output: &Output) -> usize {
    let parts = std::iter::once(&output.value).chain(&output.content).chain(&output.mcp_members);
    parts.map(|part| part.text().len()).sum()
}

fn encode(output: &Output, bytes: usize) -> KeptResult {
    let content = match output.mcp_members.clone() {
        Some(members) => Some(Json::of(&WithMembers { content: output.content.clone(), members })),
        None => output.content.clone(),
    };
    let text = |json: &Json| json.text().to_owned();
    KeptResult {
        value: Some(text(&output.value)),
        content: content.as_ref().map(text),
        bytes: bound(bytes),
    }
}

fn decode(kept: KeptResult) -> serde_json::Result<Option<Output>> {
    let Some(value) = kept.value else { return Ok(None) };
    let mut output = Output::of(serde_json::from_str(&value)?);
    let Some(text) = kept.content else { return Ok(Some(output)) };
    if text.starts_with('{')
        && let Ok(WithMembers { content, members }) = serde_json::from_str(&text)
    {
        output.content = content;
        output.mcp_members = Some(members);
    } else {
        output.content = Some(serde_json::from_str(&text)?);
    }
    Ok(Some(output))
}
