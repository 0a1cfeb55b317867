//! The one trait between the executor and the providers.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use super::secrets::Secrets;
use super::spec::ToolSpec;
use crate::protocol::{Call, Error, Json, Output, Sandbox};
use crate::sys;

/// Runs the calls of one tool.
pub trait Runner: Send + Sync {
    /// The kind of provider, for listings.
    fn provider(&self) -> &'static str;

    /// The sandbox that the tool runs in.
    fn sandbox(&self) -> Option<&Sandbox> {
        None
    }

    /// Whether the runner fills in the schema's defaults itself, even a default that the schema
    /// would refuse.
    fn takes_every_default(&self) -> bool {
        false
    }

    /// Resolves when a call would not have to load the tool. The error is why it cannot be loaded.
    fn load(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Does one job. Once `job.stop` is cancelled, this ends the tool and resolves within a bounded
    /// time.
    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending>;
}

/// One request to a runner: to run a call, or to validate it.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub kind: JobKind,
    /// With [`JobKind::Validate`]: return the arguments that the tool would get, or null if they are
    /// unchanged.
    pub convert: bool,
    pub tool: &'a Arc<ToolSpec>,
    pub call: &'a Call,
    /// The values that the guards saw, if the owner has converted the call.
    pub settled: Option<&'a Json>,
    /// Whether the call must run on the code of the tool's current definition, because it was
    /// approved for that or its result will be cached under it.
    pub relies_on_definition: bool,
    /// Set for a tool with `once`. For any other, the call's invocation id serves.
    pub idempotency_key: Option<&'a str>,
    /// The secrets to mask in whatever the provider passes on by itself, such as stderr.
    pub secrets: &'a Secrets,
    pub progress: Option<&'a ProgressSink>,
    pub traceparent: Option<&'a str>,
    pub attachment: Option<&'a Json>,
    pub mcp_meta: Option<&'a Map<String, Value>>,
    /// A provider adds the hosts that the tool's sandbox refuses.
    pub refused_hosts: &'a Mutex<Vec<String>>,
    pub stop: &'a CancellationToken,
    /// The clock of the call's timeout. A provider pauses it while it loads the tool.
    pub clock: &'a Clock,
}

impl Job<'_> {
    /// The call's arguments, with the schema's defaults filled in.
    pub async fn with_defaults(&self) -> Result<Json, Error> {
        let (spec, arguments) = (Arc::clone(self.tool), self.call.arguments.clone());
        let bytes = arguments.text().len();
        sys::compute(bytes, move || spec.with_defaults(&arguments)).await
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobKind {
    Execute,
    /// Only check the arguments. This is asked only of a tool that `validates`.
    Validate,
}

pub type ProgressSink = Arc<dyn Fn(Json) + Send + Sync>;

/// Resolves when a tool that could not be stopped has ended, with its outcome if it has one.
pub type LateOutcome = BoxFuture<'static, Option<Result<Output, Error>>>;

/// How a job ended.
pub enum Ending {
    Returned(Output),
    Failed(Error),
    /// The job was stopped before the tool got the call.
    NeverStarted,
    /// The job was stopped while it waited for its turn. The text says what it waited for, and
    /// which limit to raise.
    StillWaiting(String),
    /// The job was stopped, and the tool has ended.
    Stopped,
    /// Like `Stopped`, and the service that the tool is a method of has lost its state.
    StoppedWithService,
    /// The tool was told to stop, but may still be running.
    Abandoned(LateOutcome),
}

/// What the error of a call says when its service has ended with it.
pub const STATE_LOST: &str = "Its service is built again, and its state was lost.";

impl Ending {
    /// The ending of a tool that may still be running, and whose outcome will never be known.
    pub fn lost() -> Self {
        Self::Abandoned(Box::pin(std::future::ready(None)))
    }
}

impl From<Result<Output, Error>> for Ending {
    fn from(outcome: Result<Output, Error>) -> Self {
        outcome.map_or_else(Self::Failed, Self::Returned)
    }
}
