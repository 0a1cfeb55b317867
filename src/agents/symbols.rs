//! The parts of an agents.yaml that an editor's outline shows. The file need not be valid.

use std::ops::Range;

use super::format::Section;
use super::outline::YamlOutline;

/// A list's item has no key, so it is named by the first of these keys that it has.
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
    symbols_below(&YamlOutline::read(text, None), None, SymbolRole::Key)
}

/// A symbol of this `role` for each child of `parent`.
fn symbols_below(outline: &YamlOutline, parent: Option<usize>, role: SymbolRole) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for (index, node) in outline.children(parent) {
        symbols.push(Symbol {
            role,
            name: name_span(outline, index),
            span: node.first_line.start..outline.end_of(index),
            children: children(outline, index, role),
        });
    }
    symbols
}

fn children(outline: &YamlOutline, index: usize, role: SymbolRole) -> Vec<Symbol> {
    let key = Section::File.key(outline.name(&outline.nodes[index]));
    match (role, key.map(|key| key.name.as_str())) {
        (SymbolRole::Key, Some("roles" | "agents")) => {
            symbols_below(outline, Some(index), SymbolRole::Agent)
        }
        (SymbolRole::Key, Some("tasks" | "steps")) => {
            symbols_below(outline, Some(index), SymbolRole::Task)
        }
        (SymbolRole::Key, Some("variables")) => {
            symbols_below(outline, Some(index), SymbolRole::Variable)
        }
        (SymbolRole::Agent, _) => match outline.child(Some(index), "tasks") {
            Some(tasks) => symbols_below(outline, Some(tasks), SymbolRole::Task),
            None => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn name_span(outline: &YamlOutline, index: usize) -> Range<usize> {
    let node = &outline.nodes[index];
    if let Some(key) = &node.key {
        return key.clone();
    }
    let is_one_line = |value: &Range<usize>| !outline.text[value.clone()].starts_with(['|', '>']);
    let mut values = NAMING_KEYS.iter().filter_map(|key| outline.value_of(Some(index), key));
    values.find(is_one_line).unwrap_or_else(|| node.first_line.clone())
}
