//! What a model is shown of a tool that is not strict.

use super::*;

#[track_caller]
fn shown(source: Value) -> Value {
    let schema = tool(source);
    provider_rules::check(&schema);
    plain(&schema)
}

#[test]
fn definitions_stay_only_for_recursion_and_inside_a_property() {
    let node = json!({"title": "Node", "type": "object", "properties": {
        "title": {"$ref": "#/$defs/Name", "description": "Shown.", "default": {"title": "kept"}},
        "up/down x": {"$ref": "#/$defs/Node"}}});
    let source = json!({"$ref": "#/$defs/Node", "$defs": {"Node": node, "Name": {"title": "Name", "minLength": 1}}});
    let title = json!({"minLength": 1, "description": "Shown.", "default": {"title": "kept"}});
    let properties =
        json!({"title": title, "up/down x": {"$ref": "#/properties/up~1down%20x/$defs/Node"}});
    let holder = json!({"type": "object", "properties": properties, "$defs": {"Node": {"type": "object", "properties": properties}}});
    assert_eq!(
        shown(source),
        json!({"type": "object", "properties": {"title": title, "up/down x": holder}, "required": [], "additionalProperties": false})
    );
}

#[test]
fn references_to_embedded_ids_are_followed() {
    let source = json!({"properties": {"a": {"$id": "urn:example:a", "type": "integer"}, "b": {"$ref": "urn:example:a"}}});
    assert_eq!(
        shown(source)["properties"],
        json!({"a": {"type": "integer"}, "b": {"type": "integer"}})
    );
}

#[test]
fn keywords_take_the_forms_that_providers_read() {
    let (integer, string) = (json!({"type": "integer"}), json!({"type": "string"}));
    for (source, expected) in [
        (json!({"type": ["array", "null"]}), json!({"type": ["array", "null"], "items": {}})),
        (json!({"type": "array", "items": true}), json!({"type": "array", "items": {}})),
        (
            json!({"type": "array", "prefixItems": [integer, integer], "maxItems": 2}),
            json!({"type": "array", "prefixItems": [integer, integer], "maxItems": 2, "items": integer}),
        ),
        (
            json!({"type": "array", "items": [integer, string], "additionalItems": false}),
            json!({"type": "array", "prefixItems": [integer, string], "maxItems": 2, "items": {"anyOf": [integer, string]}}),
        ),
        (
            json!({"type": "array", "items": [integer], "additionalItems": string}),
            json!({"type": "array", "prefixItems": [integer], "items": string}),
        ),
        (
            json!({"minimum": 0, "exclusiveMinimum": true, "maximum": 9, "exclusiveMaximum": false}),
            json!({"exclusiveMinimum": 0, "maximum": 9}),
        ),
        (
            json!({"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}),
            json!({"dependentRequired": {"a": ["b"]}, "dependentSchemas": {"c": {"required": ["d"]}}}),
        ),
        (json!({"type": "string", "examples": "a", "deprecated": "yes"}), string.clone()),
        (json!({"type": "string", "nullable": true, "id": "name"}), string.clone()),
        (
            json!({"pattern": "^(?!-)", "description": "A slug."}),
            json!({"description": "A slug. Must match the pattern ^(?!-)"}),
        ),
        // Names and values that look like keywords are left alone.
        (
            json!({"properties": {"id": string, "nullable": string}, "default": {"id": "a"}}),
            json!({"properties": {"id": string, "nullable": string}, "default": {"id": "a"}}),
        ),
    ] {
        assert_eq!(shown(json!({"properties": {"a": source}}))["properties"]["a"], expected);
    }
}

#[test]
fn conditions_at_the_root_become_sentences() {
    let needs = |name| json!({"required": [name]});
    let is_card = json!({"properties": {"kind": {"const": "card"}}});
    for (mut source, expected) in [
        (json!({"oneOf": [needs("id"), needs("url")]}), "Give exactly one of these: 'id'; 'url'."),
        (
            json!({"allOf": [{"anyOf": [needs("id"), {"required": ["url", "kind"]}]}]}),
            "Give at least one of these: 'id'; 'url' and 'kind'.",
        ),
        (json!({"not": {"required": ["id", "url"]}}), "Do not give 'id' and 'url' together."),
        (json!({"dependencies": {"url": ["kind"]}}), "With 'url', give 'kind'."),
        (
            json!({"if": is_card, "then": needs("id"), "else": needs("url")}),
            r#"With 'kind' = "card", give 'id'; otherwise 'url'."#,
        ),
        (json!({"if": {"properties": {"id": {"minLength": 3}}}, "then": needs("url")}), ""),
        (json!({"enum": [{"id": "a"}]}), ""),
    ] {
        source["properties"] = json!({"id": {}, "url": {}, "kind": {}});
        let schema = tool(source);
        provider_rules::check(&schema);
        assert_eq!(schema.conditions(), expected);
    }
}

#[test]
fn a_union_of_objects_at_the_root_is_shown_as_one_object() {
    let mut source = order_schema();
    source =
        json!({"$defs": source["$defs"].take(), "oneOf": source["properties"]["pay"]["oneOf"]});
    let schema = tool(source);
    assert_eq!(plain(&schema)["required"], json!(["kind"]));
    assert_eq!(
        schema.conditions(),
        r#"Give exactly one of these: 'kind' = "card", optionally 'cvc'; 'kind' = "cash", optionally 'change'."#
    );
    refuses(&schema, json!({"kind": "iou"}), &[r#"/kind 'kind' must be "card" or "cash"."#]);
}

#[test]
fn a_property_keeps_what_each_part_of_the_root_says_of_it() {
    let (integer, positive) = (json!({"type": "integer"}), json!({"minimum": 1}));
    let source = json!({"properties": {"a": integer}, "allOf": [{"properties": {"a": positive}}],
        "anyOf": [{"properties": {"b": integer}}, {"properties": {"b": positive}}, {"properties": {"b": false}}]});
    assert_eq!(
        shown(source)["properties"],
        json!({"a": {"allOf": [integer, positive]}, "b": {"anyOf": [integer, positive]}})
    );
}

#[test]
fn no_sentence_names_a_fixed_argument() {
    let source = json!({"properties": {"id": {}, "url": {}, "token": {}},
        "anyOf": [{"required": ["id"]}, {"required": ["token"]}],
        "not": {"required": ["url", "token"]},
        "dependentRequired": {"token": ["id"], "id": ["token"]}});
    let schema = compile(source, json!({"fixed": {"token": "t"}})).unwrap();
    assert_eq!(schema.conditions(), "");
    assert!(!schema.plain().text().contains("token"));
}
