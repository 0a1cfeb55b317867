//! The pipes to one worker or template, and what it may send through them.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;

use super::launch::{Launcher, failure_without_position};
use super::python::{Damaged, ForkHazard};
use super::registration::OpenRegistration;
use crate::config::Limits;
use crate::protocol::{
    ErrorKind, LogRecord, Notification, Progress, RegisterParams, RegisterResult, Request,
    RequestId, SpanRecord, ToolDeclaration, WorkerFailed,
};
use crate::providers::owner::OwnerConnection;
use crate::providers::process::Process;
use crate::providers::telemetry::Telemetry;
use crate::rpc::{Incoming, Message, Peer, error_response, parse_params};
use crate::sys;

/// A worker that has this many bytes left to read gets no more answers to its requests.
const MOST_BACKLOG: usize = 1 << 20;
const REGISTERED_WITHOUT_ID: &str =
    r#"its tools/register has no id. It is a request, so give it one, such as "id": 0."#;

/// The connection to one worker or template. Dropping it stops the process.
pub struct WorkerConnection {
    pub process: Arc<Process>,
    pub owner: Arc<OwnerConnection>,
    pub reports: Arc<Mutex<SelfReports>>,
}

/// What a process has said about itself.
#[derive(Default)]
pub struct SelfReports {
    /// Why the process could not load its tools.
    pub failure: Option<WorkerFailed>,
    /// Why the process is not safe to fork.
    pub fork_hazard: Option<String>,
    /// Why the process must not be given another call.
    pub damage: Option<String>,
}

/// The tools that a process has registered, and its request, which is yet to be answered.
pub type RegisteredTools = (Vec<ToolDeclaration>, OpenRegistration);

impl WorkerConnection {
    pub fn open(
        (process, stdin, stdout): (
            Process,
            impl AsyncWrite + Send + Unpin + 'static,
            impl AsyncRead + Send + Unpin + 'static,
        ),
        launcher: &Launcher,
    ) -> (Self, oneshot::Receiver<RegisteredTools>) {
        let process = Arc::new(process);
        let owner = Arc::new(OwnerConnection::new(Peer::new(stdin)));
        let (registered_sender, registered) = oneshot::channel();
        let reports = Arc::default();
        let limits = launcher.supervisor.limits;
        let receiver = Arc::new(WorkerReceiver {
            process: Arc::clone(&process),
            owner: Arc::clone(&owner),
            reports: Arc::clone(&reports),
            telemetry: Arc::clone(&launcher.telemetry),
            registered_sender: Mutex::new(Some(registered_sender)),
            limits,
        });
        sys::spawn_task(async move {
            let peer = Arc::clone(&receiver.owner.peer);
            let process = Arc::clone(&receiver.process);
            // After the process's exit, it is the input that is ended and not the reader, which may
            // still be parsing a large result.
            let input = ReadUntil { input: stdout, end: Box::pin(process.output_drained().fuse()) };
            peer.read(input, limits, |incoming| receiver.receive(incoming)).await;
            peer.close_output();
            // Whoever waits for the worker's tools learns at once that none will come.
            drop(receiver);
            process.stop_after_closed_output().await;
        });
        (Self { process, owner, reports }, registered)
    }

    pub fn is_open(&self) -> bool {
        !self.process.was_stopped() && self.owner.peer.is_open()
    }
}

impl Drop for WorkerConnection {
    fn drop(&mut self) {
        self.process.begin_stop();
    }
}

/// An input that ends, at the latest, when `end` resolves.
struct ReadUntil<I, E> {
    input: I,
    end: E,
}

impl<I: AsyncRead + Unpin, E: FusedFuture + Unpin> AsyncRead for ReadUntil<I, E> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.end.is_terminated() || self.end.poll_unpin(context).is_ready() {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.input).poll_read(context, buffer)
    }
}

/// Handles a worker's messages. A worker cannot reach the host's methods, so a tool cannot approve
/// a call.
struct WorkerReceiver {
    process: Arc<Process>,
    owner: Arc<OwnerConnection>,
    reports: Arc<Mutex<SelfReports>>,
    telemetry: Arc<Telemetry>,
    registered_sender: Mutex<Option<oneshot::Sender<RegisteredTools>>>,
    limits: Limits,
}

impl WorkerReceiver {
    async fn receive(self: &Arc<Self>, incoming: Incoming) {
        let messages = match incoming {
            Incoming::One(message) => vec![message],
            Incoming::Batch(messages) => messages,
        };
        let size = messages.iter().map(Message::size).sum();
        let receiver = Arc::clone(self);
        sys::compute(size, move || messages.into_iter().for_each(|one| receiver.handle(one))).await;
    }

    fn awaits_registration(&self) -> bool {
        self.registered_sender.lock().is_some()
    }

    fn handle(&self, message: Message) {
        match message {
            Message::Request { id, method, params }
                if method == RegisterParams::METHOD && self.awaits_registration() =>
            {
                match parse_params::<RegisterParams>(&method, params.text(), &self.limits) {
                    Ok(RegisterParams { tools, .. }) => self.register(id, tools),
                    Err(error) => self.fail(failure_without_position(error.message)),
                }
            }
            Message::Request { id, method, .. } if self.owner.peer.backlog() < MOST_BACKLOG => {
                let message =
                    format!("A worker may send tools/register, once. It may not send {method}.");
                let error = ErrorKind::MethodNotFound.error(message);
                self.owner.peer.send(error_response(id.as_ref(), &error));
            }
            Message::Request { .. } => {}
            Message::Notification { method, .. }
                if method == RegisterParams::METHOD && self.awaits_registration() =>
            {
                self.fail(failure_without_position(REGISTERED_WITHOUT_ID.to_owned()))
            }
            Message::Notification { method, params } => {
                _ = self.handle_notification(&method, params.text())
            }
            Message::Invalid { id: Some(_), error } if self.awaits_registration() => {
                self.fail(failure_without_position(error.message))
            }
            Message::Invalid { error, .. } => {
                tracing::warn!("a worker wrote something to stdout that is no message. {error}");
            }
        }
    }

    /// `None` if the params are not valid.
    fn handle_notification(&self, method: &str, params: &str) -> Option<()> {
        // The secrets are copied, so that masking a large record does not hold up the reading of
        // stderr.
        let secrets = || self.process.stderr.secrets();
        match method {
            Progress::METHOD => self.owner.progress(self.read(params)?),
            LogRecord::METHOD => self.telemetry.log(self.read(params)?, &secrets()),
            SpanRecord::METHOD => self.telemetry.span(self.read(params)?, &secrets()),
            WorkerFailed::METHOD => {
                let failed = parse_params(method, params, &self.limits);
                self.fail(failed.unwrap_or_else(|error| failure_without_position(error.message)));
            }
            ForkHazard::METHOD => {
                self.reports.lock().fork_hazard = Some(self.read::<ForkHazard>(params)?.reason)
            }
            Damaged::METHOD => {
                self.reports.lock().damage = Some(self.read::<Damaged>(params)?.reason)
            }
            _ => {}
        }
        Some(())
    }

    fn register(&self, id: Option<RequestId>, tools: Vec<ToolDeclaration>) {
        let registration = OpenRegistration::new(&self.owner.peer, id);
        // A worker for pickled tools declares none, and has no source that would answer it.
        if tools.is_empty() {
            registration.answer(RegisterResult::default);
        }
        if let Some(registered_sender) = self.registered_sender.lock().take() {
            _ = registered_sender.send((tools, registration));
        }
    }

    fn fail(&self, failure: WorkerFailed) {
        self.reports.lock().failure.get_or_insert(failure);
        *self.registered_sender.lock() = None;
    }

    /// Parses the params of a notification. The log does not quote bad ones, as they may hold a
    /// secret.
    fn read<N: Notification + DeserializeOwned>(&self, params: &str) -> Option<N> {
        let parsed = parse_params(N::METHOD, params, &self.limits);
        let error = match parsed {
            Ok(params) => return Some(params),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::Limit { .. } => {
                tracing::warn!("a worker's {} was dropped. {error}", N::METHOD)
            }
            _ => tracing::info!("a worker's {} had wrong params", N::METHOD),
        }
        None
    }
}
