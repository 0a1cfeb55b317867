//! The work of one request. It runs in a task of its own, because in the 2026-07-28 revision it
//! outlives the request that began it: the answer to a question comes with a second request.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{ErrorData, ProgressToken};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::question::OpenQuestion;
use super::request::{self, McpRequest};
use super::session::McpSession;
use super::transport::wire_id;
use crate::executor::{Approver, Origin, Question, Reply};
use crate::protocol::{ApprovalResolved, CallParams, CallResult, Error, ErrorKind, Json};
use crate::providers::{ForwardedRequest, McpServer};
use crate::rpc::{Peer, mcp};
use crate::server::backlog;
use crate::server::progress::ProgressReport;
use crate::sys;
use crate::tools::ProgressSink;

/// How often an edit may be refused. A client that answers automatically must not be asked for
/// ever.
const MOST_REFUSALS: u32 = 3;

/// How often a call that waits for approval reports progress. Clients give up on a silent call,
/// many after a minute.
const REMINDER_PAUSE: Duration = Duration::from_secs(15);
/// How much each reminder adds to the progress. MCP wants progress to grow, and the tool's own
/// reports must still be larger.
const REMINDER_STEP: f64 = 1e-9;

pub enum WorkEvent {
    Asked(OpenQuestion),
    Finished(WorkOutcome),
}

pub enum WorkOutcome {
    Call(Box<Result<CallResult, Error>>),
    /// The text of a server's result.
    Forwarded(Result<String, ErrorData>),
}

/// The running work of a request. Dropping this cancels the work.
pub struct RequestWork {
    events: mpsc::UnboundedReceiver<WorkEvent>,
    reporter: Arc<Reporter>,
    _cancel: DropGuard,
}

/// Passes the work's progress to the client, and its questions to the request that waits for it.
struct Reporter {
    peer: Arc<Peer>,
    /// This channel carries at most [`MOST_REFUSALS`] questions and an outcome.
    events: mpsc::UnboundedSender<WorkEvent>,
    /// The token of the request that waits for the work now, and the last progress sent under it.
    progress: Mutex<Option<(ProgressToken, f64)>>,
    /// The command that approves the call, while it waits for that.
    approving_command: Mutex<Option<String>>,
    reminders: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl RequestWork {
    pub fn call(session: &Arc<McpSession>, params: CallParams, request: &McpRequest) -> Self {
        let (work, cancel) = Self::new(session, request);
        let meta = request::passed_meta(request);
        let origin = Origin {
            request_id: Some(wire_id(&request.id)),
            cancel,
            approver: work.reporter.clone(),
            progress: work.progress_sink(request),
            mcp_meta: (!meta.is_empty()).then(|| Arc::new(meta)),
        };
        let executor = Arc::clone(&session.sidecar.executor);
        work.spawn(session, async move {
            WorkOutcome::Call(Box::new(executor.call(params, origin).await))
        })
    }

    /// Sends the request to each of the servers in turn, until one has a result.
    pub fn forwarding(
        session: &Arc<McpSession>,
        servers: Vec<McpServer>,
        method: &'static str,
        params: Value,
        request: &McpRequest,
    ) -> Self {
        let (work, cancel) = Self::new(session, request);
        let meta = request::passed_meta(request);
        let progress = work.progress_sink(request);
        let forwarded = ForwardedRequest { method, params, meta, progress, cancel };
        work.spawn(session, async move {
            let mut refusal = None;
            for server in servers.iter().take_while(|_| !forwarded.cancel.is_cancelled()) {
                match server.forward(&forwarded).await {
                    Ok(result) => return WorkOutcome::Forwarded(Ok(result)),
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
            WorkOutcome::Forwarded(Err(refusal.unwrap_or_else(mcp::cancelled)))
        })
    }

    fn new(session: &Arc<McpSession>, request: &McpRequest) -> (Self, CancellationToken) {
        let cancel = request::new_cancel_token(request);
        if request.ct.is_cancelled() {
            cancel.cancel();
        }
        let (sender, events) = mpsc::unbounded_channel();
        let reporter = Arc::new(Reporter {
            peer: Arc::clone(&session.peer),
            events: sender,
            progress: Mutex::default(),
            approving_command: Mutex::default(),
            reminders: Mutex::default(),
        });
        (Self { events, reporter, _cancel: cancel.clone().drop_guard() }, cancel)
    }

    fn spawn(
        self,
        session: &McpSession,
        work: impl Future<Output = WorkOutcome> + Send + 'static,
    ) -> Self {
        let events = self.reporter.events.clone();
        session.requests.spawn(async move { _ = events.send(WorkEvent::Finished(work.await)) });
        self
    }

    fn progress_sink(&self, request: &McpRequest) -> Option<ProgressSink> {
        request.meta.get_progress_token()?;
        let reporter = Arc::clone(&self.reporter);
        Some(Arc::new(move |value| reporter.report(&value)))
    }

    /// Sends later progress under this token, or nowhere.
    pub fn report_under(&self, token: Option<ProgressToken>) {
        *self.reporter.progress.lock() = token.map(|token| (token, f64::MIN));
    }

    /// For a client that cannot be asked: says through progress, now and then, what the call waits
    /// for.
    pub fn say_where_to_answer(&self) {
        let reporter = Arc::clone(&self.reporter);
        let Some(command) = reporter.approving_command.lock().clone() else { return };
        let message = format!("This call waits for approval. To give it, run: {command}");
        let remind = async move {
            for count in 0..u32::MAX {
                reporter.report(&Json::of(
                    &json!({"progress": f64::from(count) * REMINDER_STEP, "message": message}),
                ));
                sleep(REMINDER_PAUSE).await;
            }
        };
        *self.reporter.reminders.lock() = Some(AbortOnDropHandle::new(sys::spawn_task(remind)));
    }

    pub async fn next(&mut self) -> WorkEvent {
        let lost = || Err(ErrorKind::InternalError.error("The call was lost."));
        self.events
            .recv()
            .await
            .unwrap_or_else(|| WorkEvent::Finished(WorkOutcome::Call(Box::new(lost()))))
    }
}

impl Drop for RequestWork {
    fn drop(&mut self) {
        self.report_under(None);
        self.reporter.reminders.lock().take();
    }
}

impl Reporter {
    /// Sends a tool's report as progress. A tool reports any JSON, and MCP wants a number that
    /// grows, so reports without a number are counted.
    fn report(&self, value: &Json) {
        if !backlog::has_room_for_reports(&self.peer) {
            return;
        }
        let report = ProgressReport::read(value);
        let mut listening = self.progress.lock();
        let Some((token, last)) = listening.as_mut() else { return };
        let (progress, message) = match report.progress {
            Some(given) if given <= *last => return,
            Some(given) => (given, report.message),
            None => (last.max(0.0) + 1.0, report.message.or_else(|| Some(value.text().to_owned()))),
        };
        *last = progress;
        let mut params = json!({"progressToken": token, "progress": progress});
        drop(listening);
        if let Some(total) = report.total {
            params["total"] = total.into();
        }
        if let Some(message) = message {
            params["message"] = message.into();
        }
        self.peer.notify_method("notifications/progress", &params);
    }
}

impl Approver for Reporter {
    fn answerable_by(&self, command: &str) {
        *self.approving_command.lock() = Some(command.to_owned());
    }

    fn resolved(&self, _: &ApprovalResolved) {
        self.approving_command.lock().take();
        self.reminders.lock().take();
    }

    fn ask<'a>(&'a self, question: Question<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            if question.refusals >= MOST_REFUSALS {
                return Reply::Dismissed;
            }
            let (sender, reply) = oneshot::channel();
            _ = self.events.send(WorkEvent::Asked(OpenQuestion::new(&question, sender)));
            match reply.await {
                Ok(reply) => reply,
                Err(_) => std::future::pending().await,
            }
        })
    }
}
