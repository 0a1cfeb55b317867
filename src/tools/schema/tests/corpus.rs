//! The JSON Schema test suite, and real tools.

use super::*;

fn lines(path: &str) -> Option<Vec<Value>> {
    let text = std::fs::read_to_string(crate::testing::corpus(path)?).unwrap();
    Some(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn the_validator_agrees_with_the_suite_before_and_after_inlining() {
    for (file, draft, cases) in
        [("draft2020-12", Draft::Draft202012, 1242), ("draft7", Draft::Draft7, 898)]
    {
        let Some(groups) = lines(&format!("json-schema/{file}.jsonl")) else { return };
        let (mut seen, mut wrong) = (0, Vec::new());
        for group in &groups {
            let inlined = render::inline(SchemaGraph { root: &group["schema"], draft });
            for root in [&group["schema"], &inlined] {
                let compiled: Result<Validator, _> = validator(SchemaGraph { root, draft });
                for case in group["tests"].as_array().unwrap() {
                    seen += 1;
                    let verdict =
                        compiled.as_ref().map(|compiled| compiled.is_valid(&case["data"]));
                    if verdict.ok() != case["valid"].as_bool() {
                        wrong.push(format!(
                            "{} {}: {root} {verdict:?}",
                            group["description"], case["description"]
                        ));
                    }
                }
            }
        }
        assert_eq!((seen, wrong), (2 * cases, Vec::new()));
    }
}

#[test]
fn every_case_that_is_a_call_keeps_its_verdict_without_repair() {
    for group in lines("json-schema/draft2020-12.jsonl").into_iter().flatten() {
        let Ok(schema) = compile(group["schema"].clone(), json!({"repair": false})) else {
            continue;
        };
        assert!(plain(&schema)["properties"].is_object());
        for case in
            group["tests"].as_array().unwrap().iter().filter(|case| case["data"].is_object())
        {
            schema.with_valid_defaults(&Json::of(&case["data"])).unwrap();
            assert_eq!(schema.check(case["data"].clone()).is_ok(), case["valid"], "{case}");
            assert_eq!(
                schema.accepts_as_written(&case["data"].to_string()),
                case["valid"],
                "{case}"
            );
        }
    }
}

#[test]
fn real_tools_lose_nothing_in_rendering() {
    for definition in lines("tools/github-mcp.jsonl").into_iter().flatten() {
        let (source, rendered) =
            (&definition["inputSchema"], plain(&tool(definition["inputSchema"].clone())));
        for (keyword, value) in graph::entries(source) {
            assert_eq!(&rendered[keyword], value, "{}", definition["name"]);
        }
    }
}

#[test]
fn real_calls_pass_unchanged() {
    for call in lines("tools/bfcl-calls.jsonl").into_iter().flatten() {
        let checked = tool(call["tool"]["inputSchema"].clone()).check(call["arguments"].clone());
        assert_eq!(
            checked.map(|checked| json!(checked).to_string()),
            Ok(call["arguments"].to_string())
        );
    }
}

/// Each schema is tried both as the arguments and as one optional argument, because most in the
/// suite describe no object, and the references in the others expect to be at the root.
#[test]
fn every_schema_is_shown_in_a_form_that_providers_take() {
    let files = [
        ("json-schema/draft2020-12.jsonl", "/schema"),
        ("json-schema/draft7.jsonl", "/schema"),
        ("tools/github-mcp.jsonl", "/inputSchema"),
        ("tools/bfcl-calls.jsonl", "/tool/inputSchema"),
    ];
    for (file, pointer) in files {
        let Some(lines) = lines(file) else { return };
        let (mut shown, mut strict) = (0, 0);
        for source in lines.iter().map(|line| line.pointer(pointer).unwrap()) {
            for root in [source.clone(), json!({"properties": {"a": source}})] {
                let Ok(schema) = compile(root.clone(), json!({})) else { continue };
                provider_rules::check(&schema);
                let schema = compile(root, json!({"strict": true})).unwrap();
                provider_rules::check(&schema);
                shown += 1;
                strict += usize::from(schema.is_strict());
            }
        }
        assert!(shown >= lines.len() && strict > 0, "{file}: {shown} shown, {strict} strict");
    }
}

#[test]
fn real_calls_to_strict_tools_lose_only_the_nulls_that_strictness_added() {
    let Some(calls) = lines("tools/bfcl-calls.jsonl") else { return };
    let mut not_strict = 0;
    for call in &calls {
        let schema =
            compile(call["tool"]["inputSchema"].clone(), json!({"strict": true, "repair": false}))
                .unwrap();
        if !schema.is_strict() {
            not_strict += 1;
            continue;
        }
        let mut sent = call["arguments"].as_object().unwrap().clone();
        for (name, _) in graph::entries(&plain(&schema)["properties"]) {
            sent.entry(name).or_insert(Value::Null);
        }
        assert_eq!(schema.check(sent.into()).map(Value::Object), Ok(call["arguments"].clone()));
    }
    assert!(not_strict < calls.len() / 50, "{not_strict} are not strict");
}
