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
use tokio::time::{Instant, timeout, timeout_at};

use super::feature::Feature;
use super::http::{self, HttpError, HttpFailure, HttpSignals};
use super::listener::{ListenerService, ServerListener};
use crate::config::{Launch, Limits, McpEndpoint, McpSource, RemoteServer};
use crate::providers::process::{Process, ProcessExit, Supervisor};
use crate::rpc::Peer;
use crate::rpc::mcp::McpTransport;
use crate::sandbox::Confinement;
use crate::tools::Revision;

/// How long the sidecar's own ending waits for a remote server to hear that its session is over.
const SESSION_END_WAIT: Duration = Duration::from_millis(1500);

pub struct ServerConnection {
    transport: ServerTransport,
    pub listener: Arc<ServerListener>,
    pub limits: Limits,
    pub(super) service: RunningService<RoleClient, ListenerService>,
}

enum ServerTransport {
    Process { process: Process, peer: Arc<Peer> },
    Http(HttpSignals),
}

/// Everything that is needed to open a connection.
pub struct ConnectionOpener<'a> {
    pub source: &'a McpSource,
    pub confinement: Option<&'a Confinement>,
    pub supervisor: &'a Arc<Supervisor>,
    pub listener: Arc<ServerListener>,
    pub deadline: Instant,
}

/// Why there is no connection.
struct OpenFailure {
    cause: String,
    /// The server is there, and has refused this revision.
    is_refusal: bool,
}

impl From<String> for OpenFailure {
    fn from(cause: String) -> Self {
        Self { cause, is_refusal: false }
    }
}

impl ConnectionOpener<'_> {
    /// Tries `initialize` first, because older servers ignore `server/discover` or crash on it. If
    /// the server refuses, a new connection tries the 2026-07-28 revision. The error is the cause,
    /// as text.
    pub async fn open(self) -> Result<ServerConnection, String> {
        let refusal = match self.open_in(Revision::Older).await {
            Ok(connection) => return Ok(connection),
            Err(failure) if failure.is_refusal => failure,
            Err(failure) => return Err(failure.cause),
        };
        match self.open_in(Revision::Modern).await {
            Ok(connection) => Ok(connection),
            Err(failure) if failure.is_refusal => Err(refusal.cause),
            Err(failure) => Err(failure.cause),
        }
    }

    async fn open_in(&self, revision: Revision) -> Result<ServerConnection, OpenFailure> {
        match &self.source.endpoint {
            McpEndpoint::Program(launch) => self.start(launch, revision).await,
            McpEndpoint::Remote(remote) => self.connect(remote, revision).await,
        }
    }

    async fn start(
        &self,
        launch: &Launch,
        revision: Revision,
    ) -> Result<ServerConnection, OpenFailure> {
        let spawned = self.supervisor.spawn(launch, self.confinement).await;
        let (process, stdin, stdout) = spawned.map_err(|error| {
            let program = launch.argv.first().map_or("", |program| program);
            format!("{program} could not be started: {error}")
        })?;
        let peer = Peer::new(stdin);
        let limits = self.supervisor.limits;
        let transport = McpTransport::new(stdout, Arc::clone(&peer), limits, self.listener.clone());
        let failure = match self.handshake(transport, revision).await {
            Some(Ok(service)) => {
                let input = Arc::clone(&peer);
                process.stop_by_closing(move || input.close_output());
                return Ok(self.connection(ServerTransport::Process { process, peer }, service));
            }
            Some(Err(ClientInitializeError::ConnectionClosed(_))) => {
                format!("its process {}", process.stop_after_closed_output().await.cause()).into()
            }
            Some(Err(error)) => failure_of_handshake(&error),
            None => start_timeout_cause(self.source).into(),
        };
        Err(OpenFailure { cause: with_stderr(&process, &failure.cause).await, ..failure })
    }

    async fn connect(
        &self,
        remote: &RemoteServer,
        revision: Revision,
    ) -> Result<ServerConnection, OpenFailure> {
        let signals = HttpSignals::default();
        let transport = http::transport(remote, &self.listener, self.supervisor.limits, &signals);
        let service = match self.handshake(transport.await?, revision).await {
            Some(Ok(service)) => Ok(service),
            Some(Err(error)) => Err(failure_of_handshake(&error)),
            None => Err(start_timeout_cause(self.source).into()),
        };
        let service = service.map_err(|failure| {
            let origin = remote.url.origin().ascii_serialization();
            OpenFailure { cause: format!("at {origin}, {}.", failure.cause), ..failure }
        })?;
        let supervisor = Arc::clone(self.supervisor);
        let closed = signals.closed.clone();
        let session = service.cancellation_token();
        self.supervisor.track(async move {
            closed.run_until_cancelled(supervisor.ending()).await;
            session.cancel();
            _ = timeout(SESSION_END_WAIT, closed.cancelled()).await;
        });
        Ok(self.connection(ServerTransport::Http(signals), service))
    }

    /// `None` if the deadline passes.
    async fn handshake(
        &self,
        transport: impl Transport<RoleClient> + 'static,
        revision: Revision,
    ) -> Option<Result<RunningService<RoleClient, ListenerService>, ClientInitializeError>> {
        let lifecycle = match revision {
            Revision::Older => ClientLifecycleMode::Initialize,
            Revision::Modern => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        };
        let handler = ListenerService(Arc::clone(&self.listener));
        timeout_at(self.deadline, serve_client_with_lifecycle(handler, transport, lifecycle))
            .await
            .ok()
    }

    fn connection(
        &self,
        transport: ServerTransport,
        service: RunningService<RoleClient, ListenerService>,
    ) -> ServerConnection {
        let listener = Arc::clone(&self.listener);
        let limits = self.supervisor.limits;
        ServerConnection { transport, listener, limits, service }
    }
}

fn failure_of_handshake(error: &ClientInitializeError) -> OpenFailure {
    const REFUSALS: [StatusCode; 3] =
        [StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED];
    if let ClientInitializeError::TransportError { error, .. } = error
        && let Some(HttpError::Client(HttpFailure { cause, status, .. })) = http_error(error)
    {
        let is_refusal = status.is_some_and(|status| REFUSALS.contains(&status));
        let advice = match status {
            Some(StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) => {
                ". Check that `url` is its address for Streamable HTTP, which often ends in /mcp"
            }
            _ => "",
        };
        return OpenFailure { cause: format!("{cause}{advice}"), is_refusal };
    }
    let is_refusal = matches!(error, ClientInitializeError::JsonRpcError(_));
    OpenFailure { cause: error.to_string(), is_refusal }
}

pub fn http_error(error: &DynamicTransportError) -> Option<&HttpError> {
    error.error.downcast_ref()
}

impl ServerConnection {
    /// What the server has said about itself in the handshake.
    pub fn server_info(&self) -> Option<Arc<ServerPeerInfo>> {
        self.service.peer_info()
    }

    /// Whether the server has the feature, and its table lets it through.
    pub fn offers(&self, feature: Feature) -> bool {
        let options = &self.listener.source.options;
        self.server_info().is_some_and(|info| feature.is_offered(options, &info))
    }

    pub fn revision(&self) -> Revision {
        match self.server_info() {
            Some(server_info) if !server_info.protocol_version.has_initialize() => Revision::Modern,
            _ => Revision::Older,
        }
    }

    pub fn process(&self) -> Option<&Process> {
        match &self.transport {
            ServerTransport::Process { process, .. } => Some(process),
            ServerTransport::Http(_) => None,
        }
    }

    /// Whether new requests may be sent.
    pub fn is_open(&self) -> bool {
        let is_lost = match &self.transport {
            ServerTransport::Process { process, .. } => process.was_stopped(),
            ServerTransport::Http(signals) => signals.lost.is_cancelled(),
        };
        !is_lost && !self.service.is_transport_closed()
    }

    /// Ends the process, or the session with a remote server.
    pub fn close(&self) {
        match &self.transport {
            ServerTransport::Process { process, .. } => process.begin_stop(),
            ServerTransport::Http(_) => self.service.cancellation_token().cancel(),
        }
    }

    /// Whether the server has stopped reading.
    pub fn is_behind(&self) -> bool {
        match &self.transport {
            ServerTransport::Process { peer, .. } => peer.backlog() > self.limits.frame_bytes,
            ServerTransport::Http(_) => false,
        }
    }

    /// Resolves when no answer can come any more.
    pub async fn closed(&self) {
        match &self.transport {
            ServerTransport::Process { process, .. } => {
                process.output_drained().await;
                process.begin_stop();
            }
            ServerTransport::Http(signals) => signals.closed.cancelled().await,
        }
    }

    /// Resolves when the connection takes no new requests. Those that are under way may still be
    /// answered.
    pub async fn lost(&self) {
        match &self.transport {
            ServerTransport::Process { .. } => self.closed().await,
            ServerTransport::Http(signals) => {
                _ = signals.lost.run_until_cancelled(self.closed()).await
            }
        }
    }

    /// Why the server no longer answers.
    pub async fn cause_of_loss(&self) -> String {
        let Some(process) = self.process() else { return "the connection to it was lost.".into() };
        let exit = process.stop_after_closed_output().await;
        with_stderr(process, &format!("its process {}", exit.cause())).await
    }

    /// Ends a connection that no longer answers, and gives the exit of its process. A remote server
    /// has none.
    pub async fn ended(&self) -> Option<&ProcessExit> {
        match &self.transport {
            ServerTransport::Process { process, .. } => {
                Some(process.stop_after_closed_output().await)
            }
            ServerTransport::Http(signals) => {
                signals.lost.cancel();
                None
            }
        }
    }
}

pub fn start_timeout_cause(source: &McpSource) -> String {
    format!("no answer after {} s (start_timeout)", source.options.start_timeout.as_secs_f64())
}

/// Stops a process that has failed, and adds what it wrote and what its sandbox refused.
async fn with_stderr(process: &Process, cause: &str) -> String {
    process.with_explanation(match process.stop().await.stderr.trim() {
        "" => format!("{cause}."),
        stderr => format!("{cause}. It wrote:\n{stderr}"),
    })
}
