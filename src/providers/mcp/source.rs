//! An MCP server as a source of tools: its first start, and trying again while it is away.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::call;
use super::client::McpClient;
use super::retry::RetryPause;
use super::server::{McpServer, ServerInUse};
use crate::config::{McpSource, Pins};
use crate::diagnostic::Diagnostic;
use crate::protocol::{Error, ErrorKind};
use crate::providers::process::Supervisor;
use crate::providers::source::{Publisher, Source};
use crate::sys;
use crate::tools::SourceNotes;

/// A server that starts when it is loaded. `locked` has its pins, if there is a lock file.
pub fn new_source(
    source: &McpSource,
    locked: Option<Pins>,
    client: &McpClient,
    supervisor: &Arc<Supervisor>,
    publisher: Publisher,
) -> ServerInUse {
    McpServer::new_in_use(source, locked, client, supervisor, publisher, call::runner)
}

impl Source for ServerInUse {
    fn load(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.server.load_first())
    }
}

impl McpServer {
    async fn load_first(&self) -> Result<(), Error> {
        let name = self.name();
        match self.connection().await {
            Ok(_) => {}
            Err(cause) if self.options().is_optional => {
                let cause = cause.replace('\n', " ");
                let message =
                    format!("the optional MCP server '{name}' is left out for now: {cause}");
                let notes = SourceNotes {
                    problems: vec![Diagnostic::warning(message)],
                    ..SourceNotes::default()
                };
                self.publisher.publish_with(Vec::new(), notes);
            }
            Err(cause) => {
                let kind =
                    ErrorKind::InvalidFile { file: Some(name.into()), line: None, column: None };
                return Err(kind.error(format!(
                    "The tools of the MCP server '{name}' could not be loaded: {cause}\n\
                     To go on without it, set optional = true in its [[mcp]] or [[mcp_file]] table."
                )));
            }
        }
        let server = self.clone();
        sys::spawn_task(async move {
            tokio::select! {
                biased;
                () = server.supervisor.ending() => {}
                () = server.unused.cancelled() => {}
                () = server.keep_trying() => {}
            }
        });
        Ok(())
    }

    /// Tries an optional server until it starts. A remote one is also connected again after each
    /// loss, so that its notifications go on. A program that dies is started by the next request.
    async fn keep_trying(&self) {
        let mut retry = RetryPause::new();
        loop {
            if let Some(connection) = self.open_connection() {
                if !self.is_remote() {
                    return;
                }
                let since = Instant::now();
                connection.lost().await;
                if since.elapsed() > retry.pause {
                    retry = RetryPause::new();
                }
            }
            sleep(retry.pause).await;
            retry.double();
            if let Err(cause) = self.connection().await {
                tracing::info!("The MCP server '{}' is still away: {cause}", self.name());
            }
        }
    }
}
