//! Running a tool that lives at the other end of a connection. The host and workers share this.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::protocol::{
    Error, ErrorKind, ExecuteParams, Issue, Output, Progress, Ran, Request, RequestId,
    ValidateParams, ValidateResult,
};
use crate::rpc::{Peer, Pending, RemoteError, RequestError, size_of_call};
use crate::tools::{Job, ProgressSink, Task, invalid_arguments, tool_failed};

/// By invocation id. An entry lives as long as its [`Sent`].
type Listeners = Arc<Mutex<HashMap<String, ProgressSink>>>;

pub struct Remote {
    pub peer: Arc<Peer>,
    listeners: Listeners,
}

impl Remote {
    pub fn new(peer: Arc<Peer>) -> Self {
        Self { peer, listeners: Arc::default() }
    }

    /// Passes on a report from one of its tools.
    pub fn progress(&self, report: Progress) {
        let RequestId::String(token) = report.token else { return };
        let sink = self.listeners.lock().get(&token).cloned();
        if let Some(sink) = sink {
            sink(report.value);
        }
    }

    pub fn send(&self, job: Job<'_>, pickle: Option<&str>) -> Sent {
        let call = job.call;
        let listener = job.progress.map(|sink| {
            self.listeners.lock().insert(call.invocation_id.clone(), Arc::clone(sink));
            (Arc::clone(&self.listeners), call.invocation_id.clone())
        });
        let request = match job.task {
            Task::Execute => Asked::Execute(self.execute(job, pickle)),
            Task::Validate => Asked::Validate(self.validate(job, pickle)),
        };
        Sent { tool: call.tool.clone(), request, listener }
    }

    fn execute(&self, job: Job<'_>, pickle: Option<&str>) -> Pending<Output> {
        let size = size_of_call(job.call, [job.settled, job.attachment]);
        let (call, progress) = (job.call.clone(), job.progress.is_some());
        let (settled, attachment) = (job.settled.cloned(), job.attachment.cloned());
        let (traceparent, pickle) = (job.traceparent.map(String::from), pickle.map(String::from));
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
        let (call, convert, pickle) = (job.call.clone(), job.convert, pickle.map(String::from));
        self.peer.request_sized(ValidateParams::METHOD, size_of_call(job.call, []), move |head| {
            head.with(&ValidateParams { call: &call, convert, pickle: pickle.as_deref() })
        })
    }
}

/// A job that the tool's owner has been given.
pub struct Sent {
    tool: String,
    request: Asked,
    listener: Option<(Listeners, String)>,
}

enum Asked {
    Execute(Pending<Output>),
    Validate(Pending<ValidateResult>),
}

pub enum Reply {
    Outcome(Result<Output, Error>),
    /// The owner says that the tool has ended without an outcome.
    Cancelled,
    /// The owner can no longer answer.
    Closed,
}

impl Sent {
    pub fn cancel(&mut self) {
        match &mut self.request {
            Asked::Execute(pending) => pending.cancel(),
            Asked::Validate(pending) => pending.cancel(),
        }
    }

    /// Safe to cancel and call again, until it has resolved.
    pub async fn reply(&mut self) -> Reply {
        let tool = &self.tool;
        let answer = match &mut self.request {
            Asked::Execute(pending) => pending.await.map(Ok),
            Asked::Validate(pending) => {
                pending.await.map(|ValidateResult { issues, arguments }| {
                    if issues.is_empty() {
                        Ok(Output::of(arguments.unwrap_or_default()))
                    } else {
                        Err(invalid_arguments(tool, issues))
                    }
                })
            }
        };
        Reply::Outcome(match answer {
            Ok(outcome) => outcome,
            Err(RequestError::Closed) => return Reply::Closed,
            Err(RequestError::Remote(error)) if error.code == -32800 => return Reply::Cancelled,
            Err(RequestError::Remote(error)) => Err(reported(tool, error)),
            Err(RequestError::Unreadable(error)) => Err(unreadable(tool, &error)),
        })
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        if let Some((listeners, invocation_id)) = &self.listener {
            listeners.lock().remove(invocation_id);
        }
    }
}

/// The error of a tool that gave up although nobody had told it to.
pub fn cancelled_itself(tool: &str) -> Error {
    tool_failed(tool, "Cancelled", "it was cancelled from within", None)
}

/// An owner can refuse arguments or fail. It cannot pass its error off as any other kind.
fn reported(tool: &str, RemoteError { code, message, mut data }: RemoteError) -> Error {
    let mut field = |name| data.get_mut(name).map(Value::take);
    let text = |value: Value| value.as_str().map(str::to_owned);
    if code == 1002 {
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

fn unreadable(tool: &str, error: &Error) -> Error {
    match error.kind() {
        limit @ ErrorKind::Limit { .. } => {
            let message =
                format!("Tool '{tool}' ran, but its result was lost. {error} Ask for less.");
            limit.clone().error(message).ran(Ran::Yes)
        }
        _ => tool_failed(tool, "InvalidResult", &error.message, None),
    }
}
