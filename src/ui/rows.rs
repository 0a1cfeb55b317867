//! A value as rows for a person to read, and what an edit has changed in them.

use serde_json::Value;

use super::arguments::{ArgumentPart, NO_SCHEMA};
use crate::json::{self, Document, Kind, Node};
use crate::protocol::Json;
use crate::tools::MASK;
use crate::visible::visible_json;

/// A value's text, and the CSS class that tells a string from a number or from a word such as
/// "yes".
#[derive(Clone, PartialEq)]
pub struct ValueText {
    pub class: &'static str,
    pub text: String,
}

impl ValueText {
    fn of(node: Node) -> Self {
        let word = |text: &str| Self { class: "word", text: text.to_owned() };
        match (node.kind(), node.as_str()) {
            (Kind::String, Some(text)) if text.is_empty() => word("empty text"),
            (Kind::String, Some(text)) if text == MASK => word(MASK),
            (Kind::String, Some(text)) if text.trim() == text => {
                Self { class: "text", text: text.into_owned() }
            }
            (Kind::String, Some(text)) => Self { class: "text spaced", text: text.into_owned() },
            (Kind::Number, _) => Self { class: "number", text: node.text().to_owned() },
            (Kind::Bool, _) => word(if node.as_bool() == Some(true) { "yes" } else { "no" }),
            (Kind::Null, _) => word("not set"),
            (Kind::Array, _) if node.len() == 0 => word("empty list"),
            (Kind::Object, _) if node.len() == 0 => word("none"),
            _ => Self { class: "json", text: visible_json(node.text()) },
        }
    }
}

pub struct ValueRow {
    pub label: String,
    pub help: String,
    /// `None` if an edit has removed the value.
    pub value: Option<ValueText>,
    /// The value before an edit. `None` if the edit has added it.
    pub was: Option<ValueText>,
    /// Whether the value was removed from an object, so that the tool may use a default in its
    /// place.
    pub may_get_default: bool,
}

impl ValueRow {
    pub fn is_changed(&self) -> bool {
        self.was != self.value
    }
}

pub fn rows(value: &Json, schema: &Value) -> Vec<ValueRow> {
    rows_of_edit(value, value, schema)
}

pub fn rows_without_schema(value: &Json) -> Vec<ValueRow> {
    rows(value, &NO_SCHEMA)
}

/// The rows of `edit`, each with what it was in `asked`. Changed rows come first.
pub fn rows_of_edit(asked: &Json, edit: &Json, schema: &Value) -> Vec<ValueRow> {
    let old = Document::parse(asked.text());
    let new = Document::parse(edit.text());
    let mut rows = Vec::new();
    compare(
        Some(&ArgumentPart::root(old.root(), schema)),
        Some(&ArgumentPart::root(new.root(), schema)),
        &mut rows,
    );
    rows.sort_by_key(|row| !row.is_changed());
    rows
}

/// Adds a row for each innermost part of `old` and of `new`.
fn compare(old: Option<&ArgumentPart>, new: Option<&ArgumentPart>, rows: &mut Vec<ValueRow>) {
    let old_parts = present_parts(old);
    let new_parts = present_parts(new);
    let old_leaf = if old_parts.is_empty() { old } else { None };
    let new_leaf = if new_parts.is_empty() { new } else { None };
    if let Some(named) = new_leaf.or(old_leaf) {
        let text_of = |leaf: Option<&ArgumentPart>| leaf?.node.map(ValueText::of);
        rows.push(ValueRow {
            label: named.label.clone(),
            help: named.help.clone(),
            value: text_of(new_leaf),
            was: text_of(old_leaf),
            may_get_default: new.is_none() && named.key.is_some() && !named.schema.is_null(),
        });
    }
    let origins = origins(&old_parts, &new_parts);
    for (index, part) in old_parts.iter().enumerate() {
        if !origins.contains(&Some(index)) {
            add_removed(part, rows);
        }
    }
    for (part, origin) in new_parts.into_iter().zip(origins) {
        compare(origin.map(|index| old_parts[index]), Some(part), rows);
    }
}

/// The parts inside `part` that have a value.
fn present_parts<'p, 'a>(part: Option<&'p ArgumentPart<'a>>) -> Vec<&'p ArgumentPart<'a>> {
    let Some(part) = part else { return Vec::new() };
    part.parts.iter().filter(|inner| inner.node.is_some()).collect()
}

fn add_removed(part: &ArgumentPart, rows: &mut Vec<ValueRow>) {
    let first = rows.len();
    compare(Some(part), None, rows);
    // No default takes the place of a list's item, or of anything that was inside the item.
    if part.key.is_none() {
        for row in &mut rows[first..] {
            row.may_get_default = false;
        }
    }
}

/// For each new part, the index of the old part that it came from. A member is matched by its name,
/// and an item by its contents. If the items' order has changed, they are matched by position, so
/// each shows as changed.
fn origins(old: &[&ArgumentPart], new: &[&ArgumentPart]) -> Vec<Option<usize>> {
    if old.iter().chain(new).any(|part| part.key.is_some()) {
        return new.iter().map(|part| old.iter().position(|old| old.key == part.key)).collect();
    }
    let [old_items, new_items] =
        [old, new].map(|parts| parts.iter().filter_map(|part| part.node).collect::<Vec<_>>());
    let by_content = json::origins(&old_items, &new_items);
    if by_content.iter().flatten().is_sorted_by(|a, b| a < b) {
        return by_content;
    }
    (0..new.len()).map(|index| (index < old.len()).then_some(index)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(old: &str, new: &str) -> Vec<String> {
        let [old, new] = [old, new].map(|text| Json::from_text(text.to_owned()));
        let text = |value: &Option<ValueText>| value.clone().map_or("-".to_owned(), |it| it.text);
        let rows = rows_of_edit(&old, &new, &NO_SCHEMA).into_iter().filter(ValueRow::is_changed);
        rows.map(|row| format!("{}: {} > {}", row.label, text(&row.was), text(&row.value)))
            .collect()
    }

    #[test]
    fn each_change_is_shown_where_it_is() {
        let (two, one) =
            (r#"[{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]"#, r#"[{"sku": "b", "n": 3}]"#);
        assert_eq!(changes(two, one), ["1 › sku: a > -", "1 › n: 1 > -", "1 › n: 2 > 3"]);
        assert_eq!(changes("[1, 2]", "[2, 1]"), ["1: 1 > 2", "2: 2 > 1"]);
        assert_eq!(changes("[1]", "[1, 1]"), ["2: - > 1"]);
        assert_eq!(changes(r#"{"a": [1]}"#, r#"{"a": []}"#), ["a: - > empty list", "a › 1: 1 > -"]);
        assert_eq!(changes(r#"{"a": 1.0}"#, r#"{"a": "1.0"}"#), ["a: 1.0 > 1.0"]);
    }
}
