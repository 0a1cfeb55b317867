//! Sentences for the conditions among an object's properties, such as "Give exactly one of these".
//! A condition that fits no short sentence is left out, and the model learns of it from a refused
//! call.

use indexmap::IndexSet;
use serde_json::{Map, Value};

use crate::tools::schema::graph::{SchemaGraph, entries, strings, subschemas};

/// Sentences past this many bytes are dropped, because Azure takes only 1,024 characters for a
/// whole description.
const MOST_BYTES: usize = 600;

pub fn describe<'a>(
    graph: SchemaGraph<'a>,
    object: &'a Value,
    shown: &Map<String, Value>,
    required: &IndexSet<&str>,
) -> String {
    let writer = ConditionWriter { graph, object, shown, required };
    let mut text = String::new();
    for schema in graph.certain(vec![object]) {
        let sentences = [
            writer.choice(schema, "oneOf", "exactly one"),
            writer.choice(schema, "anyOf", "at least one"),
            writer.exclusion(&schema["not"]),
            writer.conditional(schema),
        ];
        for sentence in sentences.into_iter().flatten().chain(writer.dependencies(schema)) {
            if text.len() + sentence.len() <= MOST_BYTES {
                text += &sentence;
                text.push(' ');
            }
        }
    }
    text.trim_end().to_owned()
}

struct ConditionWriter<'a, 'b> {
    graph: SchemaGraph<'a>,
    object: &'a Value,
    /// The properties that the model sees. No sentence names any other, because that may be
    /// `fixed`.
    shown: &'b Map<String, Value>,
    /// The properties that are always required, so that no sentence needs to ask for them.
    required: &'b IndexSet<&'b str>,
}

impl<'a> ConditionWriter<'a, '_> {
    fn choice(&self, schema: &'a Value, union: &str, how_many: &str) -> Option<String> {
        let branches = subschemas(schema, &[union]).into_iter();
        let options: IndexSet<_> =
            branches.map(|branch| self.option(branch)).collect::<Option<_>>()?;
        let options = Vec::from_iter(options);
        (options.len() > 1).then(|| format!("Give {how_many} of these: {}.", options.join("; ")))
    }

    /// What a branch of a union demands, and the properties that it alone offers.
    fn option(&self, branch: &'a Value) -> Option<String> {
        let demands = self.demands(branch)?;
        let parts = self.graph.certain(vec![branch]);
        let is_optional = |(name, property): &(&str, &Value)| {
            **property != false
                && values(property).is_none()
                && self.object["properties"].get(name).is_none()
                && !parts.iter().any(|part| strings(&part["required"]).any(|other| other == *name))
        };
        let properties = parts.iter().flat_map(|part| entries(&part["properties"]));
        let optional: Vec<_> =
            properties.filter(is_optional).map(|(name, _)| quoted(name)).collect();
        if optional.is_empty() {
            return Some(demands);
        }
        Some(format!("{demands}, optionally {}", optional.join(" and ")))
    }

    fn exclusion(&self, not: &Value) -> Option<String> {
        let names: Vec<_> = strings(&not["required"]).collect();
        if entries(not).count() != 1 || !names.iter().all(|name| self.shown.contains_key(*name)) {
            return None;
        }
        let together = if names.len() > 1 { " together" } else { "" };
        Some(format!("Do not give {}{together}.", joined(names.into_iter().map(quoted))?))
    }

    fn conditional(&self, schema: &'a Value) -> Option<String> {
        let test = &schema["if"];
        let is_simple = entries(test)
            .all(|(key, _)| matches!(key, "type" | "properties" | "required"))
            && entries(&test["properties"]).all(|(_, property)| values(property).is_some());
        if !is_simple {
            return None;
        }
        let test = self.demands(test)?;
        match (self.demands(&schema["then"]), self.demands(&schema["else"])) {
            (Some(then), Some(other)) => {
                Some(format!("With {test}, give {then}; otherwise {other}."))
            }
            (Some(then), None) => Some(format!("With {test}, give {then}.")),
            (None, Some(other)) => Some(format!("Without {test}, give {other}.")),
            (None, None) => None,
        }
    }

    fn dependencies(&self, schema: &'a Value) -> Vec<String> {
        let lists = entries(&schema["dependentRequired"])
            .map(|(name, needed)| (name, joined(self.to_ask_for(strings(needed)))));
        let schemas =
            entries(&schema["dependentSchemas"]).map(|(name, needed)| (name, self.demands(needed)));
        lists
            .chain(schemas)
            .filter(|(name, _)| self.shown.contains_key(*name))
            .filter_map(|(name, needed)| Some(format!("With '{name}', give {}.", needed?)))
            .collect()
    }

    /// The values and the properties that a schema asks for: `'kind' = "card" and 'number'`.
    fn demands(&self, schema: &'a Value) -> Option<String> {
        let parts = self.graph.certain(vec![schema]);
        let properties = parts.iter().flat_map(|part| entries(&part["properties"]));
        let tags: Vec<_> =
            properties.filter_map(|(name, property)| Some((name, values(property)?))).collect();
        let names = parts.iter().flat_map(|part| strings(&part["required"]));
        let names = names.filter(|name| tags.iter().all(|(tag, _)| tag != name));
        let tags = tags.iter().map(|(name, values)| format!("'{name}' = {values}"));
        joined(tags.chain(self.to_ask_for(names)))
    }

    fn to_ask_for<'n>(&self, names: impl Iterator<Item = &'n str>) -> impl Iterator<Item = String> {
        names
            .filter(|name| self.shown.contains_key(*name) && !self.required.contains(*name))
            .map(quoted)
    }
}

/// The values that a property's `const` or `enum` allows, as in `"a" or "b"`.
fn values(property: &Value) -> Option<String> {
    if let Some(only) = property.get("const") {
        return Some(only.to_string());
    }
    let values = property["enum"].as_array()?.iter().map(Value::to_string);
    Some(values.collect::<Vec<_>>().join(" or "))
}

fn quoted(name: &str) -> String {
    format!("'{name}'")
}

fn joined(parts: impl Iterator<Item = String>) -> Option<String> {
    parts.reduce(|all, part| format!("{all} and {part}"))
}
