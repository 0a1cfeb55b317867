//! Giving a property that was sent under another of its names the one that guards know it by.

use std::collections::HashSet;

use serde_json::Value;

use super::outline::{Outline, Step, child_pointer, entries, parts, strings};
use super::problem::{Fault, Problem};
use crate::json::Node;
use crate::protocol::Arguments;

/// In a property's schema, the further names under which it is taken.
pub const KEYWORD: &str = "x-aliases";

pub fn are_declared(outline: Outline) -> bool {
    outline.everything().iter().any(|schema| schema.get(KEYWORD).is_some())
}

/// Whether any key in the arguments, at any depth, is some property's further name.
pub fn are_used(outline: Outline, arguments: Node) -> bool {
    let schemas = outline.everything();
    let aliases: HashSet<_> = schemas.iter().flat_map(|schema| strings(&schema[KEYWORD])).collect();
    arguments.any(&mut |node| node.members().any(|(key, _)| aliases.contains(key.as_ref())))
}

/// Renames at every depth. The problems are those of properties that were sent under two names.
pub fn rename(outline: Outline, arguments: &mut Arguments) -> Vec<Problem> {
    let mut problems = Vec::new();
    rename_fields(outline, vec![outline.root], arguments, "", &mut problems);
    problems
}

fn rename_fields<'a>(
    outline: Outline<'a>,
    schemas: Vec<&'a Value>,
    fields: &mut Arguments,
    path: &str,
    problems: &mut Vec<Problem>,
) {
    let schemas = outline.possible(schemas);
    let renames: Vec<_> =
        fields.keys().filter_map(|key| Some((key.clone(), name_for(&schemas, key)?))).collect();
    for (alias, name) in renames {
        if fields.contains_key(name) {
            let fault = Fault::Other(format!("is another name for '{name}', which is given too"));
            problems.push(Problem::at_key(path, &alias, fault));
        } else if let Some(value) = fields.shift_remove(&alias) {
            fields.insert(name.to_owned(), value);
        }
    }
    for (key, value) in fields.iter_mut().filter(|(_, value)| has_parts(value)) {
        let below = parts(&schemas, Step::Key(key));
        rename_within(outline, below, value, &child_pointer(path, key), problems);
    }
}

fn rename_within<'a>(
    outline: Outline<'a>,
    schemas: Vec<&'a Value>,
    value: &mut Value,
    path: &str,
    problems: &mut Vec<Problem>,
) {
    match value {
        _ if schemas.is_empty() => {}
        Value::Object(fields) => rename_fields(outline, schemas, fields, path, problems),
        Value::Array(items) => {
            let schemas = outline.possible(schemas);
            for (index, item) in items.iter_mut().enumerate().filter(|(_, item)| has_parts(item)) {
                let below = parts(&schemas, Step::Index(index));
                rename_within(outline, below, item, &format!("{path}/{index}"), problems);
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
