//! A JSON value taken apart for a person: each part with its name in words and its description.
//! Nothing is left out, and numbers keep their digits.

use serde_json::Value;

use super::wording::in_words;
use crate::json::{self, Document, Kind, Node};
use crate::protocol::Json;
use crate::tools::MASK;
use crate::visible::visible_json;

/// What is larger or deeper is not taken apart, and is shown as JSON.
const MOST_PARTS: usize = 200;
const DEEPEST: usize = 6;

static NO_SCHEMA: Value = Value::Null;

pub struct Part<'a> {
    /// A JSON pointer.
    pub path: String,
    /// `None` for an item of a list, and for the whole.
    pub key: Option<String>,
    /// With the labels of the parts around it.
    pub label: String,
    pub help: String,
    /// `None` for what the schema allows, and the value does not have.
    pub node: Option<Node<'a>>,
    pub schema: &'a Value,
    /// Empty unless it is taken apart.
    pub parts: Vec<Part<'a>>,
}

impl<'a> Part<'a> {
    pub fn root(node: Node<'a>, schema: &'a Value) -> Self {
        let (path, label, help) = Default::default();
        let mut root =
            Self { path, key: None, label, help, node: Some(node), schema, parts: Vec::new() };
        let is_small = json::count_values(node.text()) <= MOST_PARTS;
        if is_small || (node.kind() == Kind::Object && node.len() <= MOST_PARTS) {
            root.take_apart(if is_small { DEEPEST } else { 1 });
        }
        root
    }

    fn take_apart(&mut self, depth: usize) {
        let Some(node) = self.node.filter(|node| depth > 0 && node.has_parts()) else { return };
        let schema = branch_for(self.schema, node);
        for (name, value) in node.members() {
            self.add_member(&name, Some(value), schema);
        }
        for (index, item) in node.items().enumerate() {
            let item_schema = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
            self.add(None, &index.to_string(), &(index + 1).to_string(), Some(item), item_schema);
        }
        let declared = schema["properties"].as_object().filter(|_| node.kind() == Kind::Object);
        for name in declared.into_iter().flat_map(|it| it.keys()).take(MOST_PARTS) {
            if node.get(name).is_none() {
                self.add_member(name, None, schema);
            }
        }
        let has_plain_items =
            ["string", "number", "integer"].iter().any(|it| schema["items"]["type"] == *it);
        if node.kind() == Kind::Array && has_plain_items {
            self.add(None, "-", "one more", None, &schema["items"]);
        }
        self.parts.iter_mut().for_each(|part| part.take_apart(depth - 1));
    }

    /// A name that the schema does not know is the model's, so it stands in quotes.
    fn add_member(&mut self, name: &str, node: Option<Node<'a>>, object: &'a Value) {
        let (label, schema) = match object["properties"].get(name) {
            Some(schema) => (in_words(name), schema),
            None if object.is_null() && !name.contains(['›', '\n']) => {
                (name.to_owned(), &NO_SCHEMA)
            }
            None => (Json::of(&name).text().to_owned(), &object["additionalProperties"]),
        };
        self.add(Some(name.to_owned()), &path_step(name), &label, node, schema);
    }

    fn add(
        &mut self,
        key: Option<String>,
        step: &str,
        label: &str,
        node: Option<Node<'a>>,
        schema: &'a Value,
    ) {
        let mut help = schema["description"].as_str().unwrap_or_default().to_owned();
        // What describes a group is said once, beside its first part.
        if self.parts.is_empty() && !self.help.is_empty() {
            help = format!("{} {help}", self.help).trim_end().to_owned();
        }
        let label = if self.label.is_empty() {
            label.to_owned()
        } else {
            format!("{} › {label}", self.label)
        };
        let path = format!("{}/{step}", self.path);
        self.parts.push(Self { path, key, label, help, node, schema, parts: Vec::new() });
    }

    fn add_rows_to(&self, rows: &mut Vec<Row>) {
        let Some(node) = self.node else { return };
        if node.len() > 0 && !self.parts.is_empty() {
            return self.parts.iter().for_each(|part| part.add_rows_to(rows));
        }
        let (path, label, help) = (self.path.clone(), self.label.clone(), self.help.clone());
        rows.push(Row {
            path,
            label,
            help,
            value: Some(Shown::of(node)),
            was: None,
            is_changed: false,
        });
    }
}

pub fn path_step(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// A schema and its alternatives.
pub fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    let listed = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array());
    std::iter::once(schema).chain(listed.flatten())
}

pub fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()))
}

/// The one alternative that describes an array or an object. With a wrong one, a value would stand
/// beside the description of another, so where that is in doubt there is none.
fn branch_for<'a>(schema: &'a Value, node: Node) -> &'a Value {
    let kind = if node.kind() == Kind::Array { "array" } else { "object" };
    let has_member = |branch: &Value, name: &str, value: Node| {
        let choices = |property: &Value| {
            property
                .get("const")
                .map(std::slice::from_ref)
                .or(property["enum"].as_array().map(Vec::as_slice))
                .map(<[_]>::to_vec)
        };
        branch["properties"]
            .get(name)
            .is_some_and(|it| choices(it).is_none_or(|all| all.contains(&value.to_value())))
    };
    let mut fitting: Vec<_> = branches(schema).filter(|branch| has_type(branch, kind)).collect();
    if fitting.len() > 1 && !has_type(schema, kind) {
        fitting
            .retain(|branch| node.members().all(|(name, value)| has_member(branch, &name, value)));
    }
    match fitting[..] {
        _ if has_type(schema, kind) => schema,
        [only] => only,
        _ => &NO_SCHEMA,
    }
}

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
    path: String,
    pub label: String,
    pub help: String,
    /// `None` if an edit has taken it out.
    pub value: Option<Shown>,
    /// Before an edit that has changed it. `None` if the edit has added it.
    pub was: Option<Shown>,
    pub is_changed: bool,
}

pub fn rows(value: &Json, schema: &Value) -> Vec<Row> {
    let (document, mut rows) = (Document::parse(value.text()), Vec::new());
    Part::root(document.root(), schema).add_rows_to(&mut rows);
    rows
}

pub fn rows_without_schema(value: &Json) -> Vec<Row> {
    rows(value, &NO_SCHEMA)
}

/// The rows of `edit`, and then those that it has taken out.
pub fn rows_of_edit(asked: &Json, edit: &Json, schema: &Value) -> Vec<Row> {
    let (mut before, mut after) = (rows(asked, schema), rows(edit, schema));
    for row in &mut after {
        let place = before.iter().position(|old| old.path == row.path);
        row.was = place.and_then(|place| before.remove(place).value);
        row.is_changed = row.was != row.value;
    }
    let taken_out = |old: Row| Row { was: old.value, value: None, is_changed: true, ..old };
    after.extend(before.into_iter().map(taken_out));
    after
}
