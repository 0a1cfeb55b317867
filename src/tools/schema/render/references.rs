//! The references in the schema that a model is shown: as few as possible, and none that dangles.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::inline::{combined, inline};
use crate::json::child_pointer;
use crate::tools::schema::bounds;
use crate::tools::schema::graph::{SchemaGraph, edit_all, entries};

/// The characters of a JSON pointer that must be percent-encoded in a URI's fragment.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'~').remove(b'_').remove(b'-').remove(b'.').remove(b'$');

/// The schema with its references inlined. Those that remain point into its `$defs`.
pub fn inlined(graph: SchemaGraph) -> Value {
    if graph.has_plain_references() {
        return inline(graph);
    }
    let mut root = with_plain_references(graph);
    // The source was never checked for loops, because its references could not be followed.
    let rewritten = SchemaGraph { root: &root, ..graph };
    if !rewritten.has_plain_references() || bounds::check_references(rewritten).is_err() {
        edit_all(&mut root, &mut |schema, _| drop(schema.shift_remove("$ref")));
    }
    inline(SchemaGraph { root: &root, ..graph })
}

/// Turns references to embedded `$id`s into pointers. One that only a validator can follow, such
/// as a `$dynamicRef`, is dropped, so the model is told less about that value.
fn with_plain_references(graph: SchemaGraph) -> Value {
    let mut root = graph.root.clone();
    let mut pointers = HashMap::new();
    edit_all(&mut root, &mut |schema, pointer| {
        for keyword in ["$id", "id"] {
            if let Some(Value::String(id)) = schema.shift_remove(keyword) {
                pointers.insert(id, reference_to(pointer));
            }
        }
    });
    // A pointer may be written after the root's own id.
    if let Some(id) = graph.root.get("$id") {
        root["$id"] = id.clone();
    }
    edit_all(&mut root, &mut |schema, _| {
        schema.retain(|keyword, _| !matches!(keyword.as_str(), "$dynamicRef" | "$recursiveRef"));
        if let Some(Value::String(reference)) = schema.get_mut("$ref")
            && let Some(pointer) = pointers.get(reference)
        {
            reference.clone_from(pointer);
        }
    });
    let targets = root.clone();
    let targets = SchemaGraph { root: &targets, ..graph };
    edit_all(&mut root, &mut |schema, _| {
        let reference = schema.get("$ref").and_then(Value::as_str);
        if reference.is_some_and(|reference| targets.resolve(reference).is_none()) {
            schema.shift_remove("$ref");
        }
    });
    root
}

/// Moves `$defs` into the first property that needs them. Some clients, such as AutoGen's for
/// Anthropic, pass on only the root's `type`, `properties` and `required`.
pub fn with_definitions_in_a_property(mut root: Value) -> Value {
    let graph = SchemaGraph::in_latest_draft(&root);
    let has_reference =
        |property: &Value| SchemaGraph::in_latest_draft(property).uses_keyword("$ref");
    let Some((name, property)) =
        entries(&root["properties"]).find(|(_, property)| has_reference(property))
    else {
        return root;
    };
    // Readers of older drafts ignore whatever stands beside a `$ref`.
    let mut holder = match (graph.target(property), property.as_object()) {
        (Some(target), Some(keywords)) => {
            let mut beside = keywords.clone();
            beside.shift_remove("$ref");
            combined(target.clone(), beside)
        }
        _ => property.clone(),
    };
    let name = name.to_owned();
    if holder.is_object()
        && let Some(definitions) = root.as_object_mut().and_then(|root| root.shift_remove("$defs"))
    {
        holder["$defs"] = definitions;
        root["properties"][&name] = holder;
        let prefix = reference_to(&child_pointer("/properties", &name));
        edit_all(&mut root, &mut |schema, _| {
            if let Some(Value::String(reference)) = schema.get_mut("$ref") {
                *reference = reference.replacen('#', &prefix, 1);
            }
        });
    }
    root
}

fn reference_to(pointer: &str) -> String {
    format!("#{}", utf8_percent_encode(pointer, ESCAPED))
}
