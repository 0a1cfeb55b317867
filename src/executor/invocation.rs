//! One call on its way through the pipeline: what it was made with, and the little that its stages
//! add.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::approver::{Approver, NoApprover};
use super::errors::{cancelled_unstarted, mask_and_truncate};
use crate::protocol::{ApprovalMode, Call, CallParams, Context, Error, Json, RequestId};
use crate::sys;
use crate::tools::{ProgressSink, Secrets, Tool, ToolSpec};

/// Where a call comes from.
#[derive(Clone)]
pub struct Origin {
    pub request_id: Option<RequestId>,
    /// To stop the call, cancel this token and await the call. Dropping its future would leave it
    /// without a recorded outcome.
    pub cancel: CancellationToken,
    pub approver: Arc<dyn Approver>,
    pub progress: Option<ProgressSink>,
    /// The `_meta` of an MCP client's request, which is passed on only to an MCP server.
    pub mcp_meta: Option<Arc<Map<String, Value>>>,
}

impl Origin {
    /// An origin without a caller to ask or to tell, as for an answer to another process's request.
    pub fn without_caller() -> Self {
        let (cancel, approver) = (CancellationToken::new(), Arc::new(NoApprover));
        Self { request_id: None, cancel, approver, progress: None, mcp_meta: None }
    }
}

pub struct Invocation {
    pub id: String,
    pub call_id: String,
    pub tool: Arc<Tool>,
    pub context: Arc<Context>,
    pub origin: Origin,
    pub mode: ApprovalMode,
    pub timeout: Option<Duration>,
    pub parent: Option<String>,
    pub traceparent: Option<String>,
    pub attachment: Option<Json>,
    pub call_key: Option<String>,
    /// For a resumed call: the session id of the sidecar that deferred it.
    pub deferred_by: Option<String>,
    /// The hosts that the tool's sandbox has refused, and that are not yet in the ledger.
    pub refused_hosts: Mutex<Vec<String>>,
    idempotency_key: Mutex<Option<String>>,
    secrets: Mutex<Arc<Secrets>>,
    settling_time: Mutex<Duration>,
    /// The tool's new rules, if the configuration was reloaded while the call waited for approval.
    reloaded_spec: Mutex<Option<Arc<ToolSpec>>>,
}

impl Invocation {
    pub fn new(id: &str, tool: Arc<Tool>, params: CallParams, origin: Origin) -> Self {
        Self {
            id: id.to_owned(),
            call_id: params.call_id.unwrap_or_else(|| id.to_owned()),
            secrets: Mutex::new(Arc::clone(tool.spec.own_secrets())),
            settling_time: Mutex::default(),
            reloaded_spec: Mutex::default(),
            tool,
            context: Arc::new(params.context.unwrap_or_default()),
            origin,
            mode: params.approval.unwrap_or_default(),
            timeout: params.timeout.map(|seconds| seconds.0).filter(|limit| !limit.is_zero()),
            parent: params.parent,
            traceparent: params.traceparent,
            attachment: params.attachment,
            call_key: params.call_key,
            deferred_by: None,
            refused_hosts: Mutex::default(),
            idempotency_key: Mutex::default(),
        }
    }

    pub fn name(&self) -> &str {
        self.tool.name()
    }

    pub fn call(&self, arguments: Json) -> Call {
        Call {
            tool: self.name().to_owned(),
            tool_id: self.tool.id.clone(),
            arguments,
            invocation_id: self.id.clone(),
            call_id: self.call_id.clone(),
            request_id: self.origin.request_id.clone(),
            context: Arc::clone(&self.context),
        }
    }

    /// The spec whose rules apply to the call and to an edit of it. After a reload, that is the new
    /// tool's.
    pub fn ruling_spec(&self) -> Arc<ToolSpec> {
        Arc::clone(self.reloaded_spec.lock().as_ref().unwrap_or(&self.tool.spec))
    }

    pub fn take_rules_of(&self, reloaded: &Tool) {
        *self.reloaded_spec.lock() = Some(Arc::clone(&reloaded.spec));
    }

    /// The shorter of the tool's timeout and the call's own.
    pub fn time_limit(&self) -> Option<Duration> {
        self.tool.timeout().into_iter().chain(self.timeout).min()
    }

    /// Whether the whole result must be stored, because the call may be asked for again.
    pub fn keeps_result(&self) -> bool {
        self.tool.once().is_some() || self.call_key.is_some() || self.deferred_by.is_some()
    }

    pub fn idempotency_key(&self) -> Option<String> {
        self.idempotency_key.lock().clone()
    }

    pub fn set_idempotency_key(&self, key: String) {
        *self.idempotency_key.lock() = Some(key);
    }

    pub fn check_not_cancelled(&self) -> Result<(), Error> {
        if self.origin.cancel.is_cancelled() {
            return Err(cancelled_unstarted(self.name()));
        }
        Ok(())
    }

    /// Does `work` with the tool's spec and `arguments`, on another thread if they are large.
    pub async fn with_spec<T: Send + 'static>(
        &self,
        arguments: &Json,
        work: impl FnOnce(&ToolSpec, &Json) -> T + Send + 'static,
    ) -> T {
        let (spec, arguments) = (Arc::clone(&self.tool.spec), arguments.clone());
        sys::compute(arguments.text().len(), move || work(&spec, &arguments)).await
    }

    /// How long the call has waited for its owner to convert or validate it.
    pub fn settling_time(&self) -> Duration {
        *self.settling_time.lock()
    }

    pub fn add_settling_time(&self, time: Duration) {
        *self.settling_time.lock() += time;
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        Arc::clone(&self.secrets.lock())
    }

    /// Has the `found` secrets masked from now on.
    pub fn add_secrets(&self, found: &Secrets) {
        if !found.is_empty() {
            Arc::make_mut(&mut self.secrets.lock()).extend(found);
        }
    }

    /// Has the secrets in these arguments masked from now on.
    pub async fn add_secrets_in(&self, arguments: &Json) -> Result<(), Error> {
        if self.tool.spec.takes_secrets() {
            self.add_secrets(&self.with_spec(arguments, ToolSpec::secrets_in).await?);
        }
        Ok(())
    }

    /// The arguments as the ledger and an approver may see them.
    pub async fn mask_arguments(&self, arguments: &Json) -> Json {
        let secrets = self.secrets();
        if secrets.is_empty() && !self.tool.spec.takes_secrets() {
            return arguments.clone();
        }
        self.with_spec(arguments, move |spec, arguments| spec.mask(arguments, &secrets)).await
    }

    /// Refuses arguments that would be masked in part although they are not secret, and so hidden
    /// from an approver.
    pub async fn refuse_hidden_arguments(&self, seen: &Json) -> Result<(), Error> {
        let secrets = self.secrets();
        self.with_spec(seen, move |spec, seen| spec.refuse_hidden(seen, &secrets)).await
    }

    pub fn mask_text(&self, mut text: String) -> String {
        self.secrets().mask(&mut text);
        text
    }

    pub fn mask_error(&self, error: Error) -> Error {
        mask_and_truncate(&self.secrets(), error)
    }
}

/// A result with its secrets masked, or `None` if it holds none.
pub async fn mask_value(secrets: Arc<Secrets>, value: &Json) -> Option<Json> {
    if secrets.is_empty() {
        return None;
    }
    let value = value.clone();
    sys::compute(value.text().len(), move || secrets.masked(&value)).await
}
