//! The tools that the host has pickled for Python workers.

use std::collections::HashMap;
use std::sync::{Arc, Once, Weak};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::launch::{Launcher, StartFailure};
use super::policy::PoolPolicy;
use super::pool::{Pool, WorkerLease};
use super::python::{self, Pickle};
use super::spawner::Spawner;
use crate::protocol::{Error, ErrorKind, Sandbox, ToolDeclaration};
use crate::sys;
use crate::tools::{Ending, Job, Runner};

/// The most pools and services, each of which has processes of its own.
const MOST_POOLS: usize = 256;

pub struct PickledTools {
    launcher: Arc<Launcher>,
    /// The pool of tools without settings of their own. It stays warm between closures that come
    /// and go.
    default_pool: Arc<Pool>,
    /// The other pools, each of which ends with its last tool.
    pools: Mutex<Vec<Weak<Pool>>>,
}

impl PickledTools {
    pub fn new(launcher: &Arc<Launcher>) -> Self {
        let policy =
            PoolPolicy { options: launcher.python_defaults.clone(), ..PoolPolicy::default() };
        let default_pool = new_pool(policy, launcher);
        Self { launcher: Arc::clone(launcher), default_pool, pools: Mutex::default() }
    }

    /// For each tool of one `tools/register`, its runner if it is pickled. No process starts yet.
    pub fn runners(
        &self,
        tools: &mut [ToolDeclaration],
    ) -> Result<Vec<Option<Arc<dyn Runner>>>, Error> {
        let mut by_first_name = HashMap::new();
        let mut runners = Vec::new();
        for tool in tools {
            let policy = self.policy_of(tool);
            let shared = match (tool.pickle.take(), &tool.pickled_with) {
                (Some(text), _) => {
                    let shared = SharedPickle::new(text, self.pool_for(&policy)?);
                    by_first_name.insert(tool.name.clone(), Arc::clone(&shared));
                    shared
                }
                (None, Some(first)) => match by_first_name.get(first) {
                    Some(shared) if shared.pool.policy == policy => Arc::clone(shared),
                    _ => {
                        return Err(invalid(
                            tool,
                            "'pickledWith' names no earlier tool of its pool",
                        ));
                    }
                },
                (None, None) if tool.workers.is_some() || tool.service.is_some() => {
                    return Err(invalid(tool, "'workers' and 'service' need a 'pickle'"));
                }
                (None, None) => {
                    runners.push(None);
                    continue;
                }
            };
            policy.add_to_digest(tool);
            runners.push(Some(Arc::new(PickledTool(shared)) as _));
        }
        Ok(runners)
    }

    fn policy_of(&self, tool: &ToolDeclaration) -> PoolPolicy {
        let mut policy = PoolPolicy::of(tool, &self.launcher.python_defaults);
        policy.sandbox = policy.sandbox.or_else(|| self.launcher.default_sandbox.clone());
        if policy.sandbox.is_some() {
            policy.import_path = tool.import_path.clone().unwrap_or_default();
        }
        policy
    }

    fn pool_for(&self, policy: &PoolPolicy) -> Result<Arc<Pool>, Error> {
        if self.default_pool.policy == *policy {
            return Ok(Arc::clone(&self.default_pool));
        }
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        if let Some(pool) =
            pools.iter().filter_map(Weak::upgrade).find(|pool| pool.policy == *policy)
        {
            return Ok(pool);
        }
        if pools.len() >= MOST_POOLS {
            return Err(ErrorKind::limit("pools", MOST_POOLS).error(format!(
                "These would make more than {MOST_POOLS} services and pools. None was added."
            )));
        }
        let pool = new_pool(policy.clone(), &self.launcher);
        pools.push(Arc::downgrade(&pool));
        Ok(pool)
    }
}

fn new_pool(policy: PoolPolicy, launcher: &Arc<Launcher>) -> Arc<Pool> {
    let mut spec = python::launch_spec(&launcher.interpreter, None).with(&policy.options);
    spec.import_path = policy.import_path.iter().map(Into::into).collect();
    let spec = spec.in_sandbox(policy.sandbox.as_ref(), launcher);
    Pool::new(policy, Spawner::new(spec, launcher, Box::new(|_| {})))
}

fn invalid(tool: &ToolDeclaration, why: &str) -> Error {
    let name = &tool.name;
    ErrorKind::InvalidParams
        .error(format!("Invalid params for tools/register: for '{name}', {why}."))
}

/// A pickle, and the pool that runs its tools. The tools share this, and the workers free the
/// pickle when the last tool is dropped.
struct SharedPickle {
    pickle: Arc<Pickle>,
    pool: Arc<Pool>,
    start_adding: Once,
    added: SetOnce<Result<(), StartFailure>>,
}

impl SharedPickle {
    fn new(text: String, pool: Arc<Pool>) -> Arc<Self> {
        let pickle = Arc::new(Pickle { id: uuid::Uuid::new_v4().to_string(), text });
        Arc::new(Self { pickle, pool, start_adding: Once::new(), added: SetOnce::new() })
    }

    /// Adds the pickle to the pool, once, in a task that outlives a caller who gives up waiting.
    async fn add(self: &Arc<Self>) -> Result<(), StartFailure> {
        self.start_adding.call_once(|| {
            let this = Arc::clone(self);
            sys::spawn_task(async move { _ = this.added.set(this.pool.add(&this.pickle).await) });
        });
        self.added.wait().await.clone()
    }

    /// Loads the pickle in a worker that started before it was added. The worker stays leased until
    /// that is done, even if the caller gives up waiting.
    async fn load_in(
        self: &Arc<Self>,
        lease: WorkerLease,
    ) -> Option<Result<WorkerLease, StartFailure>> {
        let this = Arc::clone(self);
        let loading = sys::spawn_task(async move {
            lease.worker.load(&this.pickle).await?;
            Ok(lease)
        });
        loading.await.ok()
    }

    /// A worker that has the pickle, or the job's ending.
    async fn lease(self: &Arc<Self>, job: Job<'_>) -> Result<WorkerLease, Ending> {
        let failed = |failure: StartFailure| Ending::Failed(failure.for_call(job.tool.name()));
        if !matches!(self.added.get(), Some(Ok(()))) {
            let _loading = job.clock.pause();
            let added = job.stop.run_until_cancelled(self.add()).await;
            added.ok_or(Ending::NeverStarted)?.map_err(failed)?;
        }
        let lease = self.pool.lease(job).await?;
        if lease.worker.has(&self.pickle) {
            return Ok(lease);
        }
        let _loading = job.clock.pause();
        match job.stop.run_until_cancelled(self.load_in(lease)).await.flatten() {
            Some(loaded) if !job.stop.is_cancelled() => loaded.map_err(failed),
            _ => Err(Ending::NeverStarted),
        }
    }
}

impl Drop for SharedPickle {
    fn drop(&mut self) {
        self.pool.spawner.remove(&self.pickle);
    }
}

struct PickledTool(Arc<SharedPickle>);

impl Runner for PickledTool {
    fn provider(&self) -> &'static str {
        self.0.pool.spawner.spec.provider()
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.0.pool.spawner.spec.sandbox()
    }

    fn load(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move { self.0.add().await.map_err(|failure| failure.error.message) })
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(async move {
            match self.0.lease(job).await {
                Ok(lease) => lease.run(job, Some(&self.0.pickle)).await,
                Err(ending) => ending,
            }
        })
    }
}
