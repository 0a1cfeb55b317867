//! From the host's messages to the method table, and exactly one answer back for each request.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::backlog::{self, MOST_UNREAD_REFUSALS};
use super::connection::Connection;
use super::requests::{OpenRequest, RequestKind};
use super::table::Table;
use crate::protocol::{
    CallParams, Error, ErrorKind, Ran, Request, RequestId, RespondParams, ResumeParams, Shutdown,
};
use crate::rpc::{Incoming, Message, error_response};

pub struct Dispatcher {
    connection: Arc<Connection>,
    table: Table,
    unread_refusals: AtomicUsize,
}

enum Response {
    Now(Vec<u8>),
    Later(BoxFuture<'static, Vec<u8>>),
}

impl Dispatcher {
    pub fn new(connection: Arc<Connection>, table: Table) -> Self {
        Self { table, connection, unread_refusals: AtomicUsize::new(0) }
    }

    /// A request is registered before this returns, so its cancel cannot overtake it.
    pub fn receive(&self, incoming: Incoming<'_>) {
        if self.connection.exit.is_cancelled() {
            return;
        }
        let peer = Arc::clone(&self.connection.peer);
        match incoming {
            Incoming::One(message) => match self.handle(message) {
                Some(Response::Now(response)) => peer.send(response),
                Some(Response::Later(response)) => {
                    self.connection.requests.spawn(async move { peer.send(response.await) })
                }
                None => {}
            },
            Incoming::Batch(messages) => {
                // A task each keeps them in the order of the batch.
                let answers = messages.into_iter().filter_map(|message| self.handle(message));
                let answers: Vec<_> =
                    answers.map(|answer| tokio::spawn(answer.into_text())).collect();
                if !answers.is_empty() {
                    self.connection.requests.spawn(async move {
                        let responses: Vec<_> =
                            join_all(answers).await.into_iter().flatten().collect();
                        peer.send([&b"["[..], &responses.join(&b','), b"]"].concat());
                    });
                }
            }
        }
    }

    fn handle(&self, message: Message<'_>) -> Option<Response> {
        let (id, started) = match message {
            Message::Notification { method, params } => {
                self.table.notify(&method, params);
                return None;
            }
            Message::Request { id, method, params } => {
                let started = self.start(id.as_ref(), &method, params);
                (id, started)
            }
            Message::Invalid { id, error } => (id, Err(error)),
        };
        Some(started.map_or_else(|error| self.refuse(id.as_ref(), &error), Response::Later))
    }

    fn start(
        &self,
        id: Option<&RequestId>,
        method: &str,
        params: Option<&str>,
    ) -> Result<BoxFuture<'static, Vec<u8>>, Error> {
        if self.is_congested() && method != RespondParams::METHOD {
            return Err(ErrorKind::Overloaded
                .error("Earlier answers have not been read. Read them, then try again."));
        }
        self.connection.lifecycle.lock().advance(method)?;
        let kind = match method {
            CallParams::METHOD | ResumeParams::METHOD | "workspace/executeCommand" => {
                RequestKind::Call
            }
            Shutdown::METHOD => RequestKind::Shutdown,
            _ => RequestKind::Other,
        };
        let in_flight = self.connection.requests.admit(id, kind)?;
        let response = self.table.call(
            method,
            params,
            OpenRequest { id: id.cloned(), cancel: in_flight.cancel.clone() },
        )?;
        Ok(Box::pin(AssertUnwindSafe(response).catch_unwind().map(move |response| {
            let in_flight = in_flight;
            response.unwrap_or_else(|_| {
                let error = ErrorKind::InternalError
                    .error("The sidecar failed on this request. This is a bug in sidecall.");
                error_response(in_flight.id.as_ref(), &error.ran(Ran::Unknown))
            })
        })))
    }

    fn is_congested(&self) -> bool {
        backlog::is_full(&self.connection.peer)
    }

    fn refuse(&self, id: Option<&RequestId>, error: &Error) -> Response {
        if !self.is_congested() {
            self.unread_refusals.store(0, Ordering::Relaxed);
        } else if self.unread_refusals.fetch_add(1, Ordering::Relaxed) == MOST_UNREAD_REFUSALS {
            tracing::warn!("ending, because the host sends requests and reads no answers");
            self.connection.exit.cancel();
        }
        Response::Now(error_response(id, error))
    }
}

impl Response {
    async fn into_text(self) -> Vec<u8> {
        match self {
            Self::Now(response) => response,
            Self::Later(response) => response.await,
        }
    }
}
