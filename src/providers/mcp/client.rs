//! The MCP client of `sidecall mcp`, as the servers behind it meet it.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::{Value, json};
use tokio::sync::SetOnce;

use crate::visible::visible;

pub const LIST_ROOTS: &str = "roots/list";

pub trait Client: Send + Sync {
    /// Those of its capabilities that are passed on.
    fn capabilities(&self) -> Value;

    /// Has it answer a server's request. Dropping the future withdraws the request.
    fn ask<'a>(
        &'a self,
        server: &'a str,
        method: &'a str,
        params: Value,
    ) -> BoxFuture<'a, Result<Value, ErrorData>>;

    fn notify(&self, server: &str, method: &str, params: Value);

    /// False if it can be asked only in the result of a request of its own.
    fn takes_requests(&self) -> bool {
        true
    }

    /// The least level of the log messages that it wants, if it has said.
    fn log_level(&self) -> Option<Value> {
        None
    }
}

/// A server is told at its start what the client can do, so it starts only once that is known.
#[derive(Clone)]
pub struct McpClient(Arc<SetOnce<Arc<dyn Client>>>);

impl McpClient {
    /// For every front end but `sidecall mcp`.
    pub fn absent() -> Self {
        Self::nobody(json!({}))
    }

    /// One that claims all that can be passed on, so that a server lists every tool that any
    /// client could get.
    pub fn imagined() -> Self {
        Self::nobody(
            json!({"roots": {"listChanged": true}, "elicitation": {"form": {}, "url": {}}}),
        )
    }

    fn nobody(capabilities: Value) -> Self {
        Self(Arc::new(SetOnce::new_with(Some(Arc::new(Nobody { capabilities })))))
    }

    pub fn awaited() -> Self {
        Self(Arc::default())
    }

    /// Only the first one counts.
    pub fn arrive(&self, client: Arc<dyn Client>) {
        _ = self.0.set(client);
    }

    pub(super) async fn get(&self) -> &Arc<dyn Client> {
        self.0.wait().await
    }
}

struct Nobody {
    capabilities: Value,
}

impl Client for Nobody {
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
            let (level, data) = (params["level"].to_string(), params["data"].to_string());
            tracing::info!(server, level = visible(&level), "{}", visible(&data));
        }
    }
}

/// Whether a client with these capabilities takes this request of a server's.
pub fn takes(capabilities: &Value, method: &str, params: &Value) -> bool {
    let modes = &capabilities["elicitation"];
    match method {
        LIST_ROOTS => capabilities["roots"].is_object(),
        "elicitation/create" if params["mode"] == "url" => modes["url"].is_object(),
        // Naming no mode means forms.
        "elicitation/create" => {
            modes["form"].is_object() || modes.is_object() && modes["url"].is_null()
        }
        _ => false,
    }
}

pub fn cannot_answer(method: &str) -> ErrorData {
    let message = format!("there is no client here that can answer {method:.100}");
    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None)
}
