//! The MCP client of `sidecall mcp`, as the servers behind it see it.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::{Value, json};
use tokio::sync::SetOnce;

use crate::visible::visible;

pub const LIST_ROOTS: &str = "roots/list";

pub trait Client: Send + Sync {
    /// Those of the client's capabilities that are passed on to servers.
    fn capabilities(&self) -> Value;

    /// Has the client answer a server's request. Dropping the future withdraws the request.
    fn ask<'a>(
        &'a self,
        server: &'a str,
        method: &'a str,
        params: Value,
    ) -> BoxFuture<'a, Result<Value, ErrorData>>;

    fn notify(&self, server: &str, method: &str, params: Value);

    /// False if the client can be asked only in the result of one of its own requests.
    fn takes_requests(&self) -> bool {
        true
    }

    /// The lowest level of log messages that the client wants, if it has said.
    fn log_level(&self) -> Option<Value> {
        None
    }
}

/// A client that may not have connected yet. A server is told at its start what the client can do,
/// so it waits for this.
#[derive(Clone)]
pub struct McpClient(Arc<SetOnce<Arc<dyn Client>>>);

impl McpClient {
    /// No client at all, for every front end but `sidecall mcp`.
    pub fn absent() -> Self {
        Self::absent_with(json!({}))
    }

    /// No real client, but one that claims every capability that can be passed on. A server then
    /// lists every tool that any client could get.
    pub fn with_all_capabilities() -> Self {
        Self::absent_with(
            json!({"roots": {"listChanged": true}, "elicitation": {"form": {}, "url": {}}}),
        )
    }

    fn absent_with(capabilities: Value) -> Self {
        Self(Arc::new(SetOnce::new_with(Some(Arc::new(AbsentClient { capabilities })))))
    }

    /// A client that is yet to [arrive](Self::arrive).
    pub fn awaited() -> Self {
        Self(Arc::default())
    }

    /// Supplies the client. Later calls are ignored.
    pub fn arrive(&self, client: Arc<dyn Client>) {
        _ = self.0.set(client);
    }

    pub(super) async fn get(&self) -> &Arc<dyn Client> {
        self.0.wait().await
    }
}

struct AbsentClient {
    capabilities: Value,
}

impl Client for AbsentClient {
    fn capabilities(&self) -> Value {
        self.capabilities.clone()
    }

    fn ask<'a>(
        &'a self,
        _: &str,
        method: &str,
        _: Value,
    ) -> BoxFuture<'a, Result<Value, ErrorData>> {
        let answer = if method == LIST_ROOTS {
            Ok(json!({"roots": []}))
        } else {
            Err(cannot_answer(method))
        };
        Box::pin(ready(answer))
    }

    fn notify(&self, server: &str, method: &str, params: Value) {
        if method == "notifications/message" {
            let level = params["level"].to_string();
            let data = params["data"].to_string();
            tracing::info!(server, level = visible(&level), "{}", visible(&data));
        }
    }
}

/// Whether a client with these capabilities can answer this request of a server's.
pub fn can_answer(capabilities: &Value, method: &str, params: &Value) -> bool {
    let modes = &capabilities["elicitation"];
    match method {
        LIST_ROOTS => capabilities["roots"].is_object(),
        "elicitation/create" if params["mode"] == "url" => modes["url"].is_object(),
        // A client that names no mode of elicitation takes forms.
        "elicitation/create" => {
            modes["form"].is_object() || (modes.is_object() && modes["url"].is_null())
        }
        _ => false,
    }
}

pub fn cannot_answer(method: &str) -> ErrorData {
    let message = format!("there is no client here that can answer {method:.100}");
    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None)
}
