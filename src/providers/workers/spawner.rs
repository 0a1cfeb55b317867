//! Getting a process that has loaded the tools: by forking a template where that is safe, and else
//! by executing the program.

use std::sync::{Arc, Weak};
use std::time::SystemTime;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::python::{Loaded, Pickle};
use super::recipe::{Cause, Launcher, Program, Recipe, StartFailure};
use super::worker::{Code, Role, Worker};
use crate::protocol::Start;
use crate::sys;

/// A template may have been killed unnoticed, and then the next one may be.
const FORK_TRIES: usize = 3;

/// Hears of the code that each executed process has found.
pub type CodeListener = Box<dyn Fn(&Arc<Code>) + Send + Sync>;

pub struct Spawner {
    pub recipe: Arc<Recipe>,
    pub launcher: Arc<Launcher>,
    on_code: CodeListener,
    /// The template, or a process that has loaded and will be the next worker. It is locked while
    /// that process loads, so that the tools load once.
    loaded: tokio::sync::Mutex<Option<Arc<Worker>>>,
    state: Mutex<State>,
}

struct State {
    method: Method,
    /// Says why the tools are not safe to fork.
    note: Option<String>,
    /// The size and time of the tools' file, when it was last read.
    file_stamp: Option<(u64, SystemTime)>,
    /// What every new process loads, in order, by id.
    pickles: IndexMap<String, Arc<Pickle>>,
    /// Every process that may hold a pickle.
    processes: Vec<Weak<Worker>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// The first process that loads will tell.
    Undecided,
    Fork,
    Spawn,
}

impl Spawner {
    pub fn new(recipe: Recipe, launcher: &Arc<Launcher>, on_code: CodeListener) -> Arc<Self> {
        let state = State {
            method: if may_fork(&recipe) { Method::Undecided } else { Method::Spawn },
            note: None,
            file_stamp: None,
            pickles: IndexMap::new(),
            processes: Vec::new(),
        };
        Arc::new(Self {
            recipe: Arc::new(recipe),
            launcher: Arc::clone(launcher),
            on_code,
            loaded: tokio::sync::Mutex::default(),
            state: Mutex::new(state),
        })
    }

    pub fn forks(&self) -> bool {
        self.state.lock().method == Method::Fork
    }

    pub fn spawns(&self) -> bool {
        self.state.lock().method == Method::Spawn
    }

    pub fn note(&self) -> Option<String> {
        self.state.lock().note.clone()
    }

    /// False while there is no template. Further starts would only wait for it, and if it fails,
    /// each would load it again.
    pub fn starts_side_by_side(&self) -> bool {
        let has_template =
            || self.loaded.try_lock().is_ok_and(|slot| slot.as_ref().is_some_and(|it| it.is_fit()));
        self.spawns() || has_template()
    }

    /// A process for a pool, whose code is of `generation` or newer.
    pub async fn start(&self, generation: u64) -> Result<Arc<Worker>, StartFailure> {
        let mut tries = 0;
        loop {
            let mut slot = self.loaded.lock().await;
            if self.spawns() && slot.is_none() {
                drop(slot);
                return self.execute(Role::Worker).await.inspect(|it| (self.on_code)(&it.code));
            }
            let process = self.keep_loaded(&mut slot, generation).await?;
            if self.spawns() {
                *slot = None;
                // Only the process that forked them can report how its copies end.
                if process.has_forked() {
                    continue;
                }
                return Ok(process);
            }
            drop(slot);
            tries += 1;
            match process.fork(&self.launcher).await {
                Ok(copy) => return Ok(self.track(copy)),
                Err(failure) if failure.cause == Cause::Killed && tries < FORK_TRIES => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Reads the tools from disk again. If that fails, the old template stays.
    pub async fn reload(&self) -> Result<Arc<Code>, StartFailure> {
        let mut slot = self.loaded.lock().await;
        let role = if may_fork(&self.recipe) { Role::Template } else { Role::Worker };
        let process = self.execute(role).await?;
        self.decide(&process);
        Ok(Arc::clone(&slot.insert(process).code))
    }

    /// Loads a pickle in the template, or in the process that will be the next worker.
    pub async fn load(&self, pickle: &Pickle) -> Result<Loaded, StartFailure> {
        let mut slot = self.loaded.lock().await;
        let process = self.keep_loaded(&mut slot, 0).await?;
        let loaded = process.load(pickle).await;
        // Even a load that raised an error may have left a thread or a connection behind.
        if process.is_fit() {
            self.decide(&process);
        }
        loaded
    }

    /// From now on, every new process loads it.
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

    /// Frees the pickles that were removed while `copy` was being forked.
    pub fn unload_removed(&self, copy: &Worker) {
        let state = self.state.lock();
        copy.unload(|id| !state.pickles.contains_key(id));
    }

    /// The process in `slot`, which is replaced first if it will not do.
    async fn keep_loaded(
        &self,
        slot: &mut Option<Arc<Worker>>,
        generation: u64,
    ) -> Result<Arc<Worker>, StartFailure> {
        let is_usable = |process: &Arc<Worker>| {
            let fits_its_role = process.can_fork() || self.spawns();
            process.is_fit() && fits_its_role && process.code.generation >= generation
        };
        *slot = slot.take().filter(is_usable);
        // A spawned worker would read a file that has been saved since, so a forked one does too.
        let is_current = self.state.lock().file_stamp == self.file_stamp();
        if let (Some(process), true) = (&*slot, is_current) {
            return Ok(Arc::clone(process));
        }
        let role = if self.spawns() { Role::Worker } else { Role::Template };
        match (self.execute(role).await, &*slot) {
            (Ok(process), _) => {
                self.decide(&process);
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

    async fn execute(&self, role: Role) -> Result<Arc<Worker>, StartFailure> {
        self.state.lock().file_stamp = self.file_stamp();
        let process = self.track(Worker::spawn(&self.recipe, &self.launcher, role).await?);
        let pickles: Vec<_> = self.state.lock().pickles.values().cloned().collect();
        for pickle in pickles {
            // A pickle that raises an error costs its own calls, which try again.
            if let Err(failure) = process.load(&pickle).await
                && !process.is_fit()
            {
                return Err(failure);
            }
        }
        self.unload_removed(&process);
        Ok(process)
    }

    /// Chooses between forking and spawning, by what `process` has loaded so far.
    fn decide(&self, process: &Worker) {
        let Recipe { label, start, .. } = &*self.recipe;
        let hazard = process.hazard();
        let is_allowed = hazard.is_none() || *start == Start::Fork;
        let forks = is_allowed && process.can_fork() && self.launcher.long_lived;
        let note = hazard.map(|hazard| match start {
            Start::Fork => {
                format!("The workers of {label} are forked as asked, although {hazard}.")
            }
            _ => format!(
                "The workers of {label} are not forked, so each loads the tools again: {hazard}."
            ),
        });
        let mut state = self.state.lock();
        state.method = if forks { Method::Fork } else { Method::Spawn };
        if let Some(note) = note.as_ref().filter(|note| state.note.as_ref() != Some(note)) {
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
        let file = self.recipe.file.as_ref()?.metadata().ok()?;
        Some((file.len(), file.modified().ok()?))
    }
}

fn may_fork(recipe: &Recipe) -> bool {
    match (recipe.program, recipe.start) {
        // Copies would share one temporary folder and one set of bounds.
        _ if recipe.confinement.is_some() => false,
        (Program::Other, _) | (_, Start::Spawn) => false,
        (_, Start::Auto) => sys::CHECKS_FORKS,
        (_, Start::Fork) => true,
    }
}
