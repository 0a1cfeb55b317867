//! A call that its server was told to cancel. MCP lets the server go on with it, and need not
//! answer, so only an answer or the end of the process shows that the call is over.

use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::service::RequestHandle;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::McpServer;
use super::answer::{self, refusal};
use super::connection::Connection;
use super::exchange::Unanswered;
use crate::protocol::{Error, Output};
use crate::providers::process::Process;
use crate::tools::{Ending, Job, Revision};

const TELLING_WAIT: Duration = Duration::from_millis(200);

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
        // There, closing its stream is what cancels a call, so no answer can follow.
        if connection.process().is_none() && connection.revision() == Revision::Modern {
            _ = request.cancel(None).await;
            return Ending::lost();
        }
        // Unlike rmcp's own `cancel`, this goes on listening for the answer. The call's own answer
        // does not wait for a remote server to take it.
        let (told, params) = (Arc::clone(connection), json!({"requestId": request.id}));
        let telling =
            tokio::spawn(async move { told.notify("notifications/cancelled", params).await });
        _ = timeout(TELLING_WAIT, telling).await;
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
            Some(Ok(result)) if self.connection.asking(&result).is_some() => None,
            Some(Ok(result)) => {
                Some(answer::read(&self.tool, result, self.connection.limits).await)
            }
            Some(Err(Unanswered::Refused(error))) => Some(Err(refusal(&self.tool, &error))),
            // A remote server may just close the stream of a cancelled call.
            Some(Err(_)) if self.connection.process().is_none() => None,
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
    async fn late_answer(&mut self) -> Option<Result<String, Unanswered>> {
        let Self { server, connection, request, tool, holds_slot } = self;
        let give_up = async {
            sleep(server.0.source.options.cancel_timeout).await;
            if let Some(process) = connection.process().filter(|_| *holds_slot) {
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
    let source = &server.0.source;
    let mut patience = source.options.cancel_timeout;
    let _unused = loop {
        match timeout(patience, server.0.answering.write()).await {
            Ok(unused) => break unused,
            Err(_) => patience = patience.saturating_mul(2),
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
