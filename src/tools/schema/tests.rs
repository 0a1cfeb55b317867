//! Tests of input schemas: which calls they accept, their messages, and what models are shown.

mod corpus;
mod properties;
mod provider_rules;
mod rendering;
mod strict;

use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

use super::compile::validator;
use super::graph::{self, SchemaGraph};
use super::input::ToolSchema;
use super::render;
use crate::json::{self, Document};
use crate::protocol::{Arguments, Json};

fn compile(schema: Value, options: Value) -> Result<ToolSchema, String> {
    ToolSchema::compile(&schema, &serde_json::from_value(options).unwrap())
}

fn tool(schema: Value) -> ToolSchema {
    compile(schema, json!({})).unwrap()
}

fn plain(schema: &ToolSchema) -> Value {
    serde_json::from_str(schema.plain().text()).unwrap()
}

/// A schema in the style that pydantic writes.
fn order_schema() -> Value {
    let card = |tag, field: &str| json!({"type": "object", "properties": {"kind": {"const": tag, "type": "string"}, field: {"type": "integer", "default": 1}}, "required": ["kind"]});
    json!({
        "$defs": {
            "Item": {"title": "Item", "type": "object", "additionalProperties": false, "required": ["title"],
                "properties": {"title": {"type": "string", "title": "Title"}, "count": {"type": "integer", "minimum": 1, "default": 1}}},
            "Speed": {"enum": ["standard", "express"], "type": "string"},
            "Card": card("card", "cvc"),
            "Cash": card("cash", "change"),
        },
        "type": "object",
        "required": ["order_id"],
        "properties": {
            "order_id": {"type": "string"},
            "limit": {"anyOf": [{"type": "integer", "maximum": 9}, {"type": "null"}], "default": null},
            "gift": {"type": "boolean", "default": false},
            "speed": {"$ref": "#/$defs/Speed", "default": "standard"},
            "items": {"type": "array", "items": {"$ref": "#/$defs/Item"}},
            "extra": {"anyOf": [{"$ref": "#/$defs/Item"}, {"type": "null"}]},
            "pay": {"oneOf": [{"$ref": "#/$defs/Card"}, {"$ref": "#/$defs/Cash"}]},
            "prices": {"type": "object", "additionalProperties": {"type": "number"}},
        },
    })
}

#[track_caller]
fn refuses(schema: &ToolSchema, arguments: Value, expected: &[&str]) {
    let issues = schema.check(arguments).unwrap_err();
    let lines: Vec<_> =
        issues.iter().map(|issue| format!("{} {}", issue.path, issue.message)).collect();
    assert_eq!(lines, expected);
}

impl ToolSchema {
    /// Whether large arguments would be passed on as this text.
    fn accepts_as_written(&self, text: &str) -> bool {
        let Ok(document) = Document::parse_strictly(text) else { return false };
        let (arguments, fields) = (Json::from_text(text.into()), document.root());
        !self.needs_changes(fields) && self.accept_in_place(&arguments, fields).is_some()
    }
}

#[test]
fn text_that_could_be_read_in_two_ways_does_not_pass_as_written() {
    let schema = tool(
        json!({"properties": {"a": {}, "n": {"type": "integer", "maximum": 9007199254740992u64}}}),
    );
    assert!(
        schema.accepts_as_written(r#"{"a": [{"b": ":\":"}, {"b": 1}], "n": 9007199254740992}"#)
    );
    for text in [
        r#"{"n": "x", "n": 1}"#,
        r#"{"a": [{"b": 1, "\u0062": 2}]}"#,
        r#"{"a": "\ud800"}"#,
        r#"{"n": 9007199254740993}"#,
        r#"{"n": 1.00000000000000000001}"#,
        r#"{"unknown": 1}"#,
    ] {
        assert!(!schema.accepts_as_written(text), "{text}");
    }
    let fixed = compile(json!({"properties": {"a": {}}}), json!({"fixed": {"a": 1}})).unwrap();
    let sent = Json::from_text("{ }".into());
    let accepted = fixed.accept_in_place(&sent, Document::parse(sent.text()).root());
    assert_eq!(accepted.unwrap().text(), r#"{ "a":1}"#);
}

#[test]
fn all_problems_are_told_at_once() {
    refuses(
        &tool(order_schema()),
        json!({"orderId": "A", "limit": "many", "gift": "true", "speed": "Express", "items": [{"titel": "x", "count": 0}]}),
        &[
            "/orderId Unknown argument 'orderId'. Did you mean 'order_id'?",
            "/items/0/titel Unknown field 'items[0].titel'. Did you mean 'title'?",
            "/order_id 'order_id' is required.",
            "/limit 'limit' must be an integer or null, not a string.",
            r#"/speed 'speed' must be "standard" or "express". Did you mean 'express'?"#,
            "/items/0/title 'items[0].title' is required.",
            "/items/0/count 'items[0].count' must be 1 or more.",
        ],
    );
}

#[test]
fn each_problem_has_a_plain_sentence() {
    let schema = tool(order_schema());
    for (mut arguments, expected) in [
        (json!({"order_id": null}), "/order_id 'order_id' must be a string, not null."),
        (json!({"order_id": 7}), "/order_id 'order_id' must be a string, not a number."),
        (json!({"limit": 10}), "/limit 'limit' must be 9 or less."),
        (
            json!({"limit": "1.5"}),
            "/limit 'limit' must be an integer or null, not a number with a fraction.",
        ),
        (json!({"limit": "007"}), "/limit 'limit' must be an integer or null, not a string."),
        (json!({"speed": 1}), r#"/speed 'speed' must be "standard" or "express"."#),
        (
            json!({"extra": {"title": "x", "z": 1}}),
            "/extra/z Unknown field 'extra.z'. Known fields: 'title', 'count'.",
        ),
        (json!({"pay": {"kind": "iou"}}), r#"/pay/kind 'pay.kind' must be "card" or "cash"."#),
        (
            json!({"pay": {"kind": "cash", "change": []}}),
            "/pay/change 'pay.change' must be an integer, not an array.",
        ),
        (json!({"prices": {"a/b": null}}), "/prices/a~1b 'prices.a/b' must be a number, not null."),
        (
            json!({"items": r#"[{"title": "a", "title": "b"}]"#}),
            "/items 'items' must be an array, not a string.",
        ),
    ] {
        arguments.as_object_mut().unwrap().entry("order_id").or_insert(json!("A"));
        refuses(&schema, arguments, &[expected]);
    }
    refuses(&schema, json!([1]), &[" The arguments must be a JSON object, not an array."]);
    refuses(
        &schema,
        json!("{"),
        &[" The arguments are not valid JSON: EOF while parsing an object at line 1 column 1."],
    );
}

#[test]
fn a_choice_of_arguments_is_told_as_a_choice() {
    let schema = tool(json!({"anyOf": [{"required": ["id"]}, {"required": ["name"]}]}));
    refuses(&schema, json!({}), &[" The arguments must have 'id' or 'name'."]);
}

#[test]
fn mistakes_that_lose_nothing_are_repaired() {
    let sent = r#"{"limit":"","order_id":"3","gift":null,"items":"[{\"title\":\"1\",\"count\":\"123456789012345678901234567890\"}]","prices":{"a":"0.10"}}"#;
    let repaired = tool(order_schema()).check(json!(sent)).unwrap();
    assert_eq!(
        json!(repaired).to_string(),
        r#"{"limit":null,"order_id":"3","items":[{"title":"1","count":123456789012345678901234567890}],"prices":{"a":0.10}}"#
    );
    for none in [json!(null), json!(""), json!("null"), json!("{}")] {
        assert_eq!(tool(json!({"properties": {}})).check(none), Ok(Arguments::new()));
    }
}

#[test]
fn without_repair_the_schemas_own_verdict_stands() {
    let schema = compile(order_schema(), json!({"repair": false})).unwrap();
    assert!(schema.check(json!({"order_id": "A", "unknown": 1})).is_ok());
    refuses(
        &schema,
        json!({"order_id": "A", "gift": "true"}),
        &["/gift 'gift' must be a boolean, not a string."],
    );
    refuses(&schema, json!("{}"), &[" The arguments must be a JSON object, not a string."]);
}

#[test]
fn a_misspelt_argument_is_refused_however_the_root_is_written() {
    let object = json!({"type": "object", "properties": {"amount": {"type": "number"}}});
    for root in [
        json!({"$ref": "#/$defs/A", "$defs": {"A": object}}),
        json!({"$ref": "#/definitions/A", "definitions": {"A": object}, "$schema": "http://json-schema.org/draft-07/schema#"}),
        json!({"allOf": [object, {"properties": {"note": {}}}]}),
        json!({"anyOf": [object, {"properties": {"note": {}}}]}),
        json!({"properties": object["properties"], "patternProperties": {"^x-": {}}}),
        json!({"allOf": [object], "unevaluatedProperties": false}),
    ] {
        let schema = tool(root);
        refuses(
            &schema,
            json!({"amuont": 1}),
            &["/amuont Unknown argument 'amuont'. Did you mean 'amount'?"],
        );
        assert!(schema.check(json!({"amount": 1})).is_ok());
        assert_eq!(plain(&schema)["properties"]["amount"], json!({"type": "number"}));
    }
    for open in [json!({"type": "object"}), json!({"properties": {}, "additionalProperties": true})]
    {
        assert!(tool(open).check(json!({"any": 1})).is_ok());
    }
    refuses(
        &tool(json!({"additionalProperties": false})),
        json!({"a": 1}),
        &["/a Unknown argument 'a'. Leave it out."],
    );
}

#[test]
fn fixed_arguments_are_neither_seen_nor_set() {
    let schema = compile(order_schema(), json!({"fixed": {"order_id": "A"}})).unwrap();
    assert_eq!(
        json!(schema.check(json!({"gift": true})).unwrap()),
        json!({"gift": true, "order_id": "A"})
    );
    refuses(
        &schema,
        json!({"order_id": "A"}),
        &["/order_id 'order_id' cannot be set. Leave it out."],
    );
    assert!(!schema.plain().text().contains("order_id"));
    assert!(!schema.check(json!({"orderId": 1})).unwrap_err()[0].message.contains("order_id"));
}

#[test]
fn options_that_would_guard_nothing_are_refused() {
    for (options, expected) in [
        (
            json!({"secret": ["order"]}),
            "'secret' names 'order', which is not an argument of the tool. Did you mean 'order_id'?",
        ),
        (
            json!({"fixed": {"zzz": 1}}),
            "'fixed' names 'zzz', which is not an argument of the tool.",
        ),
        (
            json!({"fixed": {"gift": "yes"}}),
            "A value in 'fixed' does not fit the schema: 'gift' must be a boolean, not a string.",
        ),
    ] {
        assert_eq!(compile(order_schema(), options).err().unwrap(), expected);
    }
}

#[test]
fn no_part_of_a_secret_is_shown() {
    let schema = compile(order_schema(), json!({"secret": ["prices", "speed"]})).unwrap();
    refuses(
        &schema,
        json!({"order_id": "A", "speed": "expres", "prices": {"hunter2": []}}),
        &[
            r#"/speed 'speed' must be "standard" or "express"."#,
            "/prices 'prices' does not fit its schema.",
        ],
    );
    assert_eq!(plain(&schema)["properties"]["speed"].get("default"), None);
}

#[test]
fn defaults_are_filled_at_every_depth_from_the_branch_that_is_meant() {
    let sent = json!({"gift": true, "items": [{"title": "a"}], "extra": {"title": "b"}, "pay": {"kind": "cash"}});
    assert_eq!(
        json::parse(tool(order_schema()).with_defaults(&Json::of(&sent)).unwrap().text()).unwrap(),
        json!({"gift": true, "items": [{"title": "a", "count": 1}], "extra": {"title": "b", "count": 1},
            "pay": {"kind": "cash", "change": 1}, "limit": null, "speed": "standard"})
    );
}

/// Definitions `0..levels`, each made by `level` from a reference to the next.
fn ladder(levels: usize, level: impl Fn(Value) -> Value) -> Value {
    let reference = |n: usize| json!({"$ref": format!("#/$defs/{n}")});
    let mut definitions: Arguments =
        (0..levels).map(|n| (n.to_string(), level(reference(n + 1)))).collect();
    definitions.insert(levels.to_string(), json!({"type": "integer"}));
    json!({"properties": {"a": reference(0)}, "$defs": definitions})
}

#[test]
fn unusable_schemas_are_refused_with_the_cause() {
    for (schema, cause) in [
        (json!({"type": "string"}), "must describe an object"),
        (json!({"properties": {"a": {"type": "strin"}}}), "at /properties/a/type"),
        (json!({"properties": {"a": {"pattern": "("}}}), "/properties/a/pattern"),
        (json!({"$ref": "https://example.invalid/a.json"}), "must point into the schema itself"),
        (json!({"$ref": "file:///no/such/schema.json"}), "must point into the schema itself"),
        (json!({"$ref": "#/$defs/Gone"}), "must point into the schema itself"),
        (json!({"allOf": [{"$ref": "#"}]}), "loop"),
        (ladder(14, |next| json!({"allOf": [next, next]})), "multiply"),
        (ladder(5000, |next| json!({"items": next})), "nest over"),
    ] {
        let error = compile(schema, json!({})).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn older_drafts_are_understood_without_being_named() {
    let schema = tool(json!({"properties": {"n": {"minimum": 0, "exclusiveMinimum": true}}}));
    refuses(&schema, json!({"n": 0}), &["/n 'n' must be more than 0."]);
    for unusual in ["http://json-schema.org/schema#", "https://json-schema.org/draft-07/schema"] {
        let schema = tool(json!({"$schema": unusual, "required": ["n"]}));
        refuses(&schema, json!({}), &["/n 'n' is required."]);
    }
}

fn nested(depth: usize, innermost: Value) -> Value {
    (0..depth).fold(innermost, |inner, _| json!({"a": inner}))
}

/// Each of these checks would take years if its work were not bounded.
#[test]
fn schemas_and_arguments_that_multiply_stay_cheap() {
    let wide = tool(ladder(60, |next| json!({"properties": {"a": next, "b": next}})));
    assert!(wide.plain().text().len() < 4 << 20);

    let twice = tool(ladder(
        45,
        |next| json!({"allOf": [{"properties": {"a": next}}, {"properties": {"a": next}}]}),
    ));
    assert!(twice.check(nested(46, json!(1))).is_ok());
    assert!(twice.check(nested(46, json!([]))).is_err());

    let branch =
        |name| json!({"type": "object", "properties": {"a": {"$ref": "#"}}, "maxProperties": name});
    let forks = tool(json!({"anyOf": [branch(1), branch(2)]}));
    assert!(forks.check(nested(100, json!({}))).is_ok());
    assert!(forks.check(nested(100, json!(1))).is_err());

    let (id, inner) = ("urn:example:forks", json!({"a": {"$ref": "urn:example:forks"}}));
    let branch = |most| json!({"type": "object", "properties": inner, "maxProperties": most});
    let embedded = tool(json!({"properties": {"a": {"$id": id, "anyOf": [branch(1), branch(2)]}}}));
    assert!(embedded.check(nested(100, json!(1))).is_err());

    let options = tool(json!({"properties": {"a": {"items": {"enum": Vec::from_iter(0..5000)}}}}));
    assert_eq!(options.check(json!({"a": vec!["x"; 50_000]})).unwrap_err().len(), 1);

    let backtracks =
        tool(json!({"properties": {"a": {"pattern": r"^(a*)*\1b$"}, "b": {"pattern": "^(a+)+$"}}}));
    let text = "a".repeat(100) + "!";
    refuses(
        &backtracks,
        json!({"a": text}),
        &["/a 'a' takes too long to match against its pattern."],
    );
    refuses(&backtracks, json!({"b": text}), &["/b 'b' must match the pattern ^(a+)+$."]);

    let numbers =
        tool(json!({"properties": {"a": {"type": "integer", "multipleOf": 0.3, "maximum": 5}}}));
    for text in ["1e999999999", "1e-999999999"] {
        assert!(numbers.check(json!(format!(r#"{{"a": {text}}}"#))).is_err());
    }
}

#[test]
fn a_refusal_is_bounded() {
    let schema = tool(order_schema());
    let issues = schema
        .check(json!({"order_id": "A", "x".repeat(100_000): 1, "items": vec![1; 1000]}))
        .unwrap_err();
    assert_eq!(issues.last().unwrap().message, "There are 951 more problems.");
    assert!(json!(issues).to_string().len() < 8000);
    refuses(
        &schema,
        json!({"order_id": "A", "items": vec![1; 300_000]}),
        &["/items/0 'items[0]' must be an object, not a number."],
    );
}
