//! Flattening an object's schema: all its properties in one list, and no combinator beside them.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::conditions;
use crate::tools::schema::graph::{IN_PLACE, SchemaGraph, entries, strings, subschemas};

/// The keywords beside [`IN_PLACE`] that OpenAI or Anthropic refuse at a schema's root, or that a
/// client drops there.
const CONDITIONS: &[&str] = &["$ref", "enum", "const", "dependentRequired", "discriminator"];
/// Keywords whose subschemas may declare properties. Those of `if` and `not` only test them.
const DECLARING: &[&str] = &["allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas"];

pub struct FlatObject {
    /// The flat schema, which always has `type`, `properties` and `required`.
    pub schema: Value,
    /// Sentences for what the removed keywords said.
    pub conditions: String,
    /// Whether the source let a property depend on which others are present.
    pub had_alternatives: bool,
}

pub fn flatten<'a>(graph: SchemaGraph<'a>, object: &'a Value) -> FlatObject {
    let required = required(graph, object);
    let mut properties = properties(graph, object);
    for schema in graph.possible(vec![object]) {
        let tested = entries(&schema["properties"]).map(|(name, _)| name);
        for name in tested.chain(strings(&schema["required"])) {
            properties.entry(name).or_insert(json!({}));
        }
    }
    let conditions = conditions::describe(graph, object, &properties, &required);
    let had_alternatives = graph.certain(vec![object]).iter().any(|schema| {
        entries(schema).any(|(keyword, _)| {
            keyword == "dependentRequired" || (keyword != "allOf" && IN_PLACE.contains(&keyword))
        })
    });

    let mut schema = Map::from_iter([("type".to_owned(), json!("object"))]);
    for (keyword, value) in entries(object) {
        if !IN_PLACE.contains(&keyword) && !CONDITIONS.contains(&keyword) {
            schema.insert(keyword.to_owned(), value.clone());
        }
    }
    schema.insert("properties".into(), properties.into());
    schema.insert("required".into(), json!(required));
    FlatObject { schema: schema.into(), conditions, had_alternatives }
}

/// The names that are required whichever branch of a union is taken.
fn required<'a>(graph: SchemaGraph<'a>, object: &'a Value) -> IndexSet<&'a str> {
    let mut names = IndexSet::new();
    for schema in graph.certain(vec![object]) {
        names.extend(strings(&schema["required"]));
        for union in ["anyOf", "oneOf"] {
            let branches = subschemas(schema, &[union]).into_iter();
            let common = branches.map(|branch| required(graph, branch)).reduce(|a, b| &a & &b);
            names.extend(common.unwrap_or_default());
        }
    }
    names
}

fn properties<'a>(graph: SchemaGraph<'a>, object: &'a Value) -> Map<String, Value> {
    let certain = declarations(graph.certain(vec![object]));
    let possible = declarations(graph.reach(vec![object], DECLARING));
    let merged = |(name, all): (&str, IndexSet<&Value>)| {
        let property = certain.get(name).and_then(|certain| joined("allOf", certain));
        let property = match property.or_else(|| joined("anyOf", &all)) {
            Some(property) => property,
            // `false` and `true` are written as objects, because MCP's older revisions take only
            // those.
            None if all.iter().all(|declaration| **declaration == false) => json!({"not": {}}),
            None => json!({}),
        };
        (name.to_owned(), property)
    };
    possible.into_iter().map(merged).collect()
}

/// The different schemas that these objects give to each property.
fn declarations(objects: Vec<&Value>) -> IndexMap<&str, IndexSet<&Value>> {
    let mut declarations: IndexMap<_, IndexSet<_>> = IndexMap::new();
    for (name, property) in objects.into_iter().flat_map(|object| entries(&object["properties"])) {
        declarations.entry(name).or_default().insert(property);
    }
    declarations
}

/// Joins a property's declarations under `combinator`. This leaves out `false`, `true` and `{}`,
/// with which a branch only forbids or allows the property of another branch.
fn joined(combinator: &str, declarations: &IndexSet<&Value>) -> Option<Value> {
    let has_keywords = |schema: &&Value| entries(schema).next().is_some();
    let with_keywords: Vec<_> = declarations.iter().copied().filter(has_keywords).collect();
    match with_keywords[..] {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(json!({combinator: with_keywords})),
    }
}
