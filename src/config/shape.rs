//! Explaining why a document does not have the shape of sidecall.toml: every unknown key, missing
//! key and wrong type at once. The published schema finds them, so it and the loader agree.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::diagnostics::{error_at, suggest_quoted};
use super::document::SpannedDocument;
use super::file::ConfigFile;
use crate::diagnostic::Diagnostic;
use crate::json::child_pointer;
use crate::suggest;

pub fn problems(document: &SpannedDocument) -> Vec<Diagnostic> {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<ConfigFile>().to_value();
    let Ok(validator) = jsonschema::validator_for(&schema) else { return Vec::new() };
    let explainer = ShapeExplainer { document, schema: &schema };
    let mut problems: Vec<_> =
        validator.iter_errors(&document.value).flat_map(|e| explainer.explain(&e)).collect();
    problems.dedup_by(|a, b| a.span == b.span && a.message == b.message);
    problems
}

/// Puts the schema's errors in the words of someone who writes TOML.
struct ShapeExplainer<'a> {
    document: &'a SpannedDocument,
    schema: &'a Value,
}

impl ShapeExplainer<'_> {
    fn explain(&self, failure: &ValidationError) -> Vec<Diagnostic> {
        let at = failure.instance_path().as_str();
        let keyword = failure.schema_path().as_str();
        let enclosing =
            keyword.rsplit_once('/').and_then(|(parent, _)| self.schema.pointer(parent));
        let (schema, found) = (enclosing.unwrap_or(&Value::Null), failure.instance().as_ref());
        match failure.kind() {
            Kind::AdditionalProperties { unexpected } => {
                unexpected.iter().map(|key| self.unknown_key(at, key, schema, found)).collect()
            }
            Kind::Required { property } => {
                let missing = property.as_str().unwrap_or_default();
                let mut written = found.as_object().into_iter().flat_map(|table| table.keys());
                let is_misspelling = |key: &String| {
                    !keys(schema).contains(&key.as_str())
                        && suggest::best(key, keys(schema)) == Some(missing)
                };
                // The error for the unknown key already suggests the missing one.
                if written.any(is_misspelling) {
                    return Vec::new();
                }
                let message = format!("{} needs '{missing}'", table_name(at));
                vec![error_at(message, self.document.span(at))]
            }
            _ => vec![self.wrong_value(at, schema, found)],
        }
    }

    fn unknown_key(&self, at: &str, key: &str, schema: &Value, table: &Value) -> Diagnostic {
        let message = format!("unknown key '{key}' in {}", table_name(at));
        let problem = error_at(message, self.document.key_span(&child_pointer(at, key)));
        let options = &self.schema["properties"]["tool"]["additionalProperties"];
        let is_source =
            ["/python/", "/command/", "/mcp/", "/worker/"].iter().any(|list| at.starts_with(list));
        let is_setting = matches!(json_type(&self.schema["properties"][key]), "string" | "number");
        let help = if is_source && keys(options).contains(&key) {
            let name = table["name"].as_str().filter(|_| at.starts_with("/command/"));
            format!("it is an option of a tool: put it under [tool.{}]", name.unwrap_or("NAME"))
        } else if !at.is_empty() && is_setting {
            "it belongs at the top of the file, before the first table".to_owned()
        } else if let Some(best) = suggest::best(key, keys(schema)) {
            return problem.suggest(Some(best));
        } else if let Some(name) = at.strip_prefix("/tool/").filter(|_| table[key].is_object()) {
            format!("a name with a dot needs quotes: [tool.\"{name}.{key}\"]")
        } else {
            format!("the keys here are {}", keys(schema).join(", "))
        };
        problem.help(help)
    }

    fn wrong_value(&self, at: &str, schema: &Value, found: &Value) -> Diagnostic {
        let mut segments = at.rsplit('/');
        let last = segments.next().unwrap_or_default();
        let subject = match (last.parse::<usize>(), segments.next()) {
            (Ok(_), Some(list)) => format!("each item of '{list}'"),
            _ => format!("'{last}'"),
        };
        let problem =
            error_at(format!("{subject} must be {}", expected(schema)), self.document.span(at));
        let help = match (found, json_type(schema)) {
            (Value::String(text), _) if !choices(schema).is_empty() => {
                return suggest_quoted(problem, suggest::best(text, choices(schema)));
            }
            (Value::Object(_), "array") if at.matches('/').count() == 1 => {
                format!("write [[{last}]], with double brackets")
            }
            (Value::Array(_), "object") if at == "/limits" => {
                "write [limits], with single brackets".into()
            }
            _ if is_named_table(at, "/tool") => {
                "options go under the tool's name, as in [tool.refund]".into()
            }
            _ if is_named_table(at, "/sandbox") => {
                "settings go under the sandbox's name, as in [sandbox.reports]".into()
            }
            (Value::Bool(_) | Value::Object(_), "string") if last == "sandbox" => {
                "give the name of a [sandbox.NAME] table".into()
            }
            (Value::String(text), "array") if last == "argv" => {
                let words: Vec<_> = text.split_whitespace().collect();
                format!("there is no shell to split it, so write {words:?}")
            }
            (Value::String(text), "array") => format!("write [{text:?}]"),
            (Value::String(text), "integer" | "number") if text.parse::<f64>().is_ok() => {
                "leave out the quotes".into()
            }
            (Value::String(_), "number") => "durations are seconds, without a unit".into(),
            (Value::String(_), "boolean") => "write true or false, without quotes".into(),
            (Value::Number(_) | Value::Bool(_), _) if is_credential(schema) => {
                "put it in quotes".into()
            }
            (Value::Number(_) | Value::Bool(_), "string") => "put it in quotes".into(),
            _ => return problem,
        };
        problem.help(help)
    }
}

/// Whether `at` is `parent`, or directly below it, where a table such as `[tool.NAME]` must stand.
fn is_named_table(at: &str, parent: &str) -> bool {
    at == parent || at.rsplit_once('/').is_some_and(|(above, _)| above == parent)
}

fn keys(schema: &Value) -> Vec<&str> {
    schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
}

fn choices(schema: &Value) -> Vec<&str> {
    schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The JSON type. An optional key also allows null, which comes second and which TOML lacks.
fn json_type(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default()
}

/// What a schema takes, in words that follow "must be".
fn expected(schema: &Value) -> String {
    let range = match (schema.get("minimum"), schema.get("maximum")) {
        (Some(least), Some(most)) => format!(" from {least} to {most}"),
        (Some(least), None) => format!(", {least} or more"),
        _ => String::new(),
    };
    match json_type(schema) {
        _ if !choices(schema).is_empty() => {
            format!("one of \"{}\"", choices(schema).join("\", \""))
        }
        _ if is_inherit_env(schema) => "true, false or a list of names".into(),
        _ if schema["anyOf"][0]["type"] == "boolean" => "true, false or a list of hosts".into(),
        _ if is_credential(schema) => "a string, or { from_env = \"NAME\" }".into(),
        "string" if schema["type"][1] == "integer" => "a size above 0, such as \"512MiB\"".into(),
        "integer" => format!("a whole number{range}"),
        "number" => format!("a number{range}"),
        "boolean" => "true or false".into(),
        "array" if json_type(&schema["items"]) == "object" => "a list of tables".into(),
        "array" => "a list of strings".into(),
        "object" => "a table".into(),
        _ => "a string".into(),
    }
}

fn is_inherit_env(schema: &Value) -> bool {
    schema["anyOf"][0]["anyOf"][0]["type"] == "boolean"
}

fn is_credential(schema: &Value) -> bool {
    let mut choices = schema["anyOf"].as_array().into_iter().flatten();
    keys(schema) == ["from_env"] || choices.any(is_credential)
}

/// A table's name as its header is written.
fn table_name(pointer: &str) -> String {
    match pointer.split('/').skip(1).collect::<Vec<_>>().as_slice() {
        [] => "the file".into(),
        [table @ ("tool" | "sandbox"), name] => format!("[{table}.{name}]"),
        [table] => format!("[{table}]"),
        [table, _] => format!("[[{table}]]"),
        _ => "an example".into(),
    }
}
