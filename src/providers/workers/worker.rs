//! One process that has loaded tools: a worker, or the template that workers are forked from.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::connection::{RegisteredTools, WorkerConnection};
use super::launch::{
    FailureCause, LaunchSpec, Launcher, StartFailure, WorkerKind, failure_without_position,
};
use super::policy::PoolPolicy;
use super::python::{Begin, LoadResult, Pickle, PickleLoad, Unload};
use super::registration::OpenRegistration;
use crate::json;
use crate::protocol::{ToolDeclaration, WorkerFailed};
use crate::providers::errors::cancelled_itself;
use crate::providers::owner::OwnerReply;
use crate::providers::process::{ForkChannel, Process, ProcessExit};
use crate::providers::telemetry::HostSubscription;
use crate::tools::{Ending, Job, source_digest};

const NO_REGISTRATION: &str = " No tools/register has come: is its output flushed? \
    `sidecall test --worker COMMAND` finds the cause.";

/// The tools that one process found when it read them from disk. Its forks share them.
#[derive(Default)]
pub struct LoadedCode {
    /// Each executed process gets the next number, so the higher of two generations has read the
    /// newer files.
    pub generation: u64,
    pub tools: Vec<ToolDeclaration>,
    /// A digest of each tool's source text, by the tool's name. Unlike the tool's own digest, this
    /// covers no value that may differ in each process, such as the time at which it was loaded.
    pub sources: HashMap<String, Option<String>>,
    /// Each tool's own digest, by its name.
    pub digests: HashMap<String, Option<String>>,
    /// A digest of each tool's schema, by the tool's name.
    pub schemas: HashMap<String, String>,
    /// The request in which the process has declared the tools.
    pub registration: OpenRegistration,
}

impl LoadedCode {
    fn new(generation: u64, (tools, registration): RegisteredTools) -> Self {
        let digests = tools.iter().map(|tool| (tool.name.clone(), tool.digest.clone())).collect();
        let schema = |tool: &ToolDeclaration| (tool.name.clone(), json::digest(&tool.input_schema));
        let schemas = tools.iter().map(schema).collect();
        let source = |tool: &ToolDeclaration| (tool.name.clone(), source_digest(tool));
        let sources = tools.iter().map(source).collect();
        Self { generation, tools, sources, digests, schemas, registration }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProcessRole {
    Worker,
    /// A template checks whether it is safe to fork. Until it has forked, it can still become a
    /// worker.
    Template,
}

pub struct Worker {
    pub code: Arc<LoadedCode>,
    connection: WorkerConnection,
    spec: Arc<LaunchSpec>,
    forks: Option<ForkChannel>,
    /// A fork keeps its template alive, because only the template can report how the fork has
    /// ended.
    _template: Option<Arc<Worker>>,
    /// The ids of the pickles that the process has been given.
    pickles: Mutex<HashSet<String>>,
    /// Marked as changed while the process has yet to be told of the host's subscription.
    subscription: Mutex<watch::Receiver<Option<HostSubscription>>>,
}

impl Worker {
    /// Resolves when the process has registered its tools.
    pub async fn spawn(
        spec: &Arc<LaunchSpec>,
        launcher: &Launcher,
        role: ProcessRole,
    ) -> Result<Self, StartFailure> {
        static LAST_GENERATION: AtomicU64 = AtomicU64::new(0);
        let generation = LAST_GENERATION.fetch_add(1, Ordering::Relaxed) + 1;
        let supervisor = &launcher.supervisor;
        let launch = &spec.launch;
        spec.check_sandbox().await?;
        let confinement = spec.confinement.as_deref();
        let spawned = match (role, confinement) {
            (ProcessRole::Template, None) => {
                supervisor.spawn_template(launch).map(|(started, forks)| (started, Some(forks)))
            }
            _ => supervisor.spawn(launch, confinement).await.map(|started| (started, None)),
        };
        let (started, forks) = spawned.map_err(|error| spec.not_started(&error))?;
        let (connection, mut registration) = WorkerConnection::open(started, launcher);
        let mut worker = Self { forks, ..Self::new(connection, spec, launcher) };

        // The host may subscribe while the process starts, and wants what the imports log too.
        let mut changes = launcher.telemetry.follow();
        let registered = async {
            loop {
                tokio::select! {
                    tools = &mut registration => return tools.ok(),
                    Ok(()) = changes.changed() => worker.send_subscription(),
                }
            }
        };
        worker.code =
            Arc::new(LoadedCode::new(generation, worker.while_loading(registered).await?));
        Ok(worker)
    }

    /// A fork of this template.
    pub async fn fork(self: &Arc<Self>, launcher: &Launcher) -> Result<Self, StartFailure> {
        let forked = async {
            let forked = launcher.supervisor.fork(self.forks.as_ref()?).await;
            Some(forked.map_err(|error| self.spec.not_started(&error)))
        };
        let (connection, _) = WorkerConnection::open(self.while_loading(forked).await??, launcher);
        let code = Arc::clone(&self.code);
        let template = Some(Arc::clone(self));
        Ok(Self { code, _template: template, ..Self::new(connection, &self.spec, launcher) })
    }

    fn new(connection: WorkerConnection, spec: &Arc<LaunchSpec>, launcher: &Launcher) -> Self {
        Self {
            code: Arc::default(),
            connection,
            spec: Arc::clone(spec),
            forks: None,
            _template: None,
            pickles: Mutex::default(),
            subscription: Mutex::new(launcher.telemetry.follow()),
        }
    }

    pub fn process(&self) -> &Arc<Process> {
        &self.connection.process
    }

    /// Whether the process may be given another call.
    pub fn is_usable(&self) -> bool {
        self.connection.is_open() && self.connection.reports.lock().damage.is_none()
    }

    pub fn damage(&self) -> Option<String> {
        self.connection.reports.lock().damage.clone()
    }

    /// Why this template is not safe to fork.
    pub fn fork_hazard(&self) -> Option<String> {
        self.connection.reports.lock().fork_hazard.clone()
    }

    pub fn can_fork(&self) -> bool {
        self.forks.as_ref().is_some_and(ForkChannel::is_open)
    }

    pub fn has_forked(&self) -> bool {
        self.forks.as_ref().is_some_and(ForkChannel::was_used)
    }

    /// Makes the process a worker of a pool with this policy.
    pub async fn begin(&self, policy: &PoolPolicy) -> Result<(), StartFailure> {
        if self.spec.kind == WorkerKind::Python {
            self.send_subscription();
            let begin =
                Begin { keeps_state: policy.keeps_state(), service: policy.service.as_deref() };
            let answer = self.connection.owner.peer.request(&begin);
            let begun = self.while_loading(async { answer.await.ok() }).await?;
            self.pickles.lock().extend(begun.pickles);
        }
        Ok(())
    }

    pub fn has(&self, pickle: &Pickle) -> bool {
        self.pickles.lock().contains(&pickle.id)
    }

    /// Loads a pickle, unless the process has it. If the pickle raises an error, the process stays
    /// usable for other pickles.
    pub async fn load(&self, pickle: &Pickle) -> Result<PickleLoad, StartFailure> {
        if !self.pickles.lock().insert(pickle.id.clone()) {
            return Ok(PickleLoad::WithoutImports);
        }
        self.send_subscription();
        let answer = self.connection.owner.peer.request(pickle);
        match self.while_loading(async { answer.await.ok() }).await? {
            LoadResult::Loaded(loaded) => Ok(loaded),
            LoadResult::Failed(failed) => {
                self.pickles.lock().remove(&pickle.id);
                Err(self.failure(FailureCause::Broken, failed))
            }
        }
    }

    /// Frees the pickles whose ids `is_unwanted` holds for.
    pub fn unload(&self, is_unwanted: impl Fn(&str) -> bool) {
        for id in self.pickles.lock().extract_if(|id| is_unwanted(id)) {
            self.connection.owner.peer.notify(&Unload { id: &id });
        }
    }

    pub async fn run(&self, job: Job<'_>, pickle: Option<&Pickle>) -> Ending {
        self.process().watch_call(job, self.exchange(job, pickle)).await
    }

    async fn exchange(&self, job: Job<'_>, pickle: Option<&Pickle>) -> Ending {
        let process = self.process();
        process.stderr.mask(job.secrets);
        self.send_subscription();
        let mut sent = self.connection.owner.send(job, pickle.map(|pickle| pickle.id.as_str()));
        tokio::select! {
            biased;
            reply = sent.reply() => match reply {
                OwnerReply::Outcome(outcome) => outcome.into(),
                OwnerReply::Cancelled if !process.was_stopped() => {
                    Ending::Failed(cancelled_itself(&job.call.tool))
                }
                OwnerReply::Cancelled | OwnerReply::Closed => {
                    let exit = process.exited().await;
                    if job.stop.is_cancelled() {
                        exit.stopped()
                    } else {
                        Ending::Failed(exit.crashed(&job.call.tool))
                    }
                }
            },
            () = job.stop.cancelled() => process.interrupt().await.stopped(),
        }
    }

    fn failure(&self, cause: FailureCause, failed: WorkerFailed) -> StartFailure {
        let message = self.process().with_explanation(failed.message);
        self.spec.failure(cause, WorkerFailed { message, ..failed })
    }

    fn send_subscription(&self) {
        let mut subscription = self.subscription.lock();
        if self.spec.kind == WorkerKind::Python
            && subscription.has_changed().unwrap_or(false)
            && let Some(subscription) = &*subscription.borrow_and_update()
        {
            self.connection.owner.peer.notify(&subscription.wanted);
        }
    }

    /// Bounds one step of loading by `start_timeout`. The step gives `None` if the process has
    /// failed. After an error, the process has ended.
    async fn while_loading<T>(
        &self,
        step: impl Future<Output = Option<T>>,
    ) -> Result<T, StartFailure> {
        let spec = &self.spec;
        let mut step = pin!(step);
        let outcome = timeout(spec.start_timeout, &mut step).await;
        if let Ok(Some(done)) = outcome {
            return Ok(done);
        }
        let exit = self.process().stop().await;
        if outcome.is_err() {
            // Asked to stop, a process can still say where it is stuck, before its pipe closes.
            _ = timeout(spec.start_timeout, step).await;
        }
        let reported = self.connection.reports.lock().failure.take();
        let mut timed_out =
            format!("still loading after {} s (start_timeout).", spec.start_timeout.as_secs_f64());
        if spec.kind == WorkerKind::Other {
            timed_out += NO_REGISTRATION;
        }
        Err(match (reported, outcome) {
            (Some(failed), Ok(_)) => self.failure(FailureCause::Broken, failed),
            (Some(stuck), Err(_)) => {
                let message = format!("{timed_out} {}", stuck.message);
                self.failure(FailureCause::Broken, WorkerFailed { message, ..stuck })
            }
            (None, Err(_)) => self.failure(FailureCause::Broken, with_stderr(timed_out, exit)),
            (None, Ok(_)) => {
                let exited_itself = exit.status.is_some_and(|status| status.code().is_some());
                let cause = if exited_itself || exit.exceeded.is_some() {
                    FailureCause::Broken
                } else {
                    FailureCause::Killed
                };
                self.failure(cause, with_stderr(format!("its process {}.", exit.cause()), exit))
            }
        })
    }
}

fn with_stderr(cause: String, exit: &ProcessExit) -> WorkerFailed {
    if exit.stderr.trim().is_empty() {
        failure_without_position(cause)
    } else {
        failure_without_position(format!("{cause} It wrote:\n{}", exit.stderr))
    }
}
