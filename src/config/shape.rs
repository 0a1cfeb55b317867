//! Explaining why a document does not have the shape of sidecall.toml: every unknown key, missing
//! key and wrong type at once. The published schema is the judge, so the two always agree.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::document::{Document, child};
use super::{ConfigFile, error, suggest_quoted};
use crate::diagnostic::Diagnostic;
use crate::suggest;

pub fn problems(document: &Document) -> Vec<Diagnostic> {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<ConfigFile>().to_value();
    let Ok(validator) = jsonschema::validator_for(&schema) else { return Vec::new() };
    let shape = Shape { document, schema: &schema };
    let mut problems: Vec<_> =
        validator.iter_errors(&document.value).flat_map(|e| shape.explain(&e)).collect();
    problems.dedup_by(|a, b| a.span == b.span && a.message == b.message);
    problems
}

struct Shape<'a> {
    document: &'a Document,
    schema: &'a Value,
}

impl Shape<'_> {
    fn explain(&self, failure: &ValidationError) -> Vec<Diagnostic> {
        let at = failure.instance_path().as_str();
        let keyword = failure.schema_path().as_str();
        let holder = keyword.rsplit_once('/').and_then(|(parent, _)| self.schema.pointer(parent));
        let (schema, found) = (holder.unwrap_or(&Value::Null), failure.instance().as_ref());
        match failure.kind() {
            Kind::AdditionalProperties { unexpected } => {
                unexpected.iter().map(|key| self.unknown_key(at, key, schema, found)).collect()
            }
            Kind::Required { property } => {
                let missing = property.as_str().unwrap_or_default();
                let mut written = found.as_object().into_iter().flat_map(|table| table.keys());
                let is_slip = |key: &String| {
                    !keys(schema).contains(&key.as_str())
                        && suggest::best(key, keys(schema)) == Some(missing)
                };
                let message = format!("{} needs '{missing}'", table_name(at));
                (!written.any(is_slip))
                    .then(|| error(message, self.document.span(at)))
                    .into_iter()
                    .collect()
            }
            _ => vec![self.wrong_value(at, schema, found)],
        }
    }

    fn unknown_key(&self, at: &str, key: &str, schema: &Value, table: &Value) -> Diagnostic {
        let message = format!("unknown key '{key}' in {}", table_name(at));
        let problem = error(message, self.document.key_span(&child(at, key)));
        let options = &self.schema["properties"]["tool"]["additionalProperties"];
        let is_source =
            ["/python/", "/command/", "/mcp/", "/worker/"].iter().any(|kind| at.starts_with(kind));
        let is_setting = matches!(kind(&self.schema["properties"][key]), "string" | "number");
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
            error(format!("{subject} must be {}", wanted(schema)), self.document.span(at));
        let help = match (found, kind(schema)) {
            (Value::String(text), _) if !choices(schema).is_empty() => {
                return suggest_quoted(problem, suggest::best(text, choices(schema)));
            }
            (Value::Object(_), "array") if at.matches('/').count() == 1 => {
                format!("write [[{last}]], with double brackets")
            }
            (Value::Array(_), "object") if at == "/limits" => {
                "write [limits], with single brackets".into()
            }
            (_, _) if at == "/tool" || at.starts_with("/tool/") && at.matches('/').count() == 2 => {
                "options go under the tool's name, as in [tool.refund]".into()
            }
            (_, _)
                if at == "/sandbox"
                    || at.starts_with("/sandbox/") && at.matches('/').count() == 2 =>
            {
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

fn keys(schema: &Value) -> Vec<&str> {
    schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
}

fn choices(schema: &Value) -> Vec<&str> {
    schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The JSON type. An optional key also allows null, which comes second and which TOML lacks.
fn kind(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default()
}

fn wanted(schema: &Value) -> String {
    let range = match (schema.get("minimum"), schema.get("maximum")) {
        (Some(least), Some(most)) => format!(" from {least} to {most}"),
        (Some(least), None) => format!(", {least} or more"),
        _ => String::new(),
    };
    match kind(schema) {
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
        "array" if kind(&schema["items"]) == "object" => "a list of tables".into(),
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
