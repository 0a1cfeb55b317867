//! Finding the secrets in a call: the arguments that the option `secret` names, and the values
//! whose schemas are marked with `x-secret`.

use std::collections::HashSet;

use serde_json::Value;

use super::graph::{ItemSchemas, PathStep, SchemaGraph, edit_all, entries, parts, subschemas};
use crate::json::{Kind, Node};

/// Marks a schema whose values are secret.
pub const KEYWORD: &str = "x-secret";

/// Keywords whose subschemas apply to some parts of a value. Only the validator knows to which, so
/// they are assumed to apply to all.
const FOR_ANY_PART: &[&str] =
    &["patternProperties", "unevaluatedProperties", "unevaluatedItems", "contains"];

pub struct SecretPlaces {
    arguments: Vec<String>,
    /// The defaults of the marked schemas. `None` if none is marked.
    marked_defaults: Option<Vec<Value>>,
    /// The names of all properties, if the tool takes secrets. They are never masked, because the
    /// schema shows them anyway.
    public_keys: HashSet<String>,
}

impl SecretPlaces {
    pub fn of(graph: SchemaGraph, arguments: Vec<String>) -> Self {
        let schemas = graph.all_subschemas();
        let marked: Vec<_> = schemas.iter().filter(|schema| is_marked(schema)).collect();
        let defaults = marked.iter().filter_map(|schema| schema.get("default")).cloned();
        let marked_defaults = (!marked.is_empty()).then(|| defaults.collect());
        let mut places = Self { arguments, marked_defaults, public_keys: HashSet::new() };
        if !places.is_empty() {
            let properties = schemas.iter().flat_map(|schema| entries(&schema["properties"]));
            places.public_keys = properties.map(|(name, _)| name.to_owned()).collect();
        }
        places
    }

    pub fn is_empty(&self) -> bool {
        self.arguments.is_empty() && !self.has_marks()
    }

    fn has_marks(&self) -> bool {
        self.marked_defaults.is_some()
    }

    pub fn arguments(&self) -> &[String] {
        &self.arguments
    }

    pub fn marked_defaults(&self) -> &[Value] {
        self.marked_defaults.as_deref().unwrap_or_default()
    }

    pub fn is_public_key(&self, key: &str) -> bool {
        self.public_keys.contains(key)
    }

    /// Whether this argument is a secret, or may hold one.
    pub fn may_be_in(&self, graph: SchemaGraph, argument: &str) -> bool {
        let is_above_a_mark = || {
            let schemas = below(&graph.possible(vec![graph.root]), PathStep::Key(argument));
            graph.within(schemas).into_iter().any(is_marked)
        };
        self.is_named(argument) || (self.has_marks() && is_above_a_mark())
    }

    /// Gives `found` each secret in one argument, in the order of its text. An empty value is not a
    /// secret.
    pub fn find<'a>(
        &self,
        graph: SchemaGraph,
        argument: &str,
        value: Node<'a>,
        found: &mut impl FnMut(Node<'a>),
    ) {
        if self.is_named(argument) {
            return unless_empty(value, found);
        }
        if self.has_marks() {
            let schemas = below(&graph.possible(vec![graph.root]), PathStep::Key(argument));
            find_marked(graph, schemas, value, found);
        }
    }

    pub fn is_named(&self, argument: &str) -> bool {
        self.arguments.iter().any(|secret| secret == argument)
    }
}

fn find_marked<'s, 'a>(
    graph: SchemaGraph<'s>,
    schemas: Vec<&'s Value>,
    node: Node<'a>,
    found: &mut impl FnMut(Node<'a>),
) {
    let schemas = graph.possible(schemas);
    if schemas.iter().any(|schema| is_marked(schema)) {
        return unless_empty(node, found);
    }
    if node.len() == 0 || !graph.within(schemas.clone()).into_iter().any(is_marked) {
        return;
    }
    let schemas = without_other_members(schemas, node);
    let (item_schemas, for_any) = (ItemSchemas::of(&schemas), for_any_part(&schemas));
    for (index, item) in node.items().enumerate() {
        find_marked(graph, [item_schemas.at(index), &for_any].concat(), item, found);
    }
    for (name, value) in node.members() {
        find_marked(graph, below(&schemas, PathStep::Key(&name)), value, found);
    }
}

/// Leaves out the members of a union whose tag differs from the one that `node` has.
fn without_other_members<'s>(mut schemas: Vec<&'s Value>, node: Node) -> Vec<&'s Value> {
    let tag_of = |schema: &'s Value, name: &str| schema["properties"][name]["const"].as_str();
    for (name, value) in node.members() {
        let Some(text) = value.as_str() else { continue };
        if schemas.iter().any(|schema| tag_of(schema, &name) == Some(&text)) {
            schemas.retain(|schema| tag_of(schema, &name).is_none_or(|tag| tag == text));
        }
    }
    schemas
}

fn below<'s>(schemas: &[&'s Value], step: PathStep) -> Vec<&'s Value> {
    [parts(schemas, step), for_any_part(schemas)].concat()
}

fn for_any_part<'s>(schemas: &[&'s Value]) -> Vec<&'s Value> {
    schemas.iter().flat_map(|schema| subschemas(schema, FOR_ANY_PART)).collect()
}

fn unless_empty<'a>(node: Node<'a>, found: &mut impl FnMut(Node<'a>)) {
    let is_empty = match node.kind() {
        Kind::Null => true,
        Kind::String => node.text() == r#""""#,
        Kind::Array | Kind::Object => node.len() == 0,
        Kind::Bool | Kind::Number => false,
    };
    if !is_empty {
        found(node);
    }
}

pub fn is_marked(schema: &Value) -> bool {
    schema[KEYWORD] == true
}

/// A copy of the schema that can be stored, because no secret is left in it as a default.
pub fn without_defaults(schema: &Value) -> Value {
    let mut copy = schema.clone();
    edit_all(&mut copy, &mut |schema, _| _ = schema.shift_remove("default"));
    copy
}
