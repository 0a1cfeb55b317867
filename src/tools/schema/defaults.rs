//! Filling in a schema's defaults, so that rules and approvers see what the tool will use.

use serde_json::Value;

use super::outline::{Outline, Step, allows_type, entries, parts, strings, subschemas};
use crate::protocol::Arguments;

/// The fields with their defaults, or `None` if there is nothing to add at any depth.
pub fn fill<'a>(
    outline: Outline<'a>,
    schemas: Vec<&'a Value>,
    fields: &Arguments,
) -> Option<Arguments> {
    let schemas = describing(outline, schemas, Some(fields));
    let mut filled: Option<Arguments> = None;
    for (name, value) in fields {
        if let Some(value) = fill_part(outline, &schemas, Step::Key(name), value) {
            filled.get_or_insert_with(|| fields.clone()).insert(name.clone(), value);
        }
    }
    let properties = schemas.iter().flat_map(|schema| entries(&schema["properties"]));
    for (name, property) in properties.filter(|(name, _)| !fields.contains_key(*name)) {
        let referred =
            || outline.certain(vec![property]).into_iter().find_map(|schema| schema.get("default"));
        if let Some(default) = property.get("default").or_else(referred) {
            filled
                .get_or_insert_with(|| fields.clone())
                .entry(name)
                .or_insert_with(|| default.clone());
        }
    }
    filled
}

fn fill_part<'a>(
    outline: Outline<'a>,
    parents: &[&'a Value],
    step: Step,
    value: &Value,
) -> Option<Value> {
    let schemas = || parts(parents, step);
    match value {
        Value::Object(fields) => fill(outline, schemas(), fields).map(Value::Object),
        Value::Array(items) => {
            let schemas = describing(outline, schemas(), None);
            let mut filled: Option<Vec<Value>> = None;
            for (index, item) in items.iter().enumerate() {
                if let Some(item) = fill_part(outline, &schemas, Step::Index(index), item) {
                    filled.get_or_insert_with(|| items.clone())[index] = item;
                }
            }
            filled.map(Value::Array)
        }
        _ => None,
    }
}

/// The schemas of an object with these fields, or of a list. A union's branch counts only if no
/// other could be meant, as a default from the wrong one would be invented.
fn describing<'a>(
    outline: Outline<'a>,
    from: Vec<&'a Value>,
    fields: Option<&Arguments>,
) -> Vec<&'a Value> {
    let mut schemas = outline.certain(from);
    let mut at = 0;
    while let Some(schema) = schemas.get(at) {
        let branches = subschemas(schema, &["anyOf", "oneOf"]).into_iter();
        let mut meant = branches
            .map(|branch| outline.certain(vec![branch]))
            .filter(|branch| branch.iter().all(|schema| could_describe(schema, fields)));
        if let (Some(mut only), None) = (meant.next(), meant.next()) {
            only.retain(|new| !schemas.iter().any(|old| std::ptr::eq(*old, *new)));
            schemas.extend(only);
        }
        at += 1;
    }
    schemas
}

fn could_describe(schema: &Value, fields: Option<&Arguments>) -> bool {
    let kind = if fields.is_some() { "object" } else { "array" };
    let is_allowed = |(name, value): (&String, &Value)| match schema["properties"].get(name) {
        Some(property) => {
            property.get("const").is_none_or(|only| only == value)
                && property["enum"].as_array().is_none_or(|options| options.contains(value))
        }
        None => {
            schema["additionalProperties"] != false || schema.get("patternProperties").is_some()
        }
    };
    allows_type(schema, kind)
        && fields.is_none_or(|fields| {
            strings(&schema["required"]).all(|name| fields.contains_key(name))
                && fields.iter().all(is_allowed)
        })
}
