//! The sizes past which OpenAI refuses a strict schema.

use serde_json::Value;

use crate::tools::schema::graph::{SchemaGraph, entries, strings, subschemas};

const MOST_PROPERTIES: usize = 5000;
/// How deep objects and arrays may nest, counting the arguments themselves.
const MOST_LEVELS: usize = 10;
const MOST_ENUM_VALUES: usize = 1000;
/// The most characters in all names of properties and definitions and all values of enums together.
const MOST_CHARACTERS: usize = 120_000;
/// An enum with more values than this has a bound of its own on their characters.
const LONG_ENUM: usize = 250;
const MOST_CHARACTERS_IN_LONG_ENUM: usize = 15_000;

pub fn check(root: &Value) -> Result<(), String> {
    let (mut properties, mut enum_values, mut characters, mut in_long_enum) = (0, 0, 0, 0);
    for schema in SchemaGraph::in_latest_draft(root).all_subschemas() {
        let names = entries(&schema["properties"]).chain(entries(&schema["$defs"]));
        let values = schema["enum"].as_array().map_or(0, Vec::len);
        let in_values: usize = strings(&schema["enum"]).map(|text| text.chars().count()).sum();
        properties += entries(&schema["properties"]).count();
        enum_values += values;
        characters += in_values + names.map(|(name, _)| name.chars().count()).sum::<usize>();
        if values > LONG_ENUM {
            in_long_enum = in_long_enum.max(in_values);
        }
    }
    let definitions = subschemas(root, &["$defs"]).into_iter();
    let levels = definitions.map(levels).fold(levels(root), usize::max);
    let sizes = [
        (properties, MOST_PROPERTIES, "properties"),
        (levels, MOST_LEVELS, "levels of nesting"),
        (enum_values, MOST_ENUM_VALUES, "enum values"),
        (characters, MOST_CHARACTERS, "characters in names and enum values"),
        (in_long_enum, MOST_CHARACTERS_IN_LONG_ENUM, "characters in one enum"),
    ];
    match sizes.into_iter().find(|(size, most, _)| size > most) {
        Some((_, most, what)) => Err(format!("its schema has over {most} {what}")),
        None => Ok(()),
    }
}

fn levels(schema: &Value) -> usize {
    let is_container = schema.get("properties").or(schema.get("items")).is_some();
    let below = subschemas(schema, &["properties", "items", "anyOf"]).into_iter().map(levels);
    usize::from(is_container) + below.max().unwrap_or(0)
}
