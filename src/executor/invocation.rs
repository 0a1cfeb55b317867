//! One call on its way through the pipeline, and who is waiting for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::approver::Approver;
use crate::protocol::{ApprovalMode, Call, CallParams, Context, Error, ErrorKind, Json, RequestId};
use crate::store::Event;
use crate::tools::{ProgressSink, Secrets, Tool};

/// Where a call comes from.
#[derive(Clone)]
pub struct Origin {
    pub request_id: Option<RequestId>,
    /// Cancel this and await the call. Dropping the call would leave it without a recorded outcome.
    pub cancel: CancellationToken,
    pub approver: Arc<dyn Approver>,
    pub progress: Option<ProgressSink>,
}

pub(super) struct Invocation {
    pub id: String,
    pub call_id: String,
    pub context: Arc<Context>,
    pub origin: Origin,
    pub mode: ApprovalMode,
    pub timeout: Option<Duration>,
    pub parent: Option<String>,
    pub traceparent: Option<String>,
    pub attachment: Option<Json>,
    pub began: Instant,
    pub secrets: Secrets,
    /// The events that are not yet in the ledger.
    pub journal: Vec<Event>,
    /// Whether the ledger has heard of the call.
    pub recorded: bool,
    pub cached: bool,
    pub max_result_chars: Option<usize>,
}

impl Invocation {
    pub fn new(params: &mut CallParams, origin: Origin) -> Self {
        let id = uuid::Uuid::now_v7().to_string();
        let call_id = params.call_id.take().unwrap_or_else(|| id.clone());
        Self {
            mode: params.approval.unwrap_or_default(),
            timeout: params.timeout.map(|seconds| seconds.0).filter(|limit| !limit.is_zero()),
            parent: params.parent.take(),
            traceparent: params.traceparent.take(),
            attachment: params.attachment.take(),
            ..Self::with_ids(
                id,
                call_id,
                Arc::new(params.context.take().unwrap_or_default()),
                origin,
            )
        }
    }

    /// The invocation of a call that was stored, perhaps by another sidecar.
    pub fn continuing(call: &Call, origin: Origin) -> Self {
        Self::with_ids(
            call.invocation_id.clone(),
            call.call_id.clone(),
            Arc::clone(&call.context),
            origin,
        )
    }

    fn with_ids(id: String, call_id: String, context: Arc<Context>, origin: Origin) -> Self {
        Self {
            id,
            call_id,
            context,
            origin,
            mode: ApprovalMode::Defer,
            timeout: None,
            parent: None,
            traceparent: None,
            attachment: None,
            began: Instant::now(),
            secrets: Secrets::default(),
            journal: Vec::new(),
            recorded: false,
            cached: false,
            max_result_chars: None,
        }
    }

    /// Opens the call's story. Secrets in `arguments` must be masked already.
    pub fn received(&mut self, tool: &str, arguments: Json) {
        self.journal.push(Event::Received {
            tool: tool.to_owned(),
            call_id: self.call_id.clone(),
            arguments,
            context: Arc::clone(&self.context),
        });
    }

    pub fn call(&self, tool: &Tool, arguments: Json) -> Call {
        Call {
            tool: tool.name().to_owned(),
            tool_id: tool.id.clone(),
            arguments,
            invocation_id: self.id.clone(),
            call_id: self.call_id.clone(),
            request_id: self.origin.request_id.clone(),
            context: Arc::clone(&self.context),
        }
    }

    pub fn masked(&self, mut text: String) -> String {
        self.secrets.mask(&mut text);
        text
    }
}

pub(super) fn cancelled_unstarted(tool: &str) -> Error {
    ErrorKind::Cancelled { stopped: true }
        .error(format!("The call to '{tool}' was cancelled before it ran."))
}

pub(super) fn denied(tool: &str, reason: &str) -> Error {
    let sentence = reason.trim_end().trim_end_matches('.');
    ErrorKind::Denied { reason: reason.to_owned() }.error(format!(
        "The call to '{tool}' was denied: {sentence}. Do not repeat it; tell the user, or take another way."
    ))
}
