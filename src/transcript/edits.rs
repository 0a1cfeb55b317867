//! The changes that an update makes to a transcript's text. Everything else stays as it is.

use std::ops::Range;

use serde_json::Value;

use super::folder::Folder;
use super::pattern::Captures;
use super::requests::{APPROVAL_REQUESTED, APPROVAL_RESOLVED, answer_id, request_id};
use crate::json::pointer_step;

const WIDTH: usize = 100;
const ORDERED: &str = "<--";
const UNORDERED: &str = "<~~";

#[derive(Default)]
pub struct Edits {
    added: Vec<Added>,
    /// The span of an expectation, and its new pattern.
    corrected: Vec<(Range<usize>, Value)>,
    /// Where the expectations start that become `<~~`.
    unordered: Vec<usize>,
}

struct Added {
    /// The end of the step that it follows.
    after: usize,
    message: Value,
    pattern: Value,
}

/// Where a message that is sent uses a name that no step has captured.
pub enum Use<'a> {
    /// As the id of an answer.
    AnswerId,
    /// As the value of this key.
    Member(&'a str),
}

impl Edits {
    pub fn add(&mut self, after: usize, message: Value, pattern: Value) {
        self.added.push(Added { after, message, pattern });
    }

    pub fn added_count(&self) -> usize {
        self.added.len()
    }

    pub fn correct(&mut self, span: Range<usize>, pattern: Value) {
        self.corrected.push((span, pattern));
    }

    pub fn free_order(&mut self, span: &Range<usize>) {
        self.unordered.push(span.start);
    }

    /// Has one of the added expectations capture `name`, and gives the value. Questions and
    /// approvals are answered in the order in which they came. Anything else is the newest value
    /// under a key that is spelt as the one in `used`, or as the name.
    pub fn capture(&mut self, name: &str, used: &Use, captures: &Captures) -> Option<Value> {
        let (index, pointer) = match used {
            Use::AnswerId => {
                let is_open =
                    |it: &Added| request_id(&it.message).is_some() && it.pattern["id"] == "$any";
                (self.added.iter().position(is_open)?, "/id".to_owned())
            }
            Use::Member(key) => (self.open_approval(captures).filter(|_| *key == "approvalId"))
                .or_else(|| self.newest(key))
                .or_else(|| self.newest(name))?,
        };
        let Added { message, pattern, .. } = &mut self.added[index];
        let value = message.pointer(&pointer)?.clone();
        *pattern.pointer_mut(&pointer)? = format!("${name}").into();
        Some(value)
    }

    fn open_approval(&self, captures: &Captures) -> Option<(usize, String)> {
        const ID: &str = "/params/approvalId";
        let id_in = |added: &'_ Added, method: &str| {
            added.message.pointer(ID).filter(|_| added.message["method"] == method).cloned()
        };
        let mut closed: Vec<_> = captures.values().cloned().collect();
        closed.extend(self.added.iter().filter_map(|added| id_in(added, APPROVAL_RESOLVED)));
        let is_open =
            |it: &Added| id_in(it, APPROVAL_REQUESTED).is_some_and(|id| !closed.contains(&id));
        Some((self.added.iter().position(is_open)?, ID.to_owned()))
    }

    fn newest(&self, key: &str) -> Option<(usize, String)> {
        self.added.iter().enumerate().rev().find_map(|(index, added)| {
            let inside =
                |part| Some(format!("/{part}{}", pointer_to(key, added.pattern.get(part)?)?));
            Some((index, ["result", "params", "error"].into_iter().find_map(inside)?))
        })
    }

    /// `None` if there is nothing to change.
    pub fn apply(self, text: &str, folder: &Folder) -> Option<String> {
        let written = |pattern| layout(&folder.contract(pattern), 0, ORDERED.len() + 1);
        let mut changes = Vec::new();
        for start in &self.unordered {
            changes.push((*start..start + ORDERED.len(), UNORDERED.to_owned()));
        }
        for (span, pattern) in &self.corrected {
            changes.push((span.start + ORDERED.len()..span.end, format!(" {}", written(pattern))));
        }
        for run in self.added.chunk_by(|a, b| a.after == b.after) {
            let arrow = if may_change_order(run) { UNORDERED } else { ORDERED };
            for Added { after, pattern, .. } in run {
                changes.push((*after..*after, format!("\n{arrow} {}", written(pattern))));
            }
        }
        changes.sort_by_key(|(span, _)| (span.start, span.end));

        let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let (mut edited, mut done) = (String::new(), 0);
        for (span, replacement) in &changes {
            edited += &text[done..span.start];
            edited += &replacement.replace('\n', line_break);
            done = span.end;
        }
        (!changes.is_empty()).then(|| edited + &text[done..])
    }
}

/// The protocol orders neither the answers to two requests, nor those that a decision sets off.
fn may_change_order(run: &[Added]) -> bool {
    let answers = run.iter().filter(|added| answer_id(&added.message).is_some()).count();
    let is_decision = |added: &Added| added.message["method"] == APPROVAL_RESOLVED;
    answers > 1 || run.len() > 1 && run.iter().any(is_decision)
}

/// The first member named `key`, with an object's own members before those further down.
fn pointer_to(key: &str, value: &Value) -> Option<String> {
    let below =
        |step: &str, inner| Some(format!("/{}{}", pointer_step(step), pointer_to(key, inner)?));
    match value {
        Value::Object(members) if members.contains_key(key) => {
            Some(format!("/{}", pointer_step(key)))
        }
        Value::Object(members) => members.iter().find_map(|(name, member)| below(name, member)),
        Value::Array(items) => (0..items.len()).find_map(|at| below(&at.to_string(), &items[at])),
        _ => None,
    }
}

/// JSON that starts at `column`: on one line if it fits, else a member a line.
fn layout(value: &Value, indent: usize, column: usize) -> String {
    let (open, close, members): (_, _, Vec<_>) = match value {
        Value::Array(items) => ('[', ']', items.iter().map(|item| (String::new(), item)).collect()),
        Value::Object(members) => {
            let label = |key: &str| format!("{}: ", Value::from(key));
            ('{', '}', members.iter().map(|(key, member)| (label(key), member)).collect())
        }
        _ => return value.to_string(),
    };
    let inner = indent + 2;
    let parts: Vec<_> = (members.iter())
        .map(|(label, member)| format!("{label}{}", layout(member, inner, inner + label.len())))
        .collect();
    let line = format!("{open}{}{close}", parts.join(", "));
    if parts.is_empty() || column + line.chars().count() < WIDTH && !line.contains('\n') {
        return line;
    }
    let margin = format!("\n{:inner$}", "");
    format!("{open}{margin}{}\n{:indent$}{close}", parts.join(&format!(",{margin}")), "")
}
