//! A call that its server was told to cancel. MCP lets the server go on with it, and need not
//! answer, so only an answer or the end of the process shows that the call is over.

use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::service::RequestHandle;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::answer::{self, error_of_answer};
use super::connection::ServerConnection;
use super::exchange::RequestFailure;
use super::server::McpServer;
use crate::protocol::{Error, Output};
use crate::providers::process::Process;
use crate::sys;
use crate::tools::{Ending, Job, Revision};

/// How long the cancelled call's own answer waits for the notification to reach the server.
const NOTIFICATION_WAIT: Duration = Duration::from_millis(200);

pub struct CancelledCall {
    server: McpServer,
    connection: Arc<ServerConnection>,
    request: RequestHandle<RoleClient>,
    tool: String,
    /// The tool has `max_concurrency`, so other calls wait for this one to be over.
    holds_slot: bool,
}

impl CancelledCall {
    /// Tells the server to cancel, and gives an ending that follows the call until it is over.
    pub async fn abandon(
        server: &McpServer,
        connection: &Arc<ServerConnection>,
        request: RequestHandle<RoleClient>,
        job: Job<'_>,
    ) -> Ending {
        // With a remote server of 2026-07-28, a call is cancelled by closing its stream, so no
        // answer can follow.
        if connection.process().is_none() && connection.revision() == Revision::Modern {
            _ = request.cancel(None).await;
            return Ending::lost();
        }
        // The notification is sent by hand, because rmcp's `cancel` would stop listening for the
        // answer.
        let notified = Arc::clone(connection);
        let params = json!({"requestId": request.id});
        let notifying =
            sys::spawn_task(
                async move { notified.notify("notifications/cancelled", params).await },
            );
        _ = timeout(NOTIFICATION_WAIT, notifying).await;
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
            Some(Ok(result)) if self.connection.input_request(&result).is_some() => None,
            Some(Ok(result)) => {
                Some(answer::read(&self.tool, result, self.connection.limits).await)
            }
            Some(Err(RequestFailure::Refused(error))) => {
                Some(Err(error_of_answer(&self.tool, &error)))
            }
            // A remote server may just close the stream of a cancelled call.
            Some(Err(_)) if self.connection.process().is_none() => None,
            Some(Err(_)) => {
                self.connection.ended().await;
                None
            }
            None => {
                // This repeats the notification, but rmcp has no other way to forget a request.
                _ = self.request.cancel(None).await;
                None
            }
        }
    }

    /// `None` if the server stayed silent.
    async fn late_answer(&mut self) -> Option<Result<String, RequestFailure>> {
        let Self { server, connection, request, tool, holds_slot } = self;
        let give_up = async {
            sleep(server.source.options.cancel_timeout).await;
            if *holds_slot && let Some(process) = connection.process() {
                end_when_unused(server, process, tool).await;
            }
        };
        tokio::select! {
            biased;
            answer = connection.answer_to(request) => Some(answer),
            () = give_up => None,
        }
    }
}

/// Ends the server's process once no call is using it. New calls are held back meanwhile, or a busy
/// server would never be unused. They are let through now and then, or one long call would block
/// them all.
async fn end_when_unused(server: &McpServer, process: &Process, tool: &str) {
    let source = &server.source;
    let mut wait = source.options.cancel_timeout;
    let _unused = loop {
        match timeout(wait, server.answering.write()).await {
            Ok(unused) => break unused,
            Err(_) => wait = wait.saturating_mul(2),
        }
    };
    if !process.was_stopped() {
        tracing::warn!(
            "The MCP server '{}' is restarted, and loses its state: it has not answered a cancelled \
             call of '{tool}' (cancel_timeout), which holds a slot (max_concurrency).",
            source.name
        );
    }
    process.interrupt().await;
}
