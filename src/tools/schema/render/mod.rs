//! Rendering the schema that a model is shown. It is in a subset of JSON Schema, because a provider
//! refuses a whole request if it cannot read one schema. Calls are still checked against the
//! source.

mod conceal;
mod conditions;
mod flatten;
mod inline;
mod keywords;
mod references;
mod strict;
mod strict_limits;

use serde_json::json;

#[cfg(test)]
pub use self::inline::inline;
use super::graph::{SchemaGraph, edit_all};
use super::nulls::AddedNulls;
use super::parameters::Parameters;
use crate::protocol::Json;

pub struct ModelSchema {
    pub schema: Json,
    /// Sentences for the conditions that were taken out of the root.
    pub conditions: String,
    pub strictness: Strictness,
}

/// Whether a schema is in the form that OpenAI's strict mode takes.
pub enum Strictness {
    NotAsked,
    Strict(AddedNulls),
    /// The tool asks to be strict, and this says why its schema cannot be.
    Impossible(String),
}

pub fn render(parameters: &Parameters) -> ModelSchema {
    let mut inlined = references::inlined(parameters.graph());
    if !inlined.is_object() {
        inlined = json!({});
    }
    conceal::conceal(parameters, &mut inlined);
    edit_all(&mut inlined, &mut |schema, _| keywords::normalize(schema));

    let mut flat = flatten::flatten(SchemaGraph::in_latest_draft(&inlined), &inlined);
    flat.schema["type"] = "object".into();
    if flat.schema.get("additionalProperties").is_none() {
        flat.schema["additionalProperties"] = parameters.names.is_open().into();
    }
    let strictness = if parameters.asks_for_strict {
        strict::closed(&flat)
            .map(AddedNulls::new)
            .map_or_else(Strictness::Impossible, Strictness::Strict)
    } else {
        Strictness::NotAsked
    };
    let schema = match &strictness {
        Strictness::Strict(nulls) => nulls.all_required(),
        _ => references::with_definitions_in_a_property(flat.schema),
    };
    ModelSchema { schema: Json::of(&schema), conditions: flat.conditions, strictness }
}
