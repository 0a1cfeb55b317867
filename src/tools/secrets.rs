//! Keeping the values of `secret` arguments out of whatever is shown or stored.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use indexmap::IndexSet;
use serde_json::Value;

use super::spellings::spellings;
use crate::json::{self, Document, Kind, Node, Rewrite};
use crate::protocol::{Error, ErrorData, ErrorKind, Json};

pub const MASK: &str = "[secret]";
/// The mask as JSON.
pub const QUOTED_MASK: &str = r#""[secret]""#;

/// How many spellings are remembered from earlier calls. Past it, the oldest are forgotten.
const MOST_REMEMBERED: usize = 1024;

const ELLIPSIS: &str = "...";
/// The lengths of a secret's start or end that are masked beside an ellipsis.
const END_BYTES: RangeInclusive<usize> = 6..=25;
/// Only this many spellings, the latest, are also looked for in their shortened forms.
const MOST_SHORTENED: usize = 64;

/// Secret values, each in the spellings that messages tend to use.
#[derive(Debug, Clone, Default)]
pub struct Secrets {
    spellings: IndexSet<String>,
    /// Finds the spellings. It is built at the first search. If that fails it is `None`, and
    /// everything is masked.
    finder: OnceLock<Option<AhoCorasick>>,
    /// Like `finder`, for the texts of [`Self::ends`].
    finder_of_ends: OnceLock<Option<AhoCorasick>>,
}

impl Secrets {
    /// The most bytes of JSON in one secret argument.
    pub const LARGEST: usize = 64 * 1024;

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// Adds every string and number in `value`. If it is too large, this adds nothing and returns
    /// false.
    pub fn add(&mut self, value: &Value) -> bool {
        if Json::of(value).text().len() > Self::LARGEST {
            return false;
        }
        self.add_parts(value);
        self.spellings.retain(|text| !text.trim().is_empty() && text != MASK);
        self.forget_finders();
        true
    }

    fn add_parts(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.spellings.extend(spellings(text)),
            Value::Number(number) => self.spellings.extend([number.to_string()]),
            Value::Array(items) => items.iter().for_each(|item| self.add_parts(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_parts(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub fn extend(&mut self, more: &Self) {
        if !more.spellings.is_subset(&self.spellings) {
            self.spellings.extend(more.spellings.iter().cloned());
            self.forget_finders();
        }
    }

    /// Adds the secrets of a later call, and forgets the oldest spellings past [`MOST_REMEMBERED`].
    pub fn remember(&mut self, later: &Self) {
        if !later.spellings.is_subset(&self.spellings) {
            self.spellings.retain(|spelling| !later.spellings.contains(spelling));
            self.spellings.drain(..self.spellings.len().saturating_sub(MOST_REMEMBERED));
            self.spellings.extend(later.spellings.iter().cloned());
            self.forget_finders();
        }
    }

    fn forget_finders(&mut self) {
        self.finder.take();
        self.finder_of_ends.take();
    }

    /// An upper bound on the length in bytes of any text that is searched for.
    pub fn longest(&self) -> usize {
        self.spellings.iter().map(|text| text.len() + ELLIPSIS.len()).max().unwrap_or(0)
    }

    /// The ranges of `text` that hold secrets, in order. Ranges that overlap are joined.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        if self.is_empty() {
            return Vec::new();
        }
        let whole = self.finder.get_or_init(|| finder(&self.spellings));
        let mut found = places(whole.as_ref(), text);
        if memchr::memmem::find(text, ELLIPSIS.as_bytes()).is_some() {
            let ends = self.finder_of_ends.get_or_init(|| finder(self.ends()));
            found.extend(places(ends.as_ref(), text));
            found.sort_unstable_by_key(|place| place.end);
            found = joined(found.into_iter());
        }
        found
    }

    /// The starts and ends of the latest secrets, beside an ellipsis. They are what remains when a
    /// message cuts out a value's middle, as pydantic's do.
    fn ends(&self) -> impl Iterator<Item = String> {
        self.spellings.iter().rev().take(MOST_SHORTENED).flat_map(|text| {
            let lengths = END_BYTES.filter(|length| *length < text.len());
            lengths.flat_map(|length| {
                let head = text.get(..length).map(|head| format!("{head}{ELLIPSIS}"));
                let tail = text.get(text.len() - length..).map(|tail| format!("{ELLIPSIS}{tail}"));
                head.into_iter().chain(tail)
            })
        })
    }

    pub fn mask_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let (mut masked, mut copied) = (Vec::new(), 0);
        for secret in self.find(text) {
            masked.extend_from_slice(&text[copied..secret.start]);
            masked.extend_from_slice(MASK.as_bytes());
            copied = secret.end;
        }
        if copied == 0 { text.into() } else { [&masked, &text[copied..]].concat().into() }
    }

    /// Masks the secrets in `text`. Returns whether there were any.
    pub fn mask(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.mask_bytes(text.as_bytes()) else { return false };
        *text = String::from_utf8_lossy(&masked).into_owned();
        true
    }

    /// Masks the secrets in `value`, including in its keys. Returns whether there were any.
    pub fn mask_value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.mask(text),
            Value::Number(number) if self.spellings.contains(number.as_str()) => {
                *value = MASK.into();
                true
            }
            Value::Array(items) => {
                let mut any = false;
                for item in items {
                    any |= self.mask_value(item);
                }
                any
            }
            Value::Object(fields) => {
                let mut any = false;
                for (mut key, mut field) in std::mem::take(fields) {
                    any |= self.mask(&mut key);
                    any |= self.mask_value(&mut field);
                    fields.insert(key, field);
                }
                any
            }
            _ => false,
        }
    }

    /// Masks the secrets in the strings and numbers of `node`, and in its keys unless they are
    /// public.
    pub fn mask_node<'a>(
        &self,
        node: Node<'a>,
        is_public: &impl Fn(&str) -> bool,
        rewrite: &mut Rewrite<'a>,
    ) {
        match node.kind() {
            Kind::String => match node.as_str() {
                Some(text) if text == MASK => {}
                Some(text) => {
                    if let Cow::Owned(masked) = self.mask_bytes(text.as_bytes()) {
                        rewrite.replace(node, Json::of(&String::from_utf8_lossy(&masked)).text());
                    }
                }
                None => rewrite.replace(node, QUOTED_MASK),
            },
            Kind::Number if self.spellings.contains(node.text()) => {
                rewrite.replace(node, QUOTED_MASK)
            }
            Kind::Array => node.items().for_each(|item| self.mask_node(item, is_public, rewrite)),
            Kind::Object => {
                for (key, value) in node.pairs() {
                    if !key.as_str().is_some_and(|key| is_public(&key)) {
                        self.mask_node(key, is_public, rewrite);
                    }
                    self.mask_node(value, is_public, rewrite);
                }
            }
            _ => {}
        }
    }

    /// `json` with its secrets masked, or `None` if it holds none.
    pub fn masked(&self, json: &Json) -> Option<Json> {
        if self.is_empty() {
            return None;
        }
        if json::nests_deeper_than(json::DEEPEST, json.text()) {
            return Some(Json::of(&MASK));
        }
        let document = Document::parse(json.text());
        let mut rewrite = Rewrite::of(document.root());
        self.mask_node(document.root(), &|_| false, &mut rewrite);
        rewrite.finish()
    }

    pub fn mask_json(&self, json: &Json) -> Json {
        self.masked(json).unwrap_or_else(|| json.clone())
    }

    pub fn mask_error(&self, error: &mut Error) {
        let ErrorData { content, server_error, mcp_members, .. } = &mut *error.data;
        for part in [content, server_error, mcp_members].into_iter().flatten() {
            *part = self.mask_json(part);
        }
        let mut texts = vec![&mut error.message];
        match &mut error.data.kind {
            ErrorKind::InvalidArguments { issues } => {
                texts.extend(
                    issues.iter_mut().flat_map(|issue| [&mut issue.path, &mut issue.message]),
                );
            }
            ErrorKind::Denied { reason: text } | ErrorKind::Crashed { stderr: text, .. } => {
                texts.push(text)
            }
            ErrorKind::ToolFailed { traceback, .. } => texts.extend(traceback),
            _ => {}
        }
        for text in texts {
            self.mask(text);
        }
    }
}

fn finder(texts: impl IntoIterator<Item: AsRef<[u8]>>) -> Option<AhoCorasick> {
    // The other kinds of automaton take longer to build than a call takes.
    AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(texts).ok()
}

/// The ranges that `finder` finds. If it could not be built, the whole text counts as a secret.
fn places(finder: Option<&AhoCorasick>, text: &[u8]) -> Vec<Range<usize>> {
    match finder {
        Some(finder) => joined(finder.find_overlapping_iter(text).map(|found| found.range())),
        None => std::iter::once(0..text.len()).collect(),
    }
}

/// Joins the places that overlap or touch. They must come in the order of their ends.
fn joined(places: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut joined: Vec<Range<usize>> = Vec::new();
    for mut place in places {
        while let Some(earlier) = joined.pop_if(|earlier| earlier.end >= place.start) {
            place.start = place.start.min(earlier.start);
        }
        joined.push(place);
    }
    joined
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masked(secrets: Value, text: &str) -> String {
        let (mut set, mut text) = (Secrets::default(), text.to_owned());
        set.add(&secrets);
        set.mask(&mut text);
        text
    }

    #[test]
    fn escaped_spellings_are_masked() {
        let secret = json!("pä'ss \"w\\d");
        for text in [
            r#"pä'ss "w\d"#,
            r#"p\u00e4'ss \"w\\d"#,
            r#"pä\'ss "w\\d"#,
            "p%C3%A4%27ss+%22w%5Cd",
            "p%C3%A4%27ss%20%22w%5Cd",
        ] {
            assert_eq!(masked(secret.clone(), &format!("<{text}>")), "<[secret]>");
        }
    }

    #[test]
    fn the_spellings_of_python_and_javascript_are_masked() {
        for text in [
            "k%C3%A4%2A~%21+%2F%27", // urlencode
            "k%C3%A4%2A~%21%20/%27", // quote
            "k%C3%A4*~!%20%2F'",     // encodeURIComponent
            r"k\xc3\xa4*~! /'",      // repr of bytes
            r"k\xe4*~! /\'",         // ascii
        ] {
            assert_eq!(masked(json!("kä*~! /'"), &format!("<{text}>")), "<[secret]>");
        }
    }

    #[test]
    fn a_secret_that_is_cut_in_the_middle_is_masked() {
        let secret = json!(format!("sk-abcdef{}uvwxyz", "0".repeat(60)));
        assert_eq!(
            masked(secret, "value='sk-abcdef000...000uvwxyz', wait..."),
            "value='[secret]', wait..."
        );
    }

    #[test]
    fn overlapping_secrets_leave_no_part_behind() {
        assert_eq!(masked(json!(["abcd", "cdef", 1234]), "abcdef, 1234"), "[secret], [secret]");
    }
}
