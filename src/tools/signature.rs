//! A tool's parameters on one line, for people: `order: string, note?: string | null`.

use serde_json::Value;

/// Deeper types are shown as `any`.
const DEEPEST: usize = 4;

/// The signature of a tool, from the schema that a model is shown.
pub fn signature(schema: &Value) -> String {
    let is_required = |name: &str| {
        schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name))
    };
    let parameter = |(name, property): (&String, &Value)| {
        let kind = type_of(property, DEEPEST);
        match property.get("default") {
            Some(default) => format!("{name}: {kind} = {default}"),
            None if is_required(name) => format!("{name}: {kind}"),
            None => format!("{name}?: {kind}"),
        }
    };
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(parameter).collect::<Vec<_>>().join(", ")
}

fn type_of(schema: &Value, depth: usize) -> String {
    if depth == 0 {
        return "any".to_owned();
    }
    let one_of = |options: &[Value], show: &dyn Fn(&Value) -> String| {
        options.iter().map(show).collect::<Vec<_>>().join(" | ")
    };
    let named = |kind: &Value| match kind.as_str() {
        Some("array") if schema["items"].is_object() => {
            format!("array<{}>", type_of(&schema["items"], depth - 1))
        }
        kind => kind.unwrap_or("any").to_owned(),
    };
    if let Value::Array(values) = &schema["enum"] {
        return one_of(values, &Value::to_string);
    }
    if let Some(Value::Array(branches)) = schema.get("anyOf").or(schema.get("oneOf")) {
        return one_of(branches, &|branch| type_of(branch, depth - 1));
    }
    match &schema["type"] {
        Value::Array(kinds) => one_of(kinds, &named),
        kind => named(kind),
    }
}
