//! Rewriting the keywords of one subschema into the forms that providers read.

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::tools::schema::graph::{Keywords, strings, types};
use crate::tools::schema::{aliases, secret_places};

/// Keywords that tell a model nothing: they identify a document, or are OpenAPI's or sidecall's
/// own.
const DROPPED: &[&str] = &[
    "$schema",
    "$id",
    "id",
    "$anchor",
    "$dynamicAnchor",
    "$recursiveAnchor",
    "$vocabulary",
    "nullable",
    aliases::KEYWORD,
    secret_places::KEYWORD,
];

/// Look-around, named groups and Unicode classes, for which OpenAI refuses a pattern.
const REFUSED_IN_PATTERNS: &[&str] = &["(?=", "(?!", "(?<", r"\p{", r"\P{"];

pub fn normalize(schema: &mut Keywords) {
    if schema.get(secret_places::KEYWORD) == Some(&Value::Bool(true)) {
        schema.shift_remove("default");
    }
    // Anthropic validates a schema as 2020-12, where these keywords must have one type. Older
    // drafts allowed others.
    schema.retain(|keyword, value| match keyword.as_str() {
        "required" | "examples" => value.is_array(),
        "deprecated" | "readOnly" | "writeOnly" => value.is_boolean(),
        other => !DROPPED.contains(&other),
    });
    upgrade_bound(schema, "minimum", "exclusiveMinimum");
    upgrade_bound(schema, "maximum", "exclusiveMaximum");
    upgrade_dependencies(schema);
    upgrade_tuple(schema);
    add_items(schema);
    describe_refused_pattern(schema);
}

/// Ends the schema's description with `sentence`.
pub fn describe(schema: &mut Keywords, sentence: &str) {
    let earlier = schema.get("description").and_then(Value::as_str).unwrap_or_default().trim_end();
    let separator = match earlier.chars().last() {
        None => "",
        Some('.' | '!' | '?') => " ",
        Some(_) => "\n",
    };
    schema.insert("description".into(), format!("{earlier}{separator}{sentence}").into());
}

/// In draft 4, a flag makes the bound beside it exclusive.
fn upgrade_bound(schema: &mut Keywords, inclusive: &str, exclusive: &str) {
    let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) else { return };
    schema.shift_remove(exclusive);
    if is_exclusive && let Some(bound) = schema.shift_remove(inclusive) {
        schema.insert(exclusive.into(), bound);
    }
}

fn upgrade_dependencies(schema: &mut Keywords) {
    let Some(Value::Object(dependencies)) = schema.shift_remove("dependencies") else { return };
    for (name, needed) in dependencies {
        let keyword = if needed.is_array() { "dependentRequired" } else { "dependentSchemas" };
        if let Value::Object(named) = schema.entry(keyword).or_insert(json!({})) {
            named.insert(name, needed);
        }
    }
}

/// Before 2020-12, a tuple's members stand in `items`, and the rest in `additionalItems`.
fn upgrade_tuple(schema: &mut Keywords) {
    let rest = schema.shift_remove("additionalItems");
    if schema.get("items").is_some_and(Value::is_array)
        && let Some(members) = schema.shift_remove("items")
    {
        if members != json!([]) {
            schema.insert("prefixItems".into(), members);
        }
        schema.extend(rest.map(|rest| ("items".to_owned(), rest)));
    }
}

/// OpenAI and Gemini refuse an array whose `items` is not a schema object.
fn add_items(schema: &mut Keywords) {
    let is_array = schema.contains_key("prefixItems")
        || schema.contains_key("items")
        || schema
            .get("type")
            .is_some_and(|kinds| kinds == "array" || strings(kinds).any(|kind| kind == "array"));
    if !is_array || schema.get("items").is_some_and(Value::is_object) {
        return;
    }
    let members =
        schema.get("prefixItems").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let length = members.len() as u64;
    let is_bounded =
        schema.get("maxItems").and_then(Value::as_u64).is_some_and(|most| most <= length);
    let is_closed = schema.get("items") == Some(&Value::Bool(false));
    let items = if is_bounded || is_closed { any_type_among(members) } else { json!({}) };
    if is_closed && !is_bounded {
        schema.insert("maxItems".into(), length.into());
    }
    schema.insert("items".into(), items);
}

/// The `items` of a tuple, for a reader that does not know `prefixItems`. It names only the
/// members' types, because copies of nested tuples would double in size at each level.
fn any_type_among(members: &[Value]) -> Value {
    if members.is_empty() || members.iter().any(|member| member.get("type").is_none()) {
        return json!({});
    }
    let kinds: IndexSet<_> = members.iter().flat_map(types).collect();
    let branches: Vec<_> = kinds.iter().map(|kind| json!({"type": kind})).collect();
    match &branches[..] {
        [only] => only.clone(),
        _ => json!({"anyOf": branches}),
    }
}

/// Moves a pattern that OpenAI would refuse into the description.
fn describe_refused_pattern(schema: &mut Keywords) {
    let Some(Value::String(pattern)) = schema.get("pattern") else { return };
    let has_back_reference =
        pattern.as_bytes().windows(2).any(|pair| matches!(pair, [b'\\', b'1'..=b'9']));
    if has_back_reference || REFUSED_IN_PATTERNS.iter().any(|part| pattern.contains(part)) {
        let sentence = format!("Must match the pattern {pattern}");
        schema.shift_remove("pattern");
        describe(schema, &sentence);
    }
}
