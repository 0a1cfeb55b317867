//! The tools of a `[[python]]` or a `[[worker]]`, which its processes load and declare themselves.

use std::sync::{Arc, Weak};

use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;

use super::launch::{LaunchSpec, Launcher, WorkerKind};
use super::policy::{PoolPolicy, with_defaults};
use super::pool::Pool;
use super::python;
use super::registration::OfferedTools;
use super::spawner::Spawner;
use super::worker::LoadedCode;
use crate::config::{PythonSource, WorkerSource};
use crate::protocol::{Call, Error, ErrorKind, Sandbox, WorkerOptions};
use crate::providers::source::{Publisher, Source};
use crate::sys;
use crate::tools::{Ending, Job, Offer, Runner};

pub struct DeclaredTools {
    this: Weak<Self>,
    /// How to start a worker, before any options are applied. It has the source's sandbox.
    spec: LaunchSpec,
    options: WorkerOptions,
    launcher: Arc<Launcher>,
    publisher: Publisher,
    /// The spawner for the source's own options, which is the first to load the tools.
    spawner: Arc<Spawner>,
    current: Mutex<Generation>,
}

/// The code that calls are checked against, and the pools that run it.
#[derive(Default)]
struct Generation {
    code: Option<Arc<LoadedCode>>,
    pools: Vec<Arc<Pool>>,
    offered: OfferedTools,
}

/// Why there is new code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LoadReason {
    Reload,
    /// A new process has found that the files have changed.
    Discovery,
}

impl DeclaredTools {
    pub fn of_python(
        source: &PythonSource,
        launcher: &Arc<Launcher>,
        publisher: Publisher,
    ) -> Arc<Self> {
        let spec = python::launch_spec(&launcher.interpreter, Some(&source.target));
        let options = with_defaults(source.pool.clone(), launcher.python_defaults.clone());
        Self::new(spec, options, source.sandbox.as_ref(), launcher, publisher)
    }

    pub fn of_worker(
        source: &WorkerSource,
        launcher: &Arc<Launcher>,
        publisher: Publisher,
    ) -> Arc<Self> {
        let spec =
            LaunchSpec::new(WorkerKind::Other, source.launch.argv.join(" "), source.launch.clone());
        Self::new(spec, source.pool.clone(), source.sandbox.as_ref(), launcher, publisher)
    }

    fn new(
        mut spec: LaunchSpec,
        options: WorkerOptions,
        sandbox: Option<&Sandbox>,
        launcher: &Arc<Launcher>,
        publisher: Publisher,
    ) -> Arc<Self> {
        spec.confinement = spec.with(&options).in_sandbox(sandbox, launcher).confinement;
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            spawner: new_spawner(this, spec.with(&options), launcher),
            spec,
            options,
            launcher: Arc::clone(launcher),
            publisher,
            current: Mutex::default(),
        })
    }

    /// Called whenever a new process has read the tools from disk.
    fn on_code_loaded(&self, code: &Arc<LoadedCode>) {
        let has_changed = |current: &Arc<LoadedCode>| current.sources != code.sources;
        if self.current.lock().code.as_ref().is_some_and(has_changed) {
            self.publish_discovered(code);
        }
        self.answer_once_loaded(code);
    }

    /// Answers a worker's `tools/register` once all sources have loaded, because one that is still
    /// loading may yet take a tool's name.
    fn answer_once_loaded(&self, code: &Arc<LoadedCode>) {
        let source = self.this.clone();
        let publisher = self.publisher.clone();
        let code = Arc::clone(code);
        sys::spawn_task(async move {
            publisher.all_published().await;
            if let Some(source) = source.upgrade() {
                source.answer_registration(&code);
            }
        });
    }

    /// Answers the `tools/register` of the process that has loaded `code`.
    fn answer_registration(&self, code: &LoadedCode) {
        code.registration.answer(|| {
            let outcome = |registry: Arc<_>| self.current.lock().offered.outcome(&registry);
            self.publisher.registry().map(outcome).unwrap_or_default()
        });
    }

    /// Publishes code that a new process has found, unless it or newer code is current.
    fn publish_discovered(&self, code: &Arc<LoadedCode>) {
        if !self.is_current(code)
            && let Some(offers) = self.advance(code, LoadReason::Discovery)
        {
            self.publisher.publish(offers);
        }
    }

    fn is_current(&self, code: &Arc<LoadedCode>) -> bool {
        self.current.lock().code.as_ref().is_some_and(|current| Arc::ptr_eq(current, code))
    }

    /// Makes `code` the current generation, and gives its tools. `None` if a newer one is current.
    fn advance(&self, code: &Arc<LoadedCode>, reason: LoadReason) -> Option<Vec<Offer>> {
        let mut current = self.current.lock();
        let earlier = current.code.clone().unwrap_or_default();
        if code.generation < earlier.generation {
            return None;
        }
        let mut pools = Vec::new();
        let mut outdated = Vec::new();
        let mut offers = Vec::new();
        for tool in &code.tools {
            let policy = PoolPolicy::of(tool, &self.options);
            let pool = self.pool_for(policy, &pools, &current.pools);
            // A service has state, which must not be lost just because another tool has changed.
            let is_untouched_service = reason == LoadReason::Discovery
                && tool.service.is_some()
                && earlier.digests.get(&tool.name) == Some(&tool.digest);
            add_once(&mut pools, &pool);
            if !is_untouched_service && current.code.is_some() {
                add_once(&mut outdated, &pool);
            }
            let mut declared = tool.clone();
            pool.policy.add_to_digest(&mut declared);
            let runner = DeclaredTool { pool, code: Arc::clone(code), source: self.this.clone() };
            offers.push((declared, Arc::new(runner) as _));
        }
        *current =
            Generation { code: Some(Arc::clone(code)), pools, offered: OfferedTools::of(&offers) };
        for pool in outdated {
            pool.retire_before(code.generation);
        }
        Some(offers)
    }

    /// The pool with this policy, which is made if neither list has it. Pools with the same
    /// [`LaunchSpec`] share a spawner, so their tools load once.
    fn pool_for(&self, policy: PoolPolicy, new: &[Arc<Pool>], old: &[Arc<Pool>]) -> Arc<Pool> {
        let pools = || new.iter().chain(old);
        if let Some(pool) = pools().find(|pool| pool.policy == policy) {
            return Arc::clone(pool);
        }
        let mut spec = self.spec.with(&policy.options);
        // What a sandboxed process declares must not get it another sandbox.
        if spec.confinement.is_none() {
            spec = spec.in_sandbox(policy.sandbox.as_ref(), &self.launcher);
        }
        let mut spawners = std::iter::once(&self.spawner).chain(pools().map(|pool| &pool.spawner));
        let spawner = match spawners.find(|spawner| *spawner.spec == spec) {
            Some(spawner) => Arc::clone(spawner),
            None => new_spawner(&self.this, spec, &self.launcher),
        };
        Pool::new(policy, spawner)
    }
}

fn new_spawner(
    source: &Weak<DeclaredTools>,
    spec: LaunchSpec,
    launcher: &Arc<Launcher>,
) -> Arc<Spawner> {
    let source = source.clone();
    let on_code = move |code: &Arc<LoadedCode>| {
        if let Some(source) = source.upgrade() {
            source.on_code_loaded(code);
        }
    };
    Spawner::new(spec, launcher, Box::new(on_code))
}

fn add_once(pools: &mut Vec<Arc<Pool>>, pool: &Arc<Pool>) {
    if !pools.iter().any(|other| Arc::ptr_eq(other, pool)) {
        pools.push(Arc::clone(pool));
    }
}

impl Source for Arc<DeclaredTools> {
    fn load(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            let code = self.spawner.reload().await.map_err(|failure| failure.error)?;
            self.answer_once_loaded(&code);
            let is_first = self.current.lock().code.is_none();
            let Some(offers) = self.advance(&code, LoadReason::Reload) else { return Ok(()) };
            if !is_first {
                self.publisher.publish(offers);
                return Ok(());
            }
            let pools = self.current.lock().pools.clone();
            if let Err(failure) = try_join_all(pools.iter().map(Pool::warm)).await {
                *self.current.lock() = Generation::default();
                return Err(failure.error);
            }
            // A discovery while the pools were starting has published newer tools.
            if self.is_current(&code) {
                self.publisher.publish(offers);
            }
            Ok(())
        })
    }

    fn notes(&self) -> Vec<String> {
        self.spawner.note().into_iter().collect()
    }
}

struct DeclaredTool {
    pool: Arc<Pool>,
    /// The code that calls are checked against.
    code: Arc<LoadedCode>,
    source: Weak<DeclaredTools>,
}

impl Runner for DeclaredTool {
    fn provider(&self) -> &'static str {
        self.pool.spawner.spec.provider()
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.pool.spawner.spec.sandbox()
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(async move {
            let lease = match self.pool.lease(job).await {
                Ok(lease) => lease,
                Err(ending) => return ending,
            };
            let name = job.tool.name();
            let code = &lease.worker.code;
            // A worker may rely on its `tools/register` being answered before it is sent any
            // request.
            if let Some(source) = self.source.upgrade() {
                source.answer_registration(code);
            }
            // The call was checked, and perhaps approved, for the code as it was then.
            let has_new_source = code.sources.get(name) != self.code.sources.get(name);
            let has_new_digest = code.digests.get(name) != self.code.digests.get(name);
            if has_new_digest && (has_new_source || job.relies_on_definition) {
                if let Some(source) = self.source.upgrade() {
                    source.publish_discovered(code);
                }
                let file = Some(self.pool.spawner.spec.label.clone());
                let kind = ErrorKind::InvalidFile { file, line: None, column: None };
                return Ending::Failed(kind.error(format!(
                    "Tool '{name}' did not run: its code has just changed. Call it again."
                )));
            }
            if code.schemas.get(name) == self.code.schemas.get(name) {
                return lease.run(job, None).await;
            }
            // The worker's defaults may differ from those that the rules and the approver saw, so
            // those are sent.
            let call = match job.with_defaults().await {
                Ok(arguments) => Call { arguments, ..job.call.clone() },
                Err(error) => return Ending::Failed(error),
            };
            lease.run(Job { call: &call, ..job }, None).await
        })
    }
}
