//! Writing down what a server said: as a new expectation, or as a correction of an old one.

use serde_json::{Map, Value, json};

use super::folder::Folder;
use super::pattern::{Captures, Pattern, is_wildcard, matches, needs_escape, unescape};
use super::varying::{covering_regex, covering_texts, without_volatile_parts};
use crate::json;

/// What takes the place of a part of a pattern that does not match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replacement {
    /// What came, for a diff.
    Verbatim,
    /// What came, with wildcards for what is known to vary.
    Recorded,
    /// A pattern for both the old part and what came.
    Widened,
}

pub struct Writer<'a> {
    pub replacement: Replacement,
    pub folder: &'a Folder,
    /// A copy, to which the pattern's own captures are added on the way.
    pub captures: Captures,
}

/// Where a value stands in a message.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    key: &'a str,
    parent_key: &'a str,
    is_beside_file: bool,
}

impl<'a> Place<'a> {
    fn member(self, key: &'a str, object: &Map<String, Value>) -> Self {
        Self { key, parent_key: self.key, is_beside_file: object.contains_key("file") }
    }
}

impl Writer<'_> {
    /// A new expectation.
    pub fn expectation(&self, message: &Value) -> Value {
        if let Value::Array(batch) = message {
            return batch.iter().map(|one| self.expectation(one)).collect();
        }
        let mut pattern = self.general(Place::default(), message);
        if let Value::Object(members) = &mut pattern {
            members.shift_remove("jsonrpc");
            if members.contains_key("method")
                && let Some(id) = members.get_mut("id")
            {
                *id = "$any".into();
            }
        }
        pattern
    }

    fn general(&self, place: Place, value: &Value) -> Value {
        let escape =
            |text: &str| if needs_escape(text) { format!("${text}") } else { text.to_owned() };
        if let Some(wildcard) = self.wildcard(place, value) {
            let captured = self.captures.iter().find(|(_, it)| value.is_string() && *it == value);
            return captured.map_or(wildcard, |(name, _)| format!("${name}").into());
        }
        match value {
            Value::String(text) => escape(text).into(),
            Value::Array(items) => items.iter().map(|item| self.general(place, item)).collect(),
            Value::Object(members) => {
                let member = |(key, member): (&String, &Value)| {
                    let name = if key.starts_with("$$") { escape(key) } else { key.clone() };
                    (name, self.general(place.member(key, members), member))
                };
                plain_object(members.iter().map(member).collect())
            }
            _ => value.clone(),
        }
    }

    /// For ids, times, the server's version, source lines and paths of this machine.
    fn wildcard(&self, place: Place, value: &Value) -> Option<Value> {
        if self.replacement == Replacement::Verbatim {
            return None;
        }
        let varies = match (place.key, value) {
            ("durationMs", Value::Number(_)) => true,
            ("line" | "column", Value::Number(_)) => place.is_beside_file,
            ("toolId" | "sessionId" | "nextCursor" | "traceback", Value::String(_)) => true,
            ("version", Value::String(_)) => place.parent_key.ends_with("serverInfo"),
            ("file", Value::String(path)) => path.starts_with('/') && !self.folder.holds(path),
            _ => false,
        };
        if varies {
            return Some(of_its_type(value));
        }
        let text = value.as_str()?;
        let Some(inner) = json_inside(text) else { return without_volatile_parts(text) };
        let pattern = self.general(Place::default(), &inner);
        (pattern != inner).then(|| json!({ "$json": pattern }))
    }

    /// The least change to `pattern` that makes it match. What it leaves out stays out. Where a
    /// change would hide a fault, none is made, and the result does not match.
    pub fn corrected(&mut self, pattern: &Value, message: &Value) -> Value {
        if let (Value::Array(wanted), Value::Array(batch)) = (pattern, message) {
            let one = |one| match wanted.iter().find(|it| is_about(it, one, &self.captures)) {
                Some(pattern) => self.corrected(pattern, one),
                None => self.expectation(one),
            };
            return batch.iter().map(one).collect();
        }
        if self.replacement == Replacement::Widened {
            if has_other_outcome(pattern, message) {
                return pattern.clone();
            }
            return self.correct(Place::default(), pattern, message);
        }
        let mut pattern = self.correct(Place::default(), pattern, message);
        // An error in place of a result, or the reverse, is the very thing to show.
        for key in ["id", "method", "result", "error"] {
            let is_news = key != "id" || message.get("method").is_none();
            if let (Value::Object(members), Some(member)) = (&mut pattern, message.get(key))
                && is_news
                && !members.contains_key(key)
            {
                members.insert(key.to_owned(), self.general(Place::default(), member));
            }
        }
        pattern
    }

    fn correct(&mut self, place: Place, pattern: &Value, actual: &Value) -> Value {
        if matches(pattern, actual, &mut self.captures) {
            return pattern.clone();
        }
        let widens = self.replacement == Replacement::Widened;
        match (Pattern::of(pattern), actual) {
            (Pattern::Object(wanted), Value::Object(members)) => {
                let member = |(key, pattern): (&String, &Value)| match members.get(unescape(key)) {
                    Some(_) if widens && pattern == "$absent" => None,
                    Some(member) => Some((
                        key.clone(),
                        self.correct(place.member(key, members), pattern, member),
                    )),
                    None => (pattern == "$absent").then(|| (key.clone(), pattern.clone())),
                };
                let kept: Map<_, _> = wanted.iter().filter_map(member).collect();
                // With nothing left, it would match any object.
                if kept.is_empty() && !widens {
                    self.general(place, actual)
                } else {
                    plain_object(kept)
                }
            }
            (Pattern::Array(wanted), Value::Array(items)) => {
                self.correct_array(place, wanted, items)
            }
            (Pattern::Json(wanted), Value::String(text)) => match json::parse(text) {
                Ok(inner) => json!({ "$json": self.correct(Place::default(), wanted, &inner) }),
                Err(_) => self.replace(place, pattern, actual),
            },
            // A wildcard here would hide that the captured value is not the one that came.
            (Pattern::Name(name), _)
                if !is_wildcard(name) && (widens || self.wildcard(place, actual).is_some()) =>
            {
                pattern.clone()
            }
            _ => self.replace(place, pattern, actual),
        }
    }

    fn correct_array(&mut self, place: Place, wanted: &[Value], items: &[Value]) -> Value {
        if self.replacement == Replacement::Widened {
            let unordered = json!({ "$unordered": wanted });
            if matches(&unordered, &items.into(), &mut self.captures) {
                return unordered;
            }
            if wanted.len() != items.len() {
                return "$any".into();
            }
        }
        let item = |(index, item): (usize, &Value)| match wanted.get(index) {
            Some(pattern) => self.correct(place, pattern, item),
            None => self.general(place, item),
        };
        items.iter().enumerate().map(item).collect()
    }

    fn replace(&mut self, place: Place, pattern: &Value, actual: &Value) -> Value {
        if self.replacement != Replacement::Widened {
            return self.general(place, actual);
        }
        match (Pattern::of(pattern), actual) {
            (Pattern::Scalar(Value::Number(_)), Value::Number(_)) => of_its_type(actual),
            (Pattern::Text(earlier), Value::String(later)) => match json_inside(earlier) {
                Some(inner) if json_inside(later).is_some() => {
                    let as_json = json!({ "$json": self.general(Place::default(), &inner) });
                    self.correct(place, &as_json, actual)
                }
                _ => covering_texts(earlier, later),
            },
            (Pattern::Regex(regex), Value::String(text)) => covering_regex(regex, text),
            (Pattern::Json(_) | Pattern::Contains(_), Value::String(_)) => of_its_type(actual),
            (Pattern::Exact(whole), _) => self.correct(place, whole, actual),
            _ => "$any".into(),
        }
    }
}

/// An object whose only key is spelt as an operator needs that key escaped.
fn plain_object(members: Map<String, Value>) -> Value {
    let object = Value::from(members);
    if matches!(Pattern::of(&object), Pattern::Object(_)) {
        return object;
    }
    let members = object.as_object().into_iter().flatten();
    members.map(|(key, member)| (format!("${key}"), member.clone())).collect()
}

fn of_its_type(value: &Value) -> Value {
    if value.is_number() { "$number" } else { "$string" }.into()
}

/// The object or array that a text spells.
fn json_inside(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| json::parse(text).ok())?
}

/// A request that succeeds in one run and fails in the next, or fails in another way, has no
/// value that varies.
fn has_other_outcome(pattern: &Value, message: &Value) -> bool {
    let is_missing = |key| pattern.get(key).is_some() && message.get(key).is_none();
    let code = &pattern["error"]["code"];
    is_missing("result")
        || is_missing("error")
        || code.is_number() && *code != message["error"]["code"]
}

/// Whether `pattern` is meant for `message`, though it may be wrong about the content.
pub fn is_about(pattern: &Value, message: &Value, captures: &Captures) -> bool {
    if pattern.is_array() || message.is_array() {
        return pattern.is_array() && message.is_array();
    }
    let key = if message.get("method").is_some() { "method" } else { "id" };
    pattern.get("method").is_some() == (key == "method")
        && pattern
            .get(key)
            .is_none_or(|wanted| matches(wanted, &message[key], &mut captures.clone()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let key = || r"\${0,2}(a|any|absent|exact|contains|unordered|regex|json|/x|)";
        let text = r"(ab_|a|1|2|\.|-| |\n|\(|\\|\$|é|\[1\]|a\.py:|2026-01-01T10:00){0,6}";
        let leaf = prop_oneof![
            key().prop_map(Value::from),
            text.prop_map(Value::from),
            (0..3u8).prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 24, 3, move |inner| {
            prop_oneof![
                inner.clone().prop_map(|value| value.to_string().into()),
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((key(), inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_recorded_matches_every_run(runs in prop::collection::vec(values(), 1..4)) {
            let folder = &Folder::default();
            let writer = |replacement| Writer { replacement, folder, captures: Captures::new() };
            let mut pattern = writer(Replacement::Recorded).general(Place::default(), &runs[0]);
            for later in &runs[1..] {
                pattern = writer(Replacement::Widened).correct(Place::default(), &pattern, later);
            }
            for value in &runs {
                prop_assert!(matches(&pattern, value, &mut Captures::new()), "{pattern} {value}");
            }
        }
    }
}
