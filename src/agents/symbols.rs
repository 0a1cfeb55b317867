//! The parts of an agents.yaml that an editor's outline shows. The file need not be valid.

use std::ops::Range;

use super::format::Section;
use super::outline::Outline;

/// The first of these that a list's item has names it.
const NAMING_KEYS: [&str; 4] = ["name", "role", "description", "action"];

pub struct Symbol {
    pub role: SymbolRole,
    pub name: Range<usize>,
    pub span: Range<usize>,
    pub children: Vec<Symbol>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SymbolRole {
    /// At the top of the file.
    Key,
    Agent,
    /// A task or a step.
    Task,
    Variable,
}

pub fn symbols(text: &str) -> Vec<Symbol> {
    below(&Outline::read(text, usize::MAX), None, SymbolRole::Key)
}

fn below(outline: &Outline, parent: Option<usize>, role: SymbolRole) -> Vec<Symbol> {
    let symbol = |(index, _)| {
        let entry = &outline.entries[index];
        let children =
            match (role, Section::File.key(outline.name(entry)).map(|it| it.name.as_str())) {
                (SymbolRole::Key, Some("roles" | "agents")) => {
                    below(outline, Some(index), SymbolRole::Agent)
                }
                (SymbolRole::Key, Some("tasks" | "steps")) => {
                    below(outline, Some(index), SymbolRole::Task)
                }
                (SymbolRole::Key, Some("variables")) => {
                    below(outline, Some(index), SymbolRole::Variable)
                }
                (SymbolRole::Agent, _) => {
                    let tasks = outline.child(Some(index), "tasks");
                    tasks.map_or_else(Vec::new, |tasks| {
                        below(outline, Some(tasks), SymbolRole::Task)
                    })
                }
                _ => Vec::new(),
            };
        let is_one_line =
            |value: &Range<usize>| !outline.text[value.clone()].starts_with(['|', '>']);
        let named = || {
            NAMING_KEYS
                .iter()
                .find_map(|key| outline.value_of(Some(index), key).filter(is_one_line))
        };
        let name = entry.key.clone().or_else(named).unwrap_or_else(|| entry.first_line.clone());
        Symbol { role, name, span: entry.first_line.start..outline.end_of(index), children }
    };
    outline.children(parent).map(symbol).collect()
}
