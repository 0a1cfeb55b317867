//! Changing parts of a JSON text, and leaving the rest as it was written.

use super::document::{Kind, Node};
use crate::protocol::Json;

/// A copy of a JSON text with some values replaced. Changes must be made in the order of the text,
/// and nothing is copied before the first.
pub struct Rewrite<'a> {
    source: &'a str,
    /// How much of the source has been copied or replaced.
    done: usize,
    output: String,
    /// The end of the object that [`Self::extend`] last added to, which is then no longer empty.
    last_extended: Option<usize>,
}

impl<'a> Rewrite<'a> {
    pub fn of(root: Node<'a>) -> Self {
        Self { source: root.text(), done: 0, output: String::new(), last_extended: None }
    }

    pub fn replace(&mut self, node: Node<'a>, text: &str) {
        let start = self.start_of(node);
        self.copy_up_to(start);
        self.output.push_str(text);
        self.done = start + node.text().len();
    }

    /// Adds a member at the end of `object`.
    pub fn extend(&mut self, object: Node<'a>, name: &str, text: &str) {
        let end = self.start_of(object) + object.text().len() - 1;
        self.copy_up_to(end);
        let was_extended = self.last_extended == Some(end);
        self.last_extended = Some(end);
        if was_extended || object.len() > 0 {
            self.output.push(',');
        }
        push_key(&mut self.output, name);
        self.output.push_str(text);
    }

    /// The size of what has been written so far.
    pub fn bytes(&self) -> usize {
        self.output.len()
    }

    /// The changed text, or `None` if nothing was changed.
    pub fn finish(mut self) -> Option<Json> {
        if self.output.is_empty() {
            return None;
        }
        self.copy_up_to(self.source.len());
        Some(Json::from_text(self.output))
    }

    fn start_of(&self, node: Node) -> usize {
        node.text().as_ptr().addr() - self.source.as_ptr().addr()
    }

    fn copy_up_to(&mut self, end: usize) {
        self.output.push_str(&self.source[self.done..end]);
        self.done = end;
    }
}

/// The object with only the members whose names pass `is_kept`, or `None` if all of them do.
pub fn retain(object: Node, mut is_kept: impl FnMut(&str) -> bool) -> Option<Json> {
    if object.kind() != Kind::Object || object.members().all(|(name, _)| is_kept(&name)) {
        return None;
    }
    let mut text = String::from("{");
    for (name, value) in object.members().filter(|(name, _)| is_kept(name)) {
        push_separator(&mut text);
        push_key(&mut text, &name);
        text.push_str(value.text());
    }
    text.push('}');
    Some(Json::from_text(text))
}

/// Writes a comma, unless an array or an object has just begun.
pub(super) fn push_separator(text: &mut String) {
    if !text.ends_with(['[', '{']) {
        text.push(',');
    }
}

pub(super) fn push_key(text: &mut String, name: &str) {
    text.push_str(Json::of(&name).text());
    text.push(':');
}
