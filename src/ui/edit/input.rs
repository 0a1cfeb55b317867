//! Choosing the kind of input in which a value is edited, and reading what was typed there.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{Kind, Node, allows_type, branches, has_type};
use crate::protocol::Json;
use crate::tools::MASK;
use crate::ui::arguments::ArgumentPart;
use crate::ui::escape::has_spelt_out;
use crate::visible::{visible, visible_json};

/// Text longer than this gets an input of several lines.
const LONGEST_LINE: usize = 60;

#[derive(Clone)]
pub enum InputKind {
    Line,
    Lines,
    Date,
    /// A phone's keypad for numbers may lack a minus, so it is asked for only if no minus is
    /// needed.
    Number {
        may_be_negative: bool,
    },
    /// A list to choose from, with each value as JSON and in words.
    Choice(Vec<(String, String)>),
    /// For any other value, and for text with characters that a browser's input would act on or
    /// lose.
    Json,
    /// The value cannot be changed, for this reason.
    Locked(&'static str),
}

impl InputKind {
    /// Chooses by the value that the part has, or else by its schema.
    pub fn of(part: &ArgumentPart) -> Self {
        let node = part.node.filter(|node| node.kind() != Kind::Null);
        let text = node.and_then(Node::as_str);
        if text.as_deref() == Some(MASK) {
            return Self::Locked("A secret");
        }
        let kind = node.map(Node::kind).or_else(|| kind_in_schema(part.schema));
        if let Some(choices) = choices(part, kind) {
            return Self::Choice(choices);
        }
        match (kind, text.unwrap_or_default()) {
            (Some(Kind::String), text) if has_spelt_out(&text) => Self::Json,
            (Some(Kind::String), text) if text.len() > LONGEST_LINE || text.contains('\n') => {
                Self::Lines
            }
            (Some(Kind::String), text) if is_date(part, &text) => Self::Date,
            (Some(Kind::String), _) => Self::Line,
            (Some(Kind::Number), _) => {
                let least = |branch: &Value| {
                    branch["minimum"].as_f64().or(branch["exclusiveMinimum"].as_f64())
                };
                let is_unsigned = branches(part.schema).filter_map(least).any(|least| least >= 0.0);
                Self::Number { may_be_negative: !is_unsigned }
            }
            _ => Self::Json,
        }
    }

    /// What the input holds at first.
    pub fn text_of(&self, node: Option<Node>) -> String {
        match (self, node.filter(|node| node.kind() != Kind::Null)) {
            (_, None) => String::new(),
            (Self::Line | Self::Lines | Self::Date, Some(node)) => {
                node.as_str().unwrap_or_default().into_owned()
            }
            (Self::Choice(_), Some(node)) => visible_json(&node.to_value().to_string()),
            (Self::Locked(_), Some(node)) if node.kind() == Kind::String => {
                visible(&node.as_str().unwrap_or_default())
            }
            (_, Some(node)) => visible_json(node.text()),
        }
    }

    /// The JSON of what was typed. `None` leaves the part out.
    pub fn read(&self, typed: &str, part: &ArgumentPart) -> Result<Option<String>, String> {
        let is_text = matches!(self, Self::Line | Self::Lines);
        if typed.is_empty() && allows_null(part) {
            return Ok(Some("null".to_owned()));
        }
        if is_text {
            return Ok(Some(Json::of(&typed).text().to_owned()));
        }
        match (self, typed.trim()) {
            (_, "") => Ok(None),
            (Self::Date, typed) => Ok(Some(Json::of(&typed).text().to_owned())),
            (Self::Number { .. }, typed) if number(typed).is_none() && takes_any_text(part) => {
                Ok(Some(Json::of(&typed).text().to_owned()))
            }
            (Self::Number { .. }, typed) => number(typed).map(Some).ok_or_else(|| {
                "Write a number such as 1250 or 12.50, with nothing between the thousands."
                    .to_owned()
            }),
            (_, typed) => match serde_json::from_str::<&RawValue>(typed) {
                Ok(json) => Ok(Some(json.get().to_owned())),
                Err(error) => Err(format!("This is not JSON: {error}.")),
            },
        }
    }
}

fn kind_in_schema(schema: &Value) -> Option<Kind> {
    let kinds = [
        ("string", Kind::String),
        ("number", Kind::Number),
        ("integer", Kind::Number),
        ("boolean", Kind::Bool),
    ];
    kinds.into_iter().find(|(name, _)| allows_type(schema, name)).map(|(_, kind)| kind)
}

/// Whether a date input can hold `text`. A browser drops any text there that is not an ISO date.
fn is_date(part: &ArgumentPart, text: &str) -> bool {
    let is_iso = text.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == text);
    branches(part.schema).any(|branch| branch["format"] == "date") && (is_iso || text.is_empty())
}

/// Whether the schema allows any string, as that of `int | str` does. A `Decimal` allows only
/// strings of a certain pattern.
fn takes_any_text(part: &ArgumentPart) -> bool {
    branches(part.schema).any(|branch| {
        has_type(branch, "string") && branch.as_object().is_some_and(|keywords| keywords.len() == 1)
    })
}

fn allows_null(part: &ArgumentPart) -> bool {
    allows_type(part.schema, "null")
}

/// The JSON number that was typed, if it is one. A phone's keypad may have only a comma, so a comma
/// before one or two digits is read as a decimal point: it cannot separate thousands there.
fn number(typed: &str) -> Option<String> {
    let text = match typed.split_once(',') {
        Some((whole, fraction)) if fraction.len() <= 2 => format!("{whole}.{fraction}"),
        _ => typed.to_owned(),
    };
    serde_json::from_str::<serde_json::Number>(&text).is_ok().then_some(text)
}

/// The values to choose from. `None` unless the schema lists every value that the part may have,
/// and the part's present value is among them.
fn choices(part: &ArgumentPart, kind: Option<Kind>) -> Option<Vec<(String, String)>> {
    let listed = branches(part.schema).filter_map(|branch| branch["enum"].as_array()).flatten();
    let mut values: Vec<_> = listed.filter(|value| !value.is_null()).cloned().collect();
    if values.is_empty() && kind == Some(Kind::Bool) {
        values = vec![true.into(), false.into()];
    }
    let present = part.node.map(Node::to_value).filter(|value| !value.is_null());
    if values.is_empty() || present.as_ref().is_some_and(|value| !values.contains(value)) {
        return None;
    }
    let in_words = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Bool(true) => "Yes".to_owned(),
        Value::Bool(false) => "No".to_owned(),
        other => other.to_string(),
    };
    let mut choices = Vec::new();
    if present.is_none() || allows_null(part) {
        choices.push((String::new(), "Not set".to_owned()));
    }
    choices.extend(values.iter().map(|value| (visible_json(&value.to_string()), in_words(value))));
    Some(choices)
}
