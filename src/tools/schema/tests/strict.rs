//! Strict tools: what a model is shown, and what becomes of its nulls.

use super::*;

#[track_caller]
fn strict(source: Value) -> ToolSchema {
    let schema = compile(source, json!({"strict": true, "repair": false})).unwrap();
    provider_rules::check(&schema);
    schema
}

#[track_caller]
fn takes(schema: &ToolSchema, sent: Value, expected: Value) {
    assert_eq!(schema.obstacle_to_strict(), None);
    assert_eq!(schema.check(sent).map(Value::Object), Ok(expected));
}

fn orders() -> ToolSchema {
    let mut source = order_schema();
    source["properties"].as_object_mut().unwrap().shift_remove("prices");
    strict(source)
}

#[test]
fn what_strict_mode_does_not_take_is_said_in_the_description() {
    let (integer, string) = (json!({"type": "integer"}), json!({"type": "string"}));
    for (source, expected) in [
        (
            json!({"type": "string", "format": "uri", "maxLength": 9, "default": "a", "description": "A link."}),
            json!({"type": "string", "description": r#"A link. Format: "uri". Maximum length: 9. Default: "a"."#}),
        ),
        (json!({"type": "string", "format": "date"}), json!({"type": "string", "format": "date"})),
        (
            json!({"type": "string", "oneOf": [{"const": "a"}, {"const": "b"}]}),
            json!({"anyOf": [{"type": "string", "enum": ["a"]}, {"type": "string", "enum": ["b"]}]}),
        ),
        (json!({"allOf": [integer, {"minimum": 1}]}), json!({"type": "integer", "minimum": 1})),
        (
            json!({"type": "array", "prefixItems": [string, integer], "maxItems": 2}),
            json!({"type": "array", "maxItems": 2, "items": {"anyOf": [string, integer]}, "description": "In this order: string, integer."}),
        ),
    ] {
        let schema = strict(json!({"properties": {"a": source}, "required": ["a"]}));
        assert_eq!(plain(&schema)["properties"]["a"], expected);
    }
}

#[test]
fn only_the_nulls_that_strictness_added_are_left_out() {
    takes(
        &orders(),
        json!({"order_id": "A", "limit": null, "gift": null, "speed": null, "items": [{"title": "a", "count": null}],
            "extra": {"title": "b", "count": null}, "pay": {"kind": "cash", "change": null}}),
        json!({"order_id": "A", "limit": null, "items": [{"title": "a"}], "extra": {"title": "b"}, "pay": {"kind": "cash"}}),
    );
    refuses(
        &orders(),
        json!({"order_id": null}),
        &["/order_id 'order_id' must be a string, not null."],
    );
}

#[test]
fn a_null_means_what_it_does_in_the_branch_that_fits() {
    let branch = |value, note| json!({"type": "object", "properties": {"value": {"type": value}, "note": {"type": note}}, "required": ["value"]});
    let union = json!({"anyOf": [branch("integer", json!("string")), branch("string", json!(["string", "null"]))]});
    takes(
        &strict(json!({"properties": {"all": {"type": "array", "items": union}}})),
        json!({"all": [{"value": 1, "note": null}, {"value": "a", "note": null}]}),
        json!({"all": [{"value": 1}, {"value": "a", "note": null}]}),
    );
}

#[test]
fn a_choice_at_the_root_is_made_with_nulls() {
    let schema =
        strict(json!({"properties": {"id": {"type": "string"}, "url": {"type": "string"}},
        "oneOf": [{"required": ["id"]}, {"required": ["url"]}]}));
    takes(&schema, json!({"id": null, "url": "u"}), json!({"url": "u"}));
    assert!(schema.check(json!({"id": "i", "url": "u"})).is_err());
}

#[test]
fn a_recursive_schema_is_strict_at_every_depth() {
    let schema = strict(
        json!({"properties": {"n": {"type": "integer"}, "a": {"$ref": "#", "description": "More."}}}),
    );
    takes(&schema, nested(50, json!({"n": null, "a": null})), nested(50, json!({})));
}

#[test]
fn a_schema_with_no_strict_form_says_where_and_is_shown_as_usual() {
    let deep = (0..10)
        .fold(json!({"type": "integer"}), |inner, _| json!({"type": "array", "items": inner}));
    let one = |schema| json!({"properties": {"a": schema}});
    for (source, expected) in [
        (order_schema(), "'prices' can have keys that the schema does not name"),
        (json!({"type": "object"}), "its arguments can have keys that the schema does not name"),
        (one(json!({"type": "object"})), "'a' can have keys that the schema does not name"),
        (one(json!({"type": "array", "items": {"properties": {"b": {}}}})), "'a[].b' has no type"),
        (one(json!({"type": "array"})), "'a[]' has no type"),
        (one(json!({"enum": [[1]]})), "'a' has [1] among its values"),
        (one(json!({"enum": Vec::from_iter(0..1001)})), "its schema has over 1000 enum values"),
        (one(deep), "its schema has over 10 levels of nesting"),
        (
            json!({"properties": {"a": {"type": ["string", "null"]}}, "not": {"required": ["a"]}}),
            "'a' takes null, so null cannot mean that it is left out",
        ),
    ] {
        let schema = strict(source.clone());
        assert_eq!(schema.obstacle_to_strict(), Some(expected));
        assert_eq!(plain(&schema), plain(&tool(source)));
    }
}

/// Each of these checks would take years if its work were not bounded.
#[test]
fn schemas_and_arguments_that_multiply_stay_cheap() {
    let wide = ladder(60, |next| json!({"properties": {"a": next, "b": next}}));
    assert!(!compile(wide, json!({"strict": true})).unwrap().is_strict());

    let branch = |other: &str| json!({"type": "object", "properties": {"a": {"$ref": "#/$defs/Fork"}, other: {"type": "integer"}}});
    let forks = strict(
        json!({"properties": {"a": {"$ref": "#/$defs/Fork"}}, "$defs": {"Fork": {"anyOf": [branch("b"), branch("c")]}}}),
    );
    takes(&forks, nested(100, json!({"c": null})), nested(100, json!({})));
    assert!(forks.check(nested(100, json!(1))).is_err());
}
