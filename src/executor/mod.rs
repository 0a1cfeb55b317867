//! The pipeline that every call goes through, one file a stage. It knows no JSON-RPC and no
//! provider.
//!
//! A call's arguments change type as they go: [`validate::Checked`], then [`screen::Screened`],
//! then [`approval::Cleared`]. Only the last can be run, and only the approval stage makes one.

mod approval;
mod approver;
mod cache;
mod hooks;
mod invocation;
mod quota;
mod record;
mod run;
mod screen;
mod validate;

use std::sync::{Arc, Once};

pub use approver::{Approver, Question, Reply};
pub use hooks::{HookFailure, Hooks};
pub use invocation::Origin;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::approval::{Verdict, Waiters};
use self::invocation::Invocation;
use self::quota::Quotas;
use crate::config::Config;
use crate::protocol::{
    CallParams, CallResult, Error, ErrorKind, Json, ListParams, ListResult, Output,
};
use crate::store::Store;
use crate::tools::{Registry, Tool};

pub struct Executor {
    registry: Arc<Registry>,
    store: Store,
    host_leaving: CancellationToken,
    config: Arc<Config>,
    hooks: RwLock<Option<Arc<hooks::Registration>>>,
    waiters: Waiters,
    quotas: Quotas,
    /// One task for each tool that was given up on and may still run.
    abandoned: TaskTracker,
    first_use: Once,
}

impl Executor {
    pub fn new(config: Arc<Config>, registry: Arc<Registry>, store: Store) -> Self {
        Self {
            registry,
            store,
            host_leaving: CancellationToken::new(),
            config,
            hooks: RwLock::default(),
            waiters: Waiters::default(),
            quotas: Quotas::default(),
            abandoned: TaskTracker::new(),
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

    pub async fn list(&self, params: &ListParams) -> Result<ListResult, Error> {
        self.ready().await;
        let format = params.format.unwrap_or_default();
        let tools = self.registry.select(params)?.iter().map(|tool| tool.listing(format)).collect();
        Ok(ListResult { tools })
    }

    pub async fn call(&self, mut params: CallParams, origin: Origin) -> Result<CallResult, Error> {
        let arguments = params.arguments.take();
        let mut invocation = Invocation::new(&mut params, origin);
        let outcome = match self.find(&mut invocation, &params, arguments.as_ref()).await {
            Ok(tool) => self.pipeline(&mut invocation, &tool, arguments).await,
            Err(error) => Err(error),
        };
        self.finish(invocation, outcome).await
    }

    async fn pipeline(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        arguments: Option<Json>,
    ) -> Result<Output, Error> {
        let checked = validate::receive(invocation, tool, arguments)?;
        let screened = self.screen(invocation, tool, checked).await?;
        let verdict = self.approve(invocation, tool, screened).await?;
        self.carry_out(invocation, tool, verdict).await
    }

    /// The second half of the pipeline, which a resumed call joins.
    async fn carry_out(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        verdict: Verdict,
    ) -> Result<Output, Error> {
        let cleared = match verdict {
            Verdict::Run(cleared) => cleared,
            Verdict::Answered(output) => return Ok(output),
        };
        let call = cleared.checked().call.clone();
        let slot = self.cache_slot(invocation, tool, cleared.checked());
        let outcome = match self.cached(invocation, slot.as_ref()).await {
            Some(hit) => Ok(hit),
            None => self.run(invocation, tool, cleared).await,
        };
        self.remember(invocation, slot, &outcome).await;
        self.after(invocation, &call, outcome).await
    }

    async fn find(
        &self,
        invocation: &mut Invocation,
        params: &CallParams,
        arguments: Option<&Json>,
    ) -> Result<Arc<Tool>, Error> {
        let loaded = invocation.origin.cancel.run_until_cancelled(self.ready()).await;
        let found = match (&params.tool_id, &params.name) {
            (None, None) => {
                return Err(ErrorKind::InvalidParams
                    .error("Invalid params for tools/call: give 'name' or 'toolId'."));
            }
            (id, name) if loaded.is_none() => Err(invocation::cancelled_unstarted(
                name.as_ref().or(id.as_ref()).map_or("", String::as_str),
            )),
            (Some(id), _) => self.registry.with_id(id),
            (None, Some(name)) => self.registry.named(name),
        };
        found.inspect_err(|_| {
            // It may be meant for a tool with a secret, and nothing tells which value that is.
            let may_hold_secret = loaded.is_none() || self.registry.may_take_secrets();
            let name = params.name.as_ref().or(params.tool_id.as_ref()).map_or("", String::as_str);
            invocation.received(
                name,
                arguments.filter(|_| !may_hold_secret).cloned().unwrap_or_default(),
            );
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

    /// Resolves when the late results that have come in are in the ledger.
    pub async fn record_late_results(&self) {
        self.abandoned.close();
        self.abandoned.wait().await;
    }
}
