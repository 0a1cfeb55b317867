//! The transport to the MCP client, which counts its requests until they are answered.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, GetMeta,
    JsonRpcMessage, RequestId, RequestMetaObject, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use tokio::io::AsyncRead;
use tokio_util::sync::CancellationToken;

use super::relay::LogInterest;
use super::session::McpSession;
use crate::protocol::{self, Error, ErrorKind};
use crate::rpc::mcp::{self, FromClient, McpTransport, RawMembers};
use crate::server::backlog::{self, MOST_UNREAD_REFUSALS};
use crate::server::requests::{InFlight, RequestKind};

/// A token among a request's extensions, which is cancelled when the whole sidecar stops.
#[derive(Clone)]
pub struct StopToken(pub CancellationToken);

/// The place among a request's extensions where its handler puts the members of the result that go
/// around rmcp.
#[derive(Clone, Default)]
pub struct RawResult(pub Arc<Mutex<RawMembers>>);

struct UnansweredRequest {
    result: RawResult,
    _in_flight: InFlight,
    _logs: Option<LogInterest>,
}

pub struct ClientTransport {
    transport: McpTransport<RoleServer>,
    session: Arc<McpSession>,
    unanswered: HashMap<RequestId, UnansweredRequest>,
    unread_refusals: usize,
}

impl ClientTransport {
    pub fn new(input: impl AsyncRead + Send + Unpin + 'static, session: &Arc<McpSession>) -> Self {
        let peer = Arc::clone(&session.peer);
        let limits = session.sidecar.config().limits;
        let transport = McpTransport::new(input, peer, limits, Arc::new(FromClient));
        Self {
            transport,
            session: Arc::clone(session),
            unanswered: HashMap::new(),
            unread_refusals: 0,
        }
    }

    fn admit(&mut self, id: &RequestId, request: &mut ClientRequest) -> Result<(), Error> {
        if backlog::is_full(&self.session.peer) {
            self.unread_refusals += 1;
            return Err(ErrorKind::Overloaded.error("Read the earlier answers first."));
        }
        self.unread_refusals = 0;
        let is_call = matches!(request, ClientRequest::CallToolRequest(_));
        let kind = if is_call { RequestKind::Call } else { RequestKind::Other };
        let in_flight = self.session.requests.admit(Some(&wire_id(id)), kind)?;
        request.extensions_mut().insert(StopToken(in_flight.cancel.clone()));
        let result = RawResult::default();
        request.extensions_mut().insert(result.clone());
        let McpSession { relay, client, .. } = &*self.session;
        if relay.note_capabilities(request) {
            client.arrive(relay.clone());
        }
        let level = request.get_meta().get("io.modelcontextprotocol/logLevel");
        let _logs = level.map(|level| relay.pass_logs_from(level));
        self.unanswered
            .insert(id.clone(), UnansweredRequest { result, _in_flight: in_flight, _logs });
        Ok(())
    }
}

pub fn wire_id(id: &RequestId) -> protocol::RequestId {
    match id {
        RequestId::Number(number) => protocol::RequestId::Number((*number).into()),
        RequestId::String(text) => protocol::RequestId::String(text.to_string()),
    }
}

impl Transport<RoleServer> for ClientTransport {
    type Error = Infallible;

    fn send(
        &mut self,
        mut message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        // rmcp would put a progress token of its own in the place of a server's `_meta`.
        if let JsonRpcMessage::Request(sent) = &mut message {
            sent.request.extensions_mut().remove::<RequestMetaObject>();
        }
        let answered = mcp::answered_id(&message).and_then(|id| self.unanswered.remove(id));
        let members = answered.map(|request| std::mem::take(&mut *request.result.0.lock()));
        mcp::send(&self.session.peer, message, members.unwrap_or_default());
        std::future::ready(Ok(()))
    }

    /// Never gives `None`, because rmcp would then give the calls in flight only five more seconds.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while !self.session.input_ended.is_cancelled()
            && self.unread_refusals < MOST_UNREAD_REFUSALS
        {
            let Some(mut message) = self.transport.receive().await else { break };
            match &mut message {
                JsonRpcMessage::Request(sent) => {
                    if let Err(error) = self.admit(&sent.id, &mut sent.request) {
                        mcp::refuse(&self.session.peer, Some(&sent.id), &error);
                        continue;
                    }
                }
                // In MCP, a cancelled request gets no answer.
                JsonRpcMessage::Notification(sent) => {
                    if let ClientNotification::CancelledNotification(cancel) = &sent.notification
                        && let Some(id) = &cancel.params.request_id
                    {
                        self.unanswered.remove(id);
                    }
                }
                _ => {}
            }
            return Some(message);
        }
        self.session.input_ended.cancel();
        std::future::pending().await
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        self.transport.close().await
    }
}
