//! `sidecall mcp`: the executor as an MCP server on stdin and stdout. It ends as `serve` does.

mod blocks;
mod handler;
mod parked;
mod question;
mod relay;
mod request;
mod results;
mod rounds;
mod routes;
mod server_info;
mod session;
mod transport;
mod work;

use std::io;
use std::sync::Arc;

use rmcp::ServiceExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::handler::McpHandler;
use self::relay::Relay;
use self::session::McpSession;
use self::transport::ClientTransport;
use super::requests::InFlightRequests;
use super::{backlog, ending};
use crate::providers::McpClient;
use crate::rpc::Peer;
use crate::sidecar::Sidecar;
use crate::sys::{self, ProtocolStdio};

/// Serves until the client is done or gone.
pub async fn serve(sidecar: Arc<Sidecar>, client: McpClient) -> io::Result<()> {
    let (stdio, input, output) = ProtocolStdio::take()?;
    let terminated = sys::termination(stdio.ctrl_c)?;
    let peer = Peer::new(output);
    let servers = sidecar.sources.mcp_servers();
    let session = Arc::new(McpSession {
        sidecar: Arc::clone(&sidecar),
        relay: Arc::new(Relay::new(&peer, servers.len())),
        servers,
        client,
        peer,
        requests: InFlightRequests::new(sidecar.config().limits.calls_in_flight),
        input_ended: CancellationToken::new(),
    });
    backlog::hold_calls_while_full(&session.peer, &sidecar.supervisor);
    let handler = McpHandler::new(&session);
    let transport = ClientTransport::new(input, &session);
    let service = sys::spawn_task({
        let session = Arc::clone(&session);
        async move {
            match handler.serve(transport).await {
                Ok(work) => _ = work.waiting().await,
                Err(error) => tracing::warn!("The MCP client did not connect: {error}"),
            }
            session.peer.close_output();
        }
    });

    let drained = async {
        session.drain().await;
        sidecar.supervisor.end().await;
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
    ending::stop(&sidecar, &session.peer, answered).await;
    Ok(())
}
