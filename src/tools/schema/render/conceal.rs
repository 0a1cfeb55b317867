//! Taking out of a schema what the tool's options hide from a model.

use serde_json::Value;

use crate::tools::schema::graph::{IN_PLACE, holds_named_schemas};
use crate::tools::schema::parameters::Parameters;

/// Takes out the `fixed` arguments, and the defaults of `secret` ones.
pub fn conceal(parameters: &Parameters, schema: &mut Value) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.retain(|name, _| !parameters.fixed.contains_key(name));
                for name in parameters.secret_places.arguments() {
                    if let Some(Value::Object(property)) = properties.get_mut(name) {
                        property.shift_remove("default");
                    }
                }
            }
            ("required", Value::Array(names)) => {
                names.retain(|name| {
                    !name.as_str().is_some_and(|name| parameters.fixed.contains_key(name))
                });
            }
            (keyword, _) if keyword == "not" || !IN_PLACE.contains(&keyword) => {}
            (keyword, Value::Object(named)) if holds_named_schemas(keyword) => {
                named.values_mut().for_each(|schema| conceal(parameters, schema));
            }
            (_, Value::Array(listed)) => {
                listed.iter_mut().for_each(|schema| conceal(parameters, schema))
            }
            (_, single) => conceal(parameters, single),
        }
    }
}
