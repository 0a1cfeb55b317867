//! One call of a server's tool. One process serves every call, so a call that is cut short can only
//! be told to cancel.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::answer::{self, error_of_answer};
use super::cancelled::CancelledCall;
use super::catalog::ServerToolInfo;
use super::connection::ServerConnection;
use super::exchange::{OutgoingRequest, RequestFailure};
use super::server::{McpServer, ServerInUse};
use crate::protocol::{Error, ErrorKind, Ran, Sandbox};
use crate::rpc::mcp::typed_result;
use crate::tools::{Ending, Job, Runner, tool_failed};

struct ServerRunner {
    in_use: ServerInUse,
    listed: ServerToolInfo,
}

pub fn runner(in_use: ServerInUse, listed: ServerToolInfo) -> Arc<dyn Runner> {
    Arc::new(ServerRunner { in_use, listed })
}

impl Runner for ServerRunner {
    fn provider(&self) -> &'static str {
        "mcp"
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.server().source.options.sandbox.as_ref()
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
        let Some(_answering) = job.stop.run_until_cancelled(self.server().answering.read()).await
        else {
            let advice = "It waited for its MCP server to be restarted (cancel_timeout).";
            return Ending::StillWaiting(advice.into());
        };
        // A server that has forgotten the session refuses the call without reading it. Only in that
        // case is the call sent a second time.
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
                    .watch_call(job, async { self.ending(&connection, job, sent.await).await })
                    .await;
            }
            match self.send(&connection, job).await {
                Err(RequestFailure::SessionGone) => {}
                answer => return self.ending(&connection, job, answer).await,
            }
        }
        Ending::Failed(self.unanswered_error(job, RequestFailure::SessionGone.cause(), Ran::No))
    }

    /// A connection on which the call may be sent, or how the call ends instead.
    async fn connection(&self, job: Job<'_>) -> Result<Arc<ServerConnection>, Ending> {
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
            || self.server().locked.is_some()
            || job.tool.rules.reads_traits();
        if must_be_the_same && !self.server().lists(&self.listed.name, &self.listed.digest) {
            let reason = "its MCP server has changed the tool since this call was checked";
            let message = format!("Tool '{tool}' did not run: {reason}. List the tools again.");
            return Err(Ending::Failed(ErrorKind::Denied { reason: reason.into() }.error(message)));
        }
        Ok(connection)
    }

    async fn send(
        &self,
        connection: &ServerConnection,
        job: Job<'_>,
    ) -> Result<String, RequestFailure> {
        let mut params = json!({"name": self.listed.name});
        let arguments = &job.call.arguments;
        // rmcp copies some arguments into HTTP headers, and looks for them in the params.
        if self.listed.has_header_arguments && self.server().is_remote() {
            params["arguments"] =
                typed_result(arguments.text(), &connection.limits).unwrap_or_default();
        }
        let mut meta = job.mcp_meta.cloned().unwrap_or_default();
        if let Some(parent) = job.traceparent {
            meta.insert("traceparent".to_owned(), parent.into());
        }
        let request = OutgoingRequest {
            method: "tools/call",
            params,
            arguments: Some(arguments),
            meta,
            progress: job.progress,
            stop: job.stop,
        };
        connection.exchange(&request).await
    }

    async fn ending(
        &self,
        connection: &Arc<ServerConnection>,
        job: Job<'_>,
        answer: Result<String, RequestFailure>,
    ) -> Ending {
        let tool = &job.call.tool;
        let failure = match answer {
            Ok(result) => return answer::read(tool, result, connection.limits).await.into(),
            Err(failure) => failure,
        };
        Ending::Failed(match failure {
            RequestFailure::Refused(error) => error_of_answer(tool, &error),
            RequestFailure::NeedsInput(cause) => {
                let message = format!("its MCP server asks for input, and {cause}");
                tool_failed(tool, "InputRequired", &message, None)
            }
            RequestFailure::Stopped(None) => return Ending::Stopped,
            RequestFailure::Stopped(Some(request)) => {
                return CancelledCall::abandon(self.server(), connection, *request, job).await;
            }
            RequestFailure::Http(http) => self.unanswered_error(job, &http.cause, http.ran),
            RequestFailure::SessionGone | RequestFailure::NotSent => match connection.ended().await
            {
                Some(exit) => exit.crashed(tool).ran(Ran::No),
                None => self.unanswered_error(job, failure.cause(), Ran::No),
            },
            RequestFailure::Closed => match connection.ended().await {
                Some(exit) if job.stop.is_cancelled() => return exit.stopped(),
                Some(exit) => exit.crashed(tool),
                None => self.unanswered_error(job, failure.cause(), Ran::Unknown),
            },
        })
    }

    /// The error of a call that a remote server has not answered.
    fn unanswered_error(&self, job: Job<'_>, cause: &str, ran: Ran) -> Error {
        let tool = &job.call.tool;
        let server = self.server().name();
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
