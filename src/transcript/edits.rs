//! The changes that an update makes to a transcript's text. Everything else stays as it is.

use std::ops::Range;

use serde_json::Value;

use super::folder::Folder;
use super::pattern::Captures;
use super::requests::{APPROVAL_REQUESTED, APPROVAL_RESOLVED, answer_id, request_id};
use crate::json::pointer_step;

/// Recorded JSON is broken into lines to stay below this width.
const WIDTH: usize = 100;
const ORDERED: &str = "<--";
const UNORDERED: &str = "<~~";

#[derive(Default)]
pub struct Edits {
    added: Vec<AddedExpectation>,
    /// The span of an expectation, and its new pattern.
    corrected: Vec<(Range<usize>, Value)>,
    /// Where the expectations start that become `<~~`.
    unordered: Vec<usize>,
}

/// A new expectation, for a message that came.
struct AddedExpectation {
    /// The offset at which it is inserted: the end of the step that it follows.
    after: usize,
    message: Value,
    pattern: Value,
}

/// Where a message that is sent uses a name that no step has captured.
pub enum NameUse<'a> {
    /// As the id of an answer.
    AnswerId,
    /// As the value of this key.
    Member(&'a str),
}

impl Edits {
    pub fn add(&mut self, after: usize, message: Value, pattern: Value) {
        self.added.push(AddedExpectation { after, message, pattern });
    }

    pub fn added_count(&self) -> usize {
        self.added.len()
    }

    pub fn correct(&mut self, span: Range<usize>, pattern: Value) {
        self.corrected.push((span, pattern));
    }

    pub fn make_unordered(&mut self, span: &Range<usize>) {
        self.unordered.push(span.start);
    }

    /// Makes one of the added expectations capture `name`, and gives the captured value. The
    /// server's requests and approvals are answered in the order in which they came. Any other name
    /// takes the newest value under the key that it is used at, or else under a key like itself.
    pub fn capture(&mut self, name: &str, used: &NameUse, captures: &Captures) -> Option<Value> {
        let (index, pointer) = match *used {
            NameUse::AnswerId => self.open_request()?,
            NameUse::Member(key) => {
                let approval =
                    if key == "approvalId" { self.open_approval(captures) } else { None };
                approval.or_else(|| self.newest(key)).or_else(|| self.newest(name))?
            }
        };
        let AddedExpectation { message, pattern, .. } = &mut self.added[index];
        let value = message.pointer(&pointer)?.clone();
        *pattern.pointer_mut(&pointer)? = format!("${name}").into();
        Some(value)
    }

    /// The first request of the server whose id is not captured yet, and the pointer to that id.
    fn open_request(&self) -> Option<(usize, String)> {
        let is_open =
            |it: &AddedExpectation| request_id(&it.message).is_some() && it.pattern["id"] == "$any";
        Some((self.added.iter().position(is_open)?, "/id".to_owned()))
    }

    /// The first approval that is neither captured nor resolved, and the pointer to its id.
    fn open_approval(&self, captures: &Captures) -> Option<(usize, String)> {
        const ID: &str = "/params/approvalId";
        let id_in = |added: &'_ AddedExpectation, method: &str| {
            if added.message["method"] == method {
                added.message.pointer(ID).cloned()
            } else {
                None
            }
        };
        let mut closed: Vec<_> = captures.values().cloned().collect();
        closed.extend(self.added.iter().filter_map(|added| id_in(added, APPROVAL_RESOLVED)));
        let is_open = |it: &AddedExpectation| {
            id_in(it, APPROVAL_REQUESTED).is_some_and(|id| !closed.contains(&id))
        };
        Some((self.added.iter().position(is_open)?, ID.to_owned()))
    }

    /// The last added expectation that has a member named `key`, and the pointer to that member.
    fn newest(&self, key: &str) -> Option<(usize, String)> {
        for (index, added) in self.added.iter().enumerate().rev() {
            for part in ["result", "params", "error"] {
                if let Some(pointer) = pointer_to(key, &added.pattern[part]) {
                    return Some((index, format!("/{part}{pointer}")));
                }
            }
        }
        None
    }

    /// The transcript's `text` with the edits made. `None` if there are none.
    pub fn apply(self, text: &str, folder: &Folder) -> Option<String> {
        let written = |pattern| layout(&folder.contract(pattern), 0, ORDERED.len() + 1);
        let mut changes = Vec::new();
        for start in &self.unordered {
            changes.push((*start..start + ORDERED.len(), UNORDERED.to_owned()));
        }
        for (span, pattern) in &self.corrected {
            changes.push((span.start + ORDERED.len()..span.end, format!(" {}", written(pattern))));
        }
        for group in self.added.chunk_by(|a, b| a.after == b.after) {
            let arrow = if may_change_order(group) { UNORDERED } else { ORDERED };
            for AddedExpectation { after, pattern, .. } in group {
                changes.push((*after..*after, format!("\n{arrow} {}", written(pattern))));
            }
        }
        if changes.is_empty() {
            return None;
        }
        changes.sort_by_key(|(span, _)| (span.start, span.end));

        let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let (mut edited, mut done) = (String::new(), 0);
        for (span, replacement) in &changes {
            edited += &text[done..span.start];
            edited += &replacement.replace('\n', line_break);
            done = span.end;
        }
        Some(edited + &text[done..])
    }
}

/// Whether messages that came one after another may come in another order next time. The protocol
/// orders neither the answers to two requests, nor the messages that follow from a decision.
fn may_change_order(group: &[AddedExpectation]) -> bool {
    let answers = group.iter().filter(|added| answer_id(&added.message).is_some()).count();
    let is_decision = |added: &AddedExpectation| added.message["method"] == APPROVAL_RESOLVED;
    answers > 1 || (group.len() > 1 && group.iter().any(is_decision))
}

/// The pointer to the first member named `key`, with an object's own members before those further
/// down.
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
    let fits = column + line.chars().count() < WIDTH && !line.contains('\n');
    if parts.is_empty() || fits {
        return line;
    }
    let margin = format!("\n{:inner$}", "");
    format!("{open}{margin}{}\n{:indent$}{close}", parts.join(&format!(",{margin}")), "")
}
