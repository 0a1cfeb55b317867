//! One MCP server, which is a program or remote: connecting to it when it is needed, and keeping
//! its tools listed.

use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rmcp::model::ServerPeerInfo;
use serde_json::{Value, json};
use tokio::sync::{Mutex, RwLock};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::catalog::{ServerToolInfo, ToolCatalog};
use super::client::McpClient;
use super::connection::{ConnectionOpener, ServerConnection, start_timeout_cause};
use super::exchange::RequestFailure;
use super::feature::Feature;
use super::listener::ServerListener;
use super::pages::{ListEnd, ListKind, ListedItems};
use super::subscriptions::Subscriptions;
use crate::config::{McpEndpoint, McpOptions, McpSource, Pins};
use crate::providers::process::Supervisor;
use crate::providers::source::Publisher;
use crate::sandbox::{Confinement, ProgramKind};
use crate::sys;
use crate::tools::{Revision, Runner};

/// However often a server says that its tools have changed, they are listed this far apart.
const LISTING_PAUSE: Duration = Duration::from_millis(100);

/// Makes the runner of one of a server's tools.
pub type RunnerFactory = fn(ServerInUse, ServerToolInfo) -> Arc<dyn Runner>;

/// A handle on a server. Unlike a [`ServerInUse`], it does not keep the server running.
#[derive(Clone)]
pub struct McpServer(Arc<ServerState>);

impl Deref for McpServer {
    type Target = ServerState;

    fn deref(&self) -> &ServerState {
        &self.0
    }
}

/// Keeps a server running. Its source has one, and so does each of its tools.
#[derive(Clone)]
pub struct ServerInUse {
    pub server: McpServer,
    _until_dropped: Arc<DropGuard>,
}

pub struct ServerState {
    pub(super) source: Arc<McpSource>,
    /// With a lock file: the only tools that may be served.
    pub(super) locked: Option<Pins>,
    pub(super) supervisor: Arc<Supervisor>,
    pub(super) publisher: Publisher,
    pub(super) subscriptions: Subscriptions,
    /// Each call that awaits an answer holds this for reading. Whoever restarts a living server
    /// holds it for writing.
    pub(super) answering: RwLock<()>,
    /// Cancelled when the last [`ServerInUse`] is dropped.
    pub(super) unused: CancellationToken,
    use_guard: Weak<DropGuard>,
    runner_of: RunnerFactory,
    client: McpClient,
    confinement: Option<Arc<Confinement>>,
    /// Held while a connection is opened.
    opening: Mutex<()>,
    latest_connection: parking_lot::Mutex<Option<Arc<ServerConnection>>>,
    /// What the server said about itself when it last started.
    latest_info: parking_lot::Mutex<Option<Arc<ServerPeerInfo>>>,
    /// Cancelled when the first handshake is done, or the first start has failed.
    first_handshake_over: CancellationToken,
    published: parking_lot::Mutex<Option<PublishedTools>>,
}

struct PublishedTools {
    /// The tools as the server listed them.
    tools: Vec<Value>,
    pins: Pins,
}

impl McpServer {
    pub(super) fn new_in_use(
        source: &McpSource,
        locked: Option<Pins>,
        client: &McpClient,
        supervisor: &Arc<Supervisor>,
        publisher: Publisher,
        runner_of: RunnerFactory,
    ) -> ServerInUse {
        let confinement = match (&source.endpoint, &source.options.sandbox) {
            (McpEndpoint::Program(launch), Some(sandbox)) => {
                Some(Confinement::new(&supervisor.sandboxes, sandbox, launch, ProgramKind::Other))
            }
            _ => None,
        };
        let unused = CancellationToken::new();
        let use_guard = Arc::new(unused.clone().drop_guard());
        let server = Self(Arc::new(ServerState {
            unused,
            use_guard: Arc::downgrade(&use_guard),
            source: Arc::new(source.clone()),
            locked,
            client: client.clone(),
            confinement,
            supervisor: Arc::clone(supervisor),
            publisher,
            opening: Mutex::default(),
            runner_of,
            latest_connection: parking_lot::Mutex::default(),
            answering: RwLock::default(),
            latest_info: parking_lot::Mutex::default(),
            first_handshake_over: CancellationToken::new(),
            published: parking_lot::Mutex::default(),
            subscriptions: Subscriptions::default(),
        }));
        sys::spawn_task(server.clone().close_when_unused());
        ServerInUse { server, _until_dropped: use_guard }
    }

    /// `None` once nothing uses the server any more.
    fn in_use(&self) -> Option<ServerInUse> {
        Some(ServerInUse { server: self.clone(), _until_dropped: self.use_guard.upgrade()? })
    }

    async fn close_when_unused(self) {
        self.unused.cancelled().await;
        let _opening = self.opening.lock().await;
        if let Some(connection) = self.latest_connection.lock().take() {
            connection.close();
        }
    }

    pub fn name(&self) -> &str {
        &self.source.name
    }

    pub fn options(&self) -> &McpOptions {
        &self.source.options
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self.source.endpoint, McpEndpoint::Remote(_))
    }

    /// Resolves once the first handshake is done, or the first start has failed. The tools are
    /// listed later, because a server may first ask the client for its roots.
    pub async fn first_handshake(&self) {
        self.first_handshake_over.cancelled().await;
    }

    /// What the server said about itself when it last started. `None` if it has never started.
    pub fn server_info(&self) -> Option<Arc<ServerPeerInfo>> {
        self.latest_info.lock().clone()
    }

    /// Whether the feature is allowed, and the server had it when it last started.
    pub fn offers(&self, feature: Feature) -> bool {
        self.server_info().is_some_and(|info| feature.is_offered(self.options(), &info))
    }

    pub fn may_yet_start(&self) -> bool {
        self.server_info().is_none()
            && (self.options().is_optional || !self.first_handshake_over.is_cancelled())
    }

    pub fn has_listed_tools(&self) -> bool {
        self.published.lock().is_some()
    }

    /// What `sidecall lock` would write for the server. `None` if it has never listed its tools.
    pub fn pins(&self) -> Option<Pins> {
        self.published.lock().as_ref().map(|published| published.pins.clone())
    }

    /// Whether the server's latest list has this tool, with this digest.
    pub(super) fn lists(&self, tool: &str, digest: &str) -> bool {
        let published = self.published.lock();
        published.as_ref().and_then(|it| it.pins.get(tool)).is_some_and(|pin| pin.digest == digest)
    }

    pub(super) fn open_connection(&self) -> Option<Arc<ServerConnection>> {
        self.latest_connection.lock().clone().filter(|connection| connection.is_open())
    }

    /// A connection to the server, which is started if need be. The error is the cause, as text.
    pub(super) async fn connection(&self) -> Result<Arc<ServerConnection>, String> {
        if let Some(open) = self.open_connection() {
            return Ok(open);
        }
        // The start has its own task, so that it outlives a call that gives up waiting.
        let started =
            sys::spawn_task(self.clone().start()).await.map_err(|error| error.to_string())?;
        self.first_handshake_over.cancel();
        started.map_err(|cause| self.masked(cause))
    }

    async fn start(self) -> Result<Arc<ServerConnection>, String> {
        let ServerState { source, client, confinement, supervisor, .. } = &*self.0;
        let client = client.get().await;
        let deadline = Instant::now() + source.options.start_timeout;
        let _opening = self.opening.lock().await;
        if self.unused.is_cancelled() {
            return Err("it is no longer configured.".to_owned());
        }
        let earlier = self.latest_connection.lock().clone();
        match &earlier {
            Some(open) if open.is_open() => return Ok(Arc::clone(open)),
            Some(lost) => _ = lost.ended().await,
            None => {}
        }
        let listener = ServerListener::new(source, client, &supervisor.credentials());
        let confinement = confinement.as_deref();
        let opening = ConnectionOpener { source, confinement, supervisor, listener, deadline };
        let started = Arc::new(opening.open().await?);
        *self.latest_info.lock() = started.server_info();
        let is_late = self.first_handshake_over.is_cancelled();
        self.first_handshake_over.cancel();

        let following = sys::spawn_task(self.clone().follow(Arc::clone(&started)));
        _ = timeout_at(deadline, self.restore_client_settings(&started)).await;
        if let Err(cause) = self.publish_tools(&started, deadline).await {
            following.abort();
            return Err(cause);
        }
        *self.latest_connection.lock() = Some(Arc::clone(&started));
        if is_late {
            // The client may have read these lists while the server was away.
            for (feature, list) in
                [(Feature::Resources, "resources"), (Feature::Prompts, "prompts")]
            {
                if self.offers(feature) {
                    let method = format!("notifications/{list}/list_changed");
                    client.notify(self.name(), &method, json!({}));
                }
            }
        }
        Ok(started)
    }

    /// Tells a new connection the client's log level and subscriptions.
    async fn restore_client_settings(&self, connection: &ServerConnection) {
        if connection.revision() == Revision::Older {
            connection.send_log_level().await;
        }
        self.subscriptions.restore(connection).await;
    }

    async fn publish_tools(
        &self,
        connection: &ServerConnection,
        deadline: Instant,
    ) -> Result<(), String> {
        let ServerState { source, supervisor, publisher, published, .. } = &*self.0;
        let has_tools = connection.server_info().is_none_or(|it| it.capabilities.tools.is_some());
        let listed = match timeout_at(deadline, connection.list(ListKind::TOOLS)).await {
            Ok(Ok(ListedItems { end: ListEnd::TooLong, .. })) => {
                return Err(format!(
                    "it has over {} tools (limits.tools).",
                    supervisor.limits.tools
                ));
            }
            Ok(Ok(listed)) => listed,
            Ok(Err(RequestFailure::Refused(_))) if !has_tools => {
                ListedItems { items: Vec::new(), end: ListEnd::LastPage }
            }
            Ok(Err(RequestFailure::Closed | RequestFailure::NotSent)) => {
                return Err(connection.cause_of_loss().await);
            }
            Ok(Err(failure)) => {
                return Err(format!(
                    "tools/list failed: {}.",
                    failure.cause().trim_end_matches('.')
                ));
            }
            Err(_) => return Err(format!("{}.", start_timeout_cause(source))),
        };
        connection.listener.tools_listed.cancel();
        let mut published = published.lock();
        if published.as_ref().is_none_or(|published| published.tools != listed.items)
            && let Some(in_use) = self.in_use()
        {
            let runner_of = |tool| (self.runner_of)(in_use.clone(), tool);
            let credentials = supervisor.credentials();
            let ToolCatalog { offers, notes, pins } =
                ToolCatalog::of(source, &listed, self.locked.as_ref(), &credentials, runner_of);
            publisher.publish_with(offers, notes);
            *published = Some(PublishedTools { tools: listed.items, pins });
        }
        Ok(())
    }

    /// Follows the server's changes for as long as the connection lasts.
    async fn follow(self, connection: Arc<ServerConnection>) {
        let listen = self.subscriptions.keep_listening(&connection);
        tokio::select! {
            () = self.follow_tools(&connection) => {}
            () = listen, if connection.revision() == Revision::Modern => {}
            () = connection.lost() => {}
        }
    }

    async fn follow_tools(&self, connection: &ServerConnection) {
        // The start lists the tools first. This waits for it, so that its older list cannot replace
        // a newer one.
        drop(self.opening.lock().await);
        loop {
            connection.listener.tools_changed.notified().await;
            let deadline = Instant::now() + self.options().start_timeout;
            if let Err(cause) = self.publish_tools(connection, deadline).await
                && connection.is_open()
            {
                let name = self.name();
                let cause = self.masked(cause);
                tracing::warn!("The MCP server '{name}' keeps its old tools: {cause}");
            }
            sleep(LISTING_PAUSE).await;
        }
    }

    /// The text with the configuration's credentials masked.
    pub(super) fn masked(&self, mut text: String) -> String {
        self.supervisor.credentials().mask(&mut text);
        text
    }
}
