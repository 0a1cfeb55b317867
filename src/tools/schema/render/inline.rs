//! Inlining a schema's references, and dropping its titles. The result accepts the same values.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::tools::schema::graph::{
    DEFINITIONS, IN_PLACE, NESTED, SchemaGraph, address, entries, holds_named_schemas,
};

/// Past this much copied text, or this depth, references are kept as references.
const MOST_COPIED_BYTES: usize = 1 << 20;
const DEEPEST_COPY: usize = 40;

const ANNOTATIONS: &[&str] = &[
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "$comment",
    "$schema",
];
/// Keywords that mean the same whatever stands beside them.
const SELF_CONTAINED: &[&str] = &[
    "type",
    "enum",
    "const",
    "required",
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
    "multipleOf",
    "minimum",
    "maximum",
];

pub fn inline(graph: SchemaGraph) -> Value {
    let mut inliner = Inliner {
        graph,
        follows_references: graph.has_plain_references(),
        bytes_left: MOST_COPIED_BYTES,
        sizes: HashMap::new(),
        kept: IndexMap::new(),
    };
    let mut schema = inliner.schema(graph.root, 0);
    // Inlining one definition may keep further ones, which this loop then reaches too.
    let mut definitions = Map::new();
    while let Some((_, (name, target))) = inliner.kept.get_index(definitions.len()) {
        let (name, target) = (name.clone(), *target);
        definitions.insert(name, inliner.schema(target, 1));
    }
    if schema.is_object() && !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

struct Inliner<'a> {
    graph: SchemaGraph<'a>,
    follows_references: bool,
    bytes_left: usize,
    /// The size of each target's text; `None` for one that refers to itself.
    sizes: HashMap<usize, Option<usize>>,
    /// The targets that stay in `$defs`, by their addresses, with their names there.
    kept: IndexMap<usize, (String, &'a Value)>,
}

impl<'a> Inliner<'a> {
    /// Inlines one subschema. `depth` is 0 for a schema that describes the arguments as a whole.
    fn schema(&mut self, schema: &'a Value, depth: usize) -> Value {
        if !schema.is_object() {
            return schema.clone();
        }
        let target = if self.follows_references { self.graph.target(schema) } else { None };
        let only_annotations = target.is_some() && self.graph.ignores_siblings_of_references();
        let mut own = Map::new();
        for (keyword, value) in entries(schema) {
            let serves_references =
                DEFINITIONS.contains(&keyword) || matches!(keyword, "$ref" | "$id" | "$anchor");
            let is_dropped = keyword == "title"
                || (serves_references && self.follows_references)
                || (only_annotations && !ANNOTATIONS.contains(&keyword));
            if !is_dropped {
                own.insert(keyword.into(), self.keyword(keyword, value, depth));
            }
        }
        if self.follows_references
            && let Some(Value::Object(discriminator)) = own.get_mut("discriminator")
        {
            // The mapping's values are references into the definitions, which are gone.
            discriminator.shift_remove("mapping");
        }
        let Some(target) = target else { return own.into() };
        if self.reserve_copy(target, depth) {
            return combined(self.schema(target, depth), own);
        }
        own.shift_insert(0, "$ref".into(), self.keep(target, &schema["$ref"]).into());
        own.into()
    }

    fn keyword(&mut self, keyword: &str, value: &'a Value, depth: usize) -> Value {
        let depth = if IN_PLACE.contains(&keyword) {
            // The branches of the root still describe the arguments as a whole.
            if depth == 0 { 0 } else { depth + 1 }
        } else if NESTED.contains(&keyword) || DEFINITIONS.contains(&keyword) {
            depth + 1
        } else {
            return value.clone();
        };
        match value {
            Value::Object(named) if holds_named_schemas(keyword) => named
                .iter()
                .map(|(name, schema)| (name.clone(), self.schema(schema, depth)))
                .collect(),
            Value::Array(listed) => {
                listed.iter().map(|schema| self.schema(schema, depth)).collect()
            }
            single => self.schema(single, depth),
        }
    }

    /// Takes the size of a copy of `target` from the bytes that are left. False if it must stay a
    /// reference.
    fn reserve_copy(&mut self, target: &'a Value, depth: usize) -> bool {
        let graph = self.graph;
        let size = *self.sizes.entry(address(target)).or_insert_with(|| {
            let keywords = [IN_PLACE, NESTED].concat();
            let below = graph.reach(graph.next(target, &keywords), &keywords);
            let is_recursive = below.into_iter().any(|schema| address(schema) == address(target));
            (!is_recursive).then(|| target.to_string().len())
        });
        let size = match size {
            Some(size) => size,
            // Providers need the arguments' names at the top, even those of a recursive model.
            None if depth == 0 => target.to_string().len(),
            None => return false,
        };
        if size > self.bytes_left || depth >= DEEPEST_COPY {
            return false;
        }
        self.bytes_left -= size;
        true
    }

    /// Has `target` kept in `$defs`, and returns the reference to it there.
    fn keep(&mut self, target: &'a Value, reference: &Value) -> String {
        if !self.kept.contains_key(&address(target)) {
            let last = reference.as_str().and_then(|text| text.rsplit(['/', '#']).next());
            let name = last.filter(|name| !name.is_empty()).unwrap_or("Arguments");
            let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            if self.kept.values().any(|(taken, _)| *taken == name) {
                name = format!("{name}-{}", self.kept.len());
            }
            self.kept.insert(address(target), (name, target));
        }
        format!("#/$defs/{}", self.kept[&address(target)].0)
    }
}

/// One schema for a reference's target and the keywords that stood beside the reference.
pub fn combined(target: Value, mut beside: Map<String, Value>) -> Value {
    let can_join = |(keyword, value): (&String, &Value)| {
        ANNOTATIONS.contains(&keyword.as_str())
            || (SELF_CONTAINED.contains(&keyword.as_str())
                && target.get(keyword).is_none_or(|other| other == value))
    };
    let joins = beside.iter().all(can_join);
    match target {
        Value::Object(mut target) if joins => {
            target.extend(beside);
            target.into()
        }
        target if beside.is_empty() => target,
        target => {
            if let Value::Array(all) = beside.entry("allOf").or_insert(json!([])) {
                all.push(target);
            }
            beside.into()
        }
    }
}
