//! A value as rows for a person to read, and what an edit has changed in them.

use serde_json::Value;

use super::arguments::{NO_SCHEMA, Part};
use crate::json::{self, Document, Kind, Node};
use crate::protocol::Json;
use crate::tools::MASK;
use crate::visible::visible_json;

/// A value, and the class that tells text from a number or a word of ours.
#[derive(Clone, PartialEq)]
pub struct Shown {
    pub class: &'static str,
    pub text: String,
}

impl Shown {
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

pub struct Row {
    pub label: String,
    pub help: String,
    /// `None` if an edit has taken it out.
    pub value: Option<Shown>,
    /// Before an edit. `None` if the edit has added it.
    pub was: Option<Shown>,
    /// It was taken out of an object, so the tool may put a value of its own in its place.
    pub may_get_default: bool,
}

impl Row {
    pub fn is_changed(&self) -> bool {
        self.was != self.value
    }
}

pub fn rows(value: &Json, schema: &Value) -> Vec<Row> {
    rows_of_edit(value, value, schema)
}

pub fn rows_without_schema(value: &Json) -> Vec<Row> {
    rows(value, &NO_SCHEMA)
}

/// Those that have changed come first.
pub fn rows_of_edit(asked: &Json, edit: &Json, schema: &Value) -> Vec<Row> {
    let (old, new, mut rows) =
        (Document::parse(asked.text()), Document::parse(edit.text()), Vec::new());
    compare(
        Some(&Part::root(old.root(), schema)),
        Some(&Part::root(new.root(), schema)),
        &mut rows,
    );
    rows.sort_by_key(|row| !row.is_changed());
    rows
}

fn compare(old: Option<&Part>, new: Option<&Part>, rows: &mut Vec<Row>) {
    let [old_parts, new_parts] = [old, new].map(|part| {
        let parts = part.iter().flat_map(|part| &part.parts);
        parts.filter(|part| part.node.is_some()).collect::<Vec<_>>()
    });
    let [old_leaf, new_leaf] =
        [old.filter(|_| old_parts.is_empty()), new.filter(|_| new_parts.is_empty())];
    if let Some(named) = new_leaf.or(old_leaf) {
        let [was, value] = [old_leaf, new_leaf].map(|part| part?.node.map(Shown::of));
        let (label, help) = (named.label.clone(), named.help.clone());
        let may_get_default = new.is_none() && named.key.is_some() && !named.schema.is_null();
        rows.push(Row { label, help, value, was, may_get_default });
    }
    let origins = origins(&old_parts, &new_parts);
    for (_, gone) in old_parts.iter().enumerate().filter(|(it, _)| !origins.contains(&Some(*it))) {
        let first = rows.len();
        compare(Some(gone), None, rows);
        // Nothing takes the place of an item, or of what was in it.
        for row in rows[first..].iter_mut().filter(|_| gone.key.is_none()) {
            row.may_get_default = false;
        }
    }
    for (part, origin) in new_parts.into_iter().zip(origins) {
        compare(origin.map(|index| old_parts[index]), Some(part), rows);
    }
}

/// For each new part, the old one that it was. An item is known by what it holds, unless the order has
/// changed: that is shown as a change at each place.
fn origins(old: &[&Part], new: &[&Part]) -> Vec<Option<usize>> {
    if old.iter().chain(new).any(|part| part.key.is_some()) {
        return new.iter().map(|part| old.iter().position(|it| it.key == part.key)).collect();
    }
    let [old_items, new_items] =
        [old, new].map(|parts| parts.iter().filter_map(|it| it.node).collect::<Vec<_>>());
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
        let text = |value: &Option<Shown>| value.clone().map_or("-".to_owned(), |it| it.text);
        let rows = rows_of_edit(&old, &new, &NO_SCHEMA).into_iter().filter(Row::is_changed);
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
