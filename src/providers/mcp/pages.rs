//! Reading all the pages of one of a server's lists.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::connection::ServerConnection;
use super::exchange::RequestFailure;
use crate::rpc::mcp::{typed_result, unreadable};
use crate::sys;

/// One of the lists that a server has, and how its pages are laid out.
#[derive(Clone, Copy)]
pub struct ListKind {
    pub method: &'static str,
    /// The member of a page that holds its items.
    pub member: &'static str,
    /// The member of an item that tells it from the others.
    pub key: &'static str,
}

impl ListKind {
    pub const TOOLS: Self = Self { method: "tools/list", member: "tools", key: "name" };
    pub const PROMPTS: Self = Self { method: "prompts/list", member: "prompts", key: "name" };
    pub const RESOURCES: Self = Self { method: "resources/list", member: "resources", key: "uri" };
    pub const TEMPLATES: Self = Self {
        method: "resources/templates/list",
        member: "resourceTemplates",
        key: "uriTemplate",
    };
}

/// A list's items, as the server wrote them. If two have the same key, only the first is kept.
pub struct ListedItems {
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

impl ServerConnection {
    pub async fn list(&self, list: ListKind) -> Result<ListedItems, RequestFailure> {
        let mut items = IndexMap::new();
        let mut cursors = HashSet::new();
        let mut params = json!({});
        let end = loop {
            let follows_empty_cursor = params["cursor"] == "";
            let mut page = match self.page(list, params).await {
                // Some servers end their list with an empty cursor, and refuse it.
                Err(RequestFailure::Refused(_)) if follows_empty_cursor => break ListEnd::LastPage,
                page => page?,
            };
            if let Value::Array(more) = page[list.member].take() {
                for item in more {
                    items.entry(item[list.key].to_string()).or_insert(item);
                }
            }
            if items.len().max(cursors.len()) > self.limits.tools {
                break ListEnd::TooLong;
            }
            let Some(cursor) = page["nextCursor"].as_str() else { break ListEnd::LastPage };
            let is_new = cursors.insert(cursor.to_owned());
            if !is_new {
                break ListEnd::RepeatedCursor;
            }
            params = json!({"cursor": cursor});
        };
        Ok(ListedItems { items: items.into_values().collect(), end })
    }

    async fn page(&self, list: ListKind, params: Value) -> Result<Value, RequestFailure> {
        let text = self.request(list.method, params).await?;
        let limits = self.limits;
        let page = sys::compute(text.len(), move || typed_result::<Value>(&text, &limits)).await;
        let page = page.map_err(|error| RequestFailure::Refused(unreadable(error)))?;
        // Servers in Go write an empty list as null.
        if page.get(list.member).is_some_and(|items| items.is_array() || items.is_null()) {
            return Ok(page);
        }
        let message = format!("its answer has no '{}'", list.member);
        Err(RequestFailure::Refused(rmcp::model::ErrorData::internal_error(message, None)))
    }
}
