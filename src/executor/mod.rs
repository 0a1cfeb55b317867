//! The pipeline that every call goes through, one file a stage. It knows no JSON-RPC and no
//! provider.
//!
//! A call's arguments change type as they go: [`validate::Checked`], [`settle::Settled`],
//! [`screen::Screened`], then [`approval::Cleared`]. Only the last can be run, and only the approval
//! stage makes one.

mod answer;
mod approval;
mod approver;
mod backoff;
mod cache;
mod call_key;
mod compare;
mod completion;
mod conversations;
mod earlier;
mod entry;
mod errors;
mod hooks;
mod invocation;
mod job;
mod once;
mod quotas;
mod replay;
mod resume;
mod retrial;
mod run;
mod screen;
mod settle;
mod shortfall;
mod spending;
#[cfg(test)]
mod tests;
mod validate;
mod watch;

use std::sync::{self, Arc};

use tokio_util::sync::CancellationToken;

use self::approval::Approvals;
pub use self::approval::Briefing;
pub use self::approver::{Approver, Question, Reply};
use self::cache::Cache;
use self::call_key::CallKey;
use self::completion::Completion;
use self::conversations::Conversations;
use self::entry::Entry;
use self::errors::{cancelled_unstarted, mask_and_truncate};
use self::hooks::RegisteredHooks;
pub use self::hooks::{HookFailure, Hooks};
use self::invocation::Invocation;
pub use self::invocation::Origin;
use self::once::{Admission, Once};
use self::quotas::Quotas;
pub use self::replay::Recording;
use self::replay::Replay;
use self::resume::Resume;
pub use self::retrial::{Obstacle, Retrial, Verdicts};
use self::run::Runs;
use self::screen::Screened;
use self::settle::Audience;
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
    /// With it, calls are replayed, and none comes to `completion`.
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
        let runs =
            Runs::new(store.clone(), Arc::clone(&quotas), Arc::clone(&hooks), most_abandoned);
        let (once, cache) =
            (Once::new(store.clone(), host_leaving.clone()), Cache::new(store.clone()));
        Self {
            approvals: Approvals::new(&registry, &store, &hooks, &quotas, &host_leaving),
            completion: Completion::new(once.clone(), cache, runs, Arc::clone(&hooks)),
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

    /// Cancel it when the host is done: whatever waits for the host is then cancelled.
    pub fn host_leaving(&self) -> &CancellationToken {
        &self.host_leaving
    }

    pub async fn call(&self, mut params: CallParams, origin: Origin) -> Result<CallResult, Error> {
        let mut entry = Entry::new(&self.store, &params);
        let tool = match self.find(&params, &origin, &mut entry).await {
            Ok(tool) => tool,
            Err(error) => {
                let error = mask_and_truncate(&Secrets::default(), error);
                if let (Some(recording), Some(name)) = (&self.recording, &params.name) {
                    recording.note_missing_tool(name, &error);
                }
                return Err(entry.fail(error).await);
            }
        };
        let key = CallKey::find(&self.store, tool.name(), &params).await?;
        if let Some(first) = key.as_ref().and_then(|key| key.holder.as_ref()) {
            let resume = self.resumption(&origin, Some(&tool));
            if let Some(answer) = Box::pin(resume.by_key(&first.invocation_id, &params)).await? {
                return Ok(answer);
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
        entry.finish(&invocation, outcome).await
    }

    async fn pipeline(
        &self,
        invocation: &Invocation,
        arguments: Json,
        key: Option<CallKey>,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let audience = Audience::of(&invocation.tool, || self.hooks.cover(invocation.name()));
        let checked = validate::receive(invocation, arguments, entry).await?;
        let _nested = self.quotas.slots.nest(invocation)?;
        let settled = settle::settle_new(invocation, checked, audience, entry).await?;
        let passed =
            match screen::screen(invocation, &self.hooks, &self.store, settled, entry.events())
                .await?
            {
                Screened::Passed(passed) => passed,
                Screened::Answered(output) => return Ok(output),
            };
        if let Some(key) = key {
            key.take(&self.store, invocation, entry).await?;
        }
        let clearance = match self.once.admit(invocation, &passed.settled, entry).await? {
            Admission::First => self.approvals.clear(invocation, passed, entry).await?,
            Admission::InDoubt(_) => {
                self.approvals.clear_in_doubt(invocation, passed, entry).await?
            }
            Admission::Repeat(output) => return Ok(output),
        };
        self.completion.carry_out(invocation, clearance, entry).await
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

    /// The requests that can be answered from here, oldest first.
    pub async fn approvals(
        &self,
        params: &ApprovalListParams,
    ) -> Result<ApprovalListResult, Error> {
        self.approvals.list(params).await
    }

    /// Resolves once there are decisions, with the cursor that follows them. It may be dropped.
    pub async fn decisions(&self, params: &WatchParams) -> Result<(Vec<Decided>, String), Error> {
        self.approvals.decisions(params).await
    }

    pub async fn respond(&self, params: RespondParams, origin: Origin) -> Result<(), Error> {
        self.approvals.respond(params, origin).await
    }

    /// For another process's request: the values that this answer would let run.
    pub async fn preview(&self, params: &RespondParams) -> Result<Json, Error> {
        self.approvals.preview(params).await
    }

    pub async fn brief(&self, approval: &Approval) -> Result<Briefing, Error> {
        self.approvals.brief(approval).await
    }

    pub fn notifier(&self) -> &Notifier {
        &self.approvals.notifier
    }

    /// Resolves when the late results that have come in are in the ledger.
    pub async fn record_late_results(&self) {
        self.completion.record_late_results().await;
    }

    /// The call's tool. If there is none, the entry is begun here.
    async fn find(
        &self,
        params: &CallParams,
        origin: &Origin,
        entry: &mut Entry,
    ) -> Result<Arc<Tool>, Error> {
        let loaded = origin.cancel.run_until_cancelled(self.ready()).await;
        let Some(name) = params.name.as_ref().or(params.tool_id.as_ref()) else {
            let message = "Invalid params for tools/call: give 'name' or 'toolId'.";
            return Err(ErrorKind::InvalidParams.error(message));
        };
        let found = match (loaded, &params.tool_id) {
            (None, _) => Err(cancelled_unstarted(name)),
            (Some(()), Some(id)) => self.registry.with_id(id),
            (Some(()), None) => self.registry.named(name),
        };
        found.inspect_err(|_| {
            // It may be meant for a tool with a secret, and nothing tells which value that is.
            let may_hold_secret = loaded.is_none() || self.registry.may_take_secrets();
            let arguments = params.arguments.clone().filter(|_| !may_hold_secret);
            let context = Arc::new(params.context.clone().unwrap_or_default());
            entry.begin(name, arguments.unwrap_or_default(), &context);
        })
    }

    /// Waits for the sources. By the first use, a host has registered its own tools too, so that is
    /// when a guard that matches nothing is worth a warning.
    async fn ready(&self) {
        self.registry.loaded().await;
        self.first_use.call_once(|| {
            self.registry.log_new_problems();
            if let Some(report) = self.unmatched_guards() {
                tracing::warn!("{}", anstream::adapter::strip_str(&report.render()));
            }
        });
    }

    /// The rules and options that name no tool. Nothing is said while a source has failed to load.
    pub fn unmatched_guards(&self) -> Option<Report> {
        if !self.registry.failures().is_empty() {
            return None;
        }
        let (tools, skipped) = (self.registry.all(), self.registry.skipped());
        let skipped = skipped.iter().map(|tool| tool.name.as_str());
        let names: Vec<_> = tools.iter().map(|tool| tool.name()).chain(skipped).collect();
        self.registry.config().unmatched_guards(&names)
    }
}
