//! The state of one connection to an MCP client.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::relay::Relay;
use crate::providers::{McpClient, McpServer};
use crate::rpc::Peer;
use crate::server::requests::InFlightRequests;
use crate::sidecar::Sidecar;

pub struct McpSession {
    pub sidecar: Arc<Sidecar>,
    pub peer: Arc<Peer>,
    /// The MCP servers that sidecall stands in front of.
    pub servers: Vec<McpServer>,
    pub relay: Arc<Relay>,
    /// The servers wait on this for the relay, until the client has said what it can do.
    pub client: McpClient,
    pub requests: InFlightRequests,
    pub input_ended: CancellationToken,
}

impl McpSession {
    /// After the end of input, lets calls run to their end and cancels those that wait for
    /// approval. An answer that the client has already sent still counts.
    pub async fn drain(&self) {
        self.input_ended.cancelled().await;
        tokio::task::yield_now().await;
        self.sidecar.executor.host_leaving().cancel();
        self.requests.others_done().await;
        self.requests.calls_done().await;
        self.requests.all_answered().await;
    }
}
