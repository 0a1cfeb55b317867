//! The tools of a `[[python]]` or a `[[worker]]`, which its processes load and declare themselves.

use std::sync::{Arc, Weak};

use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;

use super::policy::{Policy, overriding};
use super::pool::Pool;
use super::python;
use super::recipe::{Launcher, Program, Recipe};
use super::registration::Offered;
use super::spawner::Spawner;
use super::worker::Code;
use crate::config::{PythonSource, WorkerSource};
use crate::protocol::{Call, Error, ErrorKind, Sandbox, WorkerOptions};
use crate::providers::source::{Publisher, Source};
use crate::tools::{Ending, Job, Offer, Runner};

pub struct DeclaredTools {
    this: Weak<Self>,
    /// The recipe before any options are applied to it. It has the source's sandbox.
    recipe: Recipe,
    options: WorkerOptions,
    launcher: Arc<Launcher>,
    publisher: Publisher,
    /// The one for the source's own options, which is the first to load the tools.
    spawner: Arc<Spawner>,
    current: Mutex<Generation>,
}

/// The code that calls are checked against, and the pools that run it.
#[derive(Default)]
struct Generation {
    code: Option<Arc<Code>>,
    pools: Vec<Arc<Pool>>,
    offered: Offered,
}

/// Why there is new code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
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
        let recipe = python::recipe(&launcher.interpreter, Some(&source.target));
        let options = overriding(source.pool.clone(), launcher.python_defaults.clone());
        Self::new(recipe, options, source.sandbox.as_ref(), launcher, publisher)
    }

    pub fn of_worker(
        source: &WorkerSource,
        launcher: &Arc<Launcher>,
        publisher: Publisher,
    ) -> Arc<Self> {
        let recipe =
            Recipe::new(Program::Other, source.launch.argv.join(" "), source.launch.clone());
        Self::new(recipe, source.pool.clone(), source.sandbox.as_ref(), launcher, publisher)
    }

    fn new(
        mut recipe: Recipe,
        options: WorkerOptions,
        sandbox: Option<&Sandbox>,
        launcher: &Arc<Launcher>,
        publisher: Publisher,
    ) -> Arc<Self> {
        recipe.confinement = recipe.with(&options).in_sandbox(sandbox, launcher).confinement;
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            spawner: new_spawner(this, recipe.with(&options), launcher),
            recipe,
            options,
            launcher: Arc::clone(launcher),
            publisher,
            current: Mutex::default(),
        })
    }

    fn discovered(&self, code: &Arc<Code>) {
        let is_news = |current: &Arc<Code>| current.sources != code.sources;
        if self.current.lock().code.as_ref().is_some_and(is_news) {
            self.adopt(code);
        }
        self.answer_once_loaded(code);
    }

    /// A source that is still loading may yet take a name, so the answer waits for them all.
    fn answer_once_loaded(&self, code: &Arc<Code>) {
        let (source, publisher, code) =
            (self.this.clone(), self.publisher.clone(), Arc::clone(code));
        tokio::spawn(async move {
            publisher.all_published().await;
            if let Some(source) = source.upgrade() {
                source.answer(&code);
            }
        });
    }

    /// Answers the `tools/register` of the process that has loaded `code`.
    fn answer(&self, code: &Code) {
        code.registration.answer(|| {
            let outcome = |registry: Arc<_>| self.current.lock().offered.outcome(&registry);
            self.publisher.registry().map(outcome).unwrap_or_default()
        });
    }

    fn adopt(&self, code: &Arc<Code>) {
        let is_current =
            self.current.lock().code.as_ref().is_some_and(|current| Arc::ptr_eq(current, code));
        if !is_current && let Some(offers) = self.advance(code, Occasion::Discovery) {
            self.publisher.publish(offers);
        }
    }

    /// Makes `code` the current generation, and gives its tools. `None` if a newer one is current.
    fn advance(&self, code: &Arc<Code>, occasion: Occasion) -> Option<Vec<Offer>> {
        let mut current = self.current.lock();
        let earlier = current.code.clone().unwrap_or_default();
        if code.generation < earlier.generation {
            return None;
        }
        let (mut pools, mut outdated, mut offers) = (Vec::new(), Vec::new(), Vec::new());
        for tool in &code.tools {
            let policy = Policy::of(tool, &self.options);
            let pool = self.pool_for(policy, &pools, &current.pools);
            // A service has state, which a change to other tools is no reason to lose.
            let is_untouched_service = occasion == Occasion::Discovery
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
            Generation { code: Some(Arc::clone(code)), pools, offered: Offered::of(&offers) };
        outdated.iter().for_each(|pool| pool.retire_before(code.generation));
        Some(offers)
    }

    /// Pools with one recipe share a spawner, so their tools load once.
    fn pool_for(&self, policy: Policy, new: &[Arc<Pool>], old: &[Arc<Pool>]) -> Arc<Pool> {
        let pools = || new.iter().chain(old);
        if let Some(pool) = pools().find(|pool| pool.policy == policy) {
            return Arc::clone(pool);
        }
        let mut recipe = self.recipe.with(&policy.options);
        // What a sandboxed process declares must not get it another sandbox.
        if recipe.confinement.is_none() {
            recipe = recipe.in_sandbox(policy.sandbox.as_ref(), &self.launcher);
        }
        let mut spawners = std::iter::once(&self.spawner).chain(pools().map(|pool| &pool.spawner));
        let spawner = match spawners.find(|spawner| *spawner.recipe == recipe) {
            Some(spawner) => Arc::clone(spawner),
            None => new_spawner(&self.this, recipe, &self.launcher),
        };
        Pool::new(policy, spawner)
    }
}

fn new_spawner(
    source: &Weak<DeclaredTools>,
    recipe: Recipe,
    launcher: &Arc<Launcher>,
) -> Arc<Spawner> {
    let source = source.clone();
    let on_code = move |code: &Arc<Code>| {
        if let Some(source) = source.upgrade() {
            source.discovered(code);
        }
    };
    Spawner::new(recipe, launcher, Box::new(on_code))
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
            let Some(offers) = self.advance(&code, Occasion::Reload) else { return Ok(()) };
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
            if self.current.lock().code.as_ref().is_some_and(|current| Arc::ptr_eq(current, &code))
            {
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
    /// The load that calls are checked by.
    code: Arc<Code>,
    source: Weak<DeclaredTools>,
}

impl Runner for DeclaredTool {
    fn provider(&self) -> &'static str {
        self.pool.spawner.recipe.provider()
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.pool.spawner.recipe.sandbox()
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(async move {
            let lease = match self.pool.lease(job).await {
                Ok(lease) => lease,
                Err(ending) => return ending,
            };
            let (name, code) = (job.tool.name(), &lease.worker.code);
            // A worker may count on that answer coming before any request.
            if let Some(source) = self.source.upgrade() {
                source.answer(code);
            }
            // The call was checked, and perhaps approved, for the code as it was then.
            let has_new_source = code.sources.get(name) != self.code.sources.get(name);
            let has_new_digest = code.digests.get(name) != self.code.digests.get(name);
            if has_new_digest && (has_new_source || job.relies_on_definition) {
                if let Some(source) = self.source.upgrade() {
                    source.adopt(code);
                }
                let file = Some(self.pool.spawner.recipe.label.clone());
                let kind = ErrorKind::InvalidFile { file, line: None, column: None };
                return Ending::Failed(kind.error(format!(
                    "Tool '{name}' did not run: its code has just changed. Call it again."
                )));
            }
            if code.schemas.get(name) == self.code.schemas.get(name) {
                return lease.run(job, None).await;
            }
            // Its defaults may differ from those that the rules and the approver saw.
            let call = match job.with_defaults().await {
                Ok(arguments) => Call { arguments, ..job.call.clone() },
                Err(error) => return Ending::Failed(error),
            };
            lease.run(Job { call: &call, ..job }, None).await
        })
    }
}
