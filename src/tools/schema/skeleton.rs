//! Arguments for a person to fill in: a default, a first choice or an empty value for each.

use serde_json::{Map, Value, json};

use super::ToolSchema;
use super::outline::{self, Outline, Step, address, entries, parts, strings};
use super::secret_places::is_marked;

const DEEPEST: usize = 8;
const MOST_VALUES: usize = 500;
/// A longer default is left for the tool to fill in.
const LONGEST_DEFAULT: usize = 2000;

impl ToolSchema {
    /// `holds_secret` tells the defaults that are secrets although the schema does not say so.
    pub fn skeleton(&self, holds_secret: &dyn Fn(&Value) -> bool) -> Value {
        let outline = self.outline();
        let mut builder =
            Builder { tool: self, outline, holds_secret, entered: Vec::new(), room: MOST_VALUES };
        let schemas = builder.first_alternative(vec![outline.root]);
        builder.entered.push(address(outline.root));
        builder.object(&schemas, Secrecy::Public)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Secrecy {
    Public,
    Secret,
}

struct Builder<'a> {
    tool: &'a ToolSchema,
    outline: Outline<'a>,
    holds_secret: &'a dyn Fn(&Value) -> bool,
    /// The schemas of the objects and lists around the value that is being built.
    entered: Vec<usize>,
    room: usize,
}

impl<'a> Builder<'a> {
    fn object(&mut self, schemas: &[&'a Value], secrecy: Secrecy) -> Value {
        let is_root = self.entered.len() == 1;
        let required: Vec<_> = schemas.iter().flat_map(|it| strings(&it["required"])).collect();
        let declared = schemas.iter().flat_map(|schema| entries(&schema["properties"]));
        let mut fields = Map::new();
        for name in declared.map(|(name, _)| name).chain(required.iter().copied()) {
            if self.room == 0 {
                break;
            }
            if fields.contains_key(name) || is_root && self.tool.fixed.contains_key(name) {
                continue;
            }
            let is_named = is_root && self.tool.secret_places.is_named(name);
            let secrecy = if is_named { Secrecy::Secret } else { secrecy };
            let described = parts(schemas, Step::Key(name));
            // An empty value would take the place of the default that may not be shown.
            let keeps_default = self.default(&described).is_some()
                && self.shown_default(&described, secrecy).is_none()
                && !required.contains(&name);
            if keeps_default || described.iter().any(|schema| **schema == false) {
                continue;
            }
            match self.value(described, secrecy) {
                Some(value) => _ = fields.insert(name.to_owned(), value),
                None if required.contains(&name) => _ = fields.insert(name.to_owned(), Value::Null),
                None => {}
            }
        }
        Value::Object(fields)
    }

    /// `None` where a schema holds itself, or lies too deep.
    fn value(&mut self, described: Vec<&'a Value>, secrecy: Secrecy) -> Option<Value> {
        self.room = self.room.saturating_sub(1);
        if let Some(default) = self.shown_default(&described, secrecy) {
            return Some(default.clone());
        }
        let is_secret = self.outline.possible(described.clone()).into_iter().any(is_marked);
        let secrecy = if is_secret { Secrecy::Secret } else { secrecy };
        let schemas = self.first_alternative(described);
        let choice = schemas.iter().find_map(|it| it.get("const").or(it["enum"].get(0)));
        if let Some(choice) = choice.filter(|choice| self.may_show(choice, secrecy)) {
            return Some(choice.clone());
        }
        let least = || schemas.iter().find_map(|it| it.get("minimum")).cloned();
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

    /// A tuple has each of its items. Another list has one, unless that would only be `""` or `0`.
    fn list(&mut self, schemas: &[&'a Value], secrecy: Secrecy) -> Value {
        let tuples = schemas.iter().flat_map(|schema| [&schema["prefixItems"], &schema["items"]]);
        let length = tuples.filter_map(Value::as_array).map(Vec::len).max();
        let may_be_empty =
            length.is_none() && schemas.iter().all(|it| it["minItems"].as_u64() < Some(1));
        let items = (0..length.unwrap_or(1).min(self.room))
            .map_while(|index| self.value(parts(schemas, Step::Index(index)), secrecy));
        items.filter(|item| item.is_object() || !may_be_empty).collect()
    }

    fn inside(
        &mut self,
        schemas: &[&'a Value],
        build: impl FnOnce(&mut Self) -> Value,
    ) -> Option<Value> {
        // The last is the target of a reference, if there is one.
        let own = address(schemas.last()?);
        if self.entered.len() >= DEEPEST || self.entered.contains(&own) {
            return None;
        }
        self.entered.push(own);
        let value = build(self);
        self.entered.pop();
        Some(value)
    }

    /// The schemas that hold if, of each union, the first member that is not null is taken.
    fn first_alternative(&self, described: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut schemas = self.outline.certain(described);
        for _ in 0..DEEPEST {
            let unions = schemas.iter().flat_map(|schema| [&schema["anyOf"], &schema["oneOf"]]);
            let firsts =
                unions.filter_map(|it| it.as_array()?.iter().find(|it| it["type"] != "null"));
            let more = self.outline.certain(schemas.iter().copied().chain(firsts).collect());
            if more.len() == schemas.len() {
                break;
            }
            schemas = more;
        }
        schemas
    }

    fn default(&self, described: &[&'a Value]) -> Option<&'a Value> {
        self.outline.certain(described.to_vec()).into_iter().find_map(|it| it.get("default"))
    }

    fn shown_default(&self, described: &[&'a Value], secrecy: Secrecy) -> Option<&'a Value> {
        let default = self.default(described)?;
        let may_hold_secret = || self.outline.within(described.to_vec()).into_iter().any(is_marked);
        (default.is_null() || self.may_show(default, secrecy) && !may_hold_secret())
            .then_some(default)
    }

    fn may_show(&self, value: &Value, secrecy: Secrecy) -> bool {
        secrecy == Secrecy::Public
            && value.to_string().len() <= LONGEST_DEFAULT
            && !(self.holds_secret)(value)
    }
}

fn kind<'a>(schemas: &[&'a Value]) -> &'a str {
    let has = |keyword| schemas.iter().any(|schema| schema.get(keyword).is_some());
    match schemas.iter().flat_map(|it| outline::types(it)).find(|name| *name != "null") {
        Some(name) => name,
        None if has("properties") => "object",
        None if has("items") || has("prefixItems") => "array",
        None => "null",
    }
}
