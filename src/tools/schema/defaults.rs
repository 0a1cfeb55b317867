//! Filling in a schema's defaults, so that the guards and the tool have the same values.

use serde_json::Value;

use super::graph::{
    ItemSchemas, PathStep, SchemaGraph, allows_type, entries, parts, strings, subschemas,
};
use super::input::ToolSchema;
use crate::json::{Document, Kind, Node, Rewrite};
use crate::protocol::Json;

/// The most that defaults may add. Without a bound, they could make `[{},{},…]` any number of times
/// as long.
pub const MOST_DEFAULT_BYTES: usize = 16 << 20;

/// The defaults would add over [`MOST_DEFAULT_BYTES`].
#[derive(Debug)]
pub struct TooManyDefaults;

/// Checked arguments with their defaults, at every depth.
pub struct WithDefaults {
    /// What the tool gets. A default that would make the arguments invalid is left out.
    pub valid: Json,
    /// What the guards see: `valid`, and also the null defaults that were left out of it.
    pub shown: Json,
}

impl ToolSchema {
    /// The arguments with every default, whether or not it fits.
    pub fn with_defaults(&self, arguments: &Json) -> Result<Json, TooManyDefaults> {
        Ok(self.filled(arguments, &|_| true)?.unwrap_or_else(|| arguments.clone()))
    }

    pub fn with_valid_defaults(&self, arguments: &Json) -> Result<WithDefaults, TooManyDefaults> {
        let Some(all) = self.filled(arguments, &|_| true)? else {
            return Ok(WithDefaults { valid: arguments.clone(), shown: arguments.clone() });
        };
        if self.is_valid_text(&all) {
            return Ok(WithDefaults { valid: all.clone(), shown: all });
        }
        // Many schemas give null as the default of a value that cannot be null.
        let valid = match self.filled(arguments, &|default| !default.is_null())? {
            None => arguments.clone(),
            Some(not_null) if self.is_valid_text(&not_null) => not_null,
            Some(_) => self.one_by_one(arguments.clone())?,
        };
        let shown = self.filled(&valid, &Value::is_null)?.unwrap_or_else(|| valid.clone());
        Ok(WithDefaults { valid, shown })
    }

    /// Adds each of the schema's defaults that leaves the arguments valid.
    fn one_by_one(&self, mut arguments: Json) -> Result<Json, TooManyDefaults> {
        for default in
            self.graph().all_subschemas().iter().filter_map(|schema| schema.get("default"))
        {
            if let Some(more) = self.filled(&arguments, &|other| std::ptr::eq(other, default))?
                && self.is_valid_text(&more)
            {
                arguments = more;
            }
        }
        Ok(arguments)
    }

    /// The arguments with the defaults that pass `is_wanted`, or `None` if there is none to add.
    fn filled(
        &self,
        arguments: &Json,
        is_wanted: &dyn Fn(&Value) -> bool,
    ) -> Result<Option<Json>, TooManyDefaults> {
        let graph = self.graph();
        if !self.has_defaults() {
            return Ok(None);
        }
        let document = Document::parse(arguments.text());
        let most_bytes = arguments.text().len() + MOST_DEFAULT_BYTES;
        let mut filler =
            DefaultFiller { graph, is_wanted, most_bytes, text: Rewrite::of(document.root()) };
        filler.fill(vec![graph.root], document.root())?;
        Ok(filler.text.finish())
    }
}

struct DefaultFiller<'s, 'a> {
    graph: SchemaGraph<'s>,
    is_wanted: &'s dyn Fn(&Value) -> bool,
    most_bytes: usize,
    text: Rewrite<'a>,
}

impl<'s, 'a> DefaultFiller<'s, 'a> {
    fn fill(&mut self, schemas: Vec<&'s Value>, node: Node<'a>) -> Result<(), TooManyDefaults> {
        if schemas.is_empty() {
            return Ok(());
        }
        let schemas = describing(self.graph, schemas, node);
        let item_schemas = ItemSchemas::of(&schemas);
        for (index, item) in node.items().enumerate().filter(|(_, item)| item.has_parts()) {
            self.fill(item_schemas.at(index).to_vec(), item)?;
        }
        for (name, value) in node.members().filter(|(_, value)| value.has_parts()) {
            self.fill(parts(&schemas, PathStep::Key(&name)), value)?;
        }
        if node.kind() == Kind::Object {
            self.add_defaults(&schemas, node);
        }
        if self.text.bytes() > self.most_bytes { Err(TooManyDefaults) } else { Ok(()) }
    }

    fn add_defaults(&mut self, schemas: &[&'s Value], object: Node<'a>) {
        let mut added = Vec::new();
        for (name, property) in schemas.iter().flat_map(|schema| entries(&schema["properties"])) {
            let referred = || {
                let certain = self.graph.certain(vec![property]);
                certain.into_iter().find_map(|schema| schema.get("default"))
            };
            if let Some(default) = property.get("default").or_else(referred)
                && (self.is_wanted)(default)
                && !added.contains(&name)
                && object.get(name).is_none()
            {
                self.text.extend(object, name, &default.to_string());
                added.push(name);
            }
        }
    }
}

/// The schemas that describe this object or list. A branch of a union counts only if no other could
/// be meant, because the wrong branch would add a default that the tool does not have.
fn describing<'a>(graph: SchemaGraph<'a>, from: Vec<&'a Value>, node: Node) -> Vec<&'a Value> {
    let mut schemas = graph.certain(from);
    let mut at = 0;
    while let Some(schema) = schemas.get(at) {
        let branches = subschemas(schema, &["anyOf", "oneOf"]).into_iter();
        let mut meant = branches
            .map(|branch| graph.certain(vec![branch]))
            .filter(|branch| branch.iter().all(|schema| could_describe(schema, node)));
        if let (Some(mut only), None) = (meant.next(), meant.next()) {
            only.retain(|new| !schemas.iter().any(|old| std::ptr::eq(*old, *new)));
            schemas.extend(only);
        }
        at += 1;
    }
    schemas
}

fn could_describe(schema: &Value, node: Node) -> bool {
    if node.kind() == Kind::Array {
        return allows_type(schema, "array");
    }
    let is_allowed = |name: &str, value: Node| {
        let equals = |option: &Value| value.is_same_as(Document::parse(&option.to_string()).root());
        match schema["properties"].get(name) {
            Some(property) => {
                property.get("const").is_none_or(equals)
                    && property["enum"].as_array().is_none_or(|options| options.iter().any(equals))
            }
            None => {
                schema["additionalProperties"] != false || schema.get("patternProperties").is_some()
            }
        }
    };
    allows_type(schema, "object")
        && strings(&schema["required"]).all(|name| node.get(name).is_some())
        && node.members().all(|(name, value)| is_allowed(&name, value))
}
