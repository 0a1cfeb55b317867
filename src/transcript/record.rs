//! Writing down what a server said: as a new expectation, or as a correction of an old one.

use serde_json::{Map, Value, json};

use super::folder::Folder;
use super::pattern::{Captures, JsonPattern, is_wildcard, matches, needs_escape, unescape};
use super::varying::{covering_regex, covering_texts, without_volatile_parts};
use crate::json;

/// What takes the place of a part of a pattern that does not match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Correction {
    /// The value that came, as it is. This is for a diff.
    Verbatim,
    /// The value that came, with wildcards for what is known to vary.
    Recorded,
    /// A pattern that matches both what the old part did and the value that came.
    Widened,
}

pub struct PatternWriter<'a> {
    pub correction: Correction,
    pub folder: &'a Folder,
    /// A copy of the player's captures, to which the pattern's own are added on the way.
    pub captures: Captures,
}

/// Where a value stands in a message.
#[derive(Clone, Copy, Default)]
struct MessagePlace<'a> {
    key: &'a str,
    parent_key: &'a str,
    /// Whether its object also has a `file`, as a place in source code does.
    is_beside_file: bool,
}

impl<'a> MessagePlace<'a> {
    fn member(self, key: &'a str, object: &Map<String, Value>) -> Self {
        Self { key, parent_key: self.key, is_beside_file: object.contains_key("file") }
    }
}

impl PatternWriter<'_> {
    /// The expectation to write down for a message that no step was about.
    pub fn expectation(&self, message: &Value) -> Value {
        if let Value::Array(batch) = message {
            return batch.iter().map(|one| self.expectation(one)).collect();
        }
        let mut pattern = self.pattern_for(MessagePlace::default(), message);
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

    /// A pattern for `value`, with wildcards and captured names for the parts that vary.
    fn pattern_for(&self, place: MessagePlace, value: &Value) -> Value {
        let escape =
            |text: &str| if needs_escape(text) { format!("${text}") } else { text.to_owned() };
        if let Some(wildcard) = self.wildcard(place, value) {
            // Equal numbers are too common to be taken for the same thing.
            let captured = self.captures.iter().find(|(_, it)| value.is_string() && *it == value);
            return captured.map_or(wildcard, |(name, _)| format!("${name}").into());
        }
        match value {
            Value::String(text) => escape(text).into(),
            Value::Array(items) => items.iter().map(|item| self.pattern_for(place, item)).collect(),
            Value::Object(members) => {
                let member = |(key, member): (&String, &Value)| {
                    let name = if key.starts_with("$$") { escape(key) } else { key.clone() };
                    (name, self.pattern_for(place.member(key, members), member))
                };
                plain_object(members.iter().map(member).collect())
            }
            _ => value.clone(),
        }
    }

    /// The pattern for a value that varies between runs or machines: ids, times, the server's
    /// version, source lines and absolute paths. `None` for any other value.
    fn wildcard(&self, place: MessagePlace, value: &Value) -> Option<Value> {
        if self.correction == Correction::Verbatim {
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
            return Some(wildcard_of_type(value));
        }
        let text = value.as_str()?;
        let Some(inner) = json_inside(text) else { return without_volatile_parts(text) };
        let pattern = self.pattern_for(MessagePlace::default(), &inner);
        (pattern != inner).then(|| json!({ "$json": pattern }))
    }

    /// The least change to `pattern` that makes it match. What it leaves out stays out. Where a
    /// change would hide a fault, none is made, and the result does not match.
    pub fn corrected(&mut self, pattern: &Value, message: &Value) -> Value {
        if let (Value::Array(wanted), Value::Array(batch)) = (pattern, message) {
            let mut corrected = Vec::new();
            for one in batch {
                corrected.push(match wanted.iter().find(|it| is_about(it, one, &self.captures)) {
                    Some(pattern) => self.corrected(pattern, one),
                    None => self.expectation(one),
                });
            }
            return corrected.into();
        }
        if self.correction == Correction::Widened {
            if has_other_outcome(pattern, message) {
                return pattern.clone();
            }
            return self.correct(MessagePlace::default(), pattern, message);
        }
        let mut pattern = self.correct(MessagePlace::default(), pattern, message);
        // These members are added even if the pattern left them out, because an error in place of a
        // result, or the reverse, is the very thing to show. The id of the server's request varies.
        for key in ["id", "method", "result", "error"] {
            let is_stable = key != "id" || message.get("method").is_none();
            if let (Value::Object(members), Some(member)) = (&mut pattern, message.get(key))
                && is_stable
                && !members.contains_key(key)
            {
                members.insert(key.to_owned(), self.pattern_for(MessagePlace::default(), member));
            }
        }
        pattern
    }

    fn correct(&mut self, place: MessagePlace, pattern: &Value, actual: &Value) -> Value {
        if matches(pattern, actual, &mut self.captures) {
            return pattern.clone();
        }
        let widens = self.correction == Correction::Widened;
        match (JsonPattern::of(pattern), actual) {
            (JsonPattern::Object(wanted), Value::Object(members)) => {
                let kept = self.correct_members(place, wanted, members);
                // An empty pattern would match any object.
                if kept.is_empty() && !widens {
                    self.pattern_for(place, actual)
                } else {
                    plain_object(kept)
                }
            }
            (JsonPattern::Array(wanted), Value::Array(items)) => {
                self.correct_array(place, wanted, items)
            }
            (JsonPattern::Json(wanted), Value::String(text)) => match json::parse(text) {
                Ok(inner) => {
                    json!({ "$json": self.correct(MessagePlace::default(), wanted, &inner) })
                }
                Err(_) => self.replace(place, pattern, actual),
            },
            // A wildcard here would hide that the captured value is not the one that came.
            (JsonPattern::Name(name), _)
                if !is_wildcard(name) && (widens || self.wildcard(place, actual).is_some()) =>
            {
                pattern.clone()
            }
            _ => self.replace(place, pattern, actual),
        }
    }

    /// Corrects the members that a pattern names, and drops those that no longer apply.
    fn correct_members(
        &mut self,
        place: MessagePlace,
        wanted: &Map<String, Value>,
        members: &Map<String, Value>,
    ) -> Map<String, Value> {
        let mut kept = Map::new();
        for (key, pattern) in wanted {
            let corrected = match members.get(unescape(key)) {
                Some(_) if pattern == "$absent" && self.correction == Correction::Widened => {
                    continue;
                }
                Some(member) => self.correct(place.member(key, members), pattern, member),
                None if pattern == "$absent" => pattern.clone(),
                None => continue,
            };
            kept.insert(key.clone(), corrected);
        }
        kept
    }

    fn correct_array(&mut self, place: MessagePlace, wanted: &[Value], items: &[Value]) -> Value {
        if self.correction == Correction::Widened {
            let unordered = json!({ "$unordered": wanted });
            if matches(&unordered, &items.into(), &mut self.captures) {
                return unordered;
            }
            if wanted.len() != items.len() {
                return "$any".into();
            }
        }
        let mut corrected = Vec::new();
        for (index, item) in items.iter().enumerate() {
            corrected.push(match wanted.get(index) {
                Some(pattern) => self.correct(place, pattern, item),
                None => self.pattern_for(place, item),
            });
        }
        corrected.into()
    }

    /// What takes the place of a pattern that cannot be corrected part by part.
    fn replace(&mut self, place: MessagePlace, pattern: &Value, actual: &Value) -> Value {
        if self.correction != Correction::Widened {
            return self.pattern_for(place, actual);
        }
        match (JsonPattern::of(pattern), actual) {
            (JsonPattern::Scalar(Value::Number(_)), Value::Number(_)) => wildcard_of_type(actual),
            (JsonPattern::Text(earlier), Value::String(later)) => match json_inside(earlier) {
                Some(inner) if json_inside(later).is_some() => {
                    let as_json =
                        json!({ "$json": self.pattern_for(MessagePlace::default(), &inner) });
                    self.correct(place, &as_json, actual)
                }
                _ => covering_texts(earlier, later),
            },
            (JsonPattern::Regex(regex), Value::String(text)) => covering_regex(regex, text),
            (JsonPattern::Json(_) | JsonPattern::Contains(_), Value::String(_)) => {
                wildcard_of_type(actual)
            }
            (JsonPattern::Exact(whole), _) => self.correct(place, whole, actual),
            _ => "$any".into(),
        }
    }
}

/// The pattern for an object with these members. If its only key is spelt as an operator, that
/// key is escaped.
fn plain_object(members: Map<String, Value>) -> Value {
    let object = Value::from(members);
    if matches!(JsonPattern::of(&object), JsonPattern::Object(_)) {
        return object;
    }
    let members = object.as_object().into_iter().flatten();
    members.map(|(key, member)| (format!("${key}"), member.clone())).collect()
}

fn wildcard_of_type(value: &Value) -> Value {
    if value.is_number() { "$number" } else { "$string" }.into()
}

/// The object or array that a text spells.
fn json_inside(text: &str) -> Option<Value> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    json::parse(text).ok()
}

/// Whether a request has succeeded in one run and failed in the next, or failed with another code.
/// That is a fault to report, and not a value that varies.
fn has_other_outcome(pattern: &Value, message: &Value) -> bool {
    let is_missing = |key| pattern.get(key).is_some() && message.get(key).is_none();
    let code = &pattern["error"]["code"];
    is_missing("result")
        || is_missing("error")
        || (code.is_number() && *code != message["error"]["code"])
}

/// Whether `pattern` is meant for `message`, though it may be wrong about the content.
pub fn is_about(pattern: &Value, message: &Value, captures: &Captures) -> bool {
    if pattern.is_array() || message.is_array() {
        return pattern.is_array() && message.is_array();
    }
    let has_method = message.get("method").is_some();
    if pattern.get("method").is_some() != has_method {
        return false;
    }
    let key = if has_method { "method" } else { "id" };
    pattern.get(key).is_none_or(|wanted| matches(wanted, &message[key], &mut captures.clone()))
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
            let writer =
                |correction| PatternWriter { correction, folder, captures: Captures::new() };
            let top = MessagePlace::default();
            let mut pattern = writer(Correction::Recorded).pattern_for(top, &runs[0]);
            for later in &runs[1..] {
                pattern = writer(Correction::Widened).correct(top, &pattern, later);
            }
            for value in &runs {
                prop_assert!(matches(&pattern, value, &mut Captures::new()), "{pattern} {value}");
            }
        }
    }
}
