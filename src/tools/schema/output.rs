//! The schema of a tool's result, in the forms that MCP's revisions allow.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::{Value, json};

use super::compile_in_its_draft;
use crate::json;
use crate::protocol::Json;

pub struct OutputSchema {
    source: Value,
    /// Only `sidecall mcp` needs it, so it is made at the first use.
    compiled: OnceLock<Option<Validator>>,
}

/// How a value becomes `structuredContent`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Structure {
    AsItIs,
    /// As the member `result` of an object.
    Wrapped,
}

impl OutputSchema {
    pub fn new(source: Value) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    pub fn declared(&self) -> Json {
        Json::of(&self.source)
    }

    fn validator(&self) -> Option<&Validator> {
        let compile = || compile_in_its_draft(&self.source).ok().map(|(_, validator)| validator);
        self.compiled.get_or_init(compile).as_ref()
    }

    /// Whether a client could use it. Some would refuse the whole list of tools otherwise.
    pub fn is_usable(&self) -> bool {
        self.source.is_object() && self.validator().is_some()
    }

    /// What its `$ref` points to, or else the schema itself.
    fn resolved<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let pointer = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        pointer.and_then(|to| self.source.pointer(to)).unwrap_or(schema)
    }

    /// For a revision in which structured content is an object. `None` if a value may be one or not.
    pub fn structure_as_object(&self) -> Option<Structure> {
        let is_object = self.are_objects(self.resolved(&self.source));
        if is_object.iter().all(|it| *it == Some(true)) {
            Some(Structure::AsItIs)
        } else {
            is_object.iter().all(|it| *it == Some(false)).then_some(Structure::Wrapped)
        }
    }

    /// For each alternative, whether its values are objects, if it says.
    fn are_objects(&self, root: &Value) -> Vec<Option<bool>> {
        let alternatives = root["anyOf"].as_array().or(root["oneOf"].as_array());
        let alternatives = alternatives.filter(|_| root.get("type").is_none());
        let is_object = |schema: &Value| {
            let schema = self.resolved(schema);
            match &schema["type"] {
                Value::String(name) => Some(name == "object"),
                Value::Array(_) if !json::has_type(schema, "object") => Some(false),
                _ => None,
            }
        };
        alternatives
            .map_or(std::slice::from_ref(root), Vec::as_slice)
            .iter()
            .map(is_object)
            .collect()
    }

    /// With `"type": "object"` at its root.
    pub fn as_object(&self, structure: Structure) -> Json {
        let mut schema = self.source.clone();
        if structure == Structure::AsItIs {
            schema["type"] = "object".into();
            return Json::of(&schema);
        }
        let mut wrapper = json!({"type": "object", "properties": {}, "required": ["result"]});
        // References are to the root, so what they name stays there.
        for keyword in ["$schema", "$defs", "definitions"] {
            if let Some(moved) = schema.as_object_mut().and_then(|it| it.shift_remove(keyword)) {
                wrapper[keyword] = moved;
            }
        }
        wrapper["properties"]["result"] = schema;
        Json::of(&wrapper)
    }

    /// The place at which a value does not fit.
    pub fn misfit(&self, value: &Value) -> Option<String> {
        let error = self.validator()?.validate(value).err()?;
        Some(match error.instance_path().as_str() {
            "" => error.masked_with("the value").to_string(),
            at => format!("at {at}, {}", error.masked_with("the value")),
        })
    }
}
