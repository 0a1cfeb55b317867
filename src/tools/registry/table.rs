//! The registry's contents, and which tool gets a name that two of them want.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::offers::{Candidate, LeftOut, SourceNotes};
use crate::protocol::{Error, ServerTool};
use crate::tools::alias::alias;
use crate::tools::tool::Tool;

/// Where a tool came from. Tools are listed in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    /// A configured source, by its index among them.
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
pub struct ServedTool {
    pub tool: Arc<Tool>,
    pub provenance: Provenance,
    /// Counts the offers, so it orders the tools of one source.
    pub number: u64,
}

impl ServedTool {
    pub fn candidate(&self) -> Candidate {
        let (declared, runner) = (Arc::clone(&self.tool.declared), Arc::clone(&self.tool.runner));
        Candidate { declared, runner, number: self.number }
    }
}

#[derive(Default)]
pub struct ServedTools {
    pub by_id: HashMap<String, ServedTool>,
    /// The listed tools, under their names and their aliases.
    pub by_name: HashMap<String, ServedTool>,
    /// For each source by its index: the tools that were left out, or why it failed to load.
    pub sources: BTreeMap<usize, Result<Vec<LeftOut>, Error>>,
    pub notes: BTreeMap<usize, SourceNotes>,
}

impl ServedTools {
    pub fn remove(&mut self, id: &str) -> Option<ServedTool> {
        let served = self.by_id.remove(id)?;
        if served.tool.listed {
            self.by_name.remove(served.tool.name());
            self.by_name.remove(&served.tool.alias);
        }
        Some(served)
    }

    /// Adds a tool, or says why it cannot be added. Sources load concurrently, so the tool of an
    /// earlier source may arrive late, and then takes its name from that of a later source.
    pub fn insert(&mut self, served: ServedTool, naming: Naming, max: usize) -> Result<(), String> {
        let tool = Arc::clone(&served.tool);
        let names = if tool.listed { &[tool.name(), &tool.alias][..] } else { &[] };
        let holders: Vec<_> =
            names.iter().filter_map(|name| self.by_name.get(*name).cloned()).collect();
        let gives_way = |holder: &ServedTool| {
            naming == Naming::Replace
                || (served.provenance < holder.provenance && holder.provenance != Provenance::Host)
        };
        if let Some(holder) = holders.iter().find(|holder| !gives_way(holder)) {
            return Err(name_taken(&tool, &holder.tool));
        }
        if holders.is_empty() && self.by_id.len() >= max {
            return Err(format!("the sidecar already has {max} tools (limits.tools)"));
        }
        for holder in holders {
            // One tool may hold both names.
            let was_served = self.remove(&holder.tool.id).is_some();
            if was_served && naming != Naming::Replace {
                self.leave_out(&holder, name_taken(&holder.tool, &tool));
            }
        }
        self.by_name.extend(names.iter().map(|name| ((*name).to_owned(), served.clone())));
        self.by_id.insert(tool.id.clone(), served);
        Ok(())
    }

    fn leave_out(&mut self, served: &ServedTool, reason: String) {
        if let Provenance::Source(source) = served.provenance
            && let Some(Ok(left_out)) = self.sources.get_mut(&source)
        {
            left_out.push(LeftOut { candidate: served.candidate(), reason });
        }
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.by_name.contains_key(name) || self.by_name.contains_key(&alias(name))
    }

    /// The tools in the order of their sources, and then of their declaration.
    pub fn in_order(&self) -> Vec<ServedTool> {
        let mut tools: Vec<_> = self.by_id.values().cloned().collect();
        tools.sort_unstable_by_key(|served| (served.provenance, served.number));
        tools
    }

    pub fn left_out(&self) -> impl Iterator<Item = &LeftOut> {
        self.sources.values().flatten().flatten()
    }

    /// All that a source has offered and the host has not replaced, in the order of its
    /// declaration.
    pub fn candidates_of(&self, source: usize) -> Vec<Candidate> {
        let served =
            self.by_id.values().filter(|served| served.provenance == Provenance::Source(source));
        let left_out = self.sources.get(&source).into_iter().flatten().flatten();
        let mut all: Vec<_> = served.map(ServedTool::candidate).collect();
        all.extend(left_out.map(|tool| tool.candidate.clone()));
        all.sort_unstable_by_key(|candidate| candidate.number);
        all
    }

    pub fn failures(&self) -> impl Iterator<Item = &Error> {
        self.sources.values().filter_map(|source| source.as_ref().err())
    }

    /// The error of the first source that failed to load.
    pub fn failure(&self) -> Option<Error> {
        self.failures().next().cloned()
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
