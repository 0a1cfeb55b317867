//! rmcp's `Transport`, over our own reader and peer.

use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, OnceLock};

use rmcp::service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::decode::{Decoder, decode};
use super::raw::{raw_arguments, refuse, send};
use crate::config::Limits;
use crate::rpc::codec::Framing;
use crate::rpc::message::Parsed;
use crate::rpc::peer::Peer;
use crate::rpc::reader::MessageReader;
use crate::sys;

pub struct McpTransport<R: ServiceRole> {
    incoming: mpsc::Receiver<RxJsonRpcMessage<R>>,
    peer: Arc<Peer>,
    _reader: AbortOnDropHandle<()>,
}

impl<R: ServiceRole> McpTransport<R> {
    pub fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        peer: Arc<Peer>,
        limits: Limits,
        decoder: Arc<dyn Decoder<R>>,
    ) -> Self {
        let (messages, incoming) = mpsc::channel(1);
        let receiver = McpReceiver::<R> { messages, peer: Arc::clone(&peer), limits, decoder };
        let reader = sys::spawn_task(async move {
            // MCP is always written in lines, whichever framing the input has.
            let framing = OnceLock::from(Framing::Lines);
            MessageReader::new(input, &framing, limits)
                .run(|parsed| receiver.receive(parsed))
                .await;
        });
        Self { incoming, peer, _reader: AbortOnDropHandle::new(reader) }
    }
}

impl<R: ServiceRole> Transport<R> for McpTransport<R> {
    type Error = Infallible;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<R>,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        let members = raw_arguments::<R>(&message);
        send(&self.peer, message, members);
        ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<R>> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        self.peer.close_output();
        Ok(())
    }
}

impl<R: ServiceRole> Drop for McpTransport<R> {
    /// After a failed handshake rmcp closes nothing, and the pipe to the server would stay open.
    fn drop(&mut self) {
        if R::IS_CLIENT {
            self.peer.close_output();
        }
    }
}

/// Decodes incoming messages, and passes them to rmcp.
struct McpReceiver<R: ServiceRole> {
    messages: mpsc::Sender<RxJsonRpcMessage<R>>,
    peer: Arc<Peer>,
    limits: Limits,
    decoder: Arc<dyn Decoder<R>>,
}

impl<R: ServiceRole> McpReceiver<R> {
    async fn receive(&self, parsed: Parsed) {
        let size = match &parsed {
            Parsed::Message(message) => message.size(),
            Parsed::Response { outcome: Ok(result), .. } => result.size(),
            _ => 0,
        };
        let limits = self.limits;
        let decoder = Arc::clone(&self.decoder);
        match sys::compute(size, move || decode(parsed, &limits, &*decoder)).await {
            Ok(Some(message)) => _ = self.messages.send(message).await,
            Ok(None) => {}
            // A line that a server has printed by mistake is not answered, because some servers
            // crash on such an answer.
            Err((None, error)) if R::IS_CLIENT => {
                tracing::debug!("an MCP server wrote noise: {error}")
            }
            Err((id, error)) => refuse(&self.peer, id.as_ref(), &error),
        }
    }
}
