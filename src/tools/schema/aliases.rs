//! Renaming a property that was sent under an alias to its declared name, which is the one that
//! guards know.

use std::collections::HashSet;

use serde_json::Value;

use super::graph::{PathStep, SchemaGraph, entries, parts, strings};
use super::problem::{SchemaProblem, Violation};
use crate::json::{Node, child_pointer};
use crate::protocol::Arguments;

/// The keyword in a property's schema that lists its aliases.
pub const KEYWORD: &str = "x-aliases";

/// Whether any key in the arguments, at any depth, is an alias of some property.
pub fn are_used(graph: SchemaGraph, arguments: Node) -> bool {
    let schemas = graph.all_subschemas();
    let aliases: HashSet<_> = schemas.iter().flat_map(|schema| strings(&schema[KEYWORD])).collect();
    arguments.any(&mut |node| node.members().any(|(key, _)| aliases.contains(key.as_ref())))
}

/// Renames aliases at every depth. Returns a problem for each property that was sent under two
/// names.
pub fn rename(graph: SchemaGraph, arguments: &mut Arguments) -> Vec<SchemaProblem> {
    let mut problems = Vec::new();
    rename_fields(graph, vec![graph.root], arguments, "", &mut problems);
    problems
}

fn rename_fields<'a>(
    graph: SchemaGraph<'a>,
    schemas: Vec<&'a Value>,
    fields: &mut Arguments,
    path: &str,
    problems: &mut Vec<SchemaProblem>,
) {
    let schemas = graph.possible(schemas);
    let renames: Vec<_> =
        fields.keys().filter_map(|key| Some((key.clone(), name_for(&schemas, key)?))).collect();
    for (alias, name) in renames {
        if fields.contains_key(name) {
            let violation =
                Violation::Other(format!("is another name for '{name}', which is given too"));
            problems.push(SchemaProblem::at_key(path, &alias, violation));
        } else if let Some(value) = fields.shift_remove(&alias) {
            fields.insert(name.to_owned(), value);
        }
    }
    for (key, value) in fields.iter_mut().filter(|(_, value)| has_parts(value)) {
        let below = parts(&schemas, PathStep::Key(key));
        rename_within(graph, below, value, &child_pointer(path, key), problems);
    }
}

fn rename_within<'a>(
    graph: SchemaGraph<'a>,
    schemas: Vec<&'a Value>,
    value: &mut Value,
    path: &str,
    problems: &mut Vec<SchemaProblem>,
) {
    match value {
        _ if schemas.is_empty() => {}
        Value::Object(fields) => rename_fields(graph, schemas, fields, path, problems),
        Value::Array(items) => {
            let schemas = graph.possible(schemas);
            for (index, item) in items.iter_mut().enumerate().filter(|(_, item)| has_parts(item)) {
                let below = parts(&schemas, PathStep::Index(index));
                rename_within(graph, below, item, &format!("{path}/{index}"), problems);
            }
        }
        _ => {}
    }
}

/// The property that `key` stands for. In a union, a key that could mean two things is left alone.
fn name_for<'a>(schemas: &[&'a Value], key: &str) -> Option<&'a str> {
    let mut meant = schemas
        .iter()
        .flat_map(|schema| entries(&schema["properties"]))
        .filter(|(name, property)| *name == key || strings(&property[KEYWORD]).any(|a| a == key))
        .map(|(name, _)| name);
    let first = meant.next().filter(|name| *name != key)?;
    meant.all(|name| name == first).then_some(first)
}

fn has_parts(value: &Value) -> bool {
    value.is_object() || value.is_array()
}
