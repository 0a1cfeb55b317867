//! A JSON value taken apart for a person: each part with its name in words and its description.
//! Nothing is left out, and numbers keep their digits.

use serde_json::Value;

use super::wording::in_words;
use crate::json::{self, Kind, Node, branches, has_type};
use crate::protocol::Json;

/// What is larger or deeper is not taken apart, and is shown as JSON.
const MOST_PARTS: usize = 200;
const DEEPEST: usize = 6;

pub static NO_SCHEMA: Value = Value::Null;

pub struct Part<'a> {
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
        let (label, help) = Default::default();
        let mut root = Self { key: None, label, help, node: Some(node), schema, parts: Vec::new() };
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
            self.add(None, &(index + 1).to_string(), Some(item), item_schema);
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
            self.add(None, "one more", None, &schema["items"]);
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
        self.add(Some(name.to_owned()), &label, node, schema);
    }

    fn add(&mut self, key: Option<String>, label: &str, node: Option<Node<'a>>, schema: &'a Value) {
        let mut help = schema["description"].as_str().unwrap_or_default().to_owned();
        // What describes a group is said once, beside its first part.
        if self.parts.is_empty() && !self.help.is_empty() {
            help = format!("{}\n{help}", self.help).trim_end().to_owned();
        }
        let label = if self.label.is_empty() {
            label.to_owned()
        } else {
            format!("{} › {label}", self.label)
        };
        self.parts.push(Self { key, label, help, node, schema, parts: Vec::new() });
    }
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
