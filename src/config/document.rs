//! A TOML or JSON file as JSON with exact numbers, and the place of each key and value in its text.

use std::collections::HashMap;
use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::diagnostics::{error_at, start_of};
use crate::diagnostic::Diagnostic;
use crate::json::child_pointer;

/// The limit on the size of sidecall.toml, and of each file that it names.
pub const LARGEST_FILE: usize = 8 << 20;

#[derive(Default)]
pub struct SpannedDocument {
    pub value: Value,
    /// The span of each value, by its JSON pointer.
    values: HashMap<String, Range<usize>>,
    /// The span of each key, by the JSON pointer of its value.
    keys: HashMap<String, Range<usize>>,
}

impl SpannedDocument {
    pub fn parse_toml(text: &str) -> Result<Self, Vec<Diagnostic>> {
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut problems: Vec<_> = errors.iter().map(|error| syntax_error(text, error)).collect();
        if !problems.is_empty() {
            // One mistake gives more errors in the rest of its line, so each line keeps its first.
            problems.sort_by_key(start_of);
            problems.dedup_by_key(|problem| line_start(text, start_of(problem)));
            return Err(problems);
        }
        let mut document = Self::default();
        let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        document.value = document.convert_toml(&root, String::new(), &mut problems);
        if problems.is_empty() { Ok(document) } else { Err(problems) }
    }

    /// JSON as editors read it: with comments, and with commas at the ends of lists.
    pub fn parse_json(text: &str) -> Result<Self, Diagnostic> {
        let options = ParseOptions {
            allow_missing_commas: false,
            allow_extended_string_escapes: false,
            ..ParseOptions::default()
        };
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
        let parsed = parsed.map_err(|error| {
            let span = error.range().start..error.range().end;
            error_at(format!("not valid JSON: {}", error.kind()), span)
        })?;
        let mut document = Self::default();
        if let Some(root) = &parsed.value {
            document.value = document.convert_json(root, String::new())?;
        }
        Ok(document)
    }

    fn convert_json(&mut self, node: &ast::Value, at: String) -> Result<Value, Diagnostic> {
        let value = match node {
            ast::Value::StringLit(text) => text.value.as_ref().into(),
            ast::Value::BooleanLit(flag) => flag.value.into(),
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::NumberLit(number) => {
                number.value.parse().map_or_else(|_| number.value.into(), Value::Number)
            }
            ast::Value::Array(list) => {
                let mut items = Vec::new();
                for (index, item) in list.elements.iter().enumerate() {
                    items.push(self.convert_json(item, format!("{at}/{index}"))?);
                }
                Value::Array(items)
            }
            ast::Value::Object(object) => {
                let mut members = serde_json::Map::new();
                for ast::ObjectProp { name, value, .. } in &object.properties {
                    let (key, span) = (name.as_str(), name.start()..name.end());
                    let at = child_pointer(&at, key);
                    if self.keys.insert(at.clone(), span.clone()).is_some() {
                        return Err(error_at(format!("'{key}' is given twice"), span));
                    }
                    members.insert(key.to_owned(), self.convert_json(value, at)?);
                }
                Value::Object(members)
            }
        };
        self.values.insert(at, node.start()..node.end());
        Ok(value)
    }

    /// The place of the value at `pointer`, or else of the nearest table or list above it.
    pub fn span(&self, pointer: &str) -> Range<usize> {
        match (self.values.get(pointer), pointer.rsplit_once('/')) {
            (Some(span), _) => span.clone(),
            (None, Some((parent, _))) => self.span(parent),
            (None, None) => 0..0,
        }
    }

    pub fn key_span(&self, pointer: &str) -> Range<usize> {
        self.keys.get(pointer).cloned().unwrap_or_else(|| self.span(pointer))
    }

    fn convert_toml(
        &mut self,
        node: &Spanned<DeValue>,
        at: String,
        problems: &mut Vec<Diagnostic>,
    ) -> Value {
        let mut number = |digits: Option<String>| {
            let number =
                digits.and_then(|digits| digits.trim_start_matches('+').parse::<Number>().ok());
            if number.is_none() {
                problems.push(error_at("this is not a finite number", node.span()));
            }
            number.map_or(Value::Null, Value::Number)
        };
        let value = match node.get_ref() {
            DeValue::String(text) => text.as_ref().into(),
            DeValue::Boolean(value) => (*value).into(),
            DeValue::Datetime(moment) => moment.to_string().into(),
            DeValue::Float(float) => number(Some(float.as_str().into())),
            DeValue::Integer(whole) if whole.radix() == 10 => number(Some(whole.as_str().into())),
            DeValue::Integer(whole) => number(
                u128::from_str_radix(whole.as_str(), whole.radix()).ok().map(|n| n.to_string()),
            ),
            DeValue::Array(items) => {
                let mut converted = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    converted.push(self.convert_toml(item, format!("{at}/{index}"), problems));
                }
                Value::Array(converted)
            }
            DeValue::Table(table) => {
                let mut members = serde_json::Map::new();
                for (key, value) in table {
                    let at = child_pointer(&at, key.get_ref());
                    self.keys.insert(at.clone(), key.span());
                    members
                        .insert(key.get_ref().to_string(), self.convert_toml(value, at, problems));
                }
                Value::Object(members)
            }
        };
        self.values.insert(at, node.span());
        value
    }
}

fn line_start(text: &str, offset: usize) -> usize {
    text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |newline| newline + 1)
}

fn syntax_error(text: &str, error: &toml::de::Error) -> Diagnostic {
    let (span, cause) = (error.span().unwrap_or(0..0), error.message());
    if cause == "duplicate key" {
        let key = text.get(span.clone()).unwrap_or_default();
        let problem = error_at(format!("not valid TOML: '{key}' is given twice"), span);
        return problem.help("keep one, or merge the two");
    }
    let line = text[line_start(text, span.start)..].lines().next().unwrap_or_default();
    let problem = error_at(format!("not valid TOML: {cause}"), span);
    if line.starts_with("```") {
        problem.help("remove the Markdown fence")
    } else if line.contains(['“', '”', '‘', '’']) {
        problem.help("use straight quotes (\"), not curly ones")
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}', '\u{3000}']) {
        problem.help("this line holds an invisible character, such as a no-break space")
    } else if cause.contains("escape") || cause.contains("unicode") {
        problem.help("between single quotes, a backslash is just a backslash")
    } else {
        problem
    }
}
