//! Which types a JSON Schema allows, as far as it says so itself.

use serde_json::Value;

/// A schema and its alternatives.
pub fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    let listed = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array());
    std::iter::once(schema).chain(listed.flatten())
}

pub fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()))
}

/// Whether the schema or one of its alternatives names this type.
pub fn allows_type(schema: &Value, name: &str) -> bool {
    branches(schema).any(|branch| has_type(branch, name))
}
