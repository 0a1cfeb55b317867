//! The pipeline that every call goes through, one file a stage. It knows no JSON-RPC and no
//! provider.
//!
//! A call changes type from stage to stage: [`validate::Checked`], [`settle::Settled`],
//! [`judge::Passed`], and then [`approval::Cleared`]. Only the last can be run, and only the
//! approval stage makes one. A stage that ends the call returns an [`EarlyEnd`].

mod approval;
mod approver;
mod backoff;
mod cache;
mod call_key;
mod compare;
mod completion;
mod conversations;
mod early_end;
mod entry;
mod errors;
mod hooks;
mod interruption;
mod invocation;
mod job;
mod judge;
mod once;
mod past_call;
mod quotas;
mod reevaluation;
mod replay;
mod result_text;
mod resume;
mod ruling;
mod run;
mod settle;
mod shortfall;
mod spending;
#[cfg(test)]
mod tests;
mod validate;

use std::sync::{self, Arc};

use tokio_util::sync::CancellationToken;

use self::approval::Approvals;
pub use self::approval::RequestDetails;
pub use self::approver::{Approver, Question, Reply};
use self::cache::Cache;
use self::call_key::CallKey;
use self::completion::Completion;
use self::conversations::Conversations;
use self::early_end::EarlyEnd;
use self::entry::Entry;
use self::errors::{cancelled_unstarted, mask_and_truncate};
use self::hooks::RegisteredHooks;
pub use self::hooks::{HookFailure, Hooks};
use self::invocation::Invocation;
pub use self::invocation::Origin;
use self::once::Once;
use self::quotas::Quotas;
pub use self::reevaluation::{Reevaluation, Rulings, SkipReason};
pub use self::replay::Recording;
use self::replay::Replay;
#[cfg(any(test, fuzzing))]
pub use self::replay::fuzzing;
use self::resume::Resume;
use self::run::RunStage;
use crate::diagnostic::Report;
use crate::notifications::Notifier;
use crate::protocol::{
    ApprovalListParams, ApprovalListResult, CallParams, CallResult, Error, ErrorKind,
    HooksRegisterParams, Json, ListParams, ListResult, Output, RespondParams, ResumeParams,
    WatchParams,
};
use crate::store::{Approval, Decided, Store};
use crate::tools::{Registry, Secrets, Tool};

pub struct Executor {
    registry: Arc<Registry>,
    store: Store,
    host_leaving: CancellationToken,
    hooks: Arc<RegisteredHooks>,
    quotas: Arc<Quotas>,
    once: Once,
    approvals: Approvals,
    completion: Completion,
    conversations: Conversations,
    /// If there is a recording, calls are answered from it, and no tool runs.
    recording: Option<Recording>,
    first_use: sync::Once,
}

impl Executor {
    pub fn new(registry: Arc<Registry>, store: Store) -> Self {
        let config = registry.config();
        store.apply_retention_if_due();
        let host_leaving = CancellationToken::new();
        let hooks = Arc::new(RegisteredHooks::new(Arc::clone(&registry)));
        let quotas = Arc::new(Quotas::new(store.clone(), config.limits.call_depth));
        let most_abandoned = config.limits.calls_in_flight;
        let run_stage =
            RunStage::new(store.clone(), Arc::clone(&quotas), Arc::clone(&hooks), most_abandoned);
        let once = Once::new(store.clone(), host_leaving.clone());
        let cache = Cache::new(store.clone());
        Self {
            approvals: Approvals::new(&registry, &store, &hooks, &quotas, &host_leaving),
            completion: Completion::new(once.clone(), cache, run_stage, Arc::clone(&hooks)),
            once,
            conversations: Conversations::new(
                store.clone(),
                config.limits.conversation_bytes,
                host_leaving.clone(),
            ),
            registry,
            store,
            host_leaving,
            hooks,
            quotas,
            recording: None,
            first_use: sync::Once::new(),
        }
    }

    #[must_use]
    pub fn replaying(self, recording: Option<Recording>) -> Self {
        Self { recording, ..self }
    }

    pub fn recording(&self) -> Option<&Recording> {
        self.recording.as_ref()
    }

    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn conversations(&self) -> &Conversations {
        &self.conversations
    }

    /// The token to cancel when the host is done. Whatever waits for the host is then cancelled.
    pub fn host_leaving(&self) -> &CancellationToken {
        &self.host_leaving
    }

    /// Makes a call, and records its outcome.
    pub async fn call(&self, mut params: CallParams, origin: Origin) -> Result<CallResult, Error> {
        let mut entry = Entry::new(&self.store, &params);
        let tool = match self.find_tool(&params, &origin, &mut entry).await {
            Ok(tool) => tool,
            Err(error) => return Err(entry.fail(error).await),
        };
        let key = CallKey::find(&self.store, tool.name(), &params).await?;
        if let Some(CallKey { holder: Some(first), .. }) = &key {
            let resume = self.resumption(&origin, Some(&tool));
            if let Some(result) = Box::pin(resume.by_key(&first.invocation_id, &params)).await? {
                return Ok(result);
            }
        }
        let arguments = params.arguments.take().unwrap_or_default();
        let mut invocation = Invocation::new(entry.invocation_id(), tool, params, origin);
        let outcome = match self.replay() {
            None => self.pipeline(&invocation, arguments, key, &mut entry).await,
            Some(replay) => {
                Box::pin(replay.pipeline(&mut invocation, arguments, key, &mut entry)).await
            }
        };
        self.store.apply_retention_if_due();
        entry.finish(&invocation, outcome.or_else(EarlyEnd::into_outcome)).await
    }

    async fn pipeline(
        &self,
        invocation: &Invocation,
        arguments: Json,
        key: Option<CallKey>,
        entry: &mut Entry,
    ) -> Result<Output, EarlyEnd> {
        let Self { store, hooks, quotas, once, approvals, completion, .. } = self;
        let checked = validate::receive(invocation, arguments, entry).await?;
        let _nested = quotas.slots.nest(invocation)?;
        let settled = settle::settle_new(invocation, checked, hooks, entry).await?;
        let passed = judge::judge(invocation, hooks, store, settled, entry.events()).await?;
        call_key::take(key, store, invocation, entry).await?;
        let admission = once.admit(invocation, &passed.settled, entry).await?;
        let cleared = approvals.clear(invocation, passed, admission, entry).await?;
        completion.complete(invocation, cleared, entry).await
    }

    /// Runs a deferred call, once, if it has been approved.
    pub async fn resume(&self, params: ResumeParams, origin: Origin) -> Result<CallResult, Error> {
        self.ready().await;
        self.resumption(&origin, None).by_approval(params).await
    }

    fn resumption<'a>(&'a self, origin: &'a Origin, tool: Option<&'a Arc<Tool>>) -> Resume<'a> {
        let Self { store, registry, approvals, completion, host_leaving, .. } = self;
        let replay = self.replay();
        Resume { store, registry, approvals, completion, replay, host_leaving, origin, tool }
    }

    fn replay(&self) -> Option<Replay<'_>> {
        let Self { recording, store, registry, hooks, quotas, approvals, .. } = self;
        Some(Replay { recording: recording.as_ref()?, store, registry, hooks, quotas, approvals })
    }

    pub async fn list(&self, params: &ListParams) -> Result<ListResult, Error> {
        let format = params.format.unwrap_or_default();
        let tools = self.select(params).await?.iter().map(|tool| tool.listing(format)).collect();
        Ok(ListResult { tools })
    }

    pub async fn select(&self, params: &ListParams) -> Result<Vec<Arc<Tool>>, Error> {
        self.ready().await;
        self.registry.select(params)
    }

    pub fn register_hooks(
        &self,
        params: HooksRegisterParams,
        hooks: Box<dyn Hooks>,
    ) -> Result<(), Error> {
        self.hooks.register(params, hooks)
    }

    /// The requests that this process can answer, oldest first.
    pub async fn approvals(
        &self,
        params: &ApprovalListParams,
    ) -> Result<ApprovalListResult, Error> {
        self.approvals.list(params).await
    }

    /// Resolves once there are decisions, with the cursor that follows them. The future is safe to
    /// drop.
    pub async fn decisions(&self, params: &WatchParams) -> Result<(Vec<Decided>, String), Error> {
        self.approvals.decisions(params).await
    }

    pub async fn respond(&self, params: RespondParams, origin: Origin) -> Result<(), Error> {
        self.approvals.respond(params, origin).await
    }

    /// The values that a call would run with after this answer, which is checked but not stored.
    pub async fn preview(&self, params: &RespondParams) -> Result<Json, Error> {
        self.approvals.preview(params).await
    }

    pub async fn request_details(&self, approval: &Approval) -> Result<RequestDetails, Error> {
        self.approvals.request_details(approval).await
    }

    pub fn notifier(&self) -> &Notifier {
        &self.approvals.notifier
    }

    /// Resolves when the late results that have come in are in the ledger.
    pub async fn record_late_results(&self) {
        self.completion.record_late_results().await;
    }

    /// Finds the call's tool. The error is ready to be recorded, in the entry that this has then
    /// begun.
    async fn find_tool(
        &self,
        params: &CallParams,
        origin: &Origin,
        entry: &mut Entry,
    ) -> Result<Arc<Tool>, Error> {
        let is_loaded = origin.cancel.run_until_cancelled(self.ready()).await.is_some();
        let Some(name) = params.name.as_ref().or(params.tool_id.as_ref()) else {
            let message = "Invalid params for tools/call: give 'name' or 'toolId'.";
            return Err(ErrorKind::InvalidParams.error(message));
        };
        let found = match &params.tool_id {
            _ if !is_loaded => Err(cancelled_unstarted(name)),
            Some(id) => self.registry.with_id(id),
            None => self.registry.named(name),
        };
        let error = match found {
            Ok(tool) => return Ok(tool),
            Err(error) => mask_and_truncate(&Secrets::default(), error),
        };

        // If the call may be meant for a tool with a secret, its arguments are not recorded,
        // because nothing tells which of them is the secret.
        let may_hold_secret = !is_loaded || self.registry.may_take_secrets();
        let arguments = if may_hold_secret { None } else { params.arguments.clone() };
        let context = Arc::new(params.context.clone().unwrap_or_default());
        entry.begin(name, arguments.unwrap_or_default(), &context);
        if let (Some(recording), Some(name)) = (&self.recording, &params.name) {
            recording.note_missing_tool(name, &error);
        }
        Err(error)
    }

    /// Waits for the sources to load. The first time, it also warns of rules and options that match
    /// no tool, because by then the host has registered its own tools too.
    async fn ready(&self) {
        self.registry.loaded().await;
        self.first_use.call_once(|| {
            self.registry.log_new_problems();
            if let Some(report) = self.unmatched_name_warnings() {
                tracing::warn!("{}", anstream::adapter::strip_str(&report.render()));
            }
        });
    }

    /// A report on the rules and options that match no tool. There is none while a source has
    /// failed to load, since that may have the tools.
    pub fn unmatched_name_warnings(&self) -> Option<Report> {
        if !self.registry.failures().is_empty() {
            return None;
        }
        let (tools, skipped) = (self.registry.all(), self.registry.skipped());
        let skipped = skipped.iter().map(|tool| tool.name.as_str());
        let names: Vec<_> = tools.iter().map(|tool| tool.name()).chain(skipped).collect();
        self.registry.config().unmatched_name_warnings(&names)
    }
}
