//! An object's schema with all its properties in one list, and no combinator beside them.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::conditions;
use crate::tools::schema::outline::{IN_PLACE, Outline, entries, strings, subschemas};

/// With [`IN_PLACE`], what OpenAI or Anthropic refuse at a schema's root, or a client drops there.
const CONDITIONS: &[&str] = &["$ref", "enum", "const", "dependentRequired", "discriminator"];
/// Keywords whose subschemas may declare properties. Those of `if` and `not` only test them.
const DECLARING: &[&str] = &["allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas"];

pub struct Flat {
    /// It has `type`, `properties` and `required`.
    pub schema: Value,
    /// Sentences for what the removed keywords said.
    pub conditions: String,
    /// Which properties an object may have depended on which others it had.
    pub had_alternatives: bool,
}

pub fn flatten<'a>(outline: Outline<'a>, object: &'a Value) -> Flat {
    let required = required(outline, object);
    let mut properties = properties(outline, object);
    for schema in outline.possible(vec![object]) {
        let tested = entries(&schema["properties"]).map(|(name, _)| name);
        for name in tested.chain(strings(&schema["required"])) {
            properties.entry(name).or_insert(json!({}));
        }
    }
    let conditions = conditions::describe(outline, object, &properties, &required);
    let had_alternatives = outline.certain(vec![object]).iter().any(|schema| {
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
    Flat { schema: schema.into(), conditions, had_alternatives }
}

/// The names that are required whichever branch of a union is taken.
fn required<'a>(outline: Outline<'a>, object: &'a Value) -> IndexSet<&'a str> {
    let mut names = IndexSet::new();
    for schema in outline.certain(vec![object]) {
        names.extend(strings(&schema["required"]));
        for union in ["anyOf", "oneOf"] {
            let branches = subschemas(schema, &[union]).into_iter();
            let common = branches.map(|branch| required(outline, branch)).reduce(|a, b| &a & &b);
            names.extend(common.unwrap_or_default());
        }
    }
    names
}

fn properties<'a>(outline: Outline<'a>, object: &'a Value) -> Map<String, Value> {
    let certain = declarations(outline.certain(vec![object]));
    let possible = declarations(outline.reach(vec![object], DECLARING));
    let merged = |(name, all): (&str, IndexSet<&Value>)| {
        let property = (certain.get(name).and_then(|certain| joined("allOf", certain)))
            .or_else(|| joined("anyOf", &all));
        // MCP's older revisions take only objects here.
        let is_forbidden = all.iter().all(|declaration| **declaration == false);
        let fallback = if is_forbidden { json!({"not": {}}) } else { json!({}) };
        (name.to_owned(), property.unwrap_or(fallback))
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

/// Leaves out `false`, `true` and `{}`, with which a branch forbids or admits another's property.
fn joined(combinator: &str, declarations: &IndexSet<&Value>) -> Option<Value> {
    let has_keywords = |schema: &&Value| entries(schema).next().is_some();
    let telling: Vec<_> = declarations.iter().copied().filter(has_keywords).collect();
    match telling[..] {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(json!({combinator: telling})),
    }
}
