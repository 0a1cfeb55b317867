//! A skeleton of a tool's arguments for a person to fill in, with a default, a first choice or an
//! empty value for each.

use serde_json::{Map, Value, json};

use super::graph::{self, PathStep, SchemaGraph, address, entries, parts, strings, tuple_length};
use super::input::ToolSchema;
use super::parameters::Parameters;
use super::secret_places::is_marked;

const DEEPEST: usize = 8;
const MOST_VALUES: usize = 500;
/// A longer default is left for the tool to fill in.
const LONGEST_DEFAULT: usize = 2000;

impl ToolSchema {
    /// Builds the skeleton. `holds_secret` recognizes the defaults that are secrets although the
    /// schema does not mark them.
    pub fn skeleton(&self, holds_secret: &dyn Fn(&Value) -> bool) -> Value {
        let (parameters, graph) = (&self.parameters, self.graph());
        let mut builder = SkeletonBuilder {
            parameters,
            graph,
            holds_secret,
            entered: Vec::new(),
            room: MOST_VALUES,
        };
        let schemas = builder.first_alternative(vec![graph.root]);
        builder.entered.push(address(graph.root));
        builder.object(&schemas, Secrecy::Public)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Secrecy {
    Public,
    Secret,
}

struct SkeletonBuilder<'a> {
    parameters: &'a Parameters,
    graph: SchemaGraph<'a>,
    holds_secret: &'a dyn Fn(&Value) -> bool,
    /// The addresses of the schemas of the objects and lists around the value that is being built.
    entered: Vec<usize>,
    /// How many more values may be built.
    room: usize,
}

impl<'a> SkeletonBuilder<'a> {
    fn object(&mut self, schemas: &[&'a Value], secrecy: Secrecy) -> Value {
        let is_root = self.entered.len() == 1;
        let required: Vec<_> =
            schemas.iter().flat_map(|schema| strings(&schema["required"])).collect();
        let declared = schemas.iter().flat_map(|schema| entries(&schema["properties"]));
        let mut fields = Map::new();
        for name in declared.map(|(name, _)| name).chain(required.iter().copied()) {
            if self.room == 0 {
                break;
            }
            if fields.contains_key(name) || is_root && self.parameters.fixed.contains_key(name) {
                continue;
            }
            let is_named = is_root && self.parameters.secret_places.is_named(name);
            let secrecy = if is_named { Secrecy::Secret } else { secrecy };
            let described = parts(schemas, PathStep::Key(name));
            // An optional argument whose default may not be shown is left out, because an empty
            // value would override that default.
            let keeps_default = self.default(&described).is_some()
                && self.shown_default(&described, secrecy).is_none()
                && !required.contains(&name);
            if keeps_default || described.iter().any(|schema| **schema == false) {
                continue;
            }
            let value = match self.value(described, secrecy) {
                Some(value) => value,
                None if required.contains(&name) => Value::Null,
                None => continue,
            };
            fields.insert(name.to_owned(), value);
        }
        Value::Object(fields)
    }

    /// The value for one part. `None` if its schema is recursive, or lies too deep.
    fn value(&mut self, described: Vec<&'a Value>, secrecy: Secrecy) -> Option<Value> {
        self.room = self.room.saturating_sub(1);
        if let Some(default) = self.shown_default(&described, secrecy) {
            return Some(default.clone());
        }
        let is_secret = self.graph.possible(described.clone()).into_iter().any(is_marked);
        let secrecy = if is_secret { Secrecy::Secret } else { secrecy };
        let schemas = self.first_alternative(described);
        let choice =
            schemas.iter().find_map(|schema| schema.get("const").or(schema["enum"].get(0)));
        if let Some(choice) = choice.filter(|choice| self.may_show(choice, secrecy)) {
            return Some(choice.clone());
        }
        let least = || schemas.iter().find_map(|schema| schema.get("minimum")).cloned();
        match kind(&schemas) {
            "string" => Some(json!("")),
            "integer" | "number" => {
                Some(least().filter(|least| least.as_f64() > Some(0.0)).unwrap_or(json!(0)))
            }
            "boolean" => Some(json!(false)),
            "object" => self.inside(&schemas, |this| this.object(&schemas, secrecy)),
            "array" => self.inside(&schemas, |this| this.list(&schemas, secrecy)),
            _ => Some(Value::Null),
        }
    }

    /// A tuple gets each of its members. Any other list gets one item if that is an object or is
    /// required, and is otherwise empty.
    fn list(&mut self, schemas: &[&'a Value], secrecy: Secrecy) -> Value {
        let length = tuple_length(schemas);
        let may_be_empty =
            length.is_none() && schemas.iter().all(|schema| schema["minItems"].as_u64() < Some(1));
        let count = length.unwrap_or(1).min(self.room);
        let mut items = Vec::new();
        for index in 0..count {
            let Some(item) = self.value(parts(schemas, PathStep::Index(index)), secrecy) else {
                break;
            };
            if item.is_object() || !may_be_empty {
                items.push(item);
            }
        }
        Value::Array(items)
    }

    fn inside(
        &mut self,
        schemas: &[&'a Value],
        build: impl FnOnce(&mut Self) -> Value,
    ) -> Option<Value> {
        // The last schema is the target of the reference, if there is one.
        let own = address(schemas.last()?);
        if self.entered.len() >= DEEPEST || self.entered.contains(&own) {
            return None;
        }
        self.entered.push(own);
        let value = build(self);
        self.entered.pop();
        Some(value)
    }

    /// The schemas that apply if the first branch that is not null is chosen in each union.
    fn first_alternative(&self, described: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut schemas = self.graph.certain(described);
        for _ in 0..DEEPEST {
            let unions = schemas.iter().flat_map(|schema| [&schema["anyOf"], &schema["oneOf"]]);
            let is_not_null = |branch: &&Value| branch["type"] != "null";
            let firsts =
                unions.filter_map(|branches| branches.as_array()?.iter().find(is_not_null));
            let more = self.graph.certain(schemas.iter().copied().chain(firsts).collect());
            if more.len() == schemas.len() {
                break;
            }
            schemas = more;
        }
        schemas
    }

    fn default(&self, described: &[&'a Value]) -> Option<&'a Value> {
        self.graph.certain(described.to_vec()).into_iter().find_map(|schema| schema.get("default"))
    }

    fn shown_default(&self, described: &[&'a Value], secrecy: Secrecy) -> Option<&'a Value> {
        let default = self.default(described)?;
        let may_hold_secret = || self.graph.within(described.to_vec()).into_iter().any(is_marked);
        let is_shown = default.is_null() || (self.may_show(default, secrecy) && !may_hold_secret());
        is_shown.then_some(default)
    }

    fn may_show(&self, value: &Value, secrecy: Secrecy) -> bool {
        secrecy == Secrecy::Public
            && value.to_string().len() <= LONGEST_DEFAULT
            && !(self.holds_secret)(value)
    }
}

fn kind<'a>(schemas: &[&'a Value]) -> &'a str {
    let has = |keyword| schemas.iter().any(|schema| schema.get(keyword).is_some());
    match schemas.iter().flat_map(|schema| graph::types(schema)).find(|name| *name != "null") {
        Some(name) => name,
        None if has("properties") => "object",
        None if has("items") || has("prefixItems") => "array",
        None => "null",
    }
}
