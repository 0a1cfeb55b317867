//! What holds for any schema and any arguments.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;

fn values() -> impl Strategy<Value = Value> {
    let scalars = json!([
        null,
        true,
        0,
        3,
        1.5,
        "",
        "a",
        "3",
        "1.5",
        "true",
        "null",
        "True",
        "None",
        "[3]",
        r#"{"a":"3"}"#
    ]);
    select(scalars.as_array().unwrap().clone()).prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            objects(inner)
        ]
    })
}

fn objects(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::btree_map("[ab]", values, 0..3).prop_map(|fields| json!(fields))
}

fn subschemas() -> impl Strategy<Value = Value> {
    let leaves = json!([{}, {"type": "integer"}, {"type": "string", "title": "T"}, {"type": "boolean"}, {"type": "null"},
        {"type": ["number", "array"]}, {"enum": [3, "a"]}, {"$ref": "#/$defs/A"}, {"$ref": "#/$defs/B", "type": "object"},
        {"$ref": "#/$defs/A", "additionalProperties": false}, {"$ref": "#"}]);
    select(leaves.as_array().unwrap().clone()).prop_recursive(2, 6, 2, |inner| {
        prop_oneof![
            (select(&["anyOf", "oneOf", "allOf"][..]), inner.clone(), inner.clone()).prop_map(|(keyword, a, b)| json!({keyword: [a, b]})),
            inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
            (objects(inner), any::<bool>()).prop_map(|(fields, open)| json!({"type": "object", "properties": fields, "additionalProperties": open})),
        ]
    })
}

fn schemas() -> impl Strategy<Value = Value> {
    [subschemas(), subschemas(), subschemas(), subschemas()].prop_map(|[a, b, c, d]| {
        json!({"properties": {"a": a, "b": b}, "$defs": {"A": {"properties": {"a": c}}, "B": {"items": d}}})
    })
}

/// Schemas that mostly have a strict form: typed, closed, and with some optional properties.
fn typed_schemas() -> impl Strategy<Value = Value> {
    fn object(inner: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
        (objects(inner), any::<bool>()).prop_map(|(fields, requires_a)| {
            let required = Vec::from_iter(fields.get("a").filter(|_| requires_a).map(|_| "a"));
            json!({"type": "object", "properties": fields, "required": required, "additionalProperties": false})
        })
    }
    let leaves = json!([{"type": "integer"}, {"type": "string", "default": "a"}, {"type": ["boolean", "null"]},
        {"enum": [3, "a"]}, {"const": "a"}, {"$ref": "#"}]);
    object(select(leaves.as_array().unwrap().clone()).prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            [inner.clone(), inner.clone()].prop_map(|branches| json!({"anyOf": branches})),
            inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
            object(inner),
        ]
    }))
}

/// A value that a strict model could write for `schema`. Past the last choice it takes the last
/// branch, which is null where there is one. `None` if that does not end the recursion.
fn written_for(
    graph: SchemaGraph,
    schema: &Value,
    choices: &mut Vec<usize>,
    depth: usize,
) -> Option<Value> {
    let depth = depth.checked_sub(1)?;
    let mut choose = |count: usize| choices.pop().map_or(count - 1, |choice| choice % count);
    let next = graph.next(schema, &["anyOf"]);
    if !next.is_empty() {
        return written_for(graph, next[choose(next.len())], choices, depth);
    }
    if let Some(values) = schema["enum"].as_array() {
        return Some(values[choose(values.len())].clone());
    }
    let kinds: Vec<_> = graph::types(schema).collect();
    Some(match kinds[choose(kinds.len())] {
        "object" => graph::entries(&schema["properties"])
            .map(|(name, property)| Some((name, written_for(graph, property, choices, depth)?)))
            .collect::<Option<_>>()?,
        "array" => json!([written_for(graph, &schema["items"], choices, depth)?]),
        "integer" => json!(3),
        "string" => json!("a"),
        "boolean" => json!(true),
        _ => Value::Null,
    })
}

/// Whether `after` says all that `before` said, and nothing else.
fn says_the_same(before: &Value, after: &Value) -> bool {
    match (before, after) {
        _ if before == after => true,
        (Value::String(text), Value::Null) if text.is_empty() || text == "None" => true,
        (Value::String(text), Value::Bool(true)) if text == "True" => true,
        (Value::String(text), _) => {
            serde_json::from_str(text).is_ok_and(|meant| says_the_same(&meant, after))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(a, b)| says_the_same(a, b))
        }
        (Value::Object(old), Value::Object(new)) => {
            new.keys().all(|key| old.contains_key(key))
                && old.iter().all(|(key, value)| says_the_same(value, &after[key]))
        }
        _ => false,
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn repairs_never_change_a_valid_call_and_lose_nothing(source in schemas(), calls in prop::collection::vec(objects(values()), 20)) {
        let schema = tool(source);
        for call in calls {
            let checked = schema.check(call.clone()).map(Value::Object);
            if schema.validator.is_valid(&call) {
                prop_assert_eq!(checked, Ok(call));
            } else if let Ok(repaired) = checked {
                prop_assert!(schema.validator.is_valid(&repaired) && says_the_same(&call, &repaired), "{call} became {repaired}");
            }
        }
    }

    #[test]
    fn a_call_passes_as_text_just_if_it_passes_unchanged(source in schemas(), calls in prop::collection::vec(values(), 20)) {
        let schema = tool(source);
        for call in calls {
            let is_unchanged = schema.check(call.clone()).map(Value::Object).as_ref() == Ok(&call);
            prop_assert_eq!(schema.accepts_as_written(&format!("{call:#}")), is_unchanged, "{}", call);
        }
    }

    #[test]
    fn rendering_changes_no_verdict(source in schemas(), calls in prop::collection::vec(objects(values()), 20)) {
        let schema = tool(source);
        let rendered = tool(plain(&schema));
        for call in calls {
            prop_assert_eq!(rendered.validator.is_valid(&call), schema.validator.is_valid(&call), "{}", call);
        }
    }

    #[test]
    fn any_rendering_is_one_that_providers_take(source in schemas(), root in subschemas(), strict in any::<bool>()) {
        let mut with_conditions = source.clone();
        with_conditions["anyOf"] = json!([root, {"required": ["a"]}]);
        for schema in [source, with_conditions].into_iter().flat_map(|source| compile(source, json!({"strict": strict}))) {
            provider_rules::check(&schema);
        }
    }

    #[test]
    fn what_a_strict_model_writes_is_taken_without_repair(source in typed_schemas(), calls in prop::collection::vec(prop::collection::vec(0..6usize, 0..12), 10)) {
        let schema = compile(source, json!({"strict": true, "repair": false})).unwrap();
        prop_assert_eq!(schema.obstacle_to_strict(), None);
        provider_rules::check(&schema);
        let shown = plain(&schema);
        for mut choices in calls {
            let Some(call) = written_for(SchemaGraph::in_latest_draft(&shown), &shown, &mut choices, 12) else { continue };
            let checked = schema.check(call.clone()).map(Value::Object);
            prop_assert!(checked.as_ref().is_ok_and(|checked| says_the_same(&call, checked)), "{call}: {checked:?}");
            let is_unchanged = checked.as_ref() == Ok(&call);
            prop_assert!(is_unchanged || !schema.accepts_as_written(&call.to_string()));
        }
    }
}
