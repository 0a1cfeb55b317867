//! A call that its server was told to cancel. MCP lets the server go on with it, and need not
//! answer, so only an answer or the end of the process shows that the call is over.

use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::ServerResult;
use rmcp::service::{RequestHandle, ServiceError};
use tokio::time::{sleep, timeout};

use super::McpServer;
use super::answer::{CallAnswer, refusal};
use super::connection::{Connection, text_of};
use crate::protocol::{Error, Output};
use crate::tools::{Ending, Job};

type Answer = Result<ServerResult, ServiceError>;

pub struct CancelledCall {
    server: McpServer,
    connection: Arc<Connection>,
    request: RequestHandle<RoleClient>,
    tool: String,
    /// The tool has `max_concurrency`, so other calls wait for this one to be over.
    holds_slot: bool,
}

impl CancelledCall {
    /// Tells the server, and gives the ending that follows the call until it is over.
    pub async fn abandon(
        server: &McpServer,
        connection: &Arc<Connection>,
        request: RequestHandle<RoleClient>,
        job: Job<'_>,
    ) -> Ending {
        connection.ask_to_cancel(&request).await;
        let call = Self {
            server: server.clone(),
            connection: Arc::clone(connection),
            request,
            tool: job.call.tool.clone(),
            holds_slot: job.tool.options().max_concurrency.is_some(),
        };
        Ending::Abandoned(Box::pin(call.late_outcome()))
    }

    async fn late_outcome(mut self) -> Option<Result<Output, Error>> {
        match self.late_answer().await {
            Some(Ok(result)) => {
                let limits = self.server.0.supervisor.limits;
                match CallAnswer::read(&self.tool, text_of(result), limits).await {
                    CallAnswer::Outcome(outcome) => Some(outcome),
                    CallAnswer::AskAgain(_) | CallAnswer::NeedsInput => None,
                }
            }
            Some(Err(ServiceError::McpError(error))) => Some(Err(refusal(&self.tool, &error))),
            Some(Err(_)) => {
                self.connection.ended().await;
                None
            }
            None => {
                // This repeats the notice, but rmcp has no other way to forget a request.
                _ = self.request.cancel(None).await;
                None
            }
        }
    }

    /// `None` if the server stayed silent.
    async fn late_answer(&mut self) -> Option<Answer> {
        let Self { server, connection, request, tool, holds_slot } = self;
        let give_up = async {
            sleep(server.0.source.cancel_timeout).await;
            if *holds_slot {
                end_when_unused(server, connection, tool).await;
            }
        };
        tokio::select! {
            biased;
            answer = &mut request.rx => Some(answer.unwrap_or(Err(ServiceError::TransportClosed))),
            () = connection.outlived() => Some(Err(ServiceError::TransportClosed)),
            () = give_up => None,
        }
    }
}

/// Ends the server's process once no call is using it. New calls are held back meanwhile, or a busy
/// server would never be unused. They are let through now and then, or one long call would block
/// them all.
async fn end_when_unused(server: &McpServer, connection: &Connection, tool: &str) {
    let source = &server.0.source;
    let mut patience = source.cancel_timeout;
    let _unused = loop {
        match timeout(patience, server.0.in_use.write()).await {
            Ok(unused) => break unused,
            Err(_) => patience = patience.saturating_mul(2),
        }
    };
    if connection.is_open() {
        tracing::warn!(
            "The MCP server '{}' is restarted, and loses its state: it has not answered a cancelled \
             call of '{tool}' (cancel_timeout), which holds a slot (max_concurrency).",
            source.name
        );
    }
    connection.process.interrupt().await;
}
