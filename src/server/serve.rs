//! The life of `sidecall serve`: one host on stdin and stdout, and every way in which that ends.

use std::io;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::connection::{HostConnection, Reloading};
use super::dispatch::Dispatcher;
use super::{backlog, ending, methods, reload};
use crate::rpc::Peer;
use crate::sidecar::Sidecar;
use crate::sys::{self, ProtocolStdio};

/// Serves until the host is done or gone. Gives false if the host has broken the lifecycle, by
/// sending `exit` after `initialize` with no `shutdown` between them.
pub async fn serve(sidecar: Arc<Sidecar>, reloading: Reloading) -> io::Result<bool> {
    let (stdio, input, output) = ProtocolStdio::take()?;
    let terminated = sys::termination_without_hangup(stdio.ctrl_c)?;
    let mut hangups = sys::hangups()?;
    // Ends if SIGHUP has told the sidecar to end.
    let mut hung_up = AbortOnDropHandle::new(match reloading {
        Reloading::Never => sys::spawn_task(async move { _ = hangups.recv().await }),
        Reloading::OnRequest => sys::spawn_task(reload::on_signals(Arc::clone(&sidecar), hangups)),
    });
    let peer = Peer::new(output);
    backlog::hold_calls_while_full(&peer, &sidecar.supervisor);
    let connection = HostConnection::new(Arc::clone(&sidecar), Arc::clone(&peer), reloading);
    let dispatcher = Dispatcher::new(Arc::clone(&connection), methods::table(&connection));
    let reader = sys::spawn_task({
        let peer = Arc::clone(&peer);
        let limits = sidecar.config().limits;
        async move { peer.read(input, limits, |incoming| dispatcher.receive(incoming)).await }
    });
    let reading = reader.abort_handle();

    let drained = async {
        _ = reader.await;
        connection.drain().await;
        connection.requests.all_answered().await;
        sidecar.supervisor.end().await;
        peer.close_output();
        std::future::pending::<()>().await;
    };
    tokio::select! {
        () = drained => {}
        () = peer.output_ended() => {}
        () = connection.exit.cancelled() => {}
        () = stdio.host_gone.cancelled() => {}
        () = terminated => {}
        _ = &mut hung_up => {}
    }

    hung_up.abort();
    reading.abort();
    connection.requests.cancel_all();
    peer.close_requests();
    ending::stop(&sidecar, &peer, connection.requests.all_answered()).await;
    Ok(connection.ended_in_order())
}
