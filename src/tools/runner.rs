//! The one trait between the executor and the providers.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::{Clock, Secrets, Tool};
use crate::protocol::{Call, Error, ErrorKind, Issue, Json, Output, Ran, Sandbox};
use crate::sys;

/// Runs the calls of one tool.
pub trait Runner: Send + Sync {
    /// The kind of provider, for listings.
    fn provider(&self) -> &'static str;

    /// The sandbox that it runs the tool in.
    fn sandbox(&self) -> Option<&Sandbox> {
        None
    }

    /// Whether it fills in the schema's defaults itself, even one that the schema would refuse.
    fn takes_every_default(&self) -> bool {
        false
    }

    /// Resolves when a call would not have to load the tool. The error is why it cannot be loaded.
    fn load(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Once `job.stop` is cancelled, this ends the tool and resolves within a bounded time.
    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending>;
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub task: Task,
    /// With [`Task::Validate`]: return the arguments that the tool would get, or null for these.
    pub convert: bool,
    pub tool: &'a Tool,
    pub call: &'a Call,
    /// What the guards saw of a call that its owner has converted.
    pub settled: Option<&'a Json>,
    /// The call was approved, or its result will be cached, for the tool's definition as it is.
    pub relies_on_definition: bool,
    /// Set for a tool with `once`. For any other, the call's invocation id serves.
    pub idempotency_key: Option<&'a str>,
    /// To be kept out of whatever the provider passes on by itself, such as stderr.
    pub secrets: &'a Secrets,
    pub progress: Option<&'a ProgressSink>,
    pub traceparent: Option<&'a str>,
    pub attachment: Option<&'a Json>,
    pub mcp_meta: Option<&'a Map<String, Value>>,
    /// A provider adds the hosts that the tool's sandbox refuses.
    pub refused_hosts: &'a Mutex<Vec<String>>,
    pub stop: &'a CancellationToken,
    /// What the timeout is measured by. A provider pauses it while it loads the tool.
    pub clock: &'a Clock,
}

impl Job<'_> {
    /// The call's arguments, with the schema's defaults filled in.
    pub async fn with_defaults(&self) -> Result<Json, Error> {
        let (guard, arguments) = (Arc::clone(&self.tool.guard), self.call.arguments.clone());
        let bytes = arguments.text().len();
        sys::compute(bytes, move || guard.with_defaults(&arguments)).await
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Execute,
    /// Only check the arguments. Asked of a tool that `validates`.
    Validate,
}

pub type ProgressSink = Arc<dyn Fn(Json) + Send + Sync>;

pub enum Ending {
    Returned(Output),
    Failed(Error),
    /// It was stopped before the tool had the call.
    NeverStarted,
    /// It was stopped while it waited for its turn. The text says for what, and what to raise.
    StillWaiting(String),
    /// It was stopped, and the tool has ended.
    Stopped,
    /// As `Stopped`, and the service whose method it is has lost its state.
    StoppedWithService,
    /// It was told to stop, but may still run. The future resolves when it has ended, with its
    /// late outcome if there is one.
    Abandoned(BoxFuture<'static, Option<Result<Output, Error>>>),
}

/// What the error of a call says when its service has ended with it.
pub const STATE_LOST: &str = "Its service is built again, and its state was lost.";

impl Ending {
    /// The tool may still run, and nothing more will be heard of it.
    pub fn lost() -> Self {
        Self::Abandoned(Box::pin(std::future::ready(None)))
    }
}

impl From<Result<Output, Error>> for Ending {
    fn from(outcome: Result<Output, Error>) -> Self {
        outcome.map_or_else(Self::Failed, Self::Returned)
    }
}

/// The error of a tool that ran and failed. `kind` names the failure, as an exception's class does.
pub fn tool_failed(tool: &str, kind: &str, message: &str, traceback: Option<String>) -> Error {
    let cause = if message.is_empty() { kind.to_owned() } else { format!("{kind}: {message}") };
    ErrorKind::ToolFailed { r#type: kind.to_owned(), traceback }
        .error(format!("Tool '{tool}' failed: {cause}"))
        .ran(Ran::Yes)
}

/// The error of one top-level argument. `problem` ends a sentence that begins with its name.
pub fn invalid_argument(tool: &str, name: &str, problem: &str) -> Error {
    let path = format!("/{}", crate::json::pointer_step(name));
    invalid_arguments(tool, vec![Issue { path, message: format!("'{name}' {problem}.") }])
}

/// The error of arguments that a tool cannot take.
pub fn invalid_arguments(tool: &str, issues: Vec<Issue>) -> Error {
    let lines: String = issues
        .iter()
        .map(|issue| match issue.path.strip_prefix('/') {
            // Most messages name their argument themselves.
            Some(path)
                if !issue
                    .message
                    .contains(&format!("'{}", path.split('/').next().unwrap_or(path))) =>
            {
                format!("\n- {path}: {}", issue.message)
            }
            _ => format!("\n- {}", issue.message),
        })
        .collect();
    ErrorKind::InvalidArguments { issues }
        .error(format!("Tool '{tool}' did not run. Fix its arguments and call it again:{lines}"))
}
