//! An MCP server, a program or a remote one: starting it, keeping its tools listed, and reaching it
//! again when it is lost.

mod answer;
mod call;
mod cancelled;
mod catalog;
mod client;
mod connection;
mod exchange;
mod forward;
mod http;
mod listener;
mod pages;

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use rmcp::model::ServerPeerInfo;
use serde_json::{Value, json};
use tokio::sync::{Mutex, RwLock, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::catalog::Catalog;
pub use self::client::{Client, LIST_ROOTS, McpClient, takes};
use self::connection::{Connection, Opening, too_slow};
use self::exchange::Unanswered;
pub use self::forward::{Feature, Forwarded};
use self::listener::Listener;
pub use self::pages::List;
use self::pages::{ListEnd, Listed};
use super::process::Supervisor;
use super::source::{Publisher, Source};
use crate::config::{Endpoint, McpOptions, McpSource, Pins};
use crate::diagnostic::Diagnostic;
use crate::protocol::{Error, ErrorKind};
use crate::sandbox::{Confinement, Program};
use crate::tools::{Remarks, Revision};

/// However often a server says that its tools have changed, they are listed this far apart.
const LISTING_PAUSE: Duration = Duration::from_millis(100);
/// A server that cannot be reached is tried again after a pause that doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct McpServer(Arc<State>);

/// Keeps a server running. Its source has one, and so does each of its tools.
#[derive(Clone)]
pub struct ServerInUse {
    pub server: McpServer,
    _until_dropped: Arc<DropGuard>,
}

struct State {
    /// Cancelled when the last [`ServerInUse`] is dropped.
    unused: CancellationToken,
    use_guard: Weak<DropGuard>,
    source: Arc<McpSource>,
    /// With a lock file: the only tools that may be served.
    locked: Option<Pins>,
    client: McpClient,
    confinement: Option<Arc<Confinement>>,
    supervisor: Arc<Supervisor>,
    publisher: Publisher,
    /// Held while a connection is opened.
    opening: Mutex<()>,
    connection: parking_lot::Mutex<Option<Arc<Connection>>>,
    /// Shared by the calls that await an answer. Whoever ends a living server takes it alone.
    answering: RwLock<()>,
    /// What the server said of itself when it last started.
    greeting: parking_lot::Mutex<Option<Arc<ServerPeerInfo>>>,
    /// Cancelled when its first start has brought a greeting, or has failed.
    first_greeting: CancellationToken,
    published: parking_lot::Mutex<Option<Published>>,
    /// The resources that the client follows. Bounded by `limits.tools`.
    subscriptions: watch::Sender<BTreeSet<String>>,
}

struct Published {
    /// As the server wrote them.
    tools: Vec<Value>,
    pins: Pins,
}

/// Whether a key of `_meta` speaks of the connection that it comes on, and so is not passed on.
pub fn is_of_one_connection(key: &str) -> bool {
    const KEYS: [&str; 6] = [
        "clientCapabilities",
        "clientInfo",
        "logLevel",
        "protocolVersion",
        "serverInfo",
        "subscriptionId",
    ];
    key == "progressToken"
        || key.strip_prefix("io.modelcontextprotocol/").is_some_and(|key| KEYS.contains(&key))
}

impl McpServer {
    pub(super) fn new_in_use(
        source: &McpSource,
        locked: Option<Pins>,
        client: &McpClient,
        supervisor: &Arc<Supervisor>,
        publisher: Publisher,
    ) -> ServerInUse {
        let confinement = match (&source.endpoint, &source.options.sandbox) {
            (Endpoint::Program(launch), Some(sandbox)) => {
                Some(supervisor.sandboxes.confine(sandbox, launch, Program::Other))
            }
            _ => None,
        };
        let unused = CancellationToken::new();
        let use_guard = Arc::new(unused.clone().drop_guard());
        let server = Self(Arc::new(State {
            unused,
            use_guard: Arc::downgrade(&use_guard),
            source: Arc::new(source.clone()),
            locked,
            client: client.clone(),
            confinement,
            supervisor: Arc::clone(supervisor),
            publisher,
            opening: Mutex::default(),
            connection: parking_lot::Mutex::default(),
            answering: RwLock::default(),
            greeting: parking_lot::Mutex::default(),
            first_greeting: CancellationToken::new(),
            published: parking_lot::Mutex::default(),
            subscriptions: watch::Sender::default(),
        }));
        tokio::spawn(server.clone().close_when_unused());
        ServerInUse { server, _until_dropped: use_guard }
    }

    /// `None` once nothing uses it.
    fn in_use(&self) -> Option<ServerInUse> {
        Some(ServerInUse { server: self.clone(), _until_dropped: self.0.use_guard.upgrade()? })
    }

    async fn close_when_unused(self) {
        self.0.unused.cancelled().await;
        let _opening = self.0.opening.lock().await;
        if let Some(connection) = self.0.connection.lock().take() {
            connection.close();
        }
    }

    pub fn name(&self) -> &str {
        &self.0.source.name
    }

    pub fn options(&self) -> &McpOptions {
        &self.0.source.options
    }

    fn is_remote(&self) -> bool {
        matches!(self.0.source.endpoint, Endpoint::Remote(_))
    }

    /// Resolves once its first start has brought a greeting or has failed. Its tools come later,
    /// because a server may first ask the client for its roots.
    pub async fn first_greeting(&self) {
        self.0.first_greeting.cancelled().await;
    }

    /// `None` if it has never started.
    pub fn greeting(&self) -> Option<Arc<ServerPeerInfo>> {
        self.0.greeting.lock().clone()
    }

    pub fn may_yet_start(&self) -> bool {
        self.greeting().is_none()
            && (self.options().is_optional || !self.0.first_greeting.is_cancelled())
    }

    pub fn has_listed_tools(&self) -> bool {
        self.0.published.lock().is_some()
    }

    /// What `sidecall lock` would write for it. `None` if it has never listed its tools.
    pub fn pins(&self) -> Option<Pins> {
        self.0.published.lock().as_ref().map(|published| published.pins.clone())
    }

    /// Whether its latest list has this tool, with this digest.
    fn lists(&self, tool: &str, digest: &str) -> bool {
        let published = self.0.published.lock();
        published.as_ref().and_then(|it| it.pins.get(tool)).is_some_and(|pin| pin.digest == digest)
    }

    fn open_connection(&self) -> Option<Arc<Connection>> {
        self.0.connection.lock().clone().filter(|connection| connection.is_open())
    }

    /// The running server, started if need be. The error is a cause.
    async fn connection(&self) -> Result<Arc<Connection>, String> {
        if let Some(open) = self.open_connection() {
            return Ok(open);
        }
        // In a task of its own, so that a start outlives the call that gave up waiting for it.
        let started =
            tokio::spawn(self.clone().start()).await.map_err(|error| error.to_string())?;
        self.0.first_greeting.cancel();
        started.map_err(|cause| self.masked(cause))
    }

    async fn start(self) -> Result<Arc<Connection>, String> {
        let State { source, client, confinement, supervisor, .. } = &*self.0;
        let client = client.get().await;
        let deadline = Instant::now() + source.options.start_timeout;
        let _opening = self.0.opening.lock().await;
        if self.0.unused.is_cancelled() {
            return Err("it is no longer configured.".to_owned());
        }
        let earlier = self.0.connection.lock().clone();
        match &earlier {
            Some(open) if open.is_open() => return Ok(Arc::clone(open)),
            Some(lost) => _ = lost.ended().await,
            None => {}
        }
        let listener = Listener::new(source, client, &supervisor.credentials());
        let confinement = confinement.as_deref();
        let opening = Opening { source, confinement, supervisor, listener, deadline };
        let started = Arc::new(opening.open().await?);
        *self.0.greeting.lock() = started.greeting();
        let is_late = self.0.first_greeting.is_cancelled();
        self.0.first_greeting.cancel();

        let following = tokio::spawn(self.clone().follow(Arc::clone(&started)));
        _ = timeout_at(deadline, self.repeat_wishes(&started)).await;
        self.publish_tools(&started, deadline).await.inspect_err(|_| following.abort())?;
        *self.0.connection.lock() = Some(Arc::clone(&started));
        for (feature, list) in [(Feature::Resources, "resources"), (Feature::Prompts, "prompts")] {
            if is_late && self.offers(feature) {
                client.notify(
                    self.name(),
                    &format!("notifications/{list}/list_changed"),
                    json!({}),
                );
            }
        }
        Ok(started)
    }

    async fn publish_tools(
        &self,
        connection: &Connection,
        deadline: Instant,
    ) -> Result<(), String> {
        let State { source, supervisor, publisher, published, .. } = &*self.0;
        let has_tools = connection.greeting().is_none_or(|it| it.capabilities.tools.is_some());
        let listed = match timeout_at(deadline, connection.list(List::TOOLS)).await {
            Ok(Ok(Listed { end: ListEnd::TooLong, .. })) => {
                return Err(format!(
                    "it has over {} tools (limits.tools).",
                    supervisor.limits.tools
                ));
            }
            Ok(Ok(listed)) => listed,
            Ok(Err(Unanswered::Refused(_))) if !has_tools => {
                Listed { items: Vec::new(), end: ListEnd::LastPage }
            }
            Ok(Err(Unanswered::Closed | Unanswered::NotSent)) => {
                return Err(connection.cause_of_loss().await);
            }
            Ok(Err(unanswered)) => {
                return Err(format!(
                    "tools/list failed: {}.",
                    unanswered.cause().trim_end_matches('.')
                ));
            }
            Err(_) => return Err(format!("{}.", too_slow(source))),
        };
        connection.listener.has_listed.cancel();
        let mut published = published.lock();
        if published.as_ref().is_none_or(|published| published.tools != listed.items)
            && let Some(in_use) = self.in_use()
        {
            let Catalog { offers, remarks, pins } = Catalog::of(&in_use, &listed);
            publisher.publish_with(offers, remarks);
            *published = Some(Published { tools: listed.items, pins });
        }
        Ok(())
    }

    /// Hears of changes for as long as the connection lasts.
    async fn follow(self, connection: Arc<Connection>) {
        let listen = self.keep_listening(&connection);
        tokio::select! {
            () = self.follow_tools(&connection) => {}
            () = listen, if connection.revision() == Revision::Modern => {}
            () = connection.lost() => {}
        }
    }

    async fn follow_tools(&self, connection: &Connection) {
        // The first listing is the start's, and a later one must not be overtaken by it.
        drop(self.0.opening.lock().await);
        loop {
            connection.listener.tools_changed.notified().await;
            let deadline = Instant::now() + self.options().start_timeout;
            if let Err(cause) = self.publish_tools(connection, deadline).await
                && connection.is_open()
            {
                let (name, cause) = (self.name(), self.masked(cause));
                tracing::warn!("The MCP server '{name}' keeps its old tools: {cause}");
            }
            sleep(LISTING_PAUSE).await;
        }
    }

    /// Tries an optional server until it starts. A remote one is also connected again after each
    /// loss, so that its notifications go on. A program that dies is started by the next request.
    async fn keep_trying(&self) {
        let mut pause = FIRST_PAUSE;
        loop {
            if let Some(connection) = self.open_connection() {
                if !self.is_remote() {
                    return;
                }
                let since = Instant::now();
                connection.lost().await;
                if since.elapsed() > pause {
                    pause = FIRST_PAUSE;
                }
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            if let Err(cause) = self.connection().await {
                tracing::info!("The MCP server '{}' is still away: {cause}", self.name());
            }
        }
    }

    fn masked(&self, mut text: String) -> String {
        self.0.supervisor.credentials().mask(&mut text);
        text
    }

    async fn load_first(&self) -> Result<(), Error> {
        let name = self.name();
        match self.connection().await {
            Ok(_) => {}
            Err(cause) if self.options().is_optional => {
                let cause = cause.replace('\n', " ");
                let message =
                    format!("the optional MCP server '{name}' is left out for now: {cause}");
                let remarks =
                    Remarks { problems: vec![Diagnostic::warning(message)], ..Remarks::default() };
                self.0.publisher.publish_with(Vec::new(), remarks);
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
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = server.0.supervisor.ending() => {}
                () = server.0.unused.cancelled() => {}
                () = server.keep_trying() => {}
            }
        });
        Ok(())
    }
}

impl Source for ServerInUse {
    fn load(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(self.server.load_first())
    }
}
