//! Looking up what a JSON Schema says about one part of its value, for an editor's completions and
//! hovers.

use indexmap::IndexSet;
use serde_json::Value;

use super::graph::{self, PathStep, SchemaGraph, entries, parts};

/// The subschemas that may describe one value.
#[derive(Clone)]
pub struct SchemaView<'a> {
    graph: SchemaGraph<'a>,
    schemas: Vec<&'a Value>,
}

impl<'a> SchemaView<'a> {
    pub fn root(schema: &'a Value) -> Self {
        let graph = SchemaGraph::in_latest_draft(schema);
        Self { graph, schemas: graph.possible(vec![schema]) }
    }

    pub fn member(&self, name: &str) -> Self {
        self.part(PathStep::Key(name))
    }

    pub fn item(&self) -> Self {
        self.part(PathStep::Index(0))
    }

    fn part(&self, step: PathStep) -> Self {
        Self { schemas: self.graph.possible(parts(&self.schemas, step)), ..*self }
    }

    pub fn member_names(&self) -> IndexSet<&'a str> {
        let members = self.schemas.iter().flat_map(|schema| entries(&schema["properties"]));
        members.map(|(name, _)| name).collect()
    }

    /// The descriptions: first that of the value itself, and then that of the type that it refers
    /// to.
    pub fn descriptions(&self) -> impl Iterator<Item = &'a str> {
        self.schemas.iter().filter_map(|schema| schema["description"].as_str())
    }

    /// The JSON types that the schemas name, except null.
    pub fn types(&self) -> IndexSet<&'a str> {
        let types = self.schemas.iter().flat_map(|schema| graph::types(schema));
        types.filter(|name| *name != "null").collect()
    }

    pub fn is_only(&self, kind: &str) -> bool {
        self.types().into_iter().eq([kind])
    }

    /// The strings of `enum` and `const`.
    pub fn choices(&self) -> IndexSet<&'a str> {
        let choices_in =
            |schema: &&'a Value| graph::strings(&schema["enum"]).chain(schema["const"].as_str());
        self.schemas.iter().flat_map(choices_in).collect()
    }

    pub fn default(&self) -> Option<&'a Value> {
        self.schemas.iter().find_map(|schema| schema.get("default"))
    }
}
