//! The tools of an MCP server. One process serves every call, so a call that is cut short can only
//! be told to cancel. A server that has died is started again by the next call.

mod answer;
mod cancelled;
mod connection;

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use rmcp::service::ServiceError;
use serde_json::{Value, json};
use tokio::sync::{Mutex, RwLock};
use tokio::time::{Instant, sleep, timeout_at};

use self::answer::{CallAnswer, refusal};
use self::cancelled::CancelledCall;
use self::connection::{Connection, text_of, too_slow};
use super::process::Supervisor;
use super::source::{Publisher, Source};
use crate::config::McpSource;
use crate::json;
use crate::protocol::{Error, ErrorKind, Ran, Sandbox, ToolDeclaration};
use crate::sandbox::{Confinement, Program};
use crate::tools::{Ending, Job, Offer, Runner, tool_failed};

/// How often a server may answer a call with "ask me again".
const MOST_ROUNDS: usize = 10;
/// However often a server says that its tools have changed, they are listed this far apart.
const LISTING_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct McpServer(Arc<State>);

struct State {
    source: McpSource,
    confinement: Option<Arc<Confinement>>,
    supervisor: Arc<Supervisor>,
    publisher: Publisher,
    connection: Mutex<Option<Arc<Connection>>>,
    /// Shared by the calls that await an answer. Whoever ends a living server takes it alone.
    in_use: RwLock<()>,
    /// The tools that were last published, as the server wrote them.
    published: parking_lot::Mutex<Option<Vec<Value>>>,
}

impl McpServer {
    pub fn new(source: &McpSource, supervisor: &Arc<Supervisor>, publisher: Publisher) -> Self {
        let confine =
            |sandbox| supervisor.sandboxes.confine(sandbox, &source.launch, Program::Other);
        Self(Arc::new(State {
            source: source.clone(),
            confinement: source.sandbox.as_ref().map(confine),
            supervisor: Arc::clone(supervisor),
            publisher,
            connection: Mutex::default(),
            in_use: RwLock::default(),
            published: parking_lot::Mutex::default(),
        }))
    }

    /// The running server, started if need be. The error is a cause.
    async fn connection(&self) -> Result<Arc<Connection>, String> {
        if let Some(open) = self
            .0
            .connection
            .try_lock()
            .ok()
            .and_then(|current| current.clone())
            .filter(|c| c.is_open())
        {
            return Ok(open);
        }
        // In a task of its own, so that a start outlives the call that gave up waiting for it.
        tokio::spawn(self.clone().start()).await.map_err(|error| error.to_string())?
    }

    async fn start(self) -> Result<Arc<Connection>, String> {
        let State { source, confinement, supervisor, connection, .. } = &*self.0;
        let deadline = Instant::now() + source.start_timeout;
        let mut current = connection.lock().await;
        match current.as_ref() {
            Some(open) if open.is_open() => return Ok(Arc::clone(open)),
            Some(dead) => _ = dead.ended().await,
            None => {}
        }
        let started =
            Connection::open(source, confinement.as_deref(), supervisor, deadline).await?;
        let started = Arc::new(started);
        self.publish_tools(&started, deadline).await?;
        tokio::spawn(follow_changes(Arc::downgrade(&self.0), Arc::clone(&started)));
        Ok(Arc::clone(current.insert(started)))
    }

    async fn publish_tools(
        &self,
        connection: &Connection,
        deadline: Instant,
    ) -> Result<(), String> {
        let State { source, supervisor, publisher, published, .. } = &*self.0;
        let listing = timeout_at(deadline, connection.tools(supervisor.limits)).await;
        let tools = listing
            .unwrap_or_else(|_| Err(too_slow(source)))
            .map_err(|cause| format!("{cause}."))?;
        let mut published = published.lock();
        if published.as_ref() != Some(&tools) {
            publisher.publish(tools.iter().map(|tool| self.offer(tool)).collect());
            *published = Some(tools);
        }
        Ok(())
    }

    fn offer(&self, tool: &Value) -> Offer {
        let launch = &self.0.source.launch;
        let declaration = ToolDeclaration {
            name: tool["name"].as_str().unwrap_or_default().to_owned(),
            description: tool["description"].as_str().or(tool["title"].as_str()).map(String::from),
            input_schema: tool["inputSchema"].clone(),
            digest: Some(json::digest(&launch.identity())),
            ..ToolDeclaration::default()
        };
        (declaration, Arc::new(self.clone()))
    }

    async fn call(&self, job: Job<'_>) -> Ending {
        let tool = &job.call.tool;
        let Some(_in_use) = job.stop.run_until_cancelled(self.0.in_use.read()).await else {
            let advice = "It waited for its MCP server to be restarted (cancel_timeout).";
            return Ending::StillWaiting(advice.into());
        };
        let connection = match job.stop.run_until_cancelled(self.connection()).await {
            Some(Ok(connection)) if !job.stop.is_cancelled() => connection,
            Some(Err(cause)) => {
                let name = &self.0.source.name;
                let message = format!(
                    "Tool '{tool}' did not run: the MCP server '{name}' could not be started again: {cause}"
                );
                let kind =
                    ErrorKind::Crashed { signal: None, exit_status: None, stderr: String::new() };
                return Ending::Failed(kind.error(message));
            }
            _ => return Ending::NeverStarted,
        };
        if connection.peer.backlog() > self.0.supervisor.limits.frame_bytes {
            let message = format!(
                "Tool '{tool}' did not run: its MCP server has yet to read earlier calls. Try again shortly."
            );
            return Ending::Failed(ErrorKind::Overloaded.error(message));
        }
        connection.process.stderr.mask(job.secrets);
        connection.process.attend(job, self.ask(&connection, job)).await
    }

    /// Sends the call, and sends it again for as long as the server asks for that.
    async fn ask(&self, connection: &Arc<Connection>, job: Job<'_>) -> Ending {
        let tool = &job.call.tool;
        let mut params = json!({"name": tool});
        for _ in 0..MOST_ROUNDS {
            let result = match exchange(self, connection, params.clone(), job).await {
                Ok(result) => result,
                Err(ending) => return ending,
            };
            match CallAnswer::read(tool, result, self.0.supervisor.limits).await {
                CallAnswer::Outcome(outcome) => return outcome.into(),
                CallAnswer::AskAgain(state) => params["requestState"] = state,
                CallAnswer::NeedsInput => break,
            }
        }
        Ending::Failed(tool_failed(
            tool,
            "InputRequired",
            "its MCP server asks for input, which sidecall does not pass on",
            None,
        ))
    }
}

impl Source for McpServer {
    fn load(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            let name = &self.0.source.name;
            self.connection().await.map(drop).map_err(|cause| {
                ErrorKind::InvalidFile { file: Some(name.clone()), line: None, column: None }.error(
                    format!("The tools of the MCP server '{name}' could not be loaded: {cause}"),
                )
            })
        })
    }
}

impl Runner for McpServer {
    fn provider(&self) -> &'static str {
        "mcp"
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.0.source.sandbox.as_ref()
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(self.call(job))
    }
}

async fn follow_changes(server: Weak<State>, connection: Arc<Connection>) {
    let follow = async {
        loop {
            connection.notices.tools_changed.notified().await;
            let Some(server) = server.upgrade().filter(|_| connection.is_open()).map(McpServer)
            else {
                continue;
            };
            let McpSource { name, start_timeout, .. } = &server.0.source;
            if let Err(cause) =
                server.publish_tools(&connection, Instant::now() + *start_timeout).await
            {
                tracing::warn!("The MCP server '{name}' keeps its old tools: {cause}");
            }
            sleep(LISTING_PAUSE).await;
        }
    };
    tokio::select! {
        () = follow => {}
        () = connection.outlived() => {}
    }
}

/// One `tools/call` and its result, or how the call ends instead.
async fn exchange(
    server: &McpServer,
    connection: &Arc<Connection>,
    params: Value,
    job: Job<'_>,
) -> Result<String, Ending> {
    let tool = &job.call.tool;
    let Ok(mut request) = connection.call(params, &job.call.arguments).await else {
        return Err(Ending::Failed(connection.ended().await.crashed(tool).ran(Ran::No)));
    };
    let listeners = &connection.notices.progress;
    listeners
        .lock()
        .extend(job.progress.map(|sink| (request.progress_token.clone(), Arc::clone(sink))));
    let answer = tokio::select! {
        biased;
        answer = &mut request.rx => Some(answer.unwrap_or(Err(ServiceError::TransportClosed))),
        () = connection.outlived() => Some(Err(ServiceError::TransportClosed)),
        () = job.stop.cancelled() => None,
    };
    listeners.lock().remove(&request.progress_token);
    match answer {
        Some(Ok(result)) => Ok(text_of(result)),
        Some(Err(ServiceError::McpError(error))) => Err(Ending::Failed(refusal(tool, &error))),
        Some(Err(_)) => {
            let exit = connection.ended().await;
            Err(if job.stop.is_cancelled() {
                exit.stopped()
            } else {
                Ending::Failed(exit.crashed(tool))
            })
        }
        None => Err(CancelledCall::abandon(server, connection, request, job).await),
    }
}
