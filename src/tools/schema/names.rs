//! Which arguments a tool takes. JSON Schema lets unknown names pass unless told otherwise, but
//! a misspelt argument that is ignored changes what a call does.

use indexmap::IndexSet;
use regex::Regex;

use super::ToolSchema;
use super::outline::{Outline, entries, strings};

pub struct Names {
    declared: IndexSet<String>,
    patterns: Vec<Regex>,
    takes_any: bool,
}

impl Names {
    pub fn of(outline: Outline) -> Self {
        let schemas = outline.possible(vec![outline.root]);
        let properties = schemas.iter().flat_map(|schema| entries(&schema["properties"]));
        let required = schemas.iter().flat_map(|schema| strings(&schema["required"]));
        let declared = properties.map(|(name, _)| name).chain(required).map(String::from).collect();
        let patterns = schemas.iter().flat_map(|schema| entries(&schema["patternProperties"]));
        let patterns: Result<Vec<_>, _> =
            patterns.map(|(pattern, _)| Regex::new(pattern)).collect();

        let more = schemas.iter().flat_map(|schema| {
            [schema.get("additionalProperties"), schema.get("unevaluatedProperties")]
        });
        let more: Vec<_> = more.flatten().collect();
        let is_free_form =
            more.is_empty() && schemas.iter().all(|schema| schema.get("properties").is_none());
        let is_opaque = schemas
            .iter()
            .any(|schema| schema.get("$ref").is_some() && outline.target(schema).is_none());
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

impl ToolSchema {
    /// The names of the tool's arguments, unless it takes others too.
    pub fn argument_names(&self) -> Option<Vec<String>> {
        (!self.names.is_open()).then(|| self.names.declared().map(String::from).collect())
    }
}
