//! The registry's contents, and who gets a name that two tools want.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::protocol::{Error, ServerTool, Skipped, ToolDeclaration};
use crate::tools::{Runner, Tool, alias};

/// What a source has to say of the tools that it does not offer.
#[derive(Clone, Default)]
pub struct Remarks {
    /// With what a call of each is told.
    pub withheld: Vec<Skipped>,
    /// For `sidecall check`. The log has the first line of each.
    pub problems: Vec<Diagnostic>,
}

/// Where a tool came from. Tools are listed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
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

#[derive(Clone)]
pub struct Entry {
    pub tool: Arc<Tool>,
    pub owner: Owner,
    pub number: u64,
}

/// A declaration with its runner and its number, from which a tool can be made any number of times.
#[derive(Clone)]
pub struct Candidate {
    pub declared: Arc<ToolDeclaration>,
    pub runner: Arc<dyn Runner>,
    pub number: u64,
}

/// A source's tool that is not served. Another configuration may serve it.
pub struct LeftOut {
    pub candidate: Candidate,
    pub reason: String,
}

impl Entry {
    pub fn candidate(&self) -> Candidate {
        let (declared, runner) = (Arc::clone(&self.tool.declared), Arc::clone(&self.tool.runner));
        Candidate { declared, runner, number: self.number }
    }
}

impl LeftOut {
    pub fn skipped(&self) -> Skipped {
        Skipped { name: self.candidate.declared.name.clone(), reason: self.reason.clone() }
    }
}

#[derive(Default)]
pub struct Table {
    pub by_id: HashMap<String, Entry>,
    /// The listed tools, under their names and their aliases.
    pub by_name: HashMap<String, Entry>,
    /// For each source, the tools that it could not add, or why it has none.
    pub sources: BTreeMap<usize, Result<Vec<LeftOut>, Error>>,
    pub remarks: BTreeMap<usize, Remarks>,
}

impl Table {
    pub fn remove(&mut self, id: &str) -> Option<Entry> {
        let entry = self.by_id.remove(id)?;
        if entry.tool.listed {
            self.by_name.remove(entry.tool.name());
            self.by_name.remove(&entry.tool.alias);
        }
        Some(entry)
    }

    /// Sources load side by side, so an earlier one may come late and still take its name.
    pub fn insert(&mut self, entry: Entry, naming: Naming, max: usize) -> Result<(), String> {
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
                && let Some(Ok(left_out)) = self.sources.get_mut(&source)
            {
                let reason = name_taken(&rival.tool, &tool);
                left_out.push(LeftOut { candidate: rival.candidate(), reason });
            }
        }
        self.by_name.extend(names.iter().map(|name| ((*name).to_owned(), entry.clone())));
        self.by_id.insert(tool.id.clone(), entry);
        Ok(())
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.by_name.contains_key(name) || self.by_name.contains_key(&alias(name))
    }

    /// The entries in the order of their sources, and then of their declaration.
    pub fn in_order(&self) -> Vec<Entry> {
        let mut entries: Vec<_> = self.by_id.values().cloned().collect();
        entries.sort_unstable_by_key(|entry| (entry.owner, entry.number));
        entries
    }

    pub fn left_out(&self) -> impl Iterator<Item = &LeftOut> {
        self.sources.values().flatten().flatten()
    }

    /// All that a source has offered and the host has not replaced, in the order of its declaration.
    pub fn candidates_of(&self, source: usize) -> Vec<Candidate> {
        let served = self.by_id.values().filter(|entry| entry.owner == Owner::Source(source));
        let left_out = self.sources.get(&source).into_iter().flatten().flatten();
        let mut all: Vec<_> = served.map(Entry::candidate).collect();
        all.extend(left_out.map(|tool| tool.candidate.clone()));
        all.sort_unstable_by_key(|candidate| candidate.number);
        all
    }

    pub fn failure(&self) -> Option<Error> {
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
