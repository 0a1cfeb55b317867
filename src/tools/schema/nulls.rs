//! Optional properties of a strict tool. A model must send every property, so an optional one is
//! shown as nullable, and that null is taken out of the call again.

use std::collections::HashMap;

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::compile::validator;
use super::graph::{SchemaGraph, address, allows_type, edit_all, entries, strings, subschemas};
use crate::protocol::Arguments;

/// Knows which properties of a strict schema were made nullable.
pub struct AddedNulls {
    /// The schema in strict mode's subset, but with its optional properties still as they were
    /// declared.
    closed: Value,
    /// Validators for the branches of unions, by their addresses. Each is compiled when a call
    /// first has to choose between branches.
    validators: Mutex<HashMap<usize, Option<Validator>>>,
}

impl AddedNulls {
    pub fn new(closed: Value) -> Self {
        Self { closed, validators: Mutex::default() }
    }

    /// The schema that a model is shown: every property is required, and the optional ones are
    /// nullable.
    pub fn all_required(&self) -> Value {
        let mut root = self.with_nulls(&self.closed);
        edit_all(&mut root, &mut |schema, _| {
            if let Some(Value::Object(properties)) = schema.get("properties") {
                let names = properties.keys().cloned().collect();
                schema.insert("required".into(), names);
            }
        });
        root
    }

    /// Removes the nulls that stand for properties which were left out.
    pub fn remove_from(&self, arguments: &mut Arguments) {
        self.remove_from_object(&self.closed, arguments);
    }

    fn remove_from_object(&self, schema: &Value, fields: &mut Arguments) {
        fields.retain(|name, value| !(value.is_null() && self.is_added(schema, name)));
        for (name, value) in fields {
            self.remove_below(&schema["properties"][name], value);
        }
    }

    fn remove_below(&self, schema: &Value, value: &mut Value) {
        let Some(schema) = self.branch_for(schema, value) else { return };
        match value {
            Value::Object(fields) => self.remove_from_object(schema, fields),
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.remove_below(&schema["items"], item));
            }
            _ => {}
        }
    }

    /// The schema that describes an object or an array, after references and unions are followed.
    /// If several branches fit, this is the one that takes the most of the object's nulls as real
    /// values.
    fn branch_for<'a>(&'a self, schema: &'a Value, value: &Value) -> Option<&'a Value> {
        let keyword = match value {
            Value::Object(_) => "properties",
            Value::Array(_) => "items",
            _ => return None,
        };
        let mut branches =
            SchemaGraph::in_latest_draft(&self.closed).reach(vec![schema], &["anyOf"]);
        branches.retain(|branch| branch.get(keyword).is_some());
        if branches.len() > 1 {
            branches.retain(|branch| self.fits(branch, value));
        }
        branches.into_iter().min_by_key(|branch| {
            let nulls = entries(value).filter(|(_, field)| field.is_null());
            nulls.filter(|(name, _)| self.is_added(branch, name)).count()
        })
    }

    fn fits(&self, branch: &Value, value: &Value) -> bool {
        let compile = || {
            let mut root = branch.clone();
            if let Some(definitions) = self.closed.get("$defs") {
                root["$defs"] = definitions.clone();
            }
            validator(SchemaGraph::in_latest_draft(&self.with_nulls(&root))).ok()
        };
        let mut validators = self.validators.lock();
        let validator = validators.entry(address(branch)).or_insert_with(compile);
        validator.as_ref().is_some_and(|validator| validator.is_valid(value))
    }

    /// Whether this property of `object` is nullable only because the tool is strict.
    fn is_added(&self, object: &Value, name: &str) -> bool {
        let property = object["properties"].get(name);
        property.is_some_and(|property| self.needs_null(name, property, &object["required"]))
    }

    fn needs_null(&self, name: &str, property: &Value, required: &Value) -> bool {
        !strings(required).any(|other| other == name)
            && !admits_null(SchemaGraph::in_latest_draft(&self.closed), property)
    }

    fn with_nulls(&self, schema: &Value) -> Value {
        let mut schema = schema.clone();
        edit_all(&mut schema, &mut |object, _| {
            let required = object.get("required").cloned().unwrap_or_default();
            let Some(Value::Object(properties)) = object.get_mut("properties") else { return };
            for (name, property) in properties {
                if self.needs_null(name, property, &required)
                    && let Value::Object(property) = property
                {
                    make_nullable(property);
                }
            }
        });
        schema
    }
}

fn make_nullable(property: &mut Map<String, Value>) {
    let description = property.shift_remove("description");
    let mut branches = match property.shift_remove("anyOf") {
        Some(Value::Array(branches)) => branches,
        _ => vec![std::mem::take(property).into()],
    };
    branches.push(json!({"type": "null"}));
    property.insert("anyOf".into(), branches.into());
    property.extend(description.map(|text| ("description".to_owned(), text)));
}

/// Whether the `type`, `const` and `enum` of `schema` and of its branches allow null.
pub fn admits_null(graph: SchemaGraph, schema: &Value) -> bool {
    let admits = |schema| admits_null(graph, schema);
    let branches = subschemas(schema, &["anyOf", "oneOf"]);
    allows_type(schema, "null")
        && schema.get("const").is_none_or(Value::is_null)
        && schema["enum"].as_array().is_none_or(|values| values.contains(&Value::Null))
        && (branches.is_empty() || branches.into_iter().any(admits))
        && graph.next(schema, &["allOf"]).into_iter().all(admits)
}
