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
use tokio::time::{sleep, timeout};

use super::python::{Damaged, Hazard};
use super::recipe::{Launcher, without_place};
use super::registration::OpenRegistration;
use crate::config::Limits;
use crate::protocol::{
    ErrorKind, LogRecord, Notification, Progress, RegisterParams, RegisterResult, Request,
    RequestId, SpanRecord, ToolDeclaration, WorkerFailed,
};
use crate::providers::process::{DRAIN_WAIT, Process};
use crate::providers::remote::Remote;
use crate::providers::telemetry::Telemetry;
use crate::rpc::{Incoming, Message, Peer, error_response, parse_params};
use crate::sys;
use crate::tools::Secrets;

/// A worker that asks for more than it reads is not answered.
const MOST_BACKLOG: usize = 1 << 20;
const REGISTERED_WITHOUT_ID: &str =
    r#"its tools/register has no id. It is a request, so give it one, such as "id": 0."#;

/// Dropping it stops the process.
pub struct Connection {
    pub process: Arc<Process>,
    pub remote: Arc<Remote>,
    pub reports: Arc<Mutex<Reports>>,
}

/// What a process has said about itself.
#[derive(Default)]
pub struct Reports {
    /// Why it could not load.
    pub failure: Option<WorkerFailed>,
    /// Why it is not safe to fork.
    pub hazard: Option<String>,
    /// Why it must not be given another call.
    pub damage: Option<String>,
}

/// The tools that a process registers, and its request.
pub type Greeting = (Vec<ToolDeclaration>, OpenRegistration);

impl Connection {
    pub fn open(
        (process, stdin, stdout): (
            Process,
            impl AsyncWrite + Send + Unpin + 'static,
            impl AsyncRead + Send + Unpin + 'static,
        ),
        launcher: &Launcher,
    ) -> (Self, oneshot::Receiver<Greeting>) {
        let (process, remote) = (Arc::new(process), Arc::new(Remote::new(Peer::new(stdin))));
        let ((greet, greeting), reports) = (oneshot::channel(), Arc::default());
        let limits = launcher.supervisor.limits;
        let inbox = Arc::new(Inbox {
            process: Arc::clone(&process),
            remote: Arc::clone(&remote),
            reports: Arc::clone(&reports),
            telemetry: Arc::clone(&launcher.telemetry),
            greet: Mutex::new(Some(greet)),
            limits,
        });
        tokio::spawn(async move {
            let (peer, process) = (Arc::clone(&inbox.remote.peer), Arc::clone(&inbox.process));
            // A process that has left the group may hold the pipe open for ever.
            let outlived = async {
                process.exited().await;
                sleep(DRAIN_WAIT).await;
            };
            // The input is ended, and not the reading, as a large result may still be in the works.
            let input = ReadUntil { input: stdout, end: Box::pin(outlived.fuse()) };
            peer.read(input, limits, |incoming| inbox.receive(incoming)).await;
            peer.close_output();
            // A worker that has closed its pipe and lives on is of no use.
            if timeout(DRAIN_WAIT, process.exited()).await.is_err() {
                process.begin_stop();
            }
        });
        (Self { process, remote, reports }, greeting)
    }

    pub fn is_open(&self) -> bool {
        !self.process.was_stopped() && self.remote.peer.is_open()
    }
}

impl Drop for Connection {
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

/// What a worker may send. It cannot reach the host's methods, so a tool cannot approve a call.
struct Inbox {
    process: Arc<Process>,
    remote: Arc<Remote>,
    reports: Arc<Mutex<Reports>>,
    telemetry: Arc<Telemetry>,
    greet: Mutex<Option<oneshot::Sender<Greeting>>>,
    limits: Limits,
}

impl Inbox {
    async fn receive(self: &Arc<Self>, incoming: Incoming) {
        let messages = match incoming {
            Incoming::One(message) => vec![message],
            Incoming::Batch(messages) => messages,
        };
        let (size, inbox) = (messages.iter().map(Message::size).sum(), Arc::clone(self));
        sys::compute(size, move || messages.into_iter().for_each(|one| inbox.handle(one))).await;
    }

    fn handle(&self, message: Message) {
        match message {
            Message::Request { id, method, params }
                if method == RegisterParams::METHOD && self.greet.lock().is_some() =>
            {
                match parse_params::<RegisterParams>(&method, params.text(), &self.limits) {
                    Ok(RegisterParams { tools, .. }) => self.register(id, tools),
                    Err(error) => self.fail(without_place(error.message)),
                }
            }
            Message::Request { id, method, .. } if self.remote.peer.backlog() < MOST_BACKLOG => {
                let message =
                    format!("A worker may send tools/register, once. It may not send {method}.");
                let error = ErrorKind::MethodNotFound.error(message);
                self.remote.peer.send(error_response(id.as_ref(), &error));
            }
            Message::Request { .. } => {}
            Message::Notification { method, .. }
                if method == RegisterParams::METHOD && self.greet.lock().is_some() =>
            {
                self.fail(without_place(REGISTERED_WITHOUT_ID.to_owned()))
            }
            Message::Notification { method, params } => {
                _ = self.notification(&method, params.text())
            }
            Message::Invalid { id: Some(_), error } if self.greet.lock().is_some() => {
                self.fail(without_place(error.message))
            }
            Message::Invalid { error, .. } => {
                tracing::warn!("a worker wrote something to stdout that is no message. {error}");
            }
        }
    }

    fn notification(&self, method: &str, params: &str) -> Option<()> {
        // A copy, so that masking a large record does not hold up the reading of stderr.
        let secrets = || self.process.stderr.with_secrets(Secrets::clone);
        match method {
            Progress::METHOD => self.remote.progress(self.read(params)?),
            LogRecord::METHOD => self.telemetry.log(self.read(params)?, &secrets()),
            SpanRecord::METHOD => self.telemetry.span(self.read(params)?, &secrets()),
            WorkerFailed::METHOD => {
                let failed = parse_params(method, params, &self.limits);
                self.fail(failed.unwrap_or_else(|error| without_place(error.message)));
            }
            Hazard::METHOD => {
                self.reports.lock().hazard = Some(self.read::<Hazard>(params)?.reason)
            }
            Damaged::METHOD => {
                self.reports.lock().damage = Some(self.read::<Damaged>(params)?.reason)
            }
            _ => {}
        }
        Some(())
    }

    fn register(&self, id: Option<RequestId>, tools: Vec<ToolDeclaration>) {
        let registration = OpenRegistration::new(&self.remote.peer, id);
        // A worker for pickled tools declares none, and has no source that would answer it.
        if tools.is_empty() {
            registration.answer(RegisterResult::default);
        }
        if let Some(greet) = self.greet.lock().take() {
            _ = greet.send((tools, registration));
        }
    }

    fn fail(&self, failure: WorkerFailed) {
        self.reports.lock().failure.get_or_insert(failure);
        *self.greet.lock() = None;
    }

    /// The params of a notification. The log does not quote bad ones, as they may hold a secret.
    fn read<N: Notification + DeserializeOwned>(&self, params: &str) -> Option<N> {
        let parsed = parse_params(N::METHOD, params, &self.limits);
        parsed
            .inspect_err(|error| match error.kind() {
                ErrorKind::Limit { .. } => {
                    tracing::warn!("a worker's {} was dropped. {error}", N::METHOD)
                }
                _ => tracing::info!("a worker's {} had wrong params", N::METHOD),
            })
            .ok()
    }
}
