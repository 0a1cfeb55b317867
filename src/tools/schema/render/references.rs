//! References in a rendering: as few as can be, and none that leads nowhere.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::inline::{combined, inline};
use crate::tools::schema::bounds;
use crate::tools::schema::outline::{Outline, child_pointer, edit_all, entries};

/// What a JSON pointer cannot hold as it is, in a URI's fragment.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'~').remove(b'_').remove(b'-').remove(b'.').remove(b'$');

/// The schema with its references inlined. Those that remain point into its `$defs`.
pub fn inlined(outline: Outline) -> Value {
    if outline.has_plain_references() {
        return inline(outline);
    }
    let mut root = with_plain_references(outline);
    // The source was never checked for loops, because its references could not be followed.
    let rewritten = Outline { root: &root, ..outline };
    if !rewritten.has_plain_references() || bounds::check_references(rewritten).is_err() {
        edit_all(&mut root, &mut |schema, _| drop(schema.shift_remove("$ref")));
    }
    inline(Outline { root: &root, ..outline })
}

/// Turns references to embedded `$id`s into pointers. One that only a validator can follow, such
/// as a `$dynamicRef`, is dropped, so the model is told less about that value.
fn with_plain_references(outline: Outline) -> Value {
    let mut root = outline.root.clone();
    let mut pointers = HashMap::new();
    edit_all(&mut root, &mut |schema, pointer| {
        for keyword in ["$id", "id"] {
            if let Some(Value::String(id)) = schema.shift_remove(keyword) {
                pointers.insert(id, reference_to(pointer));
            }
        }
    });
    // A pointer may be written after the root's own id.
    if let Some(id) = outline.root.get("$id") {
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
    let targets = Outline { root: &targets, ..outline };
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
    let outline = super::outline(&root);
    let has_reference = |property: &Value| {
        super::outline(property).everything().iter().any(|schema| schema.get("$ref").is_some())
    };
    let Some((name, property)) =
        entries(&root["properties"]).find(|(_, property)| has_reference(property))
    else {
        return root;
    };
    // Readers of older drafts ignore whatever stands beside a `$ref`.
    let mut holder = match (outline.target(property), property.as_object()) {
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
