//! Getting a process that has loaded the tools: by forking a template where that is safe, and else
//! by executing the program.

use std::sync::{Arc, Weak};
use std::time::SystemTime;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::launch::{FailureCause, LaunchSpec, Launcher, StartFailure, WorkerKind};
use super::python::{Pickle, PickleLoad};
use super::worker::{LoadedCode, ProcessRole, Worker};
use crate::protocol::Start;
use crate::sys;

/// How often a fork is tried. The template may have been killed unnoticed, and so may the one that
/// replaces it.
const FORK_TRIES: usize = 3;

/// Called with the code that each executed process has loaded.
pub type CodeListener = Box<dyn Fn(&Arc<LoadedCode>) + Send + Sync>;

pub struct Spawner {
    pub spec: Arc<LaunchSpec>,
    pub launcher: Arc<Launcher>,
    on_code: CodeListener,
    /// The template, or a process that has loaded and will be the next worker. It is locked while
    /// that process loads, so that the tools load once.
    loaded: tokio::sync::Mutex<Option<Arc<Worker>>>,
    state: Mutex<SpawnerState>,
}

struct SpawnerState {
    method: StartMethod,
    /// A sentence that says why the tools are not safe to fork.
    note: Option<String>,
    /// The size and time of the tools' file, when it was last read.
    file_stamp: Option<(u64, SystemTime)>,
    /// What every new process loads, in order, by id.
    pickles: IndexMap<String, Arc<Pickle>>,
    /// Every process that may hold a pickle.
    processes: Vec<Weak<Worker>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StartMethod {
    /// The first process that loads the tools will show whether they are safe to fork.
    Undecided,
    Fork,
    Spawn,
}

impl Spawner {
    pub fn new(spec: LaunchSpec, launcher: &Arc<Launcher>, on_code: CodeListener) -> Arc<Self> {
        let state = SpawnerState {
            method: if may_fork(&spec) { StartMethod::Undecided } else { StartMethod::Spawn },
            note: None,
            file_stamp: None,
            pickles: IndexMap::new(),
            processes: Vec::new(),
        };
        Arc::new(Self {
            spec: Arc::new(spec),
            launcher: Arc::clone(launcher),
            on_code,
            loaded: tokio::sync::Mutex::default(),
            state: Mutex::new(state),
        })
    }

    pub fn forks(&self) -> bool {
        self.state.lock().method == StartMethod::Fork
    }

    pub fn spawns(&self) -> bool {
        self.state.lock().method == StartMethod::Spawn
    }

    pub fn note(&self) -> Option<String> {
        self.state.lock().note.clone()
    }

    /// Whether several workers may start at once. False while the template is missing: further
    /// starts would only wait for it, and if it failed, each would load it again.
    pub fn can_start_in_parallel(&self) -> bool {
        let has_template = || {
            self.loaded.try_lock().is_ok_and(|slot| slot.as_ref().is_some_and(|it| it.is_usable()))
        };
        self.spawns() || has_template()
    }

    /// A process for a pool, whose code is of `generation` or newer.
    pub async fn start(&self, generation: u64) -> Result<Arc<Worker>, StartFailure> {
        let mut tries = 0;
        loop {
            let mut slot = self.loaded.lock().await;
            if self.spawns() && slot.is_none() {
                drop(slot);
                let process = self.execute(ProcessRole::Worker).await?;
                (self.on_code)(&process.code);
                return Ok(process);
            }
            let process = self.keep_loaded(&mut slot, generation).await?;
            if self.spawns() {
                *slot = None;
                // A template that has forked cannot become a worker, because only it can report how
                // its forks end.
                if process.has_forked() {
                    continue;
                }
                return Ok(process);
            }
            drop(slot);
            tries += 1;
            match process.fork(&self.launcher).await {
                Ok(fork) => return Ok(self.track(fork)),
                Err(failure) if failure.cause == FailureCause::Killed && tries < FORK_TRIES => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Reads the tools from disk again. If that fails, the old template stays.
    pub async fn reload(&self) -> Result<Arc<LoadedCode>, StartFailure> {
        let mut slot = self.loaded.lock().await;
        let role = if may_fork(&self.spec) { ProcessRole::Template } else { ProcessRole::Worker };
        let process = self.execute(role).await?;
        self.choose_method(&process);
        Ok(Arc::clone(&slot.insert(process).code))
    }

    /// Loads a pickle in the template, or in the process that will be the next worker.
    pub async fn load(&self, pickle: &Pickle) -> Result<PickleLoad, StartFailure> {
        let mut slot = self.loaded.lock().await;
        let process = self.keep_loaded(&mut slot, 0).await?;
        let loaded = process.load(pickle).await;
        // Even a load that raised an error may have left a thread or a connection behind.
        if process.is_usable() {
            self.choose_method(&process);
        }
        loaded
    }

    /// From now on, every new process loads the pickle.
    pub fn add(&self, pickle: &Arc<Pickle>) {
        self.state.lock().pickles.insert(pickle.id.clone(), Arc::clone(pickle));
    }

    pub fn remove(&self, pickle: &Pickle) {
        let mut state = self.state.lock();
        state.pickles.shift_remove(&pickle.id);
        for process in state.processes.iter().filter_map(Weak::upgrade) {
            process.unload(|id| id == pickle.id);
        }
    }

    /// Frees the pickles that were removed while `process` was starting.
    pub fn unload_removed(&self, process: &Worker) {
        let state = self.state.lock();
        process.unload(|id| !state.pickles.contains_key(id));
    }

    /// The process in `slot`. It is replaced first if it is unusable, or its code is outdated.
    async fn keep_loaded(
        &self,
        slot: &mut Option<Arc<Worker>>,
        generation: u64,
    ) -> Result<Arc<Worker>, StartFailure> {
        let can_be_kept = |process: &Arc<Worker>| {
            let fits_its_role = process.can_fork() || self.spawns();
            process.is_usable() && fits_its_role && process.code.generation >= generation
        };
        *slot = slot.take().filter(can_be_kept);
        // A spawned worker would read a file that has been saved since, so a forked one does too.
        let is_current = self.state.lock().file_stamp == self.file_stamp();
        if is_current && let Some(process) = &*slot {
            return Ok(Arc::clone(process));
        }
        let role = if self.spawns() { ProcessRole::Worker } else { ProcessRole::Template };
        match (self.execute(role).await, &*slot) {
            (Ok(process), _) => {
                self.choose_method(&process);
                (self.on_code)(&process.code);
                Ok(Arc::clone(slot.insert(process)))
            }
            (Err(failure), Some(older)) => {
                tracing::warn!("The tools stay as they were. {}", failure.error);
                Ok(Arc::clone(older))
            }
            (Err(failure), None) => Err(failure),
        }
    }

    async fn execute(&self, role: ProcessRole) -> Result<Arc<Worker>, StartFailure> {
        self.state.lock().file_stamp = self.file_stamp();
        let process = self.track(Worker::spawn(&self.spec, &self.launcher, role).await?);
        let pickles: Vec<_> = self.state.lock().pickles.values().cloned().collect();
        for pickle in pickles {
            // A pickle that fails to load only fails its own calls, each of which tries again.
            if let Err(failure) = process.load(&pickle).await
                && !process.is_usable()
            {
                return Err(failure);
            }
        }
        self.unload_removed(&process);
        Ok(process)
    }

    /// Chooses between forking and spawning, by what `process` has loaded so far.
    fn choose_method(&self, process: &Worker) {
        let LaunchSpec { label, start, .. } = &*self.spec;
        let fork_hazard = process.fork_hazard();
        let is_allowed = fork_hazard.is_none() || *start == Start::Fork;
        let forks = is_allowed && process.can_fork() && self.launcher.long_lived;
        let note = fork_hazard.map(|hazard| match start {
            Start::Fork => {
                format!("The workers of {label} are forked as asked, although {hazard}.")
            }
            _ => format!(
                "The workers of {label} are not forked, so each loads the tools again: {hazard}."
            ),
        });
        let mut state = self.state.lock();
        state.method = if forks { StartMethod::Fork } else { StartMethod::Spawn };
        if note != state.note
            && let Some(note) = &note
        {
            self.launcher.telemetry.inform(note);
        }
        state.note = note;
    }

    fn track(&self, process: Worker) -> Arc<Worker> {
        let process = Arc::new(process);
        let processes = &mut self.state.lock().processes;
        processes.retain(|other| other.strong_count() > 0);
        processes.push(Arc::downgrade(&process));
        process
    }

    fn file_stamp(&self) -> Option<(u64, SystemTime)> {
        let file = self.spec.file.as_ref()?.metadata().ok()?;
        Some((file.len(), file.modified().ok()?))
    }
}

fn may_fork(spec: &LaunchSpec) -> bool {
    match (spec.kind, spec.start) {
        // Forks would share one temporary folder and one set of bounds.
        _ if spec.confinement.is_some() => false,
        (WorkerKind::Other, _) | (_, Start::Spawn) => false,
        (_, Start::Auto) => sys::CAN_CHECK_FORK_SAFETY,
        (_, Start::Fork) => true,
    }
}
