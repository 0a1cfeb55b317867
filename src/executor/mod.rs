//! The pipeline that every call goes through, one file a stage. It knows no JSON-RPC and no
//! provider.
//!
//! A call's arguments change type as they go: [`validate::Checked`], [`settle::Settled`],
//! [`screen::Screened`], then [`approval::Cleared`]. Only the last can be run, and only the approval
//! stage makes one.

mod approval;
mod approver;
mod cache;
mod compare;
mod entry;
mod errors;
mod hooks;
mod invocation;
mod job;
mod quotas;
mod run;
mod screen;
mod settle;
#[cfg(test)]
mod tests;
mod validate;
mod watch;

use std::sync::{Arc, Once};

use tokio_util::sync::CancellationToken;

use self::approval::{Approvals, Clearance};
pub use self::approver::{Approver, Question, Reply};
use self::cache::Cache;
use self::entry::Entry;
use self::errors::{cancelled_unstarted, mask_and_truncate};
use self::hooks::RegisteredHooks;
pub use self::hooks::{HookFailure, Hooks};
use self::invocation::Invocation;
pub use self::invocation::Origin;
use self::quotas::Quotas;
use self::run::Runs;
use self::settle::Audience;
use crate::config::Config;
use crate::protocol::{
    ApprovalListParams, ApprovalListResult, CallParams, CallResult, Error, ErrorKind,
    HooksRegisterParams, Json, ListParams, ListResult, Output, RespondParams,
};
use crate::store::Store;
use crate::tools::{Registry, Secrets, Tool};

pub struct Executor {
    config: Arc<Config>,
    registry: Arc<Registry>,
    store: Store,
    host_leaving: CancellationToken,
    hooks: Arc<RegisteredHooks>,
    quotas: Arc<Quotas>,
    approvals: Approvals,
    cache: Cache,
    runs: Runs,
    first_use: Once,
}

impl Executor {
    pub fn new(config: Arc<Config>, registry: Arc<Registry>, store: Store) -> Self {
        let host_leaving = CancellationToken::new();
        let hooks = Arc::new(RegisteredHooks::new(config.hook_timeout));
        let quotas = Arc::new(Quotas::new(store.clone(), config.limits.call_depth));
        let most_abandoned = config.limits.calls_in_flight;
        Self {
            approvals: Approvals::new(&config, &registry, &store, &hooks, &quotas, &host_leaving),
            cache: Cache::new(store.clone()),
            runs: Runs::new(store.clone(), Arc::clone(&quotas), Arc::clone(&hooks), most_abandoned),
            config,
            registry,
            store,
            host_leaving,
            hooks,
            quotas,
            first_use: Once::new(),
        }
    }

    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Cancel it when the host is done: whatever waits for the host is then cancelled.
    pub fn host_leaving(&self) -> &CancellationToken {
        &self.host_leaving
    }

    pub async fn call(&self, mut params: CallParams, origin: Origin) -> Result<CallResult, Error> {
        let mut entry = Entry::new(&self.store, params.call_id.as_deref());
        let tool = match self.find(&params, &origin, &mut entry).await {
            Ok(tool) => tool,
            Err(error) => {
                return Err(entry.fail(mask_and_truncate(&Secrets::default(), error)).await);
            }
        };
        let arguments = params.arguments.take().unwrap_or_default();
        let invocation = Invocation::new(entry.invocation_id(), tool, params, origin);
        let outcome = self.pipeline(&invocation, arguments, &mut entry).await;
        entry.finish(&invocation, outcome).await
    }

    async fn pipeline(
        &self,
        invocation: &Invocation,
        arguments: Json,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let audience = Audience::of(&invocation.tool, || self.hooks.cover(invocation.name()));
        let checked = validate::receive(invocation, arguments, entry).await?;
        let _nested = self.quotas.slots.nest(invocation)?;
        let settled = settle::settle_new(invocation, checked, audience, entry).await?;
        let screened = screen::screen(invocation, &self.hooks, settled, entry.events()).await?;
        let clearance = self.approvals.clear(invocation, screened, entry).await?;
        self.carry_out(invocation, clearance, entry).await
    }

    /// The second half of the pipeline, which a resumed call joins.
    async fn carry_out(
        &self,
        invocation: &Invocation,
        clearance: Clearance,
        entry: &mut Entry,
    ) -> Result<Output, Error> {
        let cleared = match clearance {
            Clearance::Run(cleared) => cleared,
            Clearance::Answered(output) => return Ok(output),
        };
        let arguments = cleared.settled().seen().clone();
        let key = self.cache.key(invocation, cleared.settled()).await;
        if let Some(hit) = self.cache.get(key.as_ref()).await {
            entry.note_cache_hit();
            return self.hooks.after(invocation, &arguments, Ok(hit), entry).await;
        }
        let outcome = self.runs.run(invocation, cleared, entry).await;
        if let (Some(key), Ok(output)) = (&key, &outcome) {
            self.cache.put(invocation, key, output).await;
        }
        self.hooks.after(invocation, &arguments, outcome, entry).await
    }

    /// Runs a deferred call, once, if it has been approved.
    pub async fn resume(
        &self,
        approval_id: &str,
        traceparent: Option<String>,
        origin: Origin,
    ) -> Result<CallResult, Error> {
        self.ready().await;
        let approval = self.approvals.find(approval_id).await?;
        let mut entry = Entry::continuing(&self.store, &approval.request.call);
        let deferred = match self.approvals.resumable(approval).await {
            Ok(deferred) => deferred,
            Err(error) => {
                return Err(entry.fail(mask_and_truncate(&Secrets::default(), error)).await);
            }
        };
        let invocation = deferred.invocation(traceparent, origin);
        let outcome = match self.approvals.resume(&invocation, deferred, &mut entry).await {
            Ok(clearance) => self.carry_out(&invocation, clearance, &mut entry).await,
            Err(error) => Err(error),
        };
        entry.finish(&invocation, outcome).await
    }

    pub async fn list(&self, params: &ListParams) -> Result<ListResult, Error> {
        self.ready().await;
        let format = params.format.unwrap_or_default();
        let tools = self.registry.select(params)?.iter().map(|tool| tool.listing(format)).collect();
        Ok(ListResult { tools })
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

    pub async fn respond(&self, params: RespondParams, origin: Origin) -> Result<(), Error> {
        self.approvals.respond(params, origin).await
    }

    /// Resolves when the late results that have come in are in the ledger.
    pub async fn record_late_results(&self) {
        self.runs.record_late_results().await;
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
            let (tools, skipped) = (self.registry.all(), self.registry.skipped());
            for skipped in &skipped {
                tracing::warn!("the tool '{}' is left out: {}", skipped.name, skipped.reason);
            }
            let skipped = skipped.iter().map(|tool| tool.name.as_str());
            let names: Vec<_> = tools.iter().map(|tool| tool.name()).chain(skipped).collect();
            if self.registry.failures().is_empty()
                && let Some(report) = self.config.unmatched_guards(&names)
            {
                tracing::warn!("{}", anstream::adapter::strip_str(&report.render()));
            }
        });
    }
}
