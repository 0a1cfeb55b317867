//! From the host's messages to the method table, and exactly one answer back for each request.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::backlog::{self, MOST_UNREAD_REFUSALS};
use super::connection::HostConnection;
use super::requests::{OpenRequest, RequestKind};
use super::table::MethodTable;
use crate::protocol::{
    CallParams, Error, ErrorKind, HoldParams, Ran, Request, RequestId, RespondParams, ResumeParams,
    Shutdown, WatchParams,
};
use crate::rpc::{Incoming, Message, Payload, error_response};
use crate::sys;

pub struct Dispatcher {
    connection: Arc<HostConnection>,
    table: MethodTable,
    unread_refusals: AtomicUsize,
}

enum PendingResponse {
    Now(Vec<u8>),
    Later(BoxFuture<'static, Vec<u8>>),
}

/// Tells when a request's task has parsed its params. Small params are parsed as the task starts,
/// and tasks start in order, so only large ones need to be waited for.
struct ParamsRead(Option<CancellationToken>);

impl ParamsRead {
    fn of(message: &Message) -> Self {
        Self(sys::is_large(message.size()).then(CancellationToken::new))
    }

    fn guard(&self) -> Option<DropGuard> {
        self.0.clone().map(CancellationToken::drop_guard)
    }

    async fn finished(self) {
        if let Some(read) = self.0 {
            read.cancelled().await;
        }
    }
}

impl Dispatcher {
    pub fn new(connection: Arc<HostConnection>, table: MethodTable) -> Self {
        Self { table, connection, unread_refusals: AtomicUsize::new(0) }
    }

    /// A request is registered, and its params are parsed, before this resolves. So neither its
    /// cancel nor the next request can overtake it.
    pub async fn receive(&self, incoming: Incoming) {
        if self.connection.exit.is_cancelled() {
            return;
        }
        match incoming {
            Incoming::One(message) => self.receive_one(message).await,
            Incoming::Batch(messages) => self.receive_batch(messages).await,
        }
    }

    async fn receive_one(&self, message: Message) {
        let peer = Arc::clone(&self.connection.peer);
        let params_read = ParamsRead::of(&message);
        match self.handle(message, &params_read).await {
            Some(PendingResponse::Now(response)) => peer.send(response),
            Some(PendingResponse::Later(response)) => {
                self.connection.requests.spawn(async move { peer.send(response.await) });
                params_read.finished().await;
            }
            None => {}
        }
    }

    async fn receive_batch(&self, messages: Vec<Message>) {
        let mut tasks = Vec::new();
        for message in messages {
            let params_read = ParamsRead::of(&message);
            let Some(response) = self.handle(message, &params_read).await else { continue };
            let is_started = matches!(response, PendingResponse::Later(_));
            // Each request gets its own task, and tasks start in order, so the requests start in
            // the order of the batch.
            tasks.push(sys::spawn_task(response.into_text()));
            if is_started {
                params_read.finished().await;
            }
        }
        if tasks.is_empty() {
            return;
        }
        let peer = Arc::clone(&self.connection.peer);
        self.connection.requests.spawn(async move {
            let responses: Vec<_> = join_all(tasks).await.into_iter().flatten().collect();
            let size = responses.iter().map(Vec::len).sum();
            sys::compute(size, move || peer.send(as_array(responses))).await;
        });
    }

    async fn handle(&self, message: Message, params_read: &ParamsRead) -> Option<PendingResponse> {
        let (id, started) = match message {
            Message::Notification { method, params } => {
                self.table.notify(&method, params).await;
                return None;
            }
            Message::Request { id, method, params } => {
                let started = self.start(id.as_ref(), &method, params, params_read);
                (id, started)
            }
            Message::Invalid { id, error } => (id, Err(error)),
        };
        Some(match started {
            Ok(response) => PendingResponse::Later(response),
            Err(error) => self.refuse(id.as_ref(), &error),
        })
    }

    fn start(
        &self,
        id: Option<&RequestId>,
        method: &str,
        params: Payload,
        params_read: &ParamsRead,
    ) -> Result<BoxFuture<'static, Vec<u8>>, Error> {
        if self.is_backlog_full() && method != RespondParams::METHOD {
            return Err(ErrorKind::Overloaded
                .error("Earlier answers have not been read. Read them, then try again."));
        }
        self.connection.lifecycle.lock().advance(method)?;
        let kind = match method {
            CallParams::METHOD
            | ResumeParams::METHOD
            | WatchParams::METHOD
            | HoldParams::METHOD
            | "workspace/executeCommand" => RequestKind::Call,
            Shutdown::METHOD => RequestKind::Shutdown,
            _ => RequestKind::Other,
        };
        let in_flight = self.connection.requests.admit(id, kind)?;
        let response = self.table.call(
            method,
            params,
            OpenRequest { id: id.cloned(), cancel: in_flight.cancel.clone() },
            params_read.guard(),
        )?;
        Ok(Box::pin(AssertUnwindSafe(response).catch_unwind().map(move |response| {
            // Moves the whole of `in_flight` in, so that the request counts until it is answered.
            let in_flight = in_flight;
            response.unwrap_or_else(|_| {
                let error = ErrorKind::InternalError
                    .error("The sidecar failed on this request. This is a bug in sidecall.");
                error_response(in_flight.id.as_ref(), &error.ran(Ran::Unknown))
            })
        })))
    }

    fn is_backlog_full(&self) -> bool {
        backlog::is_full(&self.connection.peer)
    }

    fn refuse(&self, id: Option<&RequestId>, error: &Error) -> PendingResponse {
        if !self.is_backlog_full() {
            self.unread_refusals.store(0, Ordering::Relaxed);
        } else if self.unread_refusals.fetch_add(1, Ordering::Relaxed) == MOST_UNREAD_REFUSALS {
            tracing::warn!("ending, because the host sends requests and reads no answers");
            self.connection.exit.cancel();
        }
        PendingResponse::Now(error_response(id, error))
    }
}

impl PendingResponse {
    async fn into_text(self) -> Vec<u8> {
        match self {
            Self::Now(response) => response,
            Self::Later(response) => response.await,
        }
    }
}

fn as_array(items: Vec<Vec<u8>>) -> Vec<u8> {
    let mut array = vec![b'['];
    for item in items {
        array.extend(item);
        array.push(b',');
    }
    array.pop();
    array.push(b']');
    array
}
