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
    let mut variants: IndexMap<&str, IndexSet<&Value>> = IndexMap::new();
    for schema in outline.reach(vec![object], DECLARING) {
        for (name, property) in entries(&schema["properties"]) {
            variants.entry(name).or_default().insert(property);
        }
    }
    let merged = |(name, mut all): (&str, IndexSet<&Value>)| {
        // A branch forbids another's property with `false`, and admits it with `true` or `{}`.
        let is_forbidden = all.iter().all(|variant| **variant == false);
        all.retain(|variant| entries(variant).next().is_some());
        let own = object["properties"].get(name).filter(|own| all.contains(own));
        // MCP's older revisions take only objects here.
        let property = match (own, all.first()) {
            (Some(own), _) => own.clone(),
            (None, Some(&only)) if all.len() == 1 => only.clone(),
            (None, Some(_)) => json!({"anyOf": all}),
            (None, None) if is_forbidden => json!({"not": {}}),
            (None, None) => json!({}),
        };
        (name.to_owned(), property)
    };
    variants.into_iter().map(merged).collect()
}
