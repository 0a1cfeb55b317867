//! The tools that the host has pickled for Python workers.

use std::collections::HashMap;
use std::sync::{Arc, Once, Weak};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::policy::Policy;
use super::pool::{Lease, Pool};
use super::python::{self, Pickle};
use super::recipe::{Launcher, StartFailure};
use super::spawner::Spawner;
use crate::protocol::{Error, ErrorKind, Sandbox, ToolDeclaration};
use crate::tools::{Ending, Job, Runner};

/// Each has processes of its own.
const MOST_POOLS: usize = 256;

pub struct PickledTools {
    launcher: Arc<Launcher>,
    /// The pool of tools without settings of their own. It stays warm between closures that come and go.
    default_pool: Arc<Pool>,
    /// The others, each of which ends with its last tool.
    pools: Mutex<Vec<Weak<Pool>>>,
}

impl PickledTools {
    pub fn new(launcher: &Arc<Launcher>) -> Self {
        let policy = Policy { options: launcher.python_defaults.clone(), ..Policy::default() };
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
            let shipment = match (tool.pickle.take(), &tool.pickled_with) {
                (Some(text), _) => {
                    let shipment = Shipment::new(text, self.pool_for(&policy)?);
                    by_first_name.insert(tool.name.clone(), Arc::clone(&shipment));
                    shipment
                }
                (None, Some(first)) => match by_first_name.get(first) {
                    Some(shipment) if shipment.pool.policy == policy => Arc::clone(shipment),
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
            runners.push(Some(Arc::new(PickledTool(shipment)) as _));
        }
        Ok(runners)
    }

    fn policy_of(&self, tool: &ToolDeclaration) -> Policy {
        let mut policy = Policy::of(tool, &self.launcher.python_defaults);
        policy.sandbox = policy.sandbox.or_else(|| self.launcher.default_sandbox.clone());
        if policy.sandbox.is_some() {
            policy.import_path = tool.import_path.clone().unwrap_or_default();
        }
        policy
    }

    fn pool_for(&self, policy: &Policy) -> Result<Arc<Pool>, Error> {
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

fn new_pool(policy: Policy, launcher: &Arc<Launcher>) -> Arc<Pool> {
    let mut recipe = python::recipe(&launcher.interpreter, None).with(&policy.options);
    recipe.import_path = policy.import_path.iter().map(Into::into).collect();
    let recipe = recipe.in_sandbox(policy.sandbox.as_ref(), launcher);
    Pool::new(policy, Spawner::new(recipe, launcher, Box::new(|_| {})))
}

fn invalid(tool: &ToolDeclaration, why: &str) -> Error {
    let name = &tool.name;
    ErrorKind::InvalidParams
        .error(format!("Invalid params for tools/register: for '{name}', {why}."))
}

/// A pickle in its pool. Its tools share it, and the workers free it when the last is dropped.
struct Shipment {
    pickle: Arc<Pickle>,
    pool: Arc<Pool>,
    start_adding: Once,
    added: SetOnce<Result<(), StartFailure>>,
}

impl Shipment {
    fn new(text: String, pool: Arc<Pool>) -> Arc<Self> {
        let pickle = Arc::new(Pickle { id: uuid::Uuid::new_v4().to_string(), text });
        Arc::new(Self { pickle, pool, start_adding: Once::new(), added: SetOnce::new() })
    }

    /// Adds it to the pool, once, in a task that outlives whoever gives up waiting.
    async fn add(self: &Arc<Self>) -> Result<(), StartFailure> {
        self.start_adding.call_once(|| {
            let this = Arc::clone(self);
            tokio::spawn(async move { _ = this.added.set(this.pool.add(&this.pickle).await) });
        });
        self.added.wait().await.clone()
    }

    /// Loads it in a worker that is older than it is. The worker stays leased until that is done.
    async fn load_in(self: &Arc<Self>, lease: Lease) -> Option<Result<Lease, StartFailure>> {
        let this = Arc::clone(self);
        tokio::spawn(async move { lease.worker.load(&this.pickle).await.map(|_| lease) }).await.ok()
    }

    /// A worker that has the pickle, or the job's ending.
    async fn lease(self: &Arc<Self>, job: Job<'_>) -> Result<Lease, Ending> {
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
        let loaded = job.stop.run_until_cancelled(self.load_in(lease)).await.flatten();
        loaded.filter(|_| !job.stop.is_cancelled()).ok_or(Ending::NeverStarted)?.map_err(failed)
    }
}

impl Drop for Shipment {
    fn drop(&mut self) {
        self.pool.spawner.remove(&self.pickle);
    }
}

struct PickledTool(Arc<Shipment>);

impl Runner for PickledTool {
    fn provider(&self) -> &'static str {
        self.0.pool.spawner.recipe.provider()
    }

    fn sandbox(&self) -> Option<&Sandbox> {
        self.0.pool.spawner.recipe.sandbox()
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
