//! One process that has loaded tools: a worker, or the template that workers are forked from.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::connection::{Connection, Greeting};
use super::policy::Policy;
use super::python::{Begin, LoadResult, Loaded, Pickle, Unload};
use super::recipe::{Cause, Launcher, Program, Recipe, StartFailure, without_place};
use super::registration::OpenRegistration;
use crate::json;
use crate::protocol::{ToolDeclaration, WorkerFailed};
use crate::providers::process::{Exit, ForkChannel, Process};
use crate::providers::remote::{Reply, cancelled_itself};
use crate::providers::telemetry::Subscription;
use crate::tools::{Ending, Job, source_digest};

const NO_REGISTRATION: &str = " No tools/register has come: is its output flushed? \
    `sidecall test --worker COMMAND` finds the cause.";

/// The tools that one process found when it read them from disk. Its copies share them.
#[derive(Default)]
pub struct Code {
    /// Counts the executions, so of two generations the higher has read the newer files.
    pub generation: u64,
    pub tools: Vec<ToolDeclaration>,
    /// By the tool's name, a digest of its text. Unlike its own digest, this holds no value that may
    /// be new in each process, such as the time at which it was loaded.
    pub sources: HashMap<String, Option<String>>,
    /// Each tool's own digest, by its name.
    pub digests: HashMap<String, Option<String>>,
    /// A digest of each tool's schema, by the tool's name.
    pub schemas: HashMap<String, String>,
    /// The request in which the process has declared them.
    pub registration: OpenRegistration,
}

impl Code {
    fn new(generation: u64, (tools, registration): Greeting) -> Self {
        let digests = tools.iter().map(|tool| (tool.name.clone(), tool.digest.clone())).collect();
        let schema = |tool: &ToolDeclaration| (tool.name.clone(), json::digest(&tool.input_schema));
        let schemas = tools.iter().map(schema).collect();
        let source = |tool: &ToolDeclaration| (tool.name.clone(), source_digest(tool));
        let sources = tools.iter().map(source).collect();
        Self { generation, tools, sources, digests, schemas, registration }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Worker,
    /// It checks whether it is safe to fork. Until it has forked, it can still become a worker.
    Template,
}

pub struct Worker {
    pub code: Arc<Code>,
    connection: Connection,
    recipe: Arc<Recipe>,
    forks: Option<ForkChannel>,
    /// A copy keeps its template alive, to hear from it how the copy has ended.
    _template: Option<Arc<Worker>>,
    /// The ids of the pickles that it has been given.
    pickles: Mutex<HashSet<String>>,
    /// Has changed if the process has yet to hear of the host's subscription.
    subscription: Mutex<watch::Receiver<Option<Subscription>>>,
}

impl Worker {
    /// Resolves when the process has registered its tools.
    pub async fn spawn(
        recipe: &Arc<Recipe>,
        launcher: &Launcher,
        role: Role,
    ) -> Result<Self, StartFailure> {
        static LAST_GENERATION: AtomicU64 = AtomicU64::new(0);
        let generation = LAST_GENERATION.fetch_add(1, Ordering::Relaxed) + 1;
        let (supervisor, launch) = (&launcher.supervisor, &recipe.launch);
        recipe.check_sandbox().await?;
        let confinement = recipe.confinement.as_deref();
        let spawned = match (role, confinement) {
            (Role::Template, None) => {
                supervisor.spawn_template(launch).map(|(started, forks)| (started, Some(forks)))
            }
            _ => supervisor.spawn(launch, confinement).await.map(|started| (started, None)),
        };
        let (started, forks) = spawned.map_err(|error| recipe.not_started(&error))?;
        let (connection, mut greeting) = Connection::open(started, launcher);
        let mut worker = Self { forks, ..Self::new(connection, recipe, launcher) };

        // The host may subscribe while the process starts, and wants what the imports log too.
        let mut changes = launcher.telemetry.follow();
        let registered = async {
            loop {
                tokio::select! {
                    tools = &mut greeting => return tools.ok(),
                    Ok(()) = changes.changed() => worker.send_subscription(),
                }
            }
        };
        worker.code = Arc::new(Code::new(generation, worker.while_loading(registered).await?));
        Ok(worker)
    }

    /// A copy of this template.
    pub async fn fork(self: &Arc<Self>, launcher: &Launcher) -> Result<Self, StartFailure> {
        let forked = async {
            let forked = launcher.supervisor.fork(self.forks.as_ref()?).await;
            Some(forked.map_err(|error| self.recipe.not_started(&error)))
        };
        let (connection, _) = Connection::open(self.while_loading(forked).await??, launcher);
        let (code, template) = (Arc::clone(&self.code), Some(Arc::clone(self)));
        Ok(Self { code, _template: template, ..Self::new(connection, &self.recipe, launcher) })
    }

    fn new(connection: Connection, recipe: &Arc<Recipe>, launcher: &Launcher) -> Self {
        Self {
            code: Arc::default(),
            connection,
            recipe: Arc::clone(recipe),
            forks: None,
            _template: None,
            pickles: Mutex::default(),
            subscription: Mutex::new(launcher.telemetry.follow()),
        }
    }

    pub fn process(&self) -> &Arc<Process> {
        &self.connection.process
    }

    /// Whether it should be given another call.
    pub fn is_fit(&self) -> bool {
        self.connection.is_open() && self.connection.reports.lock().damage.is_none()
    }

    pub fn damage(&self) -> Option<String> {
        self.connection.reports.lock().damage.clone()
    }

    /// Why this template is not safe to fork.
    pub fn hazard(&self) -> Option<String> {
        self.connection.reports.lock().hazard.clone()
    }

    pub fn can_fork(&self) -> bool {
        self.forks.as_ref().is_some_and(ForkChannel::is_open)
    }

    pub fn has_forked(&self) -> bool {
        self.forks.as_ref().is_some_and(ForkChannel::was_used)
    }

    /// Makes it a worker of a pool with this policy.
    pub async fn begin(&self, policy: &Policy) -> Result<(), StartFailure> {
        if self.recipe.program == Program::Python {
            self.send_subscription();
            let begin =
                Begin { keeps_state: policy.keeps_state(), service: policy.service.as_deref() };
            let answer = self.connection.remote.peer.request(&begin);
            let begun = self.while_loading(async { answer.await.ok() }).await?;
            self.pickles.lock().extend(begun.pickles);
        }
        Ok(())
    }

    pub fn has(&self, pickle: &Pickle) -> bool {
        self.pickles.lock().contains(&pickle.id)
    }

    /// A pickle whose loading raises an error leaves the process fit for others.
    pub async fn load(&self, pickle: &Pickle) -> Result<Loaded, StartFailure> {
        if !self.pickles.lock().insert(pickle.id.clone()) {
            return Ok(Loaded::WithoutImports);
        }
        self.send_subscription();
        let answer = self.connection.remote.peer.request(pickle);
        match self.while_loading(async { answer.await.ok() }).await? {
            LoadResult::Loaded(loaded) => Ok(loaded),
            LoadResult::Failed(failed) => {
                self.pickles.lock().remove(&pickle.id);
                Err(self.failure(Cause::Broken, failed))
            }
        }
    }

    /// Frees the pickles whose ids `is_unwanted` holds for.
    pub fn unload(&self, is_unwanted: impl Fn(&str) -> bool) {
        for id in self.pickles.lock().extract_if(|id| is_unwanted(id)) {
            self.connection.remote.peer.notify(&Unload { id: &id });
        }
    }

    pub async fn run(&self, job: Job<'_>, pickle: Option<&Pickle>) -> Ending {
        self.process().attend(job, self.exchange(job, pickle)).await
    }

    async fn exchange(&self, job: Job<'_>, pickle: Option<&Pickle>) -> Ending {
        let process = self.process();
        process.stderr.mask(job.secrets);
        self.send_subscription();
        let mut sent = self.connection.remote.send(job, pickle.map(|pickle| pickle.id.as_str()));
        tokio::select! {
            biased;
            reply = sent.reply() => match reply {
                Reply::Outcome(outcome) => outcome.into(),
                Reply::Cancelled if !process.was_stopped() => {
                    Ending::Failed(cancelled_itself(&job.call.tool))
                }
                Reply::Cancelled | Reply::Closed => {
                    let exit = process.exited().await;
                    if job.stop.is_cancelled() { exit.stopped() } else { Ending::Failed(exit.crashed(&job.call.tool)) }
                }
            },
            () = job.stop.cancelled() => process.interrupt().await.stopped(),
        }
    }

    fn failure(&self, cause: Cause, failed: WorkerFailed) -> StartFailure {
        let message = self.process().explained(failed.message);
        self.recipe.failure(cause, WorkerFailed { message, ..failed })
    }

    fn send_subscription(&self) {
        let mut subscription = self.subscription.lock();
        if self.recipe.program == Program::Python
            && subscription.has_changed().unwrap_or(false)
            && let Some(subscription) = &*subscription.borrow_and_update()
        {
            self.connection.remote.peer.notify(&subscription.wanted);
        }
    }

    /// Bounds one step of loading by `start_timeout`. The step gives `None` if the process has
    /// failed. After an error, the process has ended.
    async fn while_loading<T>(
        &self,
        step: impl Future<Output = Option<T>>,
    ) -> Result<T, StartFailure> {
        let (recipe, mut step) = (&self.recipe, pin!(step));
        let outcome = timeout(recipe.start_timeout, &mut step).await;
        if let Ok(Some(done)) = outcome {
            return Ok(done);
        }
        let exit = self.process().stop().await;
        if outcome.is_err() {
            // Asked to stop, a process can still say where it is stuck, before its pipe closes.
            _ = timeout(recipe.start_timeout, step).await;
        }
        let reported = self.connection.reports.lock().failure.take();
        let mut late = format!(
            "still loading after {} s (start_timeout).",
            recipe.start_timeout.as_secs_f64()
        );
        if recipe.program == Program::Other {
            late += NO_REGISTRATION;
        }
        Err(match (reported, outcome) {
            (Some(failed), Ok(_)) => self.failure(Cause::Broken, failed),
            (Some(stuck), Err(_)) => {
                let message = format!("{late} {}", stuck.message);
                self.failure(Cause::Broken, WorkerFailed { message, ..stuck })
            }
            (None, Err(_)) => self.failure(Cause::Broken, with_stderr(late, exit)),
            (None, Ok(_)) => {
                let exited_itself = exit.status.is_some_and(|status| status.code().is_some());
                let cause = if exited_itself || exit.exceeded.is_some() {
                    Cause::Broken
                } else {
                    Cause::Killed
                };
                self.failure(cause, with_stderr(format!("its process {}.", exit.cause()), exit))
            }
        })
    }
}

fn with_stderr(cause: String, exit: &Exit) -> WorkerFailed {
    if exit.stderr.trim().is_empty() {
        without_place(cause)
    } else {
        without_place(format!("{cause} It wrote:\n{}", exit.stderr))
    }
}
