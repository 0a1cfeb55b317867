//! Navigating a JSON Schema: its subschemas, its references, and which subschemas apply to a given
//! part of the arguments. Whether a value is valid is decided by the validator, never here.

use std::collections::HashSet;

use jsonschema::Draft;
use serde_json::{Map, Value};

use crate::json::child_pointer;

/// The keywords of one schema object.
pub type Keywords = Map<String, Value>;

/// Keywords whose subschemas apply to the same value as their parent. `not` must stay last.
pub const IN_PLACE: &[&str] =
    &["allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas", "dependencies", "not"];
/// Keywords whose subschemas apply to the parts of their parent's value.
pub const NESTED: &[&str] = &[
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "contentSchema",
];
/// Keywords whose subschemas apply only where a reference points to them.
pub const DEFINITIONS: &[&str] = &["$defs", "definitions"];

/// Whether a keyword's value maps names to subschemas.
pub fn holds_named_schemas(keyword: &str) -> bool {
    matches!(keyword, "properties" | "patternProperties" | "dependentSchemas" | "dependencies")
        || DEFINITIONS.contains(&keyword)
}

/// The subschemas of `schema` under these keywords.
pub fn subschemas<'a>(schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
    let mut found = Vec::new();
    for (keyword, value) in entries(schema).filter(|(keyword, _)| keywords.contains(keyword)) {
        match value {
            Value::Object(named) if holds_named_schemas(keyword) => found.extend(named.values()),
            Value::Array(listed) => found.extend(listed),
            single => found.push(single),
        }
    }
    found
}

/// Calls `edit` on `schema` and on every subschema, parents first. It is also given the JSON
/// pointer to each.
pub fn edit_all(schema: &mut Value, edit: &mut impl FnMut(&mut Map<String, Value>, &str)) {
    edit_below(schema, "", edit);
}

fn edit_below(
    schema: &mut Value,
    pointer: &str,
    edit: &mut impl FnMut(&mut Map<String, Value>, &str),
) {
    let Value::Object(schema) = schema else { return };
    edit(schema, pointer);
    for (keyword, value) in schema {
        if ![IN_PLACE, NESTED, DEFINITIONS].iter().any(|group| group.contains(&keyword.as_str())) {
            continue;
        }
        let pointer = child_pointer(pointer, keyword);
        match value {
            Value::Object(named) if holds_named_schemas(keyword) => {
                for (name, schema) in named {
                    edit_below(schema, &child_pointer(&pointer, name), edit);
                }
            }
            Value::Array(listed) => {
                for (index, schema) in listed.iter_mut().enumerate() {
                    edit_below(schema, &format!("{pointer}/{index}"), edit);
                }
            }
            single => edit_below(single, &pointer, edit),
        }
    }
}

/// The names in `type`, which holds one or a list.
pub fn types(schema: &Value) -> impl Iterator<Item = &str> {
    schema["type"].as_str().into_iter().chain(strings(&schema["type"]))
}

/// Whether `type` names `kind`, or is absent.
pub fn allows_type(schema: &Value, kind: &str) -> bool {
    schema.get("type").is_none() || types(schema).any(|name| name == kind)
}

/// An object's entries; none for any other value.
pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// The strings in a list; none for any other value.
pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// A subschema's identity within its document.
pub fn address(schema: &Value) -> usize {
    std::ptr::from_ref(schema).addr()
}

/// One step from a value to a part of it.
#[derive(Debug, Clone, Copy)]
pub enum PathStep<'a> {
    Key(&'a str),
    Index(usize),
}

/// The subschemas in which these schemas describe one part of their value.
pub fn parts<'a>(schemas: &[&'a Value], step: PathStep) -> Vec<&'a Value> {
    schemas.iter().filter_map(|schema| part(schema, step)).collect()
}

/// The subschema in which `schema` itself describes a part of its value.
pub fn part<'a>(schema: &'a Value, step: PathStep) -> Option<&'a Value> {
    match step {
        PathStep::Key(key) => schema["properties"].get(key).or(schema.get("additionalProperties")),
        PathStep::Index(index) => (schema["prefixItems"].get(index))
            .or(schema["items"].get(index))
            .or(schema.get("items").filter(|items| !items.is_array()))
            .or(schema.get("additionalItems")),
    }
}

/// [`parts`] for every index of an array. The items after a tuple's members all have the same
/// schemas, which are found once.
pub struct ItemSchemas<'a>(Vec<Vec<&'a Value>>);

impl<'a> ItemSchemas<'a> {
    pub fn of(schemas: &[&'a Value]) -> Self {
        let longest = tuple_length(schemas).unwrap_or(0);
        Self((0..=longest).map(|index| parts(schemas, PathStep::Index(index))).collect())
    }

    pub fn at(&self, index: usize) -> &[&'a Value] {
        &self.0[index.min(self.0.len() - 1)]
    }
}

/// The length of the longest tuple that these schemas describe, if they describe any.
pub fn tuple_length(schemas: &[&Value]) -> Option<usize> {
    let tuples = schemas.iter().flat_map(|schema| [&schema["prefixItems"], &schema["items"]]);
    tuples.filter_map(Value::as_array).map(Vec::len).max()
}

/// A whole schema document, in which references can be followed.
#[derive(Debug, Clone, Copy)]
pub struct SchemaGraph<'a> {
    pub root: &'a Value,
    pub draft: Draft,
}

impl<'a> SchemaGraph<'a> {
    /// For a schema in 2020-12, as every one is once it has been rendered for models.
    pub fn in_latest_draft(root: &'a Value) -> Self {
        Self { root, draft: Draft::Draft202012 }
    }

    /// What `schema`'s `$ref` points to.
    pub fn target(self, schema: &Value) -> Option<&'a Value> {
        self.resolve(schema.get("$ref")?.as_str()?)
    }

    /// What a reference points to, if it is a pointer or an anchor in this document.
    pub fn resolve(self, reference: &str) -> Option<&'a Value> {
        let (base, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !base.is_empty()
            && self.root["$id"].as_str().map(|id| id.trim_end_matches('#')) != Some(base)
        {
            return None;
        }
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8().ok()?;
        if fragment.is_empty() || fragment.starts_with('/') {
            return self.root.pointer(&fragment);
        }
        subschemas(self.root, DEFINITIONS).into_iter().find(|schema| schema["$anchor"] == *fragment)
    }

    /// The subschemas under these keywords, and the target of a reference.
    pub fn next(self, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
        let mut found = subschemas(schema, keywords);
        found.extend(self.target(schema));
        found
    }

    /// The schemas in `from`, and all that they lead to through these keywords and through
    /// references. Each is listed once.
    pub fn reach(self, from: Vec<&'a Value>, keywords: &[&str]) -> Vec<&'a Value> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: Vec<_> = from.into_iter().rev().collect();
        while let Some(schema) = pending.pop() {
            if schema.is_object() && seen.insert(address(schema)) {
                found.push(schema);
                pending.extend(self.next(schema, keywords).into_iter().rev());
            }
        }
        found
    }

    /// Every subschema, used or not.
    pub fn all_subschemas(self) -> Vec<&'a Value> {
        self.reach(vec![self.root], &[IN_PLACE, NESTED, DEFINITIONS].concat())
    }

    /// Whether any subschema has this keyword.
    pub fn uses_keyword(self, keyword: &str) -> bool {
        self.all_subschemas().iter().any(|schema| schema.get(keyword).is_some())
    }

    /// The schemas that may describe the value of `from`, or a part of it at any depth.
    pub fn within(self, from: Vec<&'a Value>) -> Vec<&'a Value> {
        self.reach(from, &[IN_PLACE, NESTED].concat())
    }

    /// The schemas that may describe the same value as `from`.
    pub fn possible(self, from: Vec<&'a Value>) -> Vec<&'a Value> {
        let all_but_not = &IN_PLACE[..IN_PLACE.len() - 1];
        self.reach(from, all_but_not)
    }

    /// The schemas that surely describe the same value as `from`.
    pub fn certain(self, from: Vec<&'a Value>) -> Vec<&'a Value> {
        self.reach(from, &["allOf"])
    }

    /// The names that the schema declares for the object at the end of `path`.
    pub fn names_at(self, path: &[PathStep]) -> Vec<&'a str> {
        let schemas = path.iter().fold(self.possible(vec![self.root]), |schemas, step| {
            self.possible(parts(&schemas, *step))
        });
        let names = schemas.into_iter().flat_map(|schema| entries(&schema["properties"]));
        names.map(|(name, _)| name).collect()
    }

    /// Before draft 2019-09, the keywords beside a `$ref` were ignored.
    pub fn ignores_siblings_of_references(self) -> bool {
        matches!(self.draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7)
    }

    /// Whether [`Self::target`] can follow every reference. Embedded documents and dynamic
    /// references need the validator's own resolver.
    pub fn has_plain_references(self) -> bool {
        let id = if self.draft == Draft::Draft4 { "id" } else { "$id" };
        self.all_subschemas().into_iter().all(|schema| {
            (schema.get(id).is_none() || address(schema) == address(self.root))
                && schema.get("$dynamicRef").or(schema.get("$recursiveRef")).is_none()
                && (schema.get("$ref").is_none() || self.target(schema).is_some())
        })
    }
}
