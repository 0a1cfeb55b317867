//! One call under way. It runs in a task of its own, because in the 2026-07-28 revision it outlives
//! the request that began it: the answer to its approval comes with a second request.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::ProgressToken;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::question::OpenQuestion;
use super::session::Session;
use crate::executor::{Approver, Origin, Question, Reply};
use crate::protocol::{CallParams, CallResult, Error, ErrorKind, Json, RequestId};
use crate::rpc::Peer;
use crate::server::backlog;
use crate::server::report::Report;
use crate::tools::ProgressSink;

/// A client that answers by itself must not be asked for ever.
const MOST_REFUSALS: u32 = 3;

pub enum Event {
    Asked(OpenQuestion),
    Finished(Result<CallResult, Error>),
}

/// Dropping it cancels the call.
pub struct RunningCall {
    events: mpsc::UnboundedReceiver<Event>,
    reporter: Arc<Reporter>,
    _cancel: DropGuard,
}

struct Reporter {
    peer: Arc<Peer>,
    /// It carries at most [`MOST_REFUSALS`] questions and an outcome.
    events: mpsc::UnboundedSender<Event>,
    /// The token of the request that waits for the call now, and the last progress sent under it.
    progress: Mutex<Option<(ProgressToken, f64)>>,
}

impl RunningCall {
    pub fn start(
        session: &Arc<Session>,
        params: CallParams,
        id: RequestId,
        cancel: CancellationToken,
        reports: bool,
    ) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let reporter = Arc::new(Reporter {
            peer: Arc::clone(&session.peer),
            events: sender,
            progress: Mutex::default(),
        });
        let progress = reports
            .then(|| Arc::clone(&reporter))
            .map(|reporter| -> ProgressSink { Arc::new(move |value| reporter.report(&value)) });
        let origin = Origin {
            request_id: Some(id),
            cancel: cancel.clone(),
            approver: reporter.clone(),
            progress,
        };
        session.requests.spawn({
            let (executor, events) =
                (Arc::clone(&session.sidecar.executor), reporter.events.clone());
            async move { _ = events.send(Event::Finished(executor.call(params, origin).await)) }
        });
        Self { events, reporter, _cancel: cancel.drop_guard() }
    }

    pub fn report_under(&self, token: Option<ProgressToken>) {
        *self.reporter.progress.lock() = token.map(|token| (token, f64::MIN));
    }

    pub async fn next(&mut self) -> Event {
        let lost = || Event::Finished(Err(ErrorKind::InternalError.error("The call was lost.")));
        self.events.recv().await.unwrap_or_else(lost)
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        self.report_under(None);
    }
}

impl Reporter {
    /// A tool reports any JSON, and MCP wants a number that grows. What has none is counted.
    fn report(&self, value: &Json) {
        if !backlog::has_room_for_reports(&self.peer) {
            return;
        }
        let report = Report::read(value);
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
    fn ask<'a>(&'a self, question: Question<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            if question.refusals >= MOST_REFUSALS {
                return Reply::Dismissed;
            }
            let (sender, reply) = oneshot::channel();
            _ = self.events.send(Event::Asked(OpenQuestion::new(&question, sender)));
            match reply.await {
                Ok(reply) => reply,
                Err(_) => std::future::pending().await,
            }
        })
    }
}
