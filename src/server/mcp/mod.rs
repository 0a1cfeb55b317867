//! `sidecall mcp`: the executor as an MCP server on stdin and stdout. It ends as `serve` does.

mod door;
mod flight;
mod handler;
mod question;
mod results;

use std::io;
use std::sync::Arc;

use rmcp::ServiceExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::door::Door;
use self::handler::Handler;
use super::connection::wind_up;
use super::requests::Requests;
use crate::rpc::Peer;
use crate::sidecar::Sidecar;
use crate::sys::{self, Stdio};

/// What the parts of one connection share.
struct Session {
    sidecar: Arc<Sidecar>,
    peer: Arc<Peer>,
    requests: Requests,
    input_ended: CancellationToken,
}

/// Serves until the client is done or gone.
pub async fn serve(sidecar: Arc<Sidecar>) -> io::Result<()> {
    let (stdio, input, output) = Stdio::take()?;
    let terminated = sys::termination(stdio.is_terminal)?;
    let session = Arc::new(Session {
        sidecar: Arc::clone(&sidecar),
        peer: Peer::new(output),
        requests: Requests::new(sidecar.config.limits.calls_in_flight),
        input_ended: CancellationToken::new(),
    });
    super::dispatch::hold_calls_for(&session.peer, &sidecar.supervisor);
    let (handler, door) = (Handler::new(&session), Door::new(input, &session));
    let service = tokio::spawn({
        let session = Arc::clone(&session);
        async move {
            match handler.serve(door).await {
                Ok(running) => _ = running.waiting().await,
                Err(error) => tracing::warn!("The MCP client did not connect: {error}"),
            }
            session.peer.close_output();
        }
    });

    let drained = async {
        session.drain().await;
        session.peer.close_output();
        std::future::pending::<()>().await;
    };
    tokio::select! {
        () = drained => {}
        () = session.peer.output_ended() => {}
        () = stdio.host_gone.cancelled() => {}
        () = terminated => {}
    }

    session.input_ended.cancel();
    session.requests.cancel_all();
    let answered = async {
        let _service = AbortOnDropHandle::new(service);
        session.drain().await;
    };
    wind_up(&sidecar, &session.peer, answered).await;
    Ok(())
}

impl Session {
    /// After the end of input, lets calls run to their end and cancels those that wait for
    /// approval. An answer that the client has already sent still counts.
    async fn drain(&self) {
        self.input_ended.cancelled().await;
        tokio::task::yield_now().await;
        self.sidecar.executor.host_leaving().cancel();
        self.requests.others_done().await;
        self.requests.calls_done().await;
        self.requests.all_answered().await;
    }
}
