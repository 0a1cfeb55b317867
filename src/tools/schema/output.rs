//! The schema of a tool's result, in the forms that MCP's revisions allow.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::{Value, json};

use super::compile::compile_in_its_draft;
use super::graph::{DEFINITIONS, SchemaGraph, edit_all};
use crate::json;
use crate::protocol::Json;

pub struct OutputSchema {
    source: Value,
    /// Only `sidecall mcp` needs the validator, so it is compiled at its first use.
    compiled: OnceLock<Option<Validator>>,
}

/// How a tool's value becomes MCP's `structuredContent`.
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

    /// Whether the schema is valid. Some clients refuse the whole list of tools if one schema is
    /// not.
    pub fn is_usable(&self) -> bool {
        self.source.is_object() && self.validator().is_some()
    }

    /// The structure for a revision of MCP in which structured content must be an object. `None` if
    /// some values may be objects and others not.
    pub fn structure_as_object(&self) -> Option<Structure> {
        let graph = SchemaGraph::in_latest_draft(&self.source);
        let root = graph.target(&self.source).unwrap_or(&self.source);
        let alternatives = match root["anyOf"].as_array().or(root["oneOf"].as_array()) {
            Some(branches) if root.get("type").is_none() => branches.as_slice(),
            _ => std::slice::from_ref(root),
        };
        let all_need = |structure| {
            let mut resolved =
                alternatives.iter().map(|schema| graph.target(schema).unwrap_or(schema));
            resolved.all(|schema| structure_for(schema) == Some(structure))
        };
        [Structure::AsItIs, Structure::Wrapped].into_iter().find(|structure| all_need(*structure))
    }

    /// The schema of the structured content, with `"type": "object"` at its root.
    pub fn as_object(&self, structure: Structure) -> Json {
        let mut schema = self.source.clone();
        if structure == Structure::AsItIs {
            schema["type"] = "object".into();
            return Json::of(&schema);
        }
        if SchemaGraph::in_latest_draft(&self.source).has_plain_references() {
            edit_all(&mut schema, &mut |keywords, _| {
                if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
                    point_into_wrapper(reference);
                }
            });
        }
        let mut wrapper = json!({"type": "object", "properties": {}, "required": ["result"]});
        // References are resolved from the root, so its id and its definitions stay there.
        for keyword in ["$schema", "$id", "$defs", "definitions"] {
            if let Some(moved) = schema.as_object_mut().and_then(|root| root.shift_remove(keyword))
            {
                wrapper[keyword] = moved;
            }
        }
        wrapper["properties"]["result"] = schema;
        Json::of(&wrapper)
    }

    /// Says where and how `value` does not fit the schema, without quoting it. `None` if it fits.
    pub fn violation_in(&self, value: &Value) -> Option<String> {
        let error = self.validator()?.validate(value).err()?;
        Some(match error.instance_path().as_str() {
            "" => error.masked_with("the value").to_string(),
            at => format!("at {at}, {}", error.masked_with("the value")),
        })
    }
}

/// The structure that every value of `schema` needs, if its `type` tells.
fn structure_for(schema: &Value) -> Option<Structure> {
    match &schema["type"] {
        Value::String(name) if name == "object" => Some(Structure::AsItIs),
        Value::String(_) => Some(Structure::Wrapped),
        Value::Array(_) if !json::has_type(schema, "object") => Some(Structure::Wrapped),
        _ => None,
    }
}

/// Makes a reference follow its target into the wrapper's `result`, unless that is an anchor or a
/// definition.
fn point_into_wrapper(reference: &mut String) {
    let (base, pointer) = reference.split_once('#').unwrap_or((reference, ""));
    let is_anchor = !pointer.is_empty() && !pointer.starts_with('/');
    let is_definition = pointer.split('/').nth(1).is_some_and(|step| DEFINITIONS.contains(&step));
    if !is_anchor && !is_definition {
        *reference = format!("{base}#/properties/result{pointer}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_reference_is_followed_to_its_type() {
        for reference in ["#/$defs/An%20order", "#order", "urn:example:root#/$defs/An%20order"] {
            let order = json!({"$anchor": "order", "type": "object"});
            let source =
                json!({"$id": "urn:example:root", "$ref": reference, "$defs": {"An order": order}});
            let structure = OutputSchema::new(source).structure_as_object();
            assert!(structure == Some(Structure::AsItIs), "{reference}");
        }
    }

    #[test]
    fn a_wrapped_schema_takes_the_same_values() {
        let lists = |inner| json!({"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": inner}]}});
        let mut with_id = lists("#/$defs/List");
        with_id["$id"] = "urn:example:lists".into();
        with_id["$defs"] = json!({"List": lists("urn:example:lists")});
        for source in [lists("#"), with_id] {
            let wrapped = OutputSchema::new(source).as_object(Structure::Wrapped);
            let wrapped = OutputSchema::new(json::parse(wrapped.text()).unwrap());
            assert_eq!(wrapped.violation_in(&json!({"result": [1, [2, [3]]]})), None);
            assert!(wrapped.violation_in(&json!({"result": [1, [2, ["x"]]]})).is_some());
        }
    }
}
