//! Reading all the pages of one of a server's lists.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::connection::Connection;
use super::exchange::Unanswered;
use crate::rpc::mcp::{typed_result, unreadable};
use crate::sys;

#[derive(Clone, Copy)]
pub struct List {
    pub method: &'static str,
    /// The member of a page that holds its items.
    pub member: &'static str,
    /// The member of an item that tells it from the others.
    pub key: &'static str,
}

impl List {
    pub const TOOLS: Self = Self { method: "tools/list", member: "tools", key: "name" };
    pub const PROMPTS: Self = Self { method: "prompts/list", member: "prompts", key: "name" };
    pub const RESOURCES: Self = Self { method: "resources/list", member: "resources", key: "uri" };
    pub const TEMPLATES: Self = Self {
        method: "resources/templates/list",
        member: "resourceTemplates",
        key: "uriTemplate",
    };
}

/// A list's items, as the server wrote them. Of two with one key, it has the first.
pub struct Listed {
    pub items: Vec<Value>,
    pub end: ListEnd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListEnd {
    LastPage,
    RepeatedCursor,
    /// There are more than `limits.tools`.
    TooLong,
}

impl Connection {
    pub async fn list(&self, list: List) -> Result<Listed, Unanswered> {
        let (mut items, mut cursors, mut params) = (IndexMap::new(), HashSet::new(), json!({}));
        let end = loop {
            let follows_empty_cursor = params["cursor"] == "";
            let mut page = match self.page(list, params).await {
                // Some servers end their list with an empty cursor, and refuse it.
                Err(Unanswered::Refused(_)) if follows_empty_cursor => break ListEnd::LastPage,
                page => page?,
            };
            if let Value::Array(more) = page[list.member].take() {
                for item in more {
                    items.entry(item[list.key].to_string()).or_insert(item);
                }
            }
            params = match page["nextCursor"].as_str() {
                _ if items.len().max(cursors.len()) > self.limits.tools => break ListEnd::TooLong,
                None => break ListEnd::LastPage,
                Some(cursor) if cursors.insert(cursor.to_owned()) => json!({"cursor": cursor}),
                Some(_) => break ListEnd::RepeatedCursor,
            };
        };
        Ok(Listed { items: items.into_values().collect(), end })
    }

    async fn page(&self, list: List, params: Value) -> Result<Value, Unanswered> {
        let (text, limits) = (self.request(list.method, params).await?, self.limits);
        let page = sys::compute(text.len(), move || typed_result::<Value>(&text, &limits)).await;
        let page = page.map_err(|error| Unanswered::Refused(unreadable(error)))?;
        // Go writes an empty list as null.
        if page.get(list.member).is_some_and(|items| items.is_array() || items.is_null()) {
            return Ok(page);
        }
        let message = format!("its answer has no '{}'", list.member);
        Err(Unanswered::Refused(rmcp::model::ErrorData::internal_error(message, None)))
    }
}
