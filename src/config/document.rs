//! A TOML or JSON file as JSON with exact numbers, and the place of each key and value in its text.

use std::collections::HashMap;
use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::Diagnostic;

pub struct Document {
    pub value: Value,
    /// By JSON pointer.
    values: HashMap<String, Range<usize>>,
    keys: HashMap<String, Range<usize>>,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, Vec<Diagnostic>> {
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut problems: Vec<_> = errors.iter().map(|error| syntax(text, error)).collect();
        // One slip makes the parser stumble over the rest of its line.
        problems.sort_by_key(start);
        problems
            .dedup_by_key(|problem| text.get(..start(problem)).and_then(|text| text.rfind('\n')));
        let mut document =
            Self { value: Value::Null, values: HashMap::new(), keys: HashMap::new() };
        if problems.is_empty() {
            let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
            document.value = document.convert(&root, String::new(), &mut problems);
        }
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
            super::error(format!("not valid JSON: {}", error.kind()), span)
        })?;
        let mut document =
            Self { value: Value::Null, values: HashMap::new(), keys: HashMap::new() };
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
                let items = list.elements.iter().enumerate();
                let items =
                    items.map(|(index, item)| self.convert_json(item, format!("{at}/{index}")));
                items.collect::<Result<_, _>>()?
            }
            ast::Value::Object(object) => {
                let mut members = serde_json::Map::new();
                for ast::ObjectProp { name, value, .. } in &object.properties {
                    let (key, span) = (name.as_str(), name.start()..name.end());
                    let at = child(&at, key);
                    if self.keys.insert(at.clone(), span.clone()).is_some() {
                        return Err(super::error(format!("'{key}' is given twice"), span));
                    }
                    members.insert(key.to_owned(), self.convert_json(value, at)?);
                }
                Value::Object(members)
            }
        };
        self.values.insert(at, node.start()..node.end());
        Ok(value)
    }

    /// The place of the value at `pointer`, or else of the nearest thing that holds it.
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

    fn convert(
        &mut self,
        node: &Spanned<DeValue>,
        at: String,
        problems: &mut Vec<Diagnostic>,
    ) -> Value {
        let mut number = |digits: Option<String>| {
            let number =
                digits.and_then(|digits| digits.trim_start_matches('+').parse::<Number>().ok());
            if number.is_none() {
                problems.push(super::error("this is not a finite number", node.span()));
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
                let items = items.iter().enumerate();
                items
                    .map(|(index, item)| self.convert(item, format!("{at}/{index}"), problems))
                    .collect()
            }
            DeValue::Table(table) => {
                let entries = table.iter().map(|(key, value)| {
                    let at = child(&at, key.get_ref());
                    self.keys.insert(at.clone(), key.span());
                    (key.get_ref().to_string(), self.convert(value, at, problems))
                });
                Value::Object(entries.collect())
            }
        };
        self.values.insert(at, node.span());
        value
    }
}

/// The JSON pointer to `key` in the table at `parent`.
pub fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", crate::json::pointer_step(key))
}

pub fn start(problem: &Diagnostic) -> usize {
    problem.span.as_ref().map_or(0, |span| span.start)
}

fn syntax(text: &str, error: &toml::de::Error) -> Diagnostic {
    let span = error.span().unwrap_or(0..0);
    let found = text.get(span.clone()).unwrap_or_default();
    let line_start =
        text.get(..span.start).and_then(|text| text.rfind('\n')).map_or(0, |at| at + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let (message, help) = if error.message() == "duplicate key" {
        (format!("'{found}' is given twice"), Some("keep one, or merge the two"))
    } else if line.starts_with("```") {
        (error.message().to_owned(), Some("remove the Markdown fence"))
    } else if line.contains(['“', '”', '‘', '’']) {
        (error.message().to_owned(), Some("use straight quotes (\"), not curly ones"))
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}', '\u{3000}']) {
        (
            error.message().to_owned(),
            Some("this line holds an invisible character, such as a no-break space"),
        )
    } else if error.message().contains("escape") || error.message().contains("unicode") {
        (error.message().to_owned(), Some("between single quotes, a backslash is just a backslash"))
    } else {
        (error.message().to_owned(), None)
    };
    Diagnostic {
        help: help.map(String::from),
        ..super::error(format!("not valid TOML: {message}"), span)
    }
}
