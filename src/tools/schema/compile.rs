//! Building a validator for a schema, without the network and with bounded work.

use jsonschema::error::ValidationErrorKind;
use jsonschema::json::Json as Representation;
use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;

use super::bounds;
use super::graph::{self, SchemaGraph};

/// The limit for one match of a pattern. Only those with look-around or back-references backtrack
/// at all.
const BACKTRACKING_STEPS: usize = 100_000;

/// Compiles a schema. One that names no draft is read as 2020-12, or else as the older draft that
/// it fits.
pub fn compile_in_its_draft(schema: &Value) -> Result<(Draft, Validator), String> {
    let compile =
        |draft| validator(SchemaGraph { root: schema, draft }).map(|validator| (draft, validator));
    match Draft::Unknown.detect(schema) {
        Draft::Unknown => compile(Draft::Draft202012).or_else(|cause| {
            compile(Draft::Draft7).or_else(|_| compile(Draft::Draft4)).map_err(|_| cause)
        }),
        named => compile(named),
    }
}

/// Removes each keyword whose value is null. Go writes an empty list that way, as in
/// `"required": null`.
pub fn remove_null_keywords(schema: &mut Value) {
    graph::edit_all(schema, &mut |keywords, _| {
        keywords.retain(|name, value| !value.is_null() || name == "const" || name == "default");
    });
}

pub fn validator<F: Representation>(graph: SchemaGraph) -> Result<Validator<F>, String> {
    bounds::check_references(graph)?;
    let options = jsonschema::options_for::<F>()
        .offline()
        .with_draft(graph.draft)
        .should_validate_formats(false)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(BACKTRACKING_STEPS));
    options.build(graph.root).map_err(|error| {
        match (error.kind(), error.instance_path().as_str()) {
            (ValidationErrorKind::Referencing(cause), _) => {
                format!("a '$ref' must point into the schema itself ({cause})")
            }
            (_, "") => error.to_string(),
            (_, at) => format!("at {at}, {error}"),
        }
    })
}
