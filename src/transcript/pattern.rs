//! What the JSON of a transcript means: partial matches, wildcards and captures.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Value};

use super::pairing::Pairing;
use crate::json::{self, Digits};

/// The characters that mean something in a regular expression.
pub const REGEX_SYNTAX: [char; 14] =
    ['\\', '.', '+', '*', '?', '(', ')', '|', '[', ']', '{', '}', '^', '$'];

/// The value that each `$name` has captured.
pub type Captures = BTreeMap<String, Value>;

/// What one JSON value of a transcript asks of the value that it is matched with.
pub enum JsonPattern<'a> {
    /// `"$name"`: a wildcard or a capture.
    Name(&'a str),
    Text(&'a str),
    Contains(&'a Value),
    Exact(&'a Value),
    Regex(&'a str),
    /// A string that holds JSON.
    Json(&'a Value),
    Unordered(&'a [Value]),
    Object(&'a Map<String, Value>),
    Array(&'a [Value]),
    Scalar(&'a Value),
}

impl<'a> JsonPattern<'a> {
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::String(text) => match text.strip_prefix('$') {
                Some(name) if is_name(name) => Self::Name(name),
                _ => Self::Text(unescape(text)),
            },
            Value::Object(members) => match members.iter().next() {
                Some((key, operand)) if members.len() == 1 => {
                    Self::operator(key, operand).unwrap_or(Self::Object(members))
                }
                _ => Self::Object(members),
            },
            Value::Array(items) => Self::Array(items),
            _ => Self::Scalar(value),
        }
    }

    fn operator(key: &str, operand: &'a Value) -> Option<Self> {
        match (key, operand) {
            ("$contains", part) => Some(Self::Contains(part)),
            ("$exact", whole) => Some(Self::Exact(whole)),
            ("$unordered", Value::Array(items)) => Some(Self::Unordered(items)),
            ("$regex", Value::String(regex)) => Some(Self::Regex(regex)),
            ("$json", inner) => Some(Self::Json(inner)),
            _ => None,
        }
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether `text` is dollar signs and then a name, and so needs one more to stand for itself.
pub fn needs_escape(text: &str) -> bool {
    text.starts_with('$') && is_name(text.trim_start_matches('$'))
}

pub fn unescape(text: &str) -> &str {
    text.strip_prefix('$').filter(|rest| needs_escape(rest)).unwrap_or(text)
}

/// Unlike `regex::escape`, it leaves `-`, `#` and `&` readable.
pub fn escape_regex(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if REGEX_SYNTAX.contains(&c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// The error of the first `$regex` in the pattern that does not compile. It only explains a
/// mismatch, and does not make the file invalid, because such an object may stand for itself.
pub fn bad_regex(pattern: &Value) -> Option<regex::Error> {
    match (JsonPattern::of(pattern), pattern) {
        (JsonPattern::Regex(regex), _) => Regex::new(regex).err(),
        (_, Value::Object(members)) => members.values().find_map(bad_regex),
        (_, Value::Array(items)) => items.iter().find_map(bad_regex),
        _ => None,
    }
}

/// Whether a value fits the wildcard `name`. `None` if there is no such wildcard.
fn wildcard(name: &str, actual: &Value) -> Option<bool> {
    Some(match name {
        "any" => true,
        "absent" => false,
        "string" => actual.is_string(),
        "number" => actual.is_number(),
        _ => return None,
    })
}

pub fn is_wildcard(name: &str) -> bool {
    wildcard(name, &Value::Null).is_some()
}

/// Every `$name` in a message, in order, and the key that it stands under.
pub fn names<'a>(key: &'a str, value: &'a Value) -> Vec<(&'a str, &'a str)> {
    match (JsonPattern::of(value), value) {
        (JsonPattern::Name(name), _) => vec![(name, key)],
        (_, Value::Object(members)) => {
            members.iter().flat_map(|(key, it)| names(key, it)).collect()
        }
        (_, Value::Array(items)) => items.iter().flat_map(|item| names(key, item)).collect(),
        _ => Vec::new(),
    }
}

/// `value` with what was captured in the place of each name.
pub fn fill(value: &Value, captures: &Captures) -> Value {
    match (JsonPattern::of(value), value) {
        (JsonPattern::Name(name), _) => captures.get(name).unwrap_or(value).clone(),
        (JsonPattern::Text(text), _) => text.into(),
        (_, Value::Array(items)) => items.iter().map(|item| fill(item, captures)).collect(),
        (_, Value::Object(members)) => {
            members.iter().map(|(key, member)| (unescape(key), fill(member, captures))).collect()
        }
        _ => value.clone(),
    }
}

/// Whether `actual` matches. `captures` is added to only if the whole pattern does.
pub fn matches(pattern: &Value, actual: &Value, captures: &mut Captures) -> bool {
    let mut trial = captures.clone();
    let is_match = fits(pattern, actual, &mut trial);
    if is_match {
        *captures = trial;
    }
    is_match
}

/// As [`matches`], for a whole frame. The answers in a batch may come in any order.
pub fn matches_message(pattern: &Value, actual: &Value, captures: &mut Captures) -> bool {
    match pattern {
        Value::Array(_) => matches(&serde_json::json!({ "$unordered": pattern }), actual, captures),
        _ => matches(pattern, actual, captures),
    }
}

/// As [`matches`], but a failed match may leave some of its captures behind.
fn fits(pattern: &Value, actual: &Value, captures: &mut Captures) -> bool {
    match (JsonPattern::of(pattern), actual) {
        (JsonPattern::Name(name), _) => match wildcard(name, actual) {
            Some(fits) => fits,
            None => {
                let captured = captures.entry(name.to_owned()).or_insert_with(|| actual.clone());
                equal(captured, actual)
            }
        },
        (JsonPattern::Text(text), _) => actual == text,
        (JsonPattern::Scalar(scalar), _) => equal(scalar, actual),
        (JsonPattern::Exact(whole), _) => equal(&fill(whole, captures), actual),
        (JsonPattern::Contains(part), Value::String(text)) => {
            fill(part, captures).as_str().is_some_and(|part| text.contains(part))
        }
        (JsonPattern::Contains(part), Value::Array(items)) => {
            items.iter().any(|item| matches(part, item, captures))
        }
        (JsonPattern::Regex(regex), Value::String(text)) => is_found(regex, text),
        (JsonPattern::Json(wanted), Value::String(text)) => {
            json::parse(text).is_ok_and(|inner| fits(wanted, &inner, captures))
        }
        // Against an object, `$regex` and `$json` are ordinary keys: release 1 had neither
        // operator, and a query for MongoDB has a real `$regex`.
        (
            JsonPattern::Object(_) | JsonPattern::Regex(_) | JsonPattern::Json(_),
            Value::Object(members),
        ) => {
            let mut wanted = pattern.as_object().into_iter().flatten();
            wanted.all(|(key, pattern)| match members.get(unescape(key)) {
                Some(member) => fits(pattern, member, captures),
                None => pattern == "$absent",
            })
        }
        (JsonPattern::Array(wanted), Value::Array(items)) if wanted.len() == items.len() => {
            wanted.iter().zip(items).all(|(pattern, item)| fits(pattern, item, captures))
        }
        (JsonPattern::Unordered(wanted), Value::Array(items)) if wanted.len() == items.len() => {
            // The pairs are found on copies of the captures, and then matched again to capture.
            let mut pairing = Pairing::new(wanted.len());
            let fit = |p: usize, i: usize| fits(&wanted[p], &items[i], &mut captures.clone());
            (0..items.len()).all(|item| pairing.place(item, &fit))
                && pairing.pairs().all(|(p, i)| fits(&wanted[p], &items[i], captures))
        }
        _ => false,
    }
}

/// Whether `regex` matches in `text`. Pairing tries each pattern on many messages, so compiled
/// expressions are cached.
fn is_found(regex: &str, text: &str) -> bool {
    const MOST_KEPT: usize = 256;
    static COMPILED: Mutex<BTreeMap<String, Option<Regex>>> = Mutex::new(BTreeMap::new());
    let mut kept = COMPILED.lock();
    if kept.len() >= MOST_KEPT {
        kept.clear();
    }
    let compiled = kept.entry(regex.to_owned()).or_insert_with(|| Regex::new(regex).ok());
    compiled.as_ref().is_some_and(|regex| regex.is_match(text))
}

/// Numbers are compared by value, with every digit: 1.0 is 1.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => Digits::of(a.as_str()) == Digits::of(b.as_str()),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_pattern_matches_what_it_should() {
        for (pattern, actual, expected) in [
            (r#"{"a": 1}"#, r#"{"a": 1.0, "b": 2}"#, true),
            (r#"{"a": null}"#, "{}", false),
            (r#"{"a": "$any"}"#, "{}", false),
            (r#"{"a": "$absent"}"#, "{}", true),
            (r#"{"a": "$absent"}"#, r#"{"a": null}"#, false),
            ("[1]", "[1, 2]", false),
            ("[120, -0.0]", "[1.2e2, 0]", true),
            ("9007199254740993", "9007199254740992", false),
            (r#"["$x", "$x"]"#, "[1, 1]", true),
            (r#"["$x", "$x"]"#, "[1, 2]", false),
            (r#"["$string", "$number"]"#, "[1, 1]", false),
            (r#"["$$x", "$/progress", "$5", "$$"]"#, r#"["$x", "$/progress", "$5", "$$"]"#, true),
            (r#"{"$contains": "b"}"#, r#""abc""#, true),
            (r#"[{"$contains": ["$x", 2]}, "$x"]"#, "[[[7, 1], [8, 2]], 8]", true),
            (r#"{"$exact": {"a": 1}}"#, r#"{"a": 1, "b": 2}"#, false),
            (r#"{"$unordered": ["$any", 1]}"#, "[1, 2]", true),
            (r#"{"$unordered": [1, 1]}"#, "[1, 2]", false),
            (r#"{"$regex": "b\\d"}"#, r#""ab1c""#, true),
            (r#"{"$regex": "^b"}"#, r#""ab""#, false),
            (r#"{"$regex": "1"}"#, "1", false),
            (r#"{"$regex": "(?=a)"}"#, r#"{"$regex": "(?=a)"}"#, true),
            (r#"[{"$json": {"a": "$x"}}, "$x"]"#, r#"["{\"b\": 1, \"a\": 2}", 2]"#, true),
            (r#"{"$json": {"a": 1}}"#, r#"{"a": 1}"#, false),
            (r#"{"$json": "$any"}"#, r#""{""#, false),
        ] {
            let [pattern, actual] = [pattern, actual].map(|text| json::parse(text).unwrap());
            assert_eq!(matches(&pattern, &actual, &mut Captures::new()), expected, "{pattern}");
        }
    }
}
