//! A JSON value split into its parts for a person to read, each with a label and the schema's
//! description. Nothing is left out, and numbers keep their digits.

use serde_json::Value;

use super::wording::in_words;
use crate::json::{self, Kind, Node, branches, has_type};
use crate::protocol::Json;

/// A value with more parts than this, or nested deeper than `DEEPEST`, is shown as JSON and not
/// split.
const MOST_PARTS: usize = 200;
const DEEPEST: usize = 6;

pub static NO_SCHEMA: Value = Value::Null;

pub struct ArgumentPart<'a> {
    /// The member's name. `None` for an item of a list, and for the whole value.
    pub key: Option<String>,
    /// The part's name in words, after the labels of the parts around it.
    pub label: String,
    pub help: String,
    /// `None` for a part that the schema allows and the value does not have.
    pub node: Option<Node<'a>>,
    pub schema: &'a Value,
    /// Empty unless this part is split further.
    pub parts: Vec<ArgumentPart<'a>>,
}

impl<'a> ArgumentPart<'a> {
    pub fn root(node: Node<'a>, schema: &'a Value) -> Self {
        let mut root = Self {
            key: None,
            label: String::new(),
            help: String::new(),
            node: Some(node),
            schema,
            parts: Vec::new(),
        };
        if json::count_values(node.text()) <= MOST_PARTS {
            root.split(DEEPEST);
        } else if node.kind() == Kind::Object && node.len() <= MOST_PARTS {
            root.split(1);
        }
        root
    }

    fn split(&mut self, depth: usize) {
        let Some(node) = self.node else { return };
        if depth == 0 || !node.has_parts() {
            return;
        }
        let schema = branch_for(self.schema, node);
        for (name, value) in node.members() {
            self.add_member(&name, Some(value), schema);
        }
        for (index, item) in node.items().enumerate() {
            let item_schema = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
            self.add(None, &(index + 1).to_string(), Some(item), item_schema);
        }
        if node.kind() == Kind::Object
            && let Some(declared) = schema["properties"].as_object()
        {
            for name in declared.keys().take(MOST_PARTS) {
                if node.get(name).is_none() {
                    self.add_member(name, None, schema);
                }
            }
        }
        let has_plain_items =
            ["string", "number", "integer"].iter().any(|name| schema["items"]["type"] == *name);
        if node.kind() == Kind::Array && has_plain_items {
            self.add(None, "one more", None, &schema["items"]);
        }
        for part in &mut self.parts {
            part.split(depth - 1);
        }
    }

    /// A name that the schema does not declare was made up by the model, so it is shown in quotes.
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
        // A group's own description is shown once, beside its first part.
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

/// The alternative of `schema` that describes an array or an object. If several could, none is
/// given, because a wrong one would put a value beside the description of another.
fn branch_for<'a>(schema: &'a Value, node: Node) -> &'a Value {
    let kind = if node.kind() == Kind::Array { "array" } else { "object" };
    if has_type(schema, kind) {
        return schema;
    }
    let mut fitting: Vec<_> = branches(schema).filter(|branch| has_type(branch, kind)).collect();
    if fitting.len() > 1 {
        fitting.retain(|branch| node.members().all(|(name, value)| declares(branch, &name, value)));
    }
    match fitting[..] {
        [only] => only,
        _ => &NO_SCHEMA,
    }
}

/// Whether an object's schema declares a member, and has no `const` or `enum` against its value.
fn declares(object: &Value, name: &str, value: Node) -> bool {
    let Some(property) = object["properties"].get(name) else { return false };
    if let Some(only) = property.get("const") {
        return *only == value.to_value();
    }
    property["enum"].as_array().is_none_or(|choices| choices.contains(&value.to_value()))
}
