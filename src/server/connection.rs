//! The life of `sidecall serve`: one host on stdin and stdout, and every way in which that ends.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::dispatch::{Dispatcher, hold_calls_for};
use super::tools::Server;
use crate::rpc::Peer;
use crate::sidecar::Sidecar;
use crate::sys::{self, Stdio};

/// When everything is being stopped: how long calls get to end, and then their answers to go out.
const STOP_WAIT: Duration = Duration::from_millis(1500);
const FLUSH_WAIT: Duration = Duration::from_millis(200);

/// Serves until the host is done or gone. False if it broke the lifecycle, by `exit` with no
/// `shutdown` after an `initialize`.
pub async fn serve(sidecar: Arc<Sidecar>) -> io::Result<bool> {
    let (stdio, input, output) = Stdio::take()?;
    let terminated = sys::termination(stdio.is_terminal)?;
    let peer = Peer::new(output);
    hold_calls_for(&peer, &sidecar.supervisor);
    let server = Server::new(Arc::clone(&sidecar), Arc::clone(&peer));
    let dispatcher = Dispatcher::new(Arc::clone(&server));
    let reader = tokio::spawn({
        let (peer, limits) = (Arc::clone(&peer), sidecar.config.limits);
        async move { peer.read(input, limits, |incoming| dispatcher.receive(incoming)).await }
    });
    let reading = reader.abort_handle();

    let drained = async {
        _ = reader.await;
        server.drain().await;
        server.requests.all_answered().await;
        sidecar.supervisor.end().await;
        peer.close_output();
        std::future::pending::<()>().await;
    };
    tokio::select! {
        () = drained => {}
        () = peer.output_ended() => {}
        () = server.exit.cancelled() => {}
        () = stdio.host_gone.cancelled() => {}
        () = terminated => {}
    }

    reading.abort();
    server.requests.cancel_all();
    peer.close_requests();
    wind_up(&sidecar, &peer, server.requests.all_answered()).await;
    Ok(server.ended_in_order())
}

/// Ends a connection whose calls have been cancelled, in a bounded time.
pub(super) async fn wind_up(sidecar: &Sidecar, peer: &Peer, answered: impl Future<Output = ()>) {
    sidecar.supervisor.begin_ending();
    _ = timeout(STOP_WAIT, answered).await;
    // The output stays open for what workers log as they leave.
    sidecar.supervisor.end().await;
    peer.close_output();
    let (_, ()) = tokio::join!(timeout(FLUSH_WAIT, peer.output_ended()), sidecar.stop());
}
