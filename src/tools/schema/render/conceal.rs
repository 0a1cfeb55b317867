//! Keeping from a model what a tool's options hide.

use serde_json::Value;

use crate::tools::schema::ToolSchema;
use crate::tools::schema::outline::{IN_PLACE, holds_named_schemas};

/// Takes out the `fixed` arguments, and the defaults of `secret` ones.
pub fn conceal(tool: &ToolSchema, schema: &mut Value) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.retain(|name, _| !tool.fixed.contains_key(name));
                for name in tool.secret_places.arguments() {
                    if let Some(Value::Object(property)) = properties.get_mut(name) {
                        property.shift_remove("default");
                    }
                }
            }
            ("required", Value::Array(names)) => {
                names.retain(|name| {
                    !name.as_str().is_some_and(|name| tool.fixed.contains_key(name))
                });
            }
            (keyword, _) if keyword == "not" || !IN_PLACE.contains(&keyword) => {}
            (keyword, Value::Object(named)) if holds_named_schemas(keyword) => {
                named.values_mut().for_each(|schema| conceal(tool, schema));
            }
            (_, Value::Array(listed)) => listed.iter_mut().for_each(|schema| conceal(tool, schema)),
            (_, single) => conceal(tool, single),
        }
    }
}
