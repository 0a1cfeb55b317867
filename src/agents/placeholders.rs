//! Fills `{topic}` and `{{name}}` in one pass, so that what is filled in stays text.

use std::cell::Cell;
use std::ops::Range;

use indexmap::IndexMap;

use super::fields::{SectionFields, SpannedText, entries, wrong_kind};
use super::options::PlanOptions;
use super::problems::{Problems, quoted};
use super::yaml::{YamlNode, YamlValue};
use crate::diagnostic::Diagnostic;

pub const PREVIOUS_OUTPUT: &str = "{{previous_output}}";
pub const BUILT_IN: [&str; 3] = ["topic", "input", "previous_output"];

pub struct Placeholders {
    topic: Option<String>,
    variables: IndexMap<String, String>,
    /// The bytes that filled text may still take, over the whole file.
    bytes_left: Cell<usize>,
}

/// A name in single or double braces.
struct Placeholder<'a> {
    written: &'a str,
    name: &'a str,
    is_double: bool,
}

impl Placeholders {
    pub fn read(file: &SectionFields, options: &PlanOptions, problems: &mut Problems) -> Self {
        let in_file = file.text_or("input", "topic", problems).map(|text| text.value);
        let mut topic = options.topic.or(in_file).map(str::to_owned);
        let mut variables = IndexMap::new();
        if let Some(node) = file.get("variables") {
            if !matches!(node.value, YamlValue::Map(_)) {
                problems.add(wrong_kind(node, "'variables'", "a map"));
            }
            for (name, (key, value)) in entries(node, &|key| key, problems) {
                let value = match &value.value {
                    YamlValue::Null => String::new(),
                    YamlValue::Text(text) => text.clone(),
                    _ => to_json(value, problems).to_string(),
                };
                match name {
                    "topic" | "input" if in_file.is_none() => topic = topic.or(Some(value)),
                    _ if BUILT_IN.contains(&name) => {
                        let message = format!("the variable '{name}' is not used");
                        let help = format!("{{{{{name}}}}} has a meaning of its own");
                        problems.add(Diagnostic::warning(message).at(key.span).help(help));
                    }
                    _ => _ = variables.insert(name.to_owned(), value),
                }
            }
        }
        Self { topic, variables, bytes_left: Cell::new(options.max_bytes) }
    }

    pub fn into_topic(self) -> Option<String> {
        self.topic
    }

    /// Fills a text outside a task, where there is no previous output.
    pub fn fill(&self, text: &SpannedText, problems: &mut Problems) -> String {
        let parts = self.fill_parts(text, problems);
        if parts.len() > 1 {
            let span = text.find(PREVIOUS_OUTPUT, 0, problems.source).unwrap_or(text.span.clone());
            let message = format!("{PREVIOUS_OUTPUT} is filled only in a task, and stays text");
            problems.add(Diagnostic::warning(message).at(span));
        }
        parts.join(PREVIOUS_OUTPUT)
    }

    /// The filled text, cut at each `{{previous_output}}`.
    pub fn fill_parts(&self, text: &SpannedText, problems: &mut Problems) -> Vec<String> {
        let (mut parts, mut part) = (Vec::new(), String::new());
        let (mut rest, mut searched_to) = (text.value, 0);
        while !rest.is_empty() {
            // The next piece of the text as it is written, and what it becomes.
            let (written, filled) = match Placeholder::at_start_of(rest) {
                Some(found) if found.is_double && found.name == "previous_output" => {
                    parts.push(std::mem::take(&mut part));
                    (found.written, "")
                }
                Some(found) => {
                    let value = self.value_of(&found);
                    if value.is_none()
                        && problems.takes_warnings()
                        && let Some(warning) = self.unfilled_warning(&found, problems)
                    {
                        let span = text.find(found.written, searched_to, problems.source);
                        searched_to = span.as_ref().map_or(text.span.end, |span| span.end);
                        problems.add(text.place(warning, span));
                    }
                    (found.written, value.unwrap_or(found.written))
                }
                None => {
                    let brace = rest.bytes().skip(1).position(|byte| byte == b'{');
                    let plain = &rest[..brace.map_or(rest.len(), |brace| brace + 1)];
                    (plain, plain)
                }
            };
            if !self.spend(filled.len(), &text.span, problems) {
                break;
            }
            part.push_str(filled);
            rest = &rest[written.len()..];
        }
        parts.push(part);
        parts
    }

    /// Counts `bytes` towards the size limit. Past the limit, it reports an error and gives false.
    pub fn spend(&self, bytes: usize, span: &Range<usize>, problems: &mut Problems) -> bool {
        let Some(left) = self.bytes_left.get().checked_sub(bytes) else {
            problems.add_too_large("with its placeholders filled, the file", span.clone());
            return false;
        };
        self.bytes_left.set(left);
        true
    }

    fn value_of(&self, found: &Placeholder) -> Option<&str> {
        match (found.name, found.is_double) {
            ("topic", _) | ("input", true) => self.topic.as_deref(),
            (name, true) => self.variables.get(name).map(String::as_str),
            (_, false) => None,
        }
    }

    /// The warning for a placeholder that has no value. `None` if its braces seem meant as text.
    fn unfilled_warning(&self, found: &Placeholder, problems: &mut Problems) -> Option<Diagnostic> {
        let written = quoted(found.written);
        let stays = |cause: &str| Diagnostic::warning(format!("{written} stays text: {cause}"));
        let in_braces = |name: &str| format!("{{{{{name}}}}}");
        match (found.name, found.is_double) {
            ("topic", _) | ("input", true) => {
                Some(stays("there is no topic").help("set 'topic', or give one with --topic"))
            }
            (name, true) => {
                let known = BUILT_IN.into_iter().chain(self.variables.keys().map(String::as_str));
                let meant = problems.closest(name, known).map(in_braces);
                Some(stays("there is no such variable").suggest(meant.as_deref()))
            }
            (name, false) if BUILT_IN.contains(&name) || self.variables.contains_key(name) => {
                Some(stays("it has single braces").suggest(Some(&in_braces(name))))
            }
            (_, false) => None,
        }
    }
}

impl<'a> Placeholder<'a> {
    fn at_start_of(text: &'a str) -> Option<Self> {
        let inside = text.strip_prefix('{')?;
        let is_double = inside.starts_with('{');
        let (inside, close) = if is_double { (&inside[1..], "}}") } else { (inside, "}") };
        let is_part = |c: char| c.is_alphanumeric() || "_-.".contains(c) || (is_double && c == ' ');
        let after = inside.trim_start_matches(is_part);
        let name = inside[..inside.len() - after.len()].trim();
        let written = &text[..text.len() - after.strip_prefix(close)?.len()];
        (!name.is_empty()).then_some(Self { written, name, is_double })
    }
}

fn to_json(node: &YamlNode, problems: &mut Problems) -> serde_json::Value {
    match &node.value {
        YamlValue::Null => serde_json::Value::Null,
        YamlValue::Text(text) => text.as_str().into(),
        YamlValue::List(items) => items.iter().map(|item| to_json(item, problems)).collect(),
        YamlValue::Map(_) => {
            let entries = entries(node, &|key| key, problems).into_iter();
            entries.map(|(name, (_, value))| (name, to_json(value, problems))).collect()
        }
    }
}
