//! Accepting connections, within bounds.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::sys;

/// Connections beyond this many wait in the system's listen queue.
const MOST_CONNECTIONS: usize = 200;
const MOST_HEADER_BYTES: usize = 64 << 10;
/// The time limit for a request's headers, which also ends an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection takes no new requests once it is this old.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(300);
/// How much longer such a connection may take over its last response, such as a large export.
const LAST_RESPONSE_TIMEOUT: Duration = Duration::from_secs(3600);

/// The address that a request's connection comes from.
#[derive(Clone, Copy)]
pub struct PeerAddress(pub IpAddr);

pub async fn accept(listener: TcpListener, router: Router) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, address)) => {
                let serving =
                    serve(stream, PeerAddress(address.ip().to_canonical()), router.clone());
                sys::spawn_task(async move {
                    serving.await;
                    drop(slot);
                });
            }
            Err(error) => {
                tracing::warn!("a connection could not be accepted: {error}");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn serve(stream: TcpStream, peer: PeerAddress, router: Router) {
    _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut connection = std::pin::pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MOST_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    if timeout(MAX_CONNECTION_AGE, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        _ = timeout(LAST_RESPONSE_TIMEOUT, connection).await;
    }
}
