//! One call of a server's tool. One process serves every call, so a call that is cut short can only
//! be told to cancel.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::answer::{self, refusal};
use super::cancelled::CancelledCall;
use super::connection::Connection;
use super::exchange::{Exchange, Unanswered};
use super::{McpServer, ServerInUse};
use crate::protocol::{Error, ErrorKind, Ran, Sandbox};
use crate::rpc::mcp::typed_result;
use crate::tools::{Ending, Job, Runner, tool_failed};

pub struct ServerRunner {
    pub in_use: ServerInUse,
    /// The server's own name for the tool.
    pub name: String,
    /// Of the tool as it was listed when calls were checked against it.
    pub digest: String,
    pub has_header_arguments: bool,
}

impl Runner for ServerRunner {
    fn provider(&self) -> &'static str {
        "mcp"
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.server().0.source.options.sandbox.as_ref()
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(self.call(job))
    }
}

impl ServerRunner {
    fn server(&self) -> &McpServer {
        &self.in_use.server
    }

    async fn call(&self, job: Job<'_>) -> Ending {
        let Some(_answering) = job.stop.run_until_cancelled(self.server().0.answering.read()).await
        else {
            let advice = "It waited for its MCP server to be restarted (cancel_timeout).";
            return Ending::StillWaiting(advice.into());
        };
        // A server that has forgotten the session refuses the call unread. Only then is it sent again.
        for _ in 0..2 {
            let connection = match self.connection(job).await {
                Ok(connection) => connection,
                Err(ending) => return ending,
            };
            connection.listener.secrets.lock().remember(job.secrets);
            if let Some(process) = connection.process() {
                process.stderr.mask(job.secrets);
                let sent = self.send(&connection, job);
                return process
                    .attend(job, async { self.ending(&connection, job, sent.await).await })
                    .await;
            }
            match self.send(&connection, job).await {
                Err(Unanswered::SessionGone) => {}
                answer => return self.ending(&connection, job, answer).await,
            }
        }
        Ending::Failed(self.lost(job, Unanswered::SessionGone.cause(), Ran::No))
    }

    /// A connection on which the call may be sent, or how the call ends instead.
    async fn connection(&self, job: Job<'_>) -> Result<Arc<Connection>, Ending> {
        let tool = &job.call.tool;
        let connection = match job.stop.run_until_cancelled(self.server().connection()).await {
            Some(Ok(connection)) if !job.stop.is_cancelled() => connection,
            Some(Err(cause)) => {
                let name = self.server().name();
                let verb = if self.server().is_remote() { "reached" } else { "started" };
                return Err(Ending::Failed(crashed().error(format!(
                    "Tool '{tool}' did not run: the MCP server '{name}' could not be {verb} again: {cause}"
                ))));
            }
            _ => return Err(Ending::NeverStarted),
        };
        if connection.is_behind() {
            return Err(Ending::Failed(ErrorKind::Overloaded.error(format!(
                "Tool '{tool}' did not run: its MCP server has yet to read earlier calls. Try again shortly."
            ))));
        }
        let must_be_the_same = job.relies_on_definition
            || self.server().0.locked.is_some()
            || job.tool.guard.rules.reads_traits();
        if must_be_the_same && !self.server().lists(&self.name, &self.digest) {
            let reason = "its MCP server has changed the tool since this call was checked";
            let message = format!("Tool '{tool}' did not run: {reason}. List the tools again.");
            return Err(Ending::Failed(ErrorKind::Denied { reason: reason.into() }.error(message)));
        }
        Ok(connection)
    }

    async fn send(&self, connection: &Connection, job: Job<'_>) -> Result<String, Unanswered> {
        let (mut params, arguments) = (json!({"name": self.name}), &job.call.arguments);
        // rmcp takes the values of the headers from the params.
        if self.has_header_arguments && self.server().is_remote() {
            params["arguments"] =
                typed_result(arguments.text(), &connection.limits).unwrap_or_default();
        }
        let mut meta = job.mcp_meta.cloned().unwrap_or_default();
        meta.extend(job.traceparent.map(|parent| ("traceparent".to_owned(), parent.into())));
        let (arguments, progress, stop) = (Some(arguments), job.progress, job.stop);
        connection
            .exchange(&Exchange { method: "tools/call", params, arguments, meta, progress, stop })
            .await
    }

    async fn ending(
        &self,
        connection: &Arc<Connection>,
        job: Job<'_>,
        answer: Result<String, Unanswered>,
    ) -> Ending {
        let tool = &job.call.tool;
        let unanswered = match answer {
            Ok(result) => return answer::read(tool, result, connection.limits).await.into(),
            Err(unanswered) => unanswered,
        };
        Ending::Failed(match unanswered {
            Unanswered::Refused(error) => refusal(tool, &error),
            Unanswered::NeedsInput(cause) => {
                let message = format!("its MCP server asks for input, and {cause}");
                tool_failed(tool, "InputRequired", &message, None)
            }
            Unanswered::Stopped(None) => return Ending::Stopped,
            Unanswered::Stopped(Some(request)) => {
                return CancelledCall::abandon(self.server(), connection, *request, job).await;
            }
            Unanswered::Http(failure) => self.lost(job, &failure.cause, failure.ran),
            Unanswered::SessionGone | Unanswered::NotSent => match connection.ended().await {
                Some(exit) => exit.crashed(tool).ran(Ran::No),
                None => self.lost(job, unanswered.cause(), Ran::No),
            },
            Unanswered::Closed => match connection.ended().await {
                Some(exit) if job.stop.is_cancelled() => return exit.stopped(),
                Some(exit) => exit.crashed(tool),
                None => self.lost(job, unanswered.cause(), Ran::Unknown),
            },
        })
    }

    /// The error of a call that a remote server has not answered.
    fn lost(&self, job: Job<'_>, cause: &str, ran: Ran) -> Error {
        let (tool, server) = (&job.call.tool, self.server().name());
        let message = match ran {
            Ran::No => format!("Tool '{tool}' did not run at the MCP server '{server}': {cause}."),
            _ => format!(
                "Tool '{tool}' got no answer from the MCP server '{server}': {cause}. It may have \
                 done its work, so check before you call it again."
            ),
        };
        crashed().error(message).ran(ran)
    }
}

fn crashed() -> ErrorKind {
    ErrorKind::Crashed { signal: None, exit_status: None, stderr: String::new() }
}
