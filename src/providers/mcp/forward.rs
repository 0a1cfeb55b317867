//! What `sidecall mcp` passes to a server beside calls: requests for resources and prompts,
//! subscriptions, the log level, and changes of the client's roots.

use std::sync::Arc;

use rmcp::model::ErrorData;
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection::{ServerConnection, start_timeout_cause};
use super::exchange::{OutgoingRequest, RequestFailure};
use super::pages::{ListEnd, ListKind};
use super::server::McpServer;
use crate::rpc::mcp::UNREADABLE;
use crate::tools::{ProgressSink, Revision};

/// A request of the client's.
pub struct ForwardedRequest {
    pub method: &'static str,
    pub params: Value,
    pub meta: Map<String, Value>,
    pub progress: Option<ProgressSink>,
    pub cancel: CancellationToken,
}

impl McpServer {
    /// Sends the request to the server, and gives the text of its result.
    pub async fn forward(&self, request: &ForwardedRequest) -> Result<String, ErrorData> {
        let exchange = OutgoingRequest {
            method: request.method,
            params: request.params.clone(),
            arguments: None,
            meta: request.meta.clone(),
            progress: request.progress.as_ref(),
            stop: &request.cancel,
        };
        let mut answer = self.connected().await?.exchange(&exchange).await;
        if matches!(answer, Err(RequestFailure::SessionGone)) {
            answer = self.connected().await?.exchange(&exchange).await;
        }
        match answer {
            Ok(result) => Ok(result),
            Err(RequestFailure::Stopped(Some(sent))) => {
                _ = sent.cancel(None).await;
                Err(self.error_of(RequestFailure::Stopped(None)))
            }
            Err(failure) => Err(self.error_of(failure)),
        }
    }

    pub async fn list(&self, list: ListKind) -> Result<Vec<Value>, ErrorData> {
        let source = &self.source;
        let connection = self.connected().await?;
        let listed = timeout(source.options.start_timeout, connection.list(list)).await;
        let listed = listed.map_err(|_| self.no_answer(&start_timeout_cause(source)))?;
        let listed = listed.map_err(|failure| self.error_of(failure))?;
        let cause = match listed.end {
            ListEnd::LastPage => return Ok(listed.items),
            ListEnd::RepeatedCursor => "it repeats a cursor",
            ListEnd::TooLong => "it is longer than limits.tools",
        };
        tracing::warn!(
            "{} of the MCP server '{}' may lack some: {cause}",
            list.method,
            source.name
        );
        Ok(listed.items)
    }

    pub async fn subscribe(&self, uri: &str) -> Result<(), ErrorData> {
        let most = self.supervisor.limits.tools;
        if self.subscriptions.count() >= most {
            return Err(
                self.no_answer(&format!("{most} of its resources are followed (limits.tools)"))
            );
        }
        let connection = self.connected().await?;
        self.subscriptions.add(uri, &connection).await.map_err(|failure| self.error_of(failure))
    }

    /// Does nothing if the resource is not followed at this server.
    pub async fn unsubscribe(&self, uri: &str) {
        if self.subscriptions.remove(uri)
            && let Some(connection) = self.open_older_connection()
        {
            _ = connection.request("resources/unsubscribe", json!({"uri": uri})).await;
        }
    }

    /// Tells an older server the client's log level. A server of 2026-07-28 is told with each
    /// request.
    pub async fn send_log_level(&self) {
        if let Some(connection) = self.open_older_connection() {
            _ = timeout(self.source.options.start_timeout, connection.send_log_level()).await;
        }
    }

    /// Tells an older server that the client's roots have changed. A server of 2026-07-28 asks for
    /// them whenever it needs them.
    pub async fn notify_roots_changed(&self) {
        if let Some(connection) = self.open_older_connection() {
            connection.notify("notifications/roots/list_changed", json!({})).await;
        }
    }

    fn open_older_connection(&self) -> Option<Arc<ServerConnection>> {
        self.open_connection().filter(|connection| connection.revision() == Revision::Older)
    }

    async fn connected(&self) -> Result<Arc<ServerConnection>, ErrorData> {
        self.connection().await.map_err(|cause| self.no_answer(&cause))
    }

    fn error_of(&self, failure: RequestFailure) -> ErrorData {
        match failure {
            RequestFailure::Refused(mut error) if error.code != UNREADABLE => {
                let credentials = self.supervisor.credentials();
                credentials.mask(error.message.to_mut());
                if let Some(data) = &mut error.data {
                    credentials.mask_value(data);
                }
                error
            }
            other => self.no_answer(other.cause()),
        }
    }

    fn no_answer(&self, cause: &str) -> ErrorData {
        let cause = cause.trim_end_matches('.');
        let message = format!("The MCP server '{}' has not answered: {cause}.", self.name());
        ErrorData::internal_error(self.masked(message), None)
    }
}
