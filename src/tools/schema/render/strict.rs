//! A schema in the subset that OpenAI's strict mode takes: every value has a type, every object is
//! closed, and the only combinator is `anyOf`. Optional properties are left to `AddedNulls`.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::flatten::{FlatObject, flatten};
use super::keywords::describe;
use super::strict_limits;
use crate::tools::schema::graph::{Keywords, SchemaGraph, entries, strings, subschemas, types};
use crate::tools::schema::nulls::admits_null;

/// The constraints that strict mode takes, by the types that they may stand beside.
const CONSTRAINTS: &[(&[&str], &[&str])] = &[
    (&["string"], &["pattern"]),
    (&["array"], &["minItems", "maxItems"]),
    (
        &["number", "integer"],
        &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
    ),
];
const FORMATS: &[&str] =
    &["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
/// Keywords that strict mode does not take, and the words with which a description gives their
/// values.
const DESCRIBED: &[(&str, &str)] = &[
    ("format", "Format"),
    ("minLength", "Minimum length"),
    ("maxLength", "Maximum length"),
    ("uniqueItems", "Unique items"),
    ("default", "Default"),
];

/// The strict form of a whole schema. The error says which part of the arguments has none, and why.
pub fn closed(root: &FlatObject) -> Result<Value, String> {
    let graph = SchemaGraph::in_latest_draft(&root.schema);
    let mut closed = Keywords::from_iter([("type".to_owned(), json!("object"))]);
    closed.extend(root.schema.get("description").map(|text| ("description".into(), text.clone())));
    closed.extend(object(graph, root, "")?);
    let mut definitions = Keywords::new();
    for (name, definition) in entries(&root.schema["$defs"]) {
        definitions.insert(name.to_owned(), narrow(graph, definition, name)?.into());
    }
    if !definitions.is_empty() {
        closed.insert("$defs".into(), definitions.into());
    }
    let closed = Value::Object(closed);
    strict_limits::check(&closed)?;
    Ok(closed)
}

/// The strict form of one subschema. `place` names its value for people, as in `items[].price`.
fn narrow(graph: SchemaGraph, schema: &Value, place: &str) -> Result<Keywords, String> {
    let mut narrowed = shape(graph, schema, place)?;
    let added = narrowed.shift_remove("description");
    narrowed.extend(schema.get("description").map(|text| ("description".into(), text.clone())));
    if let Some(Value::String(added)) = added {
        describe(&mut narrowed, &added);
    }
    for (keyword, words) in DESCRIBED {
        if let Some(value) = schema.get(keyword).filter(|value| !value.is_null())
            && !narrowed.contains_key(*keyword)
        {
            describe(&mut narrowed, &format!("{words}: {value}."));
        }
    }
    // Nothing may stand beside a reference.
    if narrowed.len() > 1
        && let Some(reference) = narrowed.shift_remove("$ref")
    {
        narrowed.shift_insert(0, "anyOf".into(), json!([{"$ref": reference}]));
    }
    Ok(narrowed)
}

/// The keywords of the strict form, without the source's description.
fn shape(graph: SchemaGraph, schema: &Value, place: &str) -> Result<Keywords, String> {
    let branches = subschemas(schema, &["anyOf", "oneOf"]);
    let parts = subschemas(schema, &["allOf"]);
    let has_properties = schema.get("properties").is_some();
    // Branches that only add constraints to the schema's own type are left to validation.
    let is_union = !branches.is_empty()
        && !has_properties
        && (schema.get("type").is_none() || branches.iter().all(|branch| has_own_type(branch)));
    if let Some(reference) = schema.get("$ref").filter(|_| !has_properties) {
        Ok(Keywords::from_iter([("$ref".to_owned(), reference.clone())]))
    } else if let Some(listing) = [schema].iter().chain(&parts).find(|part| lists_values(part)) {
        literals(graph, listing, place)
    } else if is_union {
        union(graph, branches, place)
    } else if let [only] = parts[..]
        && !has_properties
        && has_own_type(only)
    {
        narrow(graph, only, place)
    } else {
        typed(graph, schema, place)
    }
}

fn lists_values(schema: &Value) -> bool {
    schema.get("enum").or(schema.get("const")).is_some()
}

fn has_own_type(schema: &Value) -> bool {
    let keywords = ["type", "$ref", "enum", "const", "anyOf", "oneOf"];
    keywords.iter().any(|keyword| schema.get(keyword).is_some())
}

fn union(graph: SchemaGraph, branches: Vec<&Value>, place: &str) -> Result<Keywords, String> {
    let mut narrowed = IndexSet::new();
    for branch in branches {
        let mut branch = narrow(graph, branch, place)?;
        // A model writes keys in the schema's order, and must choose the branch with the first one.
        // So the tag goes first.
        if let Some(Value::Object(properties)) = branch.get_mut("properties")
            && let Some((name, _)) = properties.iter().find(|(_, property)| is_tag(property))
            && let Some((name, tag)) = properties.shift_remove_entry(&name.clone())
        {
            properties.shift_insert(0, name, tag);
        }
        narrowed.insert(branch);
    }
    Ok(match narrowed.first() {
        Some(only) if narrowed.len() == 1 => only.clone(),
        _ => Keywords::from_iter([("anyOf".to_owned(), json!(narrowed))]),
    })
}

fn is_tag(property: &Value) -> bool {
    property["enum"].as_array().is_some_and(|values| values.len() == 1)
}

fn literals(graph: SchemaGraph, schema: &Value, place: &str) -> Result<Keywords, String> {
    let mut values = match schema.get("const") {
        Some(only) => vec![only],
        None => schema["enum"].as_array().into_iter().flatten().collect(),
    };
    values.retain(|value| !value.is_null() || admits_null(graph, schema));
    let mut kinds = IndexSet::new();
    for value in &values {
        kinds.insert(match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) if types(schema).any(|kind| kind == "integer") => "integer",
            Value::Number(_) => "number",
            Value::String(text) if is_writable(text) => "string",
            _ => return Err(obstacle(place, &format!("has {value} among its values"))),
        });
    }
    let kinds = type_keyword(&Vec::from_iter(kinds), place)?;
    Ok(Keywords::from_iter([("type".to_owned(), kinds), ("enum".to_owned(), json!(values))]))
}

fn typed(graph: SchemaGraph, schema: &Value, place: &str) -> Result<Keywords, String> {
    let parts = graph.certain(vec![schema]);
    let mut kinds: Vec<_> = match parts.iter().find(|part| part.get("type").is_some()) {
        Some(part) => types(part).collect(),
        None => Vec::new(),
    };
    if kinds.is_empty() && parts.iter().any(|part| part.get("properties").is_some()) {
        kinds.push("object");
    }
    kinds.retain(|kind| *kind != "null" || admits_null(graph, schema));
    let mut typed = Keywords::from_iter([("type".to_owned(), type_keyword(&kinds, place)?)]);
    for (applies_to, keywords) in CONSTRAINTS {
        if kinds.iter().any(|kind| applies_to.contains(kind)) {
            let all = parts.iter().flat_map(|part| entries(part));
            let kept = all.filter(|(keyword, _)| keywords.contains(keyword));
            typed.extend(kept.map(|(keyword, value)| (keyword.to_owned(), value.clone())));
        }
    }
    if kinds.contains(&"string") && FORMATS.iter().any(|format| schema["format"] == *format) {
        typed.insert("format".into(), schema["format"].clone());
    }
    if kinds.contains(&"array") {
        typed.extend(array(graph, schema, place)?);
    }
    if kinds.contains(&"object") {
        // Flattening copies a reference's target, which would never end if that refers to itself.
        if graph.possible(vec![schema]).iter().any(|part| part.get("$ref").is_some()) {
            return Err(obstacle(place, "extends a recursive schema"));
        }
        let flat = flatten(graph, schema);
        let is_free_form = entries(&flat.schema["properties"]).next().is_none()
            && flat.schema.get("additionalProperties").is_none();
        if is_free_form {
            return Err(obstacle(place, TAKES_ANY_KEY));
        }
        typed.extend(object(graph, &flat, place)?);
        if !flat.conditions.is_empty() {
            describe(&mut typed, &flat.conditions);
        }
    }
    Ok(typed)
}

/// Strict mode has no tuples, so any member may stand anywhere, and a sentence gives their order.
fn array(graph: SchemaGraph, schema: &Value, place: &str) -> Result<Keywords, String> {
    let members = subschemas(schema, &["prefixItems"]);
    let order: Vec<_> = members.iter().map(|member| member["type"].as_str()).collect();
    let has_other_items = members.is_empty()
        || schema["maxItems"].as_u64().is_none_or(|most| most > members.len() as u64);
    let mut branches = members;
    if has_other_items {
        branches.push(&schema["items"]);
    }
    let items = union(graph, branches, &format!("{place}[]"))?;
    let is_mixed = items.contains_key("anyOf");
    let mut array = Keywords::from_iter([("items".to_owned(), items.into())]);
    if let Some(order) = order.into_iter().collect::<Option<Vec<_>>>()
        && is_mixed
        && !order.is_empty()
    {
        describe(&mut array, &format!("In this order: {}.", order.join(", ")));
    }
    Ok(array)
}

const TAKES_ANY_KEY: &str = "can have keys that the schema does not name";

fn object(graph: SchemaGraph, flat: &FlatObject, place: &str) -> Result<Keywords, String> {
    let schema = &flat.schema;
    let others =
        subschemas(schema, &["additionalProperties", "unevaluatedProperties", "patternProperties"]);
    if others.iter().any(|other| **other != false) {
        return Err(obstacle(place, TAKES_ANY_KEY));
    }
    let required: IndexSet<_> = strings(&schema["required"]).collect();
    let mut properties = Keywords::new();
    for (name, property) in entries(&schema["properties"]) {
        let place = if place.is_empty() { name.to_owned() } else { format!("{place}.{name}") };
        if !is_writable(name) {
            return Err(obstacle(&place, "has a quote or a line break in its name"));
        }
        properties.insert(name.to_owned(), narrow(graph, property, &place)?.into());
        // The model would have no way to leave this property out, which one of the alternatives may
        // need.
        if flat.had_alternatives && !required.contains(name) && admits_null(graph, property) {
            return Err(obstacle(&place, "takes null, so null cannot mean that it is left out"));
        }
    }
    Ok(Keywords::from_iter([
        ("properties".to_owned(), properties.into()),
        ("required".to_owned(), json!(required)),
        ("additionalProperties".to_owned(), false.into()),
    ]))
}

fn type_keyword(kinds: &[&str], place: &str) -> Result<Value, String> {
    match kinds {
        [] => Err(obstacle(place, "has no type")),
        [only] => Ok(json!(only)),
        several => Ok(json!(several)),
    }
}

/// Whether strict mode takes this name or value. It refuses quotes and control characters.
fn is_writable(text: &str) -> bool {
    !text.contains(|c: char| c == '"' || c.is_control())
}

fn obstacle(place: &str, predicate: &str) -> String {
    match place {
        "" => format!("its arguments {predicate}"),
        _ => format!("'{place}' {predicate}"),
    }
}
