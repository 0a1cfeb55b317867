//! What the JSON of a transcript means: partial matches, wildcards and captures.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Number, Value};

use crate::json;

/// The characters that mean something in a regular expression.
pub const REGEX_SYNTAX: [char; 14] =
    ['\\', '.', '+', '*', '?', '(', ')', '|', '[', ']', '{', '}', '^', '$'];

pub type Captures = BTreeMap<String, Value>;

pub enum Pattern<'a> {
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

impl<'a> Pattern<'a> {
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::String(text) => match text.strip_prefix('$') {
                Some(name) if is_name(name) => Self::Name(name),
                _ => Self::Text(unescape(text)),
            },
            Value::Object(members) => {
                let only = members.iter().next().filter(|_| members.len() == 1);
                match only.map(|(key, operand)| (key.as_str(), operand)) {
                    Some(("$contains", part)) => Self::Contains(part),
                    Some(("$exact", whole)) => Self::Exact(whole),
                    Some(("$unordered", Value::Array(items))) => Self::Unordered(items),
                    Some(("$regex", Value::String(regex))) => Self::Regex(regex),
                    Some(("$json", inner)) => Self::Json(inner),
                    _ => Self::Object(members),
                }
            }
            Value::Array(items) => Self::Array(items),
            _ => Self::Scalar(value),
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
    text.chars()
        .flat_map(|c| REGEX_SYNTAX.contains(&c).then_some('\\').into_iter().chain([c]))
        .collect()
}

/// Why a `$regex` in the pattern is none. That is no error of the file, because such an object may
/// stand for itself.
pub fn bad_regex(pattern: &Value) -> Option<regex::Error> {
    match (Pattern::of(pattern), pattern) {
        (Pattern::Regex(regex), _) => Regex::new(regex).err(),
        (_, Value::Object(members)) => members.values().find_map(bad_regex),
        (_, Value::Array(items)) => items.iter().find_map(bad_regex),
        _ => None,
    }
}

/// Whether a value fits the wildcard `name`. `None` if that is no wildcard.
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
    match (Pattern::of(value), value) {
        (Pattern::Name(name), _) => vec![(name, key)],
        (_, Value::Object(members)) => {
            members.iter().flat_map(|(key, it)| names(key, it)).collect()
        }
        (_, Value::Array(items)) => items.iter().flat_map(|item| names(key, item)).collect(),
        _ => Vec::new(),
    }
}

/// `value` with what was captured in the place of each name.
pub fn fill(value: &Value, captures: &Captures) -> Value {
    match (Pattern::of(value), value) {
        (Pattern::Name(name), _) => captures.get(name).unwrap_or(value).clone(),
        (Pattern::Text(text), _) => text.into(),
        (_, Value::Array(items)) => items.iter().map(|item| fill(item, captures)).collect(),
        (_, Value::Object(members)) => {
            members.iter().map(|(key, member)| (unescape(key), fill(member, captures))).collect()
        }
        _ => value.clone(),
    }
}

/// Captures only if the whole pattern matches.
pub fn matches(pattern: &Value, actual: &Value, captures: &mut Captures) -> bool {
    let mut trial = captures.clone();
    let is_match = fits(pattern, actual, &mut trial);
    if is_match {
        *captures = trial;
    }
    is_match
}

/// The same for a whole frame. The answers in a batch may come in any order.
pub fn matches_message(pattern: &Value, actual: &Value, captures: &mut Captures) -> bool {
    match pattern {
        Value::Array(_) => matches(&serde_json::json!({ "$unordered": pattern }), actual, captures),
        _ => matches(pattern, actual, captures),
    }
}

fn fits(pattern: &Value, actual: &Value, captures: &mut Captures) -> bool {
    match (Pattern::of(pattern), actual) {
        (Pattern::Name(name), _) => wildcard(name, actual).unwrap_or_else(|| {
            equal(captures.entry(name.to_owned()).or_insert_with(|| actual.clone()), actual)
        }),
        (Pattern::Text(text), _) => actual == text,
        (Pattern::Scalar(scalar), _) => equal(scalar, actual),
        (Pattern::Exact(whole), _) => equal(&fill(whole, captures), actual),
        (Pattern::Contains(part), Value::String(text)) => {
            fill(part, captures).as_str().is_some_and(|part| text.contains(part))
        }
        (Pattern::Contains(part), Value::Array(items)) => {
            items.iter().any(|item| matches(part, item, captures))
        }
        (Pattern::Regex(regex), Value::String(text)) => is_found(regex, text),
        (Pattern::Json(wanted), Value::String(text)) => {
            json::parse(text).is_ok_and(|inner| fits(wanted, &inner, captures))
        }
        // Release 1 had neither operator, and a query for MongoDB has a real `$regex`.
        (Pattern::Object(_) | Pattern::Regex(_) | Pattern::Json(_), Value::Object(members)) => {
            let mut wanted = pattern.as_object().into_iter().flatten();
            wanted.all(|(key, pattern)| match members.get(unescape(key)) {
                Some(member) => fits(pattern, member, captures),
                None => pattern == "$absent",
            })
        }
        (Pattern::Array(wanted), Value::Array(items)) if wanted.len() == items.len() => {
            wanted.iter().zip(items).all(|(pattern, item)| fits(pattern, item, captures))
        }
        (Pattern::Unordered(wanted), Value::Array(items)) if wanted.len() == items.len() => {
            let mut pairing = Pairing::new(wanted.len());
            let fit = |p: usize, i: usize| fits(&wanted[p], &items[i], &mut captures.clone());
            (0..items.len()).all(|item| pairing.place(item, &fit))
                && pairing.pairs().all(|(p, i)| fits(&wanted[p], &items[i], captures))
        }
        _ => false,
    }
}

/// Pairing tries each pattern on many messages, so what has been compiled is kept.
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

/// Gives each item a pattern of its own. A loose pattern gives up its item when a later one fits
/// nothing else, so the order in which they come never matters.
pub struct Pairing(Vec<Option<usize>>);

impl Pairing {
    pub fn new(patterns: usize) -> Self {
        Self(vec![None; patterns])
    }

    /// `fit` takes the index of a pattern and that of an item.
    pub fn place(&mut self, item: usize, fit: &impl Fn(usize, usize) -> bool) -> bool {
        self.augment(item, fit, &mut vec![false; self.0.len()])
    }

    fn augment(
        &mut self,
        item: usize,
        fit: &impl Fn(usize, usize) -> bool,
        tried: &mut [bool],
    ) -> bool {
        let free = self.free().find(|&pattern| fit(pattern, item));
        let found = free.or_else(|| {
            (0..self.0.len()).find(|&pattern| {
                let Some(holder) = self.0[pattern].filter(|_| !tried[pattern]) else {
                    return false;
                };
                fit(pattern, item) && {
                    tried[pattern] = true;
                    self.augment(holder, fit, tried)
                }
            })
        });
        found.map(|pattern| self.0[pattern] = Some(item)).is_some()
    }

    /// The patterns that have no item yet.
    pub fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&pattern| self.0[pattern].is_none())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.0.iter().enumerate().filter_map(|(pattern, item)| Some((pattern, (*item)?)))
    }
}

/// Numbers are compared by value, with every digit: 1.0 is 1.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => {
            a == b || decimal(a).is_some_and(|a| Some(a) == decimal(b))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

/// Whether it is negative, its significant digits, and the power of ten of the last one.
fn decimal(number: &Number) -> Option<(bool, String, i128)> {
    let text = number.as_str();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let digits = digits.trim_start_matches(['-', '0']);
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some((false, String::new(), 0));
    }
    let shift = (digits.len() - significant.len()) as i128 - fraction.len() as i128;
    let exponent = i128::from(exponent.parse::<i64>().ok()?) + shift;
    Some((text.starts_with('-'), significant.to_owned(), exponent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts() {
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
