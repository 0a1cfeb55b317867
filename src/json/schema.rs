//! Which types a JSON Schema names, without following its references.

use serde_json::Value;

/// The schema itself, and the branches of its `anyOf` and `oneOf`.
pub fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    let listed = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array());
    std::iter::once(schema).chain(listed.flatten())
}

/// Whether the schema's `type` is `name`, or a list with `name` in it.
pub fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()))
}

/// Whether the schema or one of its alternatives names this type.
pub fn allows_type(schema: &Value, name: &str) -> bool {
    branches(schema).any(|branch| has_type(branch, name))
}
