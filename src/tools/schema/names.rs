//! Which names of arguments a tool takes. JSON Schema allows unknown names by default, but sidecall
//! refuses them, because ignoring a misspelt argument changes what a call does.

use indexmap::IndexSet;
use regex::Regex;

use super::graph::{SchemaGraph, entries, strings};

pub struct ArgumentNames {
    declared: IndexSet<String>,
    patterns: Vec<Regex>,
    takes_any: bool,
}

impl ArgumentNames {
    pub fn of(graph: SchemaGraph) -> Self {
        let schemas = graph.possible(vec![graph.root]);
        let properties = schemas.iter().flat_map(|schema| entries(&schema["properties"]));
        let required = schemas.iter().flat_map(|schema| strings(&schema["required"]));
        let declared = properties.map(|(name, _)| name).chain(required).map(String::from).collect();
        let patterns = schemas.iter().flat_map(|schema| entries(&schema["patternProperties"]));
        let patterns: Result<Vec<_>, _> =
            patterns.map(|(pattern, _)| Regex::new(pattern)).collect();

        // Other names are taken if the schema allows them, declares none, or cannot be understood
        // here.
        let more = schemas.iter().flat_map(|schema| {
            [schema.get("additionalProperties"), schema.get("unevaluatedProperties")]
        });
        let more: Vec<_> = more.flatten().collect();
        let is_free_form =
            more.is_empty() && schemas.iter().all(|schema| schema.get("properties").is_none());
        let is_opaque = schemas
            .iter()
            .any(|schema| schema.get("$ref").is_some() && graph.target(schema).is_none());
        let takes_any = more.iter().any(|more| **more != false)
            || is_free_form
            || is_opaque
            || patterns.is_err();
        Self { declared, patterns: patterns.unwrap_or_default(), takes_any }
    }

    pub fn declares(&self, name: &str) -> bool {
        self.declared.contains(name)
    }

    pub fn takes(&self, name: &str) -> bool {
        self.takes_any
            || self.declares(name)
            || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }

    /// Whether names beyond the declared ones may be valid.
    pub fn is_open(&self) -> bool {
        self.takes_any || !self.patterns.is_empty()
    }

    pub fn declared(&self) -> impl Iterator<Item = &str> {
        self.declared.iter().map(String::as_str)
    }
}
