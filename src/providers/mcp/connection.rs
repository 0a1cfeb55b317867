//! One process of an MCP server, or one session with a remote one: opening it in the revision that
//! the server speaks, and knowing when it is over.

use std::sync::Arc;
use std::time::Duration;

use reqwest::StatusCode;
use rmcp::RoleClient;
use rmcp::model::{ProtocolVersion, ServerPeerInfo};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::{DynamicTransportError, Transport};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::http::{self, Failure, HttpError, Signals};
use super::listener::{Handler, Listener};
use crate::config::{Endpoint, Launch, Limits, McpSource, Remote};
use crate::providers::process::{DRAIN_WAIT, Exit, Process, Supervisor};
use crate::rpc::Peer;
use crate::rpc::mcp::McpTransport;
use crate::sandbox::Confinement;
use crate::tools::Revision;

/// How long the sidecar's own ending waits for a remote server to hear that its session is over.
const GOODBYE_WAIT: Duration = Duration::from_millis(1500);

pub struct Connection {
    pub link: Link,
    pub listener: Arc<Listener>,
    pub limits: Limits,
    pub(super) service: RunningService<RoleClient, Handler>,
}

pub enum Link {
    Process { process: Process, peer: Arc<Peer> },
    Http(Signals),
}

/// All that opening a connection takes.
pub struct Opening<'a> {
    pub source: &'a McpSource,
    pub confinement: Option<&'a Confinement>,
    pub supervisor: &'a Arc<Supervisor>,
    pub listener: Arc<Listener>,
    pub deadline: Instant,
}

/// Why there is no connection.
struct Unopened {
    cause: String,
    /// The server is there, and has refused this revision.
    is_refusal: bool,
}

impl From<String> for Unopened {
    fn from(cause: String) -> Self {
        Self { cause, is_refusal: false }
    }
}

impl Opening<'_> {
    /// Begins with `initialize`, as older servers ignore `server/discover` or die of it. One that
    /// refuses is spoken to anew, in the 2026-07-28 revision. The error is a cause.
    pub async fn open(self) -> Result<Connection, String> {
        let first = match self.open_in(Revision::Older).await {
            Err(unopened) if unopened.is_refusal => unopened,
            opened => return opened.map_err(|unopened| unopened.cause),
        };
        let second = self.open_in(Revision::Modern).await;
        second.map_err(|second| if second.is_refusal { first.cause } else { second.cause })
    }

    async fn open_in(&self, revision: Revision) -> Result<Connection, Unopened> {
        match &self.source.endpoint {
            Endpoint::Program(launch) => self.start(launch, revision).await,
            Endpoint::Remote(remote) => self.connect(remote, revision).await,
        }
    }

    async fn start(&self, launch: &Launch, revision: Revision) -> Result<Connection, Unopened> {
        let spawned = self.supervisor.spawn(launch, self.confinement).await;
        let (process, stdin, stdout) = spawned.map_err(|error| {
            let program = launch.argv.first().map_or("", |program| program);
            format!("{program} could not be started: {error}")
        })?;
        let (peer, limits) = (Peer::new(stdin), self.supervisor.limits);
        let transport = McpTransport::new(stdout, Arc::clone(&peer), limits, self.listener.clone());
        let unopened = match self.greet(transport, revision).await {
            Some(Ok(service)) => {
                let input = Arc::clone(&peer);
                process.stop_by_closing(move || input.close_output());
                return Ok(self.connection(Link::Process { process, peer }, service));
            }
            Some(Err(ClientInitializeError::ConnectionClosed(_))) => {
                format!("its process {}", ended(&process).await.cause()).into()
            }
            Some(Err(error)) => unopened(&error),
            None => too_slow(self.source).into(),
        };
        Err(Unopened { cause: with_last_words(&process, &unopened.cause).await, ..unopened })
    }

    async fn connect(&self, remote: &Remote, revision: Revision) -> Result<Connection, Unopened> {
        let signals = Signals::default();
        let transport = http::transport(remote, &self.listener, self.supervisor.limits, &signals);
        let service = match self.greet(transport.await?, revision).await {
            Some(Ok(service)) => Ok(service),
            Some(Err(error)) => Err(unopened(&error)),
            None => Err(too_slow(self.source).into()),
        };
        let service = service.map_err(|unopened| {
            let origin = remote.url.origin().ascii_serialization();
            Unopened { cause: format!("at {origin}, {}.", unopened.cause), ..unopened }
        })?;
        let (supervisor, closed) = (Arc::clone(self.supervisor), signals.closed.clone());
        let session = service.cancellation_token();
        self.supervisor.track(async move {
            closed.run_until_cancelled(supervisor.ending()).await;
            session.cancel();
            _ = timeout(GOODBYE_WAIT, closed.cancelled()).await;
        });
        Ok(self.connection(Link::Http(signals), service))
    }

    /// `None` if the deadline passes.
    async fn greet(
        &self,
        transport: impl Transport<RoleClient> + 'static,
        revision: Revision,
    ) -> Option<Result<RunningService<RoleClient, Handler>, ClientInitializeError>> {
        let lifecycle = match revision {
            Revision::Older => ClientLifecycleMode::Initialize,
            Revision::Modern => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        };
        let handler = Handler(Arc::clone(&self.listener));
        timeout_at(self.deadline, serve_client_with_lifecycle(handler, transport, lifecycle))
            .await
            .ok()
    }

    fn connection(&self, link: Link, service: RunningService<RoleClient, Handler>) -> Connection {
        let (listener, limits) = (Arc::clone(&self.listener), self.supervisor.limits);
        Connection { link, listener, limits, service }
    }
}

fn unopened(error: &ClientInitializeError) -> Unopened {
    const REFUSALS: [StatusCode; 3] =
        [StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED];
    if let ClientInitializeError::TransportError { error, .. } = error
        && let Some(HttpError::Client(Failure { cause, status, .. })) = http_error(error)
    {
        let is_refusal = status.is_some_and(|status| REFUSALS.contains(&status));
        let advice = match status {
            Some(StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) => {
                ". Check that `url` is its address for Streamable HTTP, which often ends in /mcp"
            }
            _ => "",
        };
        return Unopened { cause: format!("{cause}{advice}"), is_refusal };
    }
    let is_refusal = matches!(error, ClientInitializeError::JsonRpcError(_));
    Unopened { cause: error.to_string(), is_refusal }
}

pub fn http_error(error: &DynamicTransportError) -> Option<&HttpError> {
    error.error.downcast_ref()
}

impl Connection {
    /// What the server has said of itself.
    pub fn greeting(&self) -> Option<Arc<ServerPeerInfo>> {
        self.service.peer_info()
    }

    pub fn revision(&self) -> Revision {
        match self.greeting() {
            Some(greeting) if !greeting.protocol_version.has_initialize() => Revision::Modern,
            _ => Revision::Older,
        }
    }

    pub fn process(&self) -> Option<&Process> {
        match &self.link {
            Link::Process { process, .. } => Some(process),
            Link::Http(_) => None,
        }
    }

    /// Whether new requests may be sent on it.
    pub fn is_open(&self) -> bool {
        let is_lost = match &self.link {
            Link::Process { process, .. } => process.was_stopped(),
            Link::Http(signals) => signals.lost.is_cancelled(),
        };
        !is_lost && !self.service.is_transport_closed()
    }

    /// Ends the process, or the session with a remote server.
    pub fn close(&self) {
        match &self.link {
            Link::Process { process, .. } => process.begin_stop(),
            Link::Http(_) => self.service.cancellation_token().cancel(),
        }
    }

    /// Whether the server has stopped reading.
    pub fn is_behind(&self) -> bool {
        matches!(&self.link, Link::Process { peer, .. } if peer.backlog() > self.limits.frame_bytes)
    }

    /// Resolves when no answer can come any more.
    pub async fn outlived(&self) {
        match &self.link {
            Link::Process { process, .. } => {
                process.exited().await;
                sleep(DRAIN_WAIT).await;
                process.begin_stop();
            }
            Link::Http(signals) => signals.closed.cancelled().await,
        }
    }

    /// Resolves when it takes no new requests. Those that are under way may still be answered.
    pub async fn lost(&self) {
        match &self.link {
            Link::Process { .. } => self.outlived().await,
            Link::Http(signals) => _ = signals.lost.run_until_cancelled(self.outlived()).await,
        }
    }

    /// Why it no longer answers.
    pub async fn cause_of_loss(&self) -> String {
        let Some(process) = self.process() else { return "the connection to it was lost.".into() };
        with_last_words(process, &format!("its process {}", ended(process).await.cause())).await
    }

    /// How its process has ended, once it no longer answers. A remote server has none.
    pub async fn ended(&self) -> Option<&Exit> {
        match &self.link {
            Link::Process { process, .. } => Some(ended(process).await),
            Link::Http(signals) => {
                signals.lost.cancel();
                None
            }
        }
    }
}

pub fn too_slow(source: &McpSource) -> String {
    format!("no answer after {} s (start_timeout)", source.options.start_timeout.as_secs_f64())
}

/// Stops a process that has failed, and adds what it wrote and what its sandbox refused.
async fn with_last_words(process: &Process, cause: &str) -> String {
    process.explained(match process.stop().await.stderr.trim() {
        "" => format!("{cause}."),
        stderr => format!("{cause}. It wrote:\n{stderr}"),
    })
}

/// A server that has closed its pipe and lives on is of no use.
async fn ended(process: &Process) -> &Exit {
    _ = timeout(DRAIN_WAIT, process.exited()).await;
    process.stop().await
}
