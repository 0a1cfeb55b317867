//! The schema as a model is shown it. A provider refuses a whole request for one schema that it
//! cannot read, so this is a subset of JSON Schema. Calls are still checked against the source.

mod conceal;
mod conditions;
mod flatten;
mod inline;
mod keywords;
mod references;
mod strict;
mod strict_limits;

use jsonschema::Draft;
use serde_json::{Value, json};

#[cfg(test)]
pub use self::inline::inline;
use super::ToolSchema;
use super::nulls::AddedNulls;
use super::outline::{Outline, edit_all};
use crate::protocol::Json;

pub struct Rendering {
    pub schema: Json,
    /// Sentences for the conditions that were taken out of the root.
    pub conditions: String,
    /// For a tool that asks to be strict: the nulls that this added, or why it cannot be.
    pub strict: Option<Result<AddedNulls, String>>,
}

pub fn render(tool: &ToolSchema) -> Rendering {
    let mut inlined = references::inlined(tool.outline());
    if !inlined.is_object() {
        inlined = json!({});
    }
    conceal::conceal(tool, &mut inlined);
    edit_all(&mut inlined, &mut |schema, _| keywords::normalize(schema));

    let mut flat = flatten::flatten(outline(&inlined), &inlined);
    flat.schema["type"] = "object".into();
    if flat.schema.get("additionalProperties").is_none() {
        flat.schema["additionalProperties"] = tool.names.is_open().into();
    }
    let strict = tool.asks_for_strict.then(|| strict::closed(&flat).map(AddedNulls::new));
    let schema = match &strict {
        Some(Ok(nulls)) => nulls.all_required(),
        _ => references::with_definitions_in_a_property(flat.schema),
    };
    Rendering { schema: Json::of(&schema), conditions: flat.conditions, strict }
}

/// Once its keywords are normalized, a schema is in the latest draft.
pub fn outline(root: &Value) -> Outline<'_> {
    Outline { root, draft: Draft::Draft202012 }
}
