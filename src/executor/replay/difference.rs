//! Finding where a call's arguments differ from a record's. A mask in the record matches anything.

use std::fmt::Write;

use crate::json::{Digits, Kind, Node};
use crate::protocol::Json;
use crate::store::cut;
use crate::tools::{MASK, Secrets};
use crate::visible::clipped;

/// The most differences that are looked for.
pub const MOST_FOUND: usize = 1000;
const MOST_LISTED: usize = 8;
const VALUE_COLUMNS: usize = 100;
/// How much of two long values is shown before their first difference.
const LEAD_BYTES: usize = 30;

pub struct Difference<'a> {
    /// The place, as a rule would write it, such as `args.items[0].price`.
    pub path: String,
    pub recorded: Option<Node<'a>>,
    pub called: Option<Node<'a>>,
}

/// The first `most` differences. Spacing, escapes, the order of keys and the spelling of numbers do
/// not count.
pub fn between<'a>(recorded: Node<'a>, called: Node<'a>, most: usize) -> Vec<Difference<'a>> {
    let mut search = DifferenceFinder { path: "args".to_owned(), found: Vec::new(), most };
    search.compare(Some(recorded), Some(called));
    search.found
}

struct DifferenceFinder<'a> {
    path: String,
    found: Vec<Difference<'a>>,
    most: usize,
}

impl<'a> DifferenceFinder<'a> {
    fn compare(&mut self, recorded: Option<Node<'a>>, called: Option<Node<'a>>) {
        if let (Some(recorded), Some(called)) = (recorded, called)
            && !cut::is_mark(recorded)
        {
            match (recorded.kind(), called.kind()) {
                (Kind::Object, Kind::Object) => return self.compare_members(recorded, called),
                (Kind::Array, Kind::Array) => return self.compare_items(recorded, called),
                _ if is_same_scalar(recorded, called) => return,
                _ => {}
            }
        }
        self.found.push(Difference { path: self.path.clone(), recorded, called });
    }

    fn compare_part(
        &mut self,
        step: std::fmt::Arguments,
        recorded: Option<Node<'a>>,
        called: Option<Node<'a>>,
    ) {
        if self.found.len() < self.most {
            let length = self.path.len();
            _ = self.path.write_fmt(step);
            self.compare(recorded, called);
            self.path.truncate(length);
        }
    }

    fn compare_items(&mut self, recorded: Node<'a>, called: Node<'a>) {
        let count = recorded.len().max(called.len());
        let (mut recorded, mut called) = (recorded.items(), called.items());
        for index in 0..count {
            self.compare_part(format_args!("[{index}]"), recorded.next(), called.next());
        }
    }

    fn compare_members(&mut self, recorded: Node<'a>, called: Node<'a>) {
        let (mut in_recorded, mut in_called) = (recorded.lookup(), called.lookup());
        let mut new: Vec<_> =
            called.members().filter(|(name, _)| in_recorded.get(name).is_none()).collect();
        for (name, value) in recorded.members() {
            let mut called = in_called.get(&name);
            if called.is_none() && name.contains(MASK) {
                let under_mask = new.iter().position(|(key, _)| fits(&name, key));
                called = under_mask.map(|at| new.remove(at).1);
            }
            self.compare_part(format_args!(".{name}"), Some(value), called);
        }
        for (name, value) in new {
            self.compare_part(format_args!(".{name}"), None, Some(value));
        }
    }
}

fn is_same_scalar(recorded: Node, called: Node) -> bool {
    if recorded.text() == called.text() || recorded.as_str().is_some_and(|text| text == MASK) {
        return true;
    }
    match (recorded.kind(), called.kind()) {
        (Kind::Number, Kind::Number) => Digits::of(recorded.text()) == Digits::of(called.text()),
        _ => recorded
            .as_str()
            .zip(called.as_str())
            .is_some_and(|(masked, text)| fits(&masked, &text)),
    }
}

/// Whether `text` is `masked` with some text in the place of each mask.
fn fits(masked: &str, text: &str) -> bool {
    let Some((first, masked)) = masked.split_once(MASK) else { return masked == text };
    let (between, last) = masked.rsplit_once(MASK).unwrap_or(("", masked));
    let rest = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let Some(rest) = rest else { return false };
    between.split(MASK).try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

/// A line for each of the first few differences, with the call's `secrets` masked.
pub fn listed(differences: &[Difference], secrets: &Secrets) -> String {
    let mut lines = String::new();
    for difference in differences.iter().take(MOST_LISTED) {
        _ = write!(lines, "\n- {}", difference.line(secrets));
    }
    if differences.len() > MOST_LISTED {
        lines.push_str("\n- and more");
    }
    lines
}

impl Difference<'_> {
    fn line(&self, secrets: &Secrets) -> String {
        let mut path = self.path.clone();
        secrets.mask(&mut path);
        let path = clipped(&path, VALUE_COLUMNS);
        if self.recorded.is_some_and(cut::is_mark) {
            return format!(
                "{path} cannot be compared, because the ledger has cut it. Raise \
                 limits.stored_value_bytes, and record again"
            );
        }
        // Values are masked before they are clipped, so that no cut splits a secret.
        let masked = |node: Node| secrets.mask_json(&Json::from_text(node.text().to_owned()));
        let [recorded, called] = [self.recorded, self.called].map(|node| node.map(masked));
        let [recorded, called] =
            [&recorded, &called].map(|json| json.as_ref().map_or("absent", Json::text));
        let [recorded, called] = clipped_at_difference(recorded, called);
        format!("{path} is {called}, and was {recorded}")
    }

    /// How different the two values are, from 0 for almost the same spelling to 100.
    pub fn unlikeness(&self) -> usize {
        let [recorded, called] = [self.recorded, self.called].map(|node| {
            let text = node.map_or("", Node::text);
            &text[..text.floor_char_boundary(VALUE_COLUMNS)]
        });
        ((1.0 - strsim::sorensen_dice(recorded, called)) * 100.0) as usize
    }
}

/// Clips two values. Long ones are shown from shortly before their first difference.
fn clipped_at_difference(a: &str, b: &str) -> [String; 2] {
    let shared = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let is_long = a.len().max(b.len()) > VALUE_COLUMNS && shared > LEAD_BYTES;
    [a, b].map(|text| {
        if !is_long {
            return clipped(text, VALUE_COLUMNS);
        }
        let start = text.floor_char_boundary(shared - LEAD_BYTES);
        format!("…{}", clipped(&text[start..], VALUE_COLUMNS))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    fn lines(recorded: &str, called: &str) -> String {
        let (recorded, called) = (Document::parse(recorded), Document::parse(called));
        listed(&between(recorded.root(), called.root(), MOST_FOUND), &Secrets::default())
    }

    #[test]
    fn spellings_and_what_is_masked_make_no_difference() {
        for (recorded, called) in [
            (r#"{"a":5,"b":"é"}"#, r#"{ "b": "\u00e9", "a": 0.50e1 }"#),
            (r#"{"a":"[secret]"}"#, r#"{"a":{"deep":[1]}}"#),
            (r#"{"a":"x [secret] y [secret]"}"#, r#"{"a":"x 1 y y 2"}"#),
            (r#"{"a":{"[secret]":1,"b":2}}"#, r#"{"a":{"b":2,"key":1}}"#),
        ] {
            assert_eq!(lines(recorded, called), "", "{recorded}");
        }
    }

    #[test]
    fn each_difference_is_named_by_its_place() {
        for (recorded, called, expected) in [
            (r#"{"a":[{"n":1}]}"#, r#"{"a":[{"n":"1"}]}"#, r#"args.a[0].n is "1", and was 1"#),
            (r#"{"a":[1]}"#, r#"{"a":[1,2]}"#, "args.a[1] is 2, and was absent"),
            (r#"{"a":"[secret]"}"#, "{}", r#"args.a is absent, and was "[secret]""#),
            (
                r#"{"a":"ab[secret]ba"}"#,
                r#"{"a":"aba"}"#,
                r#"args.a is "aba", and was "ab[secret]ba""#,
            ),
            (r#"{"a":"x"}"#, r#"{"a":"[secret]"}"#, r#"args.a is "[secret]", and was "x""#),
        ] {
            assert_eq!(lines(recorded, called), format!("\n- {expected}"));
        }
    }

    #[test]
    fn long_texts_are_shown_where_they_part() {
        let text = |end| format!(r#"{{"a":"{}{end}"}}"#, "é".repeat(500));
        let lead = "é".repeat(15);
        let expected = format!("\n- args.a is …{lead}new\", and was …{lead}old\"");
        assert_eq!(lines(&text("old"), &text("new")), expected);
    }
}
