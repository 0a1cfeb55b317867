//! The other end of a connection: what we send it, and which of our requests it has yet to answer.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::codec::Framing;
use super::message::{Incoming, Message, Parsed, RequestError};
use super::outbox::Outbox;
use super::payload::{Payload, kept_as_text, parse_answer};
use super::reader::MessageReader;
use crate::config::Limits;
use crate::protocol::{CancelRequest, Error, ErrorKind, Notification, Request, RequestId};
use crate::sys;

/// Reads an answer into its type, and gives it to the [`Pending`] that waits for it.
type Deliver = Box<dyn FnOnce(Result<Payload, RequestError>, &Limits) + Send>;

pub struct Peer {
    outbox: Outbox,
    /// The framing that the other side began with, which is used for the output too.
    framing: OnceLock<Framing>,
    requests: Mutex<SentRequests>,
    output_ended: CancellationToken,
}

#[derive(Default)]
struct SentRequests {
    last_id: u64,
    /// By request id. An entry lives as long as its [`Pending`].
    waiting: HashMap<u64, Deliver>,
    closed: bool,
}

/// A request or a notification without its params.
pub struct MessageHead<'a> {
    id: Option<u64>,
    method: &'a str,
}

impl MessageHead<'_> {
    /// The whole message, or `None` if the params cannot be written.
    pub fn with(self, params: &impl Serialize) -> Option<Vec<u8>> {
        #[derive(Serialize)]
        struct Outgoing<'a, P> {
            jsonrpc: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<u64>,
            method: &'a str,
            params: &'a P,
        }
        let Self { id, method } = self;
        match serde_json::to_vec(&Outgoing { jsonrpc: "2.0", id, method, params }) {
            Ok(json) => Some(json),
            Err(error) => {
                tracing::error!("{method} could not be written: {error}");
                None
            }
        }
    }
}

impl Peer {
    pub fn new(output: impl AsyncWrite + Send + Unpin + 'static) -> Arc<Self> {
        let peer = Arc::new(Self {
            outbox: Outbox::default(),
            framing: OnceLock::new(),
            requests: Mutex::default(),
            output_ended: CancellationToken::new(),
        });
        let writer = Arc::clone(&peer);
        sys::spawn_task(async move {
            if let Err(error) = writer.outbox.write_to(output).await {
                tracing::debug!("the other side has stopped reading: {error}");
            }
            writer.outbox.close();
            writer.output_ended.cancel();
        });
        peer
    }

    /// Reads to the end of the input, and gives `handle` the messages as [`MessageReader::run`]
    /// does. Afterwards, our own requests fail as closed.
    pub async fn read<F: Future<Output = ()>>(
        &self,
        input: impl AsyncRead + Unpin,
        limits: Limits,
        handle: impl Fn(Incoming) -> F,
    ) {
        let reader = MessageReader::new(input, &self.framing, limits);
        reader.run(|parsed| self.receive(parsed, &limits, &handle)).await;
        self.close_requests();
    }

    async fn receive<F: Future<Output = ()>>(
        &self,
        parsed: Parsed,
        limits: &Limits,
        handle: &impl Fn(Incoming) -> F,
    ) {
        if let Parsed::Batch(items) = parsed {
            let mut messages = Vec::new();
            for item in items {
                messages.extend(self.deliver_if_response(item, limits).await);
            }
            handle(Incoming::Batch(messages)).await;
        } else if let Some(message) = self.deliver_if_response(parsed, limits).await {
            handle(Incoming::One(message)).await;
        }
    }

    /// Hands a response to its request, and gives back anything else.
    async fn deliver_if_response(&self, parsed: Parsed, limits: &Limits) -> Option<Message> {
        let (id, outcome) = match parsed {
            Parsed::Response { id: Some(id), outcome } => match id_as_sent(&id)? {
                AnswerId::Exact(id) => (id, outcome),
                AnswerId::Retyped(id, error) => (id, Err(RequestError::Unreadable(error))),
            },
            Parsed::Response { id: None, outcome: Ok(_) } => {
                tracing::warn!("an answer without an id was dropped. Copy the request's id.");
                return None;
            }
            Parsed::Message(message) => return Some(message),
            _ => return None,
        };
        let deliver = self.requests.lock().waiting.remove(&id)?;
        let size = outcome.as_ref().map_or(0, Payload::size);
        let limits = *limits;
        sys::compute(size, move || deliver(outcome, &limits)).await;
        None
    }

    /// Fails our requests as closed, those that wait and those to come.
    pub fn close_requests(&self) {
        let mut requests = self.requests.lock();
        requests.closed = true;
        requests.waiting.clear();
    }

    /// Whether a request could still be answered.
    pub fn is_open(&self) -> bool {
        !self.requests.lock().closed
    }

    /// Sends a JSON text that is a whole message.
    pub fn send(&self, json: Vec<u8>) {
        self.outbox.push(self.framing.get().unwrap_or(&Framing::Lines).frame(json));
    }

    /// Sends the message that `write` gives, which has about `size` bytes. A large one takes its
    /// place in the order now, and is written on another thread.
    pub fn send_sized(
        &self,
        size: usize,
        write: impl FnOnce() -> Option<Vec<u8>> + Send + 'static,
    ) {
        let framing = *self.framing.get().unwrap_or(&Framing::Lines);
        let frame = move || write().map(|json| framing.frame(json)).unwrap_or_default();
        if sys::is_large(size) {
            self.outbox.push_deferred(size, frame)
        } else {
            self.outbox.push(frame())
        }
    }

    fn send_method(&self, id: Option<u64>, method: &str, params: &impl Serialize) {
        if let Some(json) = (MessageHead { id, method }).with(params) {
            self.send(json);
        }
    }

    pub fn notify<N: Notification + Serialize>(&self, params: &N) {
        self.notify_method(N::METHOD, params);
    }

    /// Sends a notification of another protocol, such as LSP or MCP.
    pub fn notify_method(&self, method: &str, params: &impl Serialize) {
        self.send_method(None, method, params);
    }

    /// Sends the request now, whether or not its answer is awaited.
    pub fn request<R>(self: &Arc<Self>, params: &R) -> Pending<R::Result>
    where
        R: Request<Result: DeserializeOwned + Send + 'static> + Serialize,
    {
        self.request_method(R::METHOD, params)
    }

    /// Sends a request of another protocol, such as LSP.
    pub fn request_method<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        method: &str,
        params: &impl Serialize,
    ) -> Pending<T> {
        self.open_request(method, |id| self.send_method(Some(id), method, params))
    }

    /// Sends a request that may be large. See [`Self::send_sized`].
    pub fn request_sized<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        method: &'static str,
        size: usize,
        write: impl FnOnce(MessageHead) -> Option<Vec<u8>> + Send + 'static,
    ) -> Pending<T> {
        self.open_request(method, |id| {
            self.send_sized(size, move || write(MessageHead { id: Some(id), method }))
        })
    }

    fn open_request<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        method: &str,
        send: impl FnOnce(u64),
    ) -> Pending<T> {
        let (sender, answer) = oneshot::channel();
        let kept_as_text = kept_as_text(method);
        let deliver: Deliver = Box::new(move |outcome, limits| {
            _ = sender.send(outcome.and_then(|result| {
                parse_answer(result.text(), kept_as_text, limits).map_err(RequestError::Unreadable)
            }));
        });
        let mut requests = self.requests.lock();
        requests.last_id += 1;
        let id = requests.last_id;
        if !requests.closed {
            requests.waiting.insert(id, deliver);
            send(id);
        }
        Pending { peer: Arc::clone(self), id, answer, cancelled: false }
    }

    /// How many bytes of output the other side has yet to read.
    pub fn backlog(&self) -> usize {
        self.outbox.backlog()
    }

    /// Sends no more. The output is closed once what is queued has been written.
    pub fn close_output(&self) {
        self.outbox.close();
    }

    /// Resolves when the output is closed, by us or by the other side.
    pub async fn output_ended(&self) {
        self.output_ended.cancelled().await;
    }
}

/// The id of the request that an answer is meant for.
enum AnswerId {
    Exact(u64),
    /// The id has come back as `"7"` or `7.0`. The request fails with this error at once, or it
    /// would wait for its timeout.
    Retyped(u64, Error),
}

fn id_as_sent(id: &RequestId) -> Option<AnswerId> {
    let (digits, written) = match id {
        RequestId::Number(number) => match number.as_u64() {
            Some(id) => return Some(AnswerId::Exact(id)),
            None => (number.as_str().strip_suffix(".0")?, number.to_string()),
        },
        RequestId::String(text) => (text.as_str(), format!("\"{text}\"")),
    };
    let id = digits.parse().ok()?;
    let mistake = ErrorKind::InvalidRequest.error(format!(
        "The answer has the id {written}, but the request had {id}. Send an id back as it came, \
         with the same JSON type."
    ));
    Some(AnswerId::Retyped(id, mistake))
}

/// The answer to a request of ours. Dropping it before the answer has come cancels the request.
pub struct Pending<T> {
    peer: Arc<Peer>,
    id: u64,
    answer: oneshot::Receiver<Result<T, RequestError>>,
    cancelled: bool,
}

impl<T> Pending<T> {
    /// Asks the other side to stop working on the request. An answer still comes.
    pub fn cancel(&mut self) {
        if !self.cancelled {
            self.cancelled = true;
            self.peer.notify(&CancelRequest { id: RequestId::Number(self.id.into()) });
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, RequestError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = Pin::new(&mut self.answer).poll(context);
        answer.map(|answer| answer.unwrap_or(Err(RequestError::Closed)))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let unanswered = self.peer.requests.lock().waiting.remove(&self.id).is_some();
        if unanswered {
            self.cancel();
        }
    }
}
