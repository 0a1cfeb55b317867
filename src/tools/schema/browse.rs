//! What a JSON Schema says of one part of its value, for an editor to offer and explain.

use indexmap::IndexSet;
use serde_json::Value;

use super::outline::{self, Outline, Step, entries, parts};
use super::render;

/// The subschemas that may describe one value.
#[derive(Clone)]
pub struct Described<'a> {
    outline: Outline<'a>,
    schemas: Vec<&'a Value>,
}

impl<'a> Described<'a> {
    pub fn root(schema: &'a Value) -> Self {
        let outline = render::outline(schema);
        Self { outline, schemas: outline.possible(vec![schema]) }
    }

    pub fn member(&self, name: &str) -> Self {
        self.part(Step::Key(name))
    }

    pub fn item(&self) -> Self {
        self.part(Step::Index(0))
    }

    fn part(&self, step: Step) -> Self {
        Self { schemas: self.outline.possible(parts(&self.schemas, step)), ..*self }
    }

    pub fn member_names(&self) -> IndexSet<&'a str> {
        let members = self.schemas.iter().flat_map(|schema| entries(&schema["properties"]));
        members.map(|(name, _)| name).collect()
    }

    /// That of the value itself first, and then that of its type.
    pub fn descriptions(&self) -> impl Iterator<Item = &'a str> {
        self.schemas.iter().filter_map(|schema| schema["description"].as_str())
    }

    /// The JSON types that are named, but for null.
    pub fn types(&self) -> IndexSet<&'a str> {
        let types = self.schemas.iter().flat_map(|schema| outline::types(schema));
        types.filter(|name| *name != "null").collect()
    }

    pub fn is_only(&self, kind: &str) -> bool {
        self.types().into_iter().eq([kind])
    }

    /// The strings of `enum` and `const`.
    pub fn choices(&self) -> IndexSet<&'a str> {
        let of = |it: &&'a Value| outline::strings(&it["enum"]).chain(it["const"].as_str());
        self.schemas.iter().flat_map(of).collect()
    }

    pub fn default(&self) -> Option<&'a Value> {
        self.schemas.iter().find_map(|schema| schema.get("default"))
    }
}
