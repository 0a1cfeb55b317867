//! What providers refuse in a tool's schema, written apart from the code that renders one.

use super::graph::{entries, strings, types};
use super::*;

const NOT_AT_THE_ROOT: &[&str] =
    &["anyOf", "oneOf", "allOf", "not", "enum", "const", "if", "then", "else", "$ref"];
const OLDER_OR_FOREIGN: &[&str] = &[
    "$schema",
    "$id",
    "id",
    "definitions",
    "dependencies",
    "additionalItems",
    "nullable",
    "$dynamicRef",
    "$recursiveRef",
];
const IN_STRICT_MODE: &[&str] = &[
    "type",
    "description",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
    "enum",
    "anyOf",
    "$ref",
    "$defs",
    "pattern",
    "format",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];

#[track_caller]
pub fn check(schema: &ToolSchema) {
    let shown = plain(schema);
    let mut faults = faults(&shown);
    if schema.is_strict() {
        faults.extend(strict_faults(&shown));
    } else {
        // All that AutoGen's client for Anthropic passes on.
        let passed = json!({"properties": shown["properties"]});
        faults.extend(dangling(&passed));
    }
    assert!(faults.is_empty(), "{faults:?} in {shown}, from {}", schema.parameters.source);
}

fn faults(root: &Value) -> Vec<String> {
    let mut faults = dangling(root);
    if let Err(error) = jsonschema::draft202012::meta::validate(root) {
        faults.push(error.to_string());
    }
    if root["type"] != "object" || !root["properties"].is_object() {
        faults.push("the root is no object with properties".into());
    }
    faults.extend(present(root, NOT_AT_THE_ROOT));
    for schema in SchemaGraph::in_latest_draft(root).all_subschemas() {
        faults.extend(present(schema, OLDER_OR_FOREIGN));
        if types(schema).any(|kind| kind == "array") && !schema["items"].is_object() {
            faults.push("an array has no items".into());
        }
    }
    faults
}

fn strict_faults(root: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    for schema in SchemaGraph::in_latest_draft(root).all_subschemas() {
        let keywords = entries(schema).map(|(keyword, _)| keyword);
        faults.extend(keywords.filter(|key| !IN_STRICT_MODE.contains(key)).map(String::from));
        if present(schema, &["type", "anyOf", "$ref"]).len() != 1 {
            faults.push("a value has no type, or has one beside a union".into());
        }
        if let Some(reference) = schema["$ref"].as_str()
            && (!reference.starts_with("#/$defs/") || entries(schema).count() > 1)
        {
            faults.push(format!("{reference} is not alone, or not to a top-level definition"));
        }
        let names = entries(&schema["properties"]).map(|(name, _)| name);
        if types(schema).any(|kind| kind == "object")
            && (schema["additionalProperties"] != false || !names.eq(strings(&schema["required"])))
        {
            faults.push("an object is open, or has an optional property".into());
        }
    }
    faults
}

fn dangling(root: &Value) -> Vec<String> {
    let graph = SchemaGraph::in_latest_draft(root);
    let references =
        graph.all_subschemas().into_iter().filter_map(|schema| schema["$ref"].as_str());
    references.filter(|reference| graph.resolve(reference).is_none()).map(String::from).collect()
}

fn present(schema: &Value, keywords: &[&str]) -> Vec<String> {
    keywords.iter().filter(|keyword| schema.get(keyword).is_some()).map(|&k| k.into()).collect()
}
