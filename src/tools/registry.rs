//! The table of tools, by id and by name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};
use tokio::sync::OwnedMutexGuard;

use super::{Runner, Tool, alias};
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::protocol::{
    Error, ErrorKind, ListParams, RegisterResult, Registered, ServerTool, Skipped, ToolDeclaration,
};
use crate::suggest;
use crate::visible::visible;

/// A tool on its way into the registry.
pub type Offer = (ToolDeclaration, Arc<dyn Runner>);

/// What a source has to say of the tools that it does not offer.
#[derive(Default)]
pub struct Remarks {
    /// With what a call of each is told.
    pub withheld: Vec<Skipped>,
    /// For `sidecall check`. The log has the first line of each.
    pub problems: Vec<Diagnostic>,
}

/// Where a tool came from. Tools are listed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    /// A configured source, by its place among them.
    Source(usize),
    Host,
}

/// Whether tools are reached by their names, and what happens if a name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    Unlisted,
    SkipIfTaken,
    UnlistedIfTaken,
    Replace,
}

pub struct Registry {
    config: Arc<Config>,
    /// Keeps an id from an earlier sidecar from naming another tool in this one.
    id_prefix: String,
    last_number: AtomicU64,
    /// Some tool has been declared with a `secret`, whether or not it is served.
    has_met_secret: AtomicBool,
    table: RwLock<Table>,
    /// Held while the sources first load. It is fair, so requests pass in the order they came.
    gate: Arc<tokio::sync::Mutex<()>>,
    listeners: Mutex<Vec<Box<dyn Fn() + Send>>>,
    /// The present problems, all of which the log has. `None` until they are first logged.
    logged: Mutex<Option<HashSet<String>>>,
}

#[derive(Clone)]
struct Entry {
    tool: Arc<Tool>,
    owner: Owner,
    number: u64,
}

#[derive(Default)]
struct Table {
    by_id: HashMap<String, Entry>,
    /// The listed tools, under their names and their aliases.
    by_name: HashMap<String, Entry>,
    /// For each source, the tools that it could not add, or why it has none.
    sources: BTreeMap<usize, Result<Vec<Skipped>, Error>>,
    remarks: BTreeMap<usize, Remarks>,
}

impl Table {
    fn remove(&mut self, id: &str) -> Option<Entry> {
        let entry = self.by_id.remove(id)?;
        if entry.tool.listed {
            self.by_name.remove(entry.tool.name());
            self.by_name.remove(&entry.tool.alias);
        }
        Some(entry)
    }

    /// Sources load side by side, so an earlier one may come late and still take its name.
    fn insert(&mut self, entry: Entry, naming: Naming, max: usize) -> Result<(), String> {
        let replace = naming == Naming::Replace;
        let tool = Arc::clone(&entry.tool);
        let names = if tool.listed { &[tool.name(), &tool.alias][..] } else { &[] };
        let rivals: Vec<_> =
            names.iter().filter_map(|name| self.by_name.get(*name).cloned()).collect();
        let yields =
            |rival: &Entry| replace || (entry.owner < rival.owner && rival.owner != Owner::Host);
        if let Some(rival) = rivals.iter().find(|rival| !yields(rival)) {
            return Err(name_taken(&tool, &rival.tool));
        }
        if rivals.is_empty() && self.by_id.len() >= max {
            return Err(format!("the sidecar already has {max} tools (limits.tools)"));
        }
        for rival in rivals {
            if self.remove(&rival.tool.id).is_some()
                && let (false, Owner::Source(source)) = (replace, rival.owner)
                && let Some(Ok(skipped)) = self.sources.get_mut(&source)
            {
                let reason = name_taken(&rival.tool, &tool);
                skipped.push(Skipped { name: rival.tool.name().into(), reason });
            }
        }
        self.by_name.extend(names.iter().map(|name| ((*name).to_owned(), entry.clone())));
        self.by_id.insert(tool.id.clone(), entry);
        Ok(())
    }

    fn is_taken(&self, name: &str) -> bool {
        self.by_name.contains_key(name) || self.by_name.contains_key(&alias(name))
    }

    fn failure(&self) -> Option<Error> {
        self.sources.values().find_map(|source| source.as_ref().err().cloned())
    }
}

fn name_taken(loser: &Tool, holder: &Tool) -> String {
    const NAME_TAKEN: &str = "another tool already has this name";
    match loser.from_server.as_ref().or(holder.from_server.as_ref()) {
        Some(ServerTool { server, .. }) => {
            format!("{NAME_TAKEN}. Give the MCP server '{server}' a `prefix` in its [[mcp]] table")
        }
        None => NAME_TAKEN.to_owned(),
    }
}

impl Registry {
    pub fn new(config: Arc<Config>) -> Self {
        let has_secret = config.tools.values().any(|options| options.secret.is_some());
        Self {
            has_met_secret: AtomicBool::new(has_secret),
            config,
            id_prefix: format!("{:08x}", uuid::Uuid::new_v4().as_fields().0),
            last_number: AtomicU64::new(0),
            table: RwLock::default(),
            gate: Arc::default(),
            listeners: Mutex::default(),
            logged: Mutex::default(),
        }
    }

    /// Keeps [`Self::loaded`] waiting until the guard is dropped. `None` if that is so already.
    pub fn begin_loading(&self) -> Option<OwnedMutexGuard<()>> {
        Arc::clone(&self.gate).try_lock_owned().ok()
    }

    /// Resolves once every source has loaded or failed.
    pub async fn loaded(&self) {
        drop(self.gate.lock().await);
    }

    /// `listener` is called whenever the listed tools change after the first loading.
    pub fn on_change(&self, listener: impl Fn() + Send + 'static) {
        self.listeners.lock().push(Box::new(listener));
    }

    fn announce(&self) {
        self.listeners.lock().iter().for_each(|listener| listener());
    }

    fn add(&self, offers: Vec<Offer>, owner: Owner, naming: Naming) -> RegisterResult {
        let mut result = RegisterResult::default();
        for (declared, runner) in offers {
            let name = declared.name.clone();
            self.has_met_secret.fetch_or(declared.options.secret.is_some(), Ordering::Relaxed);
            let number = self.last_number.fetch_add(1, Ordering::Relaxed) + 1;
            let tool_id = format!("{}-{number}", self.id_prefix);
            let is_displaced =
                naming == Naming::UnlistedIfTaken && self.table.read().is_taken(&name);
            let listed = naming != Naming::Unlisted && !is_displaced;
            let added = Tool::new(tool_id.clone(), declared, runner, listed, &self.config)
                .and_then(|tool| {
                    self.has_met_secret.fetch_or(tool.guard.takes_secrets(), Ordering::Relaxed);
                    let entry = Entry { tool: Arc::new(tool), owner, number };
                    self.table.write().insert(entry, naming, self.config.limits.tools)
                });
            match added {
                Ok(()) => result.registered.push(Registered {
                    name,
                    tool_id,
                    name_taken: is_displaced.then_some(true),
                }),
                Err(reason) => result.skipped.push(Skipped { name, reason }),
            }
        }
        result
    }

    /// Adds the host's tools.
    pub fn register(&self, offers: Vec<Offer>, naming: Naming) -> Result<RegisterResult, Error> {
        let max = self.config.limits.tools;
        let table = self.table.read();
        let always_adds = matches!(naming, Naming::Unlisted | Naming::UnlistedIfTaken);
        let is_new = |(tool, _): &&Offer| always_adds || !table.by_name.contains_key(&tool.name);
        if table.by_id.len() + offers.iter().filter(is_new).count() > max {
            let message =
                format!("These would make more than {max} tools (limits.tools). None was added.");
            return Err(ErrorKind::limit("tools", max).error(message));
        }
        drop(table);
        let result = self.add(offers, Owner::Host, naming);
        let got_its_name = |tool: &Registered| tool.name_taken.is_none();
        if naming != Naming::Unlisted && result.registered.iter().any(got_its_name) {
            self.announce();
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
        let removed: Vec<_> = ids.iter().filter_map(|id| self.table.write().remove(id)).collect();
        if removed.iter().any(|entry| entry.tool.listed) {
            self.announce();
        }
    }

    /// Makes `offers` the tools of a configured source, in place of those that it had.
    pub fn publish(&self, source: usize, offers: Vec<Offer>, remarks: Remarks) {
        let owner = Owner::Source(source);
        let mut table = self.table.write();
        table.by_id.retain(|_, entry| entry.owner != owner);
        table.by_name.retain(|_, entry| entry.owner != owner);
        table.remarks.insert(source, remarks);
        drop(table);
        let skipped = self.add(offers, owner, Naming::SkipIfTaken).skipped;
        let earlier = self.table.write().sources.insert(source, Ok(skipped));
        if earlier.is_some() {
            self.announce();
        }
        if self.logged.lock().is_some() {
            self.log_new_problems();
        }
    }

    /// Notes why a source did not load. One that has loaded before keeps its tools.
    pub fn fail(&self, source: usize, error: Error) {
        let mut table = self.table.write();
        if !matches!(table.sources.get(&source), Some(Ok(_))) {
            table.sources.insert(source, Err(error));
        }
    }

    /// Why sources have no tools.
    pub fn failures(&self) -> Vec<Error> {
        self.table
            .read()
            .sources
            .values()
            .filter_map(|source| source.as_ref().err().cloned())
            .collect()
    }

    /// Whether a call that finds no tool could have been meant for one with a secret.
    pub fn may_take_secrets(&self) -> bool {
        self.has_met_secret.load(Ordering::Relaxed) || self.table.read().failure().is_some()
    }

    /// The tools that sources have and that are not served.
    pub fn skipped(&self) -> Vec<Skipped> {
        let table = self.table.read();
        let withheld = table.remarks.values().flat_map(|remarks| &remarks.withheld);
        table.sources.values().flatten().flatten().chain(withheld).cloned().collect()
    }

    /// What is wrong with the sources that have loaded.
    pub fn problems(&self) -> Vec<Diagnostic> {
        let table = self.table.read();
        let left_out = table.sources.values().flatten().flatten().map(|tool| {
            Diagnostic::error(format!("the tool '{}' is left out: {}", tool.name, tool.reason))
        });
        left_out.chain(table.remarks.values().flat_map(|it| it.problems.clone())).collect()
    }

    /// From now on, each problem is logged as it arises.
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

    /// Like [`Self::named`], where no error is needed.
    pub fn listed_as(&self, name: &str) -> Option<Arc<Tool>> {
        self.table.read().by_name.get(name).map(|entry| Arc::clone(&entry.tool))
    }

    /// The listed tool with this name or alias.
    pub fn named(&self, name: &str) -> Result<Arc<Tool>, Error> {
        let table = self.table.read();
        if let Some(entry) = table.by_name.get(name) {
            return Ok(Arc::clone(&entry.tool));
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

    pub fn with_id(&self, id: &str) -> Result<Arc<Tool>, Error> {
        self.table.read().by_id.get(id).map(|entry| Arc::clone(&entry.tool)).ok_or_else(|| {
            ErrorKind::UnknownTool { suggestions: Vec::new() }.error(format!(
                "There is no tool with the id '{id}'. It may have been replaced or removed."
            ))
        })
    }

    /// Every tool, listed or not, in the order of their sources and then of their declaration.
    pub fn all(&self) -> Vec<Arc<Tool>> {
        let mut entries: Vec<_> = self.table.read().by_id.values().cloned().collect();
        entries.sort_unstable_by_key(|entry| (entry.owner, entry.number));
        entries.into_iter().map(|entry| entry.tool).collect()
    }

    pub fn listed(&self) -> Vec<Arc<Tool>> {
        self.all().into_iter().filter(|tool| tool.listed).collect()
    }

    /// The tools that a listing asks for. A list with a source missing would mislead, so that fails.
    pub fn select(&self, filter: &ListParams) -> Result<Vec<Arc<Tool>>, Error> {
        let mut tools = match &filter.tool_ids {
            Some(ids) => ids.iter().map(|id| self.with_id(id)).collect::<Result<_, _>>()?,
            None => {
                self.table.read().failure().map_or(Ok(()), Err)?;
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
