//! Sending jobs to a tool's owner at the other end of a connection. The host and workers share
//! this.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::errors::result_lost;
use crate::protocol::{
    Error, ErrorKind, ExecuteParams, Issue, Output, Progress, Request, RequestId, ValidateParams,
    ValidateResult,
};
use crate::rpc::{Peer, Pending, RemoteError, RequestError, size_of_call};
use crate::tools::{Job, JobKind, ProgressSink, invalid_arguments, tool_failed};

/// The error codes by which an owner says that a tool was cancelled, or refuses its arguments.
const CANCELLED: i64 = -32800;
const INVALID_ARGUMENTS: i64 = 1002;

/// Where each call's progress goes, by invocation id. An entry lives as long as its [`SentJob`].
type ProgressSinks = Arc<Mutex<HashMap<String, ProgressSink>>>;

pub struct OwnerConnection {
    pub peer: Arc<Peer>,
    progress_sinks: ProgressSinks,
}

impl OwnerConnection {
    pub fn new(peer: Arc<Peer>) -> Self {
        Self { peer, progress_sinks: Arc::default() }
    }

    /// Passes on a report of progress from one of the owner's tools.
    pub fn progress(&self, report: Progress) {
        let RequestId::String(token) = report.token else { return };
        let sink = self.progress_sinks.lock().get(&token).cloned();
        if let Some(sink) = sink {
            sink(report.value);
        }
    }

    pub fn send(&self, job: Job<'_>, pickle: Option<&str>) -> SentJob {
        let call = job.call;
        let mut progress_entry = None;
        if let Some(sink) = job.progress {
            self.progress_sinks.lock().insert(call.invocation_id.clone(), Arc::clone(sink));
            progress_entry = Some((Arc::clone(&self.progress_sinks), call.invocation_id.clone()));
        }
        let request = match job.kind {
            JobKind::Execute => PendingReply::Execute(self.execute(job, pickle)),
            JobKind::Validate => PendingReply::Validate(self.validate(job, pickle)),
        };
        SentJob { tool: call.tool.clone(), request, progress_entry }
    }

    fn execute(&self, job: Job<'_>, pickle: Option<&str>) -> Pending<Output> {
        let size = size_of_call(job.call, [job.settled, job.attachment]);
        let call = job.call.clone();
        let progress = job.progress.is_some();
        let settled = job.settled.cloned();
        let attachment = job.attachment.cloned();
        let traceparent = job.traceparent.map(String::from);
        let pickle = pickle.map(String::from);
        let idempotency_key = job.idempotency_key.map(String::from);
        self.peer.request_sized(ExecuteParams::METHOD, size, move |head| {
            head.with(&ExecuteParams {
                call: &call,
                settled: settled.as_ref(),
                idempotency_key: idempotency_key.as_deref(),
                progress,
                traceparent: traceparent.as_deref(),
                pickle: pickle.as_deref(),
                attachment: attachment.as_ref(),
            })
        })
    }

    fn validate(&self, job: Job<'_>, pickle: Option<&str>) -> Pending<ValidateResult> {
        let call = job.call.clone();
        let convert = job.convert;
        let pickle = pickle.map(String::from);
        self.peer.request_sized(ValidateParams::METHOD, size_of_call(job.call, []), move |head| {
            head.with(&ValidateParams { call: &call, convert, pickle: pickle.as_deref() })
        })
    }
}

/// A job that the tool's owner has been given.
pub struct SentJob {
    tool: String,
    request: PendingReply,
    progress_entry: Option<(ProgressSinks, String)>,
}

enum PendingReply {
    Execute(Pending<Output>),
    Validate(Pending<ValidateResult>),
}

pub enum OwnerReply {
    Outcome(Result<Output, Error>),
    /// The owner says that the tool has ended without an outcome.
    Cancelled,
    /// The owner can no longer answer.
    Closed,
}

impl SentJob {
    pub fn cancel(&mut self) {
        match &mut self.request {
            PendingReply::Execute(pending) => pending.cancel(),
            PendingReply::Validate(pending) => pending.cancel(),
        }
    }

    /// Safe to cancel and call again, until it has resolved.
    pub async fn reply(&mut self) -> OwnerReply {
        let tool = &self.tool;
        let answer = match &mut self.request {
            PendingReply::Execute(pending) => pending.await.map(Ok),
            PendingReply::Validate(pending) => {
                pending.await.map(|ValidateResult { issues, arguments }| {
                    if issues.is_empty() {
                        Ok(Output::of(arguments.unwrap_or_default()))
                    } else {
                        Err(invalid_arguments(tool, issues))
                    }
                })
            }
        };
        OwnerReply::Outcome(match answer {
            Ok(outcome) => outcome,
            Err(RequestError::Closed) => return OwnerReply::Closed,
            Err(RequestError::Remote(error)) if error.code == CANCELLED => {
                return OwnerReply::Cancelled;
            }
            Err(RequestError::Remote(error)) => Err(reported_error(tool, error)),
            Err(RequestError::Unreadable(error)) => Err(unreadable_answer(tool, &error)),
        })
    }
}

impl Drop for SentJob {
    fn drop(&mut self) {
        if let Some((progress_sinks, invocation_id)) = &self.progress_entry {
            progress_sinks.lock().remove(invocation_id);
        }
    }
}

/// The error that an owner has answered with. An owner can refuse arguments or fail, but cannot
/// pass its error off as any other kind.
fn reported_error(tool: &str, RemoteError { code, message, mut data }: RemoteError) -> Error {
    let mut field = |name| data.get_mut(name).map(Value::take);
    let text = |value: Value| value.as_str().map(str::to_owned);
    if code == INVALID_ARGUMENTS {
        let issues = field("issues").and_then(|issues| serde_json::from_value(issues).ok());
        return invalid_arguments(
            tool,
            issues.unwrap_or_else(|| vec![Issue { path: String::new(), message }]),
        );
    }
    let kind = field("type").and_then(text);
    tool_failed(
        tool,
        kind.as_deref().unwrap_or("Error"),
        &message,
        field("traceback").and_then(text),
    )
}

fn unreadable_answer(tool: &str, error: &Error) -> Error {
    match error.kind() {
        limit @ ErrorKind::Limit { .. } => result_lost(tool, limit, &error.message),
        _ => tool_failed(tool, "InvalidResult", &error.message, None),
    }
}
