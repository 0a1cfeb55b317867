//! The tools that are served, by id and by name, and the configuration that they were made with.

mod offers;
mod reconfigure;
mod table;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{OwnedMutexGuard, watch};

use self::offers::{Candidate, LeftOut};
pub use self::offers::{Offer, SourceNotes, SourceTools};
pub use self::table::Naming;
use self::table::{Provenance, ServedTool, ServedTools};
use super::tool::Tool;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::protocol::{
    Error, ErrorKind, ListParams, RegisterResult, Registered, Skipped, ToolDeclaration,
};
use crate::suggest;
use crate::visible::visible;

pub struct Registry {
    config: watch::Sender<Arc<Config>>,
    /// A receiver that is never read, so that each clone of it also reports the reloads before the
    /// cloning.
    first_config: watch::Receiver<Arc<Config>>,
    /// Held while tools are compiled, which may be on another thread, so that no reload comes in
    /// between.
    making_tools: Mutex<()>,
    /// Random, so that a tool id from an earlier sidecar cannot name another tool in this one.
    id_prefix: String,
    last_number: AtomicU64,
    /// Whether any tool has ever been declared with a secret, even one that is not served.
    has_met_secret: AtomicBool,
    table: RwLock<ServedTools>,
    /// Held while the sources load for the first time. The lock is fair, so waiting requests go on
    /// in the order in which they came.
    first_load: Arc<tokio::sync::Mutex<()>>,
    listeners: Mutex<Vec<Box<dyn Fn() + Send>>>,
    /// The current problems, which have all been logged. `None` until [`Self::log_new_problems`] is
    /// first called.
    logged: Mutex<Option<HashSet<String>>>,
}

impl Registry {
    pub fn new(config: Arc<Config>) -> Self {
        let has_met_secret = AtomicBool::new(names_a_secret(&config));
        let (config, first_config) = watch::channel(config);
        Self {
            has_met_secret,
            config,
            first_config,
            making_tools: Mutex::default(),
            id_prefix: format!("{:08x}", uuid::Uuid::new_v4().as_fields().0),
            last_number: AtomicU64::new(0),
            table: RwLock::default(),
            first_load: Arc::default(),
            listeners: Mutex::default(),
            logged: Mutex::default(),
        }
    }

    /// The configuration that is in force.
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.borrow())
    }

    /// A receiver that reports each reload. It begins as changed if there has been one already.
    pub fn reloads(&self) -> watch::Receiver<Arc<Config>> {
        self.first_config.clone()
    }

    /// Keeps [`Self::loaded`] waiting until the returned lock is dropped. `None` if loading has
    /// begun already.
    pub fn begin_loading(&self) -> Option<OwnedMutexGuard<()>> {
        Arc::clone(&self.first_load).try_lock_owned().ok()
    }

    /// Resolves once every source has loaded or failed.
    pub async fn loaded(&self) {
        drop(self.first_load.lock().await);
    }

    /// Whether [`Self::loaded`] would wait. The poll is unconstrained, because tokio would
    /// otherwise report a free lock as pending to a task that has used up its budget.
    pub fn is_loading(&self) -> bool {
        tokio::task::unconstrained(self.loaded()).now_or_never().is_none()
    }

    /// `listener` is called whenever the listed tools change after the first loading.
    pub fn on_change(&self, listener: impl Fn() + Send + 'static) {
        self.listeners.lock().push(Box::new(listener));
    }

    fn notify_listeners(&self) {
        self.listeners.lock().iter().for_each(|listener| listener());
    }

    fn candidate(&self, (declared, runner): Offer) -> Candidate {
        self.has_met_secret.fetch_or(declared.options.secret.is_some(), Ordering::Relaxed);
        let number = self.last_number.fetch_add(1, Ordering::Relaxed) + 1;
        // The pickle may be large, and the runner already has it.
        let declared = Arc::new(ToolDeclaration { pickle: None, ..declared });
        Candidate { declared, runner, number }
    }

    fn id_of(&self, candidate: &Candidate) -> String {
        format!("{}-{}", self.id_prefix, candidate.number)
    }

    /// Makes the tool of a candidate. The error is the reason why it cannot be one.
    fn compile(
        &self,
        candidate: &Candidate,
        provenance: Provenance,
        naming: Naming,
        config: &Config,
    ) -> Result<ServedTool, String> {
        let Candidate { declared, runner, number } = candidate.clone();
        let mut tool = Tool::new(self.id_of(candidate), declared, runner, config)?;
        tool.listed = naming != Naming::Unlisted;
        self.has_met_secret.fetch_or(tool.spec.takes_secrets(), Ordering::Relaxed);
        Ok(ServedTool { tool: Arc::new(tool), provenance, number })
    }

    fn add(
        &self,
        candidate: &Candidate,
        provenance: Provenance,
        naming: Naming,
    ) -> Result<(), String> {
        let _making = self.making_tools.lock();
        let config = self.config();
        let served = self.compile(candidate, provenance, naming, &config)?;
        self.table.write().insert(served, naming, config.limits.tools)
    }

    fn add_for_host(&self, offers: Vec<Offer>, naming: Naming) -> RegisterResult {
        let mut result = RegisterResult::default();
        for offer in offers {
            let candidate = self.candidate(offer);
            let name = candidate.declared.name.clone();
            let is_displaced =
                naming == Naming::UnlistedIfTaken && self.table.read().is_taken(&name);
            let naming = if is_displaced { Naming::Unlisted } else { naming };
            match self.add(&candidate, Provenance::Host, naming) {
                Ok(()) => result.registered.push(Registered {
                    name,
                    tool_id: self.id_of(&candidate),
                    name_taken: is_displaced.then_some(true),
                }),
                Err(reason) => result.skipped.push(Skipped { name, reason }),
            }
        }
        result
    }

    /// Adds the host's tools.
    pub fn register(&self, offers: Vec<Offer>, naming: Naming) -> Result<RegisterResult, Error> {
        let max = self.config().limits.tools;
        let table = self.table.read();
        let always_adds = matches!(naming, Naming::Unlisted | Naming::UnlistedIfTaken);
        let is_new = |(tool, _): &&Offer| always_adds || !table.by_name.contains_key(&tool.name);
        if table.by_id.len() + offers.iter().filter(is_new).count() > max {
            let message =
                format!("These would make more than {max} tools (limits.tools). None was added.");
            return Err(ErrorKind::limit("tools", max).error(message));
        }
        drop(table);
        let result = self.add_for_host(offers, naming);
        let got_its_name = |tool: &Registered| tool.name_taken.is_none();
        if naming != Naming::Unlisted && result.registered.iter().any(got_its_name) {
            self.notify_listeners();
        }
        Ok(result)
    }

    /// Waits for tools that were just registered to load, and skips those that do not.
    pub async fn load(&self, result: RegisterResult) -> RegisterResult {
        let RegisterResult { registered: added, mut skipped } = result;
        let load = async |added: &Registered| match self.with_id(&added.tool_id) {
            Ok(tool) => tool.runner.load().await,
            Err(_) => Ok(()),
        };
        let outcomes = join_all(added.iter().map(load)).await;
        let mut registered = Vec::new();
        for (tool, outcome) in added.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => registered.push(tool),
                Err(reason) => {
                    self.unregister(&[tool.tool_id]);
                    skipped.push(Skipped { name: tool.name, reason });
                }
            }
        }
        RegisterResult { registered, skipped }
    }

    pub fn unregister(&self, ids: &[String]) {
        let mut removed = Vec::new();
        for id in ids {
            removed.extend(self.table.write().remove(id));
        }
        if removed.iter().any(|served| served.tool.listed) {
            self.notify_listeners();
        }
    }

    /// Makes `offers` the tools of a configured source, in place of those that it had.
    pub fn publish(&self, source: usize, offers: Vec<Offer>, notes: SourceNotes) {
        let provenance = Provenance::Source(source);
        let mut table = self.table.write();
        table.by_id.retain(|_, served| served.provenance != provenance);
        table.by_name.retain(|_, served| served.provenance != provenance);
        table.notes.insert(source, notes);
        drop(table);
        let mut left_out = Vec::new();
        for offer in offers {
            let candidate = self.candidate(offer);
            if let Err(reason) = self.add(&candidate, provenance, Naming::SkipIfTaken) {
                left_out.push(LeftOut { candidate, reason });
            }
        }
        let earlier = self.table.write().sources.insert(source, Ok(left_out));
        if earlier.is_some() {
            self.notify_listeners();
        }
        if self.logged.lock().is_some() {
            self.log_new_problems();
        }
    }

    /// Notes why a source did not load. A source that has loaded before keeps its tools.
    pub fn fail(&self, source: usize, error: Error) {
        let mut table = self.table.write();
        if !matches!(table.sources.get(&source), Some(Ok(_))) {
            table.sources.insert(source, Err(error));
        }
    }

    /// The errors of the sources that failed to load.
    pub fn failures(&self) -> Vec<Error> {
        self.table.read().failures().cloned().collect()
    }

    /// Whether a call that finds no tool could have been meant for one with a secret.
    pub fn may_take_secrets(&self) -> bool {
        self.has_met_secret.load(Ordering::Relaxed) || self.table.read().failure().is_some()
    }

    /// The tools of sources that are not served, each with the reason.
    pub fn skipped(&self) -> Vec<Skipped> {
        let table = self.table.read();
        let withheld = table.notes.values().flat_map(|notes| &notes.withheld);
        table.left_out().map(LeftOut::skipped).chain(withheld.cloned()).collect()
    }

    /// What is wrong with the sources that have loaded.
    pub fn problems(&self) -> Vec<Diagnostic> {
        let table = self.table.read();
        let left_out = table.left_out().map(LeftOut::skipped).map(|tool| {
            Diagnostic::error(format!("the tool '{}' is left out: {}", tool.name, tool.reason))
        });
        left_out.chain(table.notes.values().flat_map(|notes| notes.problems.clone())).collect()
    }

    /// Logs the problems that have not been logged yet. After the first call, each new problem is
    /// logged as it arises.
    pub fn log_new_problems(&self) {
        let problems = self.problems();
        let first_lines = problems.iter().filter_map(|problem| problem.message.lines().next());
        let present: Vec<_> = first_lines.map(visible).collect();
        let earlier = self.logged.lock().replace(present.iter().cloned().collect());
        let earlier = earlier.unwrap_or_default();
        for problem in present.iter().filter(|problem| !earlier.contains(*problem)) {
            tracing::warn!("{problem}");
        }
    }

    /// The listed tool with this name or alias, if there is one.
    pub fn listed_as(&self, name: &str) -> Option<Arc<Tool>> {
        self.table.read().by_name.get(name).map(|served| Arc::clone(&served.tool))
    }

    /// Like [`Self::listed_as`], with an error that tells the model what to call instead.
    pub fn named(&self, name: &str) -> Result<Arc<Tool>, Error> {
        let table = self.table.read();
        if let Some(served) = table.by_name.get(name) {
            return Ok(Arc::clone(&served.tool));
        }
        if let Some(failure) = table.failure() {
            return Err(failure);
        }
        drop(table);
        let listed = self.listed();
        let suggestions = suggest::closest(name, listed.iter().map(|tool| tool.alias.as_str()));
        let skipped = self.skipped().into_iter().find(|skipped| skipped.name == name);
        let advice = match (skipped, suggestions.first()) {
            (Some(skipped), _) => format!("It was left out: {}", skipped.reason),
            (_, Some(best)) => format!("Did you mean '{best}'?"),
            _ if listed.is_empty() => "None is loaded: see --tools and --config.".to_owned(),
            _ => "Call only the tools that you were given.".to_owned(),
        };
        let suggestions = suggestions.into_iter().map(str::to_owned).collect();
        Err(ErrorKind::UnknownTool { suggestions }
            .error(format!("There is no tool '{name}'. {advice}")))
    }

    /// The tool that is served in the place of `tool` now, which may be `tool` itself. `None` if it
    /// has been removed.
    pub fn successor_of(&self, tool: &Tool) -> Option<Arc<Tool>> {
        match self.with_id(&tool.id) {
            Ok(successor) => Some(successor),
            Err(_) if tool.listed => self.listed_as(tool.name()),
            Err(_) => None,
        }
    }

    pub fn with_id(&self, id: &str) -> Result<Arc<Tool>, Error> {
        self.table.read().by_id.get(id).map(|served| Arc::clone(&served.tool)).ok_or_else(|| {
            ErrorKind::UnknownTool { suggestions: Vec::new() }.error(format!(
                "There is no tool with the id '{id}'. It may have been replaced or removed."
            ))
        })
    }

    /// Every tool, listed or not, in the order of their sources and then of their declaration.
    pub fn all(&self) -> Vec<Arc<Tool>> {
        self.table.read().in_order().into_iter().map(|served| served.tool).collect()
    }

    pub fn listed(&self) -> Vec<Arc<Tool>> {
        self.all().into_iter().filter(|tool| tool.listed).collect()
    }

    /// The tools that a listing asks for. This fails if a source has failed to load, because an
    /// incomplete list would mislead.
    pub fn select(&self, filter: &ListParams) -> Result<Vec<Arc<Tool>>, Error> {
        let mut tools = match &filter.tool_ids {
            Some(ids) => ids.iter().map(|id| self.with_id(id)).collect::<Result<_, _>>()?,
            None => {
                if let Some(failure) = self.table.read().failure() {
                    return Err(failure);
                }
                self.listed()
            }
        };
        if let Some(target) = &filter.target {
            tools.retain(|tool| {
                tool.options().targets.as_ref().is_none_or(|all| all.contains(target))
            });
        }
        if let Some(tags) = filter.tags.as_ref().filter(|tags| !tags.is_empty()) {
            tools.retain(|tool| tool.options().tags.iter().flatten().any(|tag| tags.contains(tag)));
        }
        Ok(tools)
    }
}

fn names_a_secret(config: &Config) -> bool {
    config.tools.values().any(|options| options.secret.is_some())
}
