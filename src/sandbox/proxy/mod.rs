//! The HTTP proxy through which a sandbox with a list of hosts reaches them.

mod addresses;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod request;
mod response;

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::request::ProxyRequest;
use super::grants::Grants;
use crate::config::NetworkHost;
use crate::sys;

/// How many connections one sandboxed process may have. Further ones wait until one has ended.
const MOST_CONNECTIONS: usize = 128;
/// How many of the latest refusals a process remembers, and so the most that one call records.
const MOST_REFUSALS: usize = 16;
/// How long a request's head may take to arrive, and then how long finding and reaching its host
/// may take.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);
/// Limits the DNS look-ups under way, because each takes a thread that the rest of the sidecar
/// needs too.
static LOOKUPS: Semaphore = Semaphore::const_new(4);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RefusedHost {
    /// The host, as `host:port`.
    pub target: String,
    /// One of the host's addresses, if the host is listed but all of its addresses are private.
    private: Option<SocketAddr>,
}

impl RefusedHost {
    pub fn explanation(&self) -> String {
        let target = &self.target;
        match self.private {
            None => format!("The sandbox refused {target}. To allow it, add it to `network`."),
            Some(address) => format!(
                "The sandbox refused {target}, whose address is private. To allow it, add \
                 {address} to `network` too."
            ),
        }
    }
}

/// Why the proxy has no connection to a request's host.
enum ConnectError {
    Refused(RefusedHost),
    Failed(io::Error),
}

/// The proxy of one sandboxed process.
pub struct Proxy {
    grants: Arc<Grants>,
    refusals: Mutex<Refusals>,
}

#[derive(Default)]
struct Refusals {
    count: u64,
    /// The latest refused hosts, each with the value of `count` at its last refusal.
    latest: VecDeque<(u64, RefusedHost)>,
}

impl Proxy {
    pub fn new(grants: &Arc<Grants>) -> Arc<Self> {
        Arc::new(Self { grants: Arc::clone(grants), refusals: Mutex::default() })
    }

    pub fn refusal_count(&self) -> u64 {
        self.refusals.lock().count
    }

    /// The hosts that were refused after [`Self::refusal_count`] gave `count`.
    pub fn refused_since(&self, count: u64) -> Vec<RefusedHost> {
        let refusals = self.refusals.lock();
        let newer = refusals.latest.iter().filter(|(number, _)| *number > count);
        newer.map(|(_, host)| host.clone()).collect()
    }

    /// Serves the proxy on `socket`, and resolves only with an error. Dropping the future closes
    /// every connection.
    pub async fn serve(self: Arc<Self>, socket: OwnedFd) -> io::Result<()> {
        let listener = std::net::TcpListener::from(socket);
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => {
                    match accepted {
                        Ok((client, _)) => _ = connections.spawn(Arc::clone(&self).relay(client)),
                        Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
                    }
                }
            }
        }
    }

    async fn relay(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let Some(request) = timeout(STEP_TIMEOUT, ProxyRequest::read(&mut client)).await?? else {
            let text = "The sandbox's proxy takes CONNECT, and requests for http:// URLs.";
            return respond(client, "400 Bad Request", text).await;
        };
        let reached = timeout(STEP_TIMEOUT, self.connect(&request)).await;
        let mut server = match reached.unwrap_or_else(|late| Err(ConnectError::Failed(late.into())))
        {
            Ok(server) => server,
            Err(ConnectError::Refused(refused)) => {
                let text = refused.explanation();
                self.record_refusal(refused);
                return respond(client, "403 Forbidden", &text).await;
            }
            Err(ConnectError::Failed(error)) => {
                let text = format!("{}:{} cannot be reached: {error}", request.host, request.port);
                return respond(client, "502 Bad Gateway", &text).await;
            }
        };
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        server.write_all(&request.for_server).await?;
        if request.is_tunnel {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
            return copy_bidirectional(&mut client, &mut server).await.map(drop);
        }
        let (mut from_client, to_client) = client.split();
        let (from_server, mut to_server) = server.split();
        let upload = async {
            // A server may answer without reading all of a body.
            _ = tokio::io::copy(&mut from_client, &mut to_server).await;
            _ = to_server.shutdown().await;
            Ok(())
        };
        tokio::try_join!(upload, response::pass_on(from_server, to_client)).map(drop)
    }

    /// A name that is not listed is not even looked up, as a look-up can carry data out.
    async fn connect(&self, request: &ProxyRequest) -> Result<TcpStream, ConnectError> {
        let host = &request.host;
        let port = request.port;
        let is_listed =
            |host: &NetworkHost| self.grants.hosts.iter().any(|it| it.matches(host, port));
        let refused = |private| {
            ConnectError::Refused(RefusedHost { target: format!("{host}:{port}"), private })
        };
        if !is_listed(host) {
            return Err(refused(None));
        }
        let found = match host {
            NetworkHost::Address(address) => vec![SocketAddr::new(*address, port)],
            NetworkHost::Name(name) => {
                look_up(name.clone(), port).await.map_err(ConnectError::Failed)?
            }
        };
        // The connection uses the addresses that are checked here, so a second look-up cannot give
        // another.
        let (allowed, private): (Vec<_>, Vec<_>) = found.into_iter().partition(|found| {
            let address = found.ip().to_canonical();
            addresses::is_public(address) || is_listed(&NetworkHost::Address(address))
        });
        if allowed.is_empty() {
            return Err(refused(private.first().copied()));
        }
        TcpStream::connect(allowed.as_slice()).await.map_err(ConnectError::Failed)
    }

    fn record_refusal(&self, refused: RefusedHost) {
        let mut refusals = self.refusals.lock();
        refusals.count += 1;
        let number = refusals.count;
        refusals.latest.retain(|(_, other)| *other != refused);
        if refusals.latest.len() == MOST_REFUSALS {
            refusals.latest.pop_front();
        }
        refusals.latest.push_back((number, refused));
    }
}

async fn look_up(name: String, port: u16) -> io::Result<Vec<SocketAddr>> {
    let permit = LOOKUPS.acquire().await;
    // A look-up cannot be cancelled, so it holds its permit in a task that outlives a timeout.
    let lookup = sys::spawn_task(async move {
        let found = lookup_host((name, port)).await.map(Iterator::collect);
        drop(permit);
        found
    });
    lookup.await?
}

async fn respond(mut client: TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len() + 1;
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n\
         Connection: close\r\n\r\n{text}\n"
    );
    client.write_all(response.as_bytes()).await?;
    client.shutdown().await?;
    // Closing with a body unread would reset the connection, and the answer would be lost.
    timeout(STEP_TIMEOUT, tokio::io::copy(&mut client, &mut tokio::io::sink())).await?.map(drop)
}
