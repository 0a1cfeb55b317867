//! Reading a JSON text in place, through an index. A `serde_json::Value` of `[1,1,…]` takes fifty
//! times the memory of its text, and the index at most six times.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use super::scan::{end_of_scalar, end_of_string, nests_deeper_than};
use super::tree;

/// The deepest nesting that is read. It is serde_json's own bound, and bounds every recursion over
/// a [`Node`].
pub const DEEPEST: usize = 127;

/// A JSON text, and where each of its strings, arrays and objects ends.
pub struct Document<'a> {
    text: &'a str,
    /// One for each string, array and object, in the order in which they begin.
    spans: Vec<NodeSpan>,
}

/// The size of one string, array or object.
#[derive(Debug, Clone, Copy, Default)]
struct NodeSpan {
    bytes: u32,
    /// How many of the spans that follow lie inside this one.
    inner_spans: u32,
    /// The number of an array's items, or of an object's members.
    parts: u32,
}

/// One value in a [`Document`].
#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    text: &'a str,
    /// The value's own span, followed by those inside it. A number or a literal has none.
    spans: &'a [NodeSpan],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl<'a> Document<'a> {
    /// Indexes a text that is known to be JSON, as that of a `protocol::Json` is.
    pub fn parse(text: &'a str) -> Self {
        let text = text.trim_ascii();
        let (bytes, mut at) = (text.as_bytes(), 0);
        let mut spans: Vec<NodeSpan> = Vec::new();
        // For each array or object that has not ended yet: the index of its span, and its offset.
        let mut open: Vec<(usize, usize)> = Vec::new();
        while let Some(&byte) = bytes.get(at) {
            let mut next = at + 1;
            match byte {
                b'"' => {
                    next = end_of_string(bytes, next);
                    spans.push(NodeSpan { bytes: (next - at) as u32, ..NodeSpan::default() });
                }
                b'[' | b'{' => {
                    open.push((spans.len(), at));
                    let is_empty = matches!(bytes[next..].trim_ascii_start(), [b']' | b'}', ..]);
                    spans.push(NodeSpan { parts: u32::from(!is_empty), ..NodeSpan::default() });
                }
                b',' => {
                    if let Some(&(span, _)) = open.last() {
                        spans[span].parts += 1;
                    }
                }
                b']' | b'}' => {
                    if let Some((span, start)) = open.pop() {
                        spans[span].bytes = (next - start) as u32;
                        spans[span].inner_spans = (spans.len() - span - 1) as u32;
                    }
                }
                _ => {}
            }
            at = next;
        }
        Self { text, spans }
    }

    /// Like [`Self::parse`], but refuses what [`tree::parse`] would, such as a repeated key.
    pub fn parse_strictly(text: &'a str) -> Result<Self, String> {
        if u32::try_from(text.len()).is_err() {
            return Err("they are larger than 4 GiB".to_owned());
        }
        if nests_deeper_than(DEEPEST, text) {
            return Err(format!("they nest more than {DEEPEST} levels deep"));
        }
        let document = Self::parse(text);
        document.root().check_unambiguous()?;
        Ok(document)
    }

    pub fn root(&self) -> Node<'_> {
        Node { text: self.text, spans: &self.spans }
    }
}

impl<'a> Node<'a> {
    /// The node of a text that is one string, number or literal.
    pub fn scalar(text: &'a str) -> Self {
        Self { text, spans: &[] }
    }

    /// The value as it was written. For a number, these are its digits.
    pub fn text(self) -> &'a str {
        self.text
    }

    pub fn kind(self) -> Kind {
        match self.text.as_bytes().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') | None => Kind::Null,
            Some(_) => Kind::Number,
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.text == "true")
    }

    /// The contents of a string. They are borrowed unless they hold an escape.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let contents = self.text.strip_prefix('"')?.strip_suffix('"')?;
        if memchr::memchr(b'\\', contents.as_bytes()).is_none() {
            return Some(Cow::Borrowed(contents));
        }
        serde_json::from_str(self.text).ok().map(Cow::Owned)
    }

    /// The number of an array's items or an object's members; 0 for any other value.
    pub fn len(self) -> usize {
        self.spans.first().map_or(0, |span| span.parts as usize)
    }

    /// Whether the value is an array or an object.
    pub fn has_parts(self) -> bool {
        matches!(self.kind(), Kind::Array | Kind::Object)
    }

    /// Whether `test` holds for the value, or for one inside it at any depth.
    pub fn any(self, test: &mut impl FnMut(Self) -> bool) -> bool {
        test(self)
            || (self.has_parts()
                && (self.items().any(|item| item.any(test))
                    || self.pairs().any(|(_, value)| value.any(test))))
    }

    /// The items of an array; none for any other value.
    pub fn items(self) -> Parts<'a> {
        self.parts_if(Kind::Array)
    }

    /// The members of an object; none for any other value.
    pub fn members(self) -> Members<'a> {
        Members(self.parts_if(Kind::Object))
    }

    /// Like [`Self::members`], with each key as it was written.
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut parts = self.parts_if(Kind::Object);
        std::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
    }

    /// The member under `key`. This is a linear search: for many keys, use [`Self::lookup`].
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The value as a tree. Use this only for values that are known to be small.
    pub fn to_value(self) -> Value {
        tree::parse(self.text).unwrap_or_default()
    }

    /// Whether the two values differ at most in spacing, escapes and the order of keys.
    pub fn is_same_as(self, other: Node) -> bool {
        if self.text == other.text {
            return true;
        }
        if self.kind() != other.kind() || self.len() != other.len() {
            return false;
        }
        match self.kind() {
            Kind::String => self.as_str() == other.as_str(),
            Kind::Array => self.items().zip(other.items()).all(|(a, b)| a.is_same_as(b)),
            Kind::Object => {
                let mut others = other.lookup();
                self.members().all(|(name, a)| others.get(&name).is_some_and(|b| a.is_same_as(b)))
            }
            _ => false,
        }
    }

    /// Prepares an object for looking up many of its members.
    pub fn lookup(self) -> Lookup<'a> {
        Lookup { object: self, ahead: self.members(), sorted: None }
    }

    fn parts_if(self, kind: Kind) -> Parts<'a> {
        if self.kind() != kind {
            return Parts { rest: "", spans: &[] };
        }
        Parts { rest: &self.text[1..], spans: self.spans.get(1..).unwrap_or_default() }
    }

    /// Refuses what JSON parsers read in different ways: lone surrogates and repeated keys.
    fn check_unambiguous(self) -> Result<(), String> {
        match self.kind() {
            Kind::String if self.as_str().is_none() => {
                Err("a string holds half of a surrogate pair".to_owned())
            }
            Kind::Array => self.items().try_for_each(Self::check_unambiguous),
            Kind::Object => {
                let mut names = HashSet::new();
                for (key, value) in self.pairs() {
                    key.check_unambiguous()?;
                    if let Some(name) = names.replace(key.as_str().unwrap_or_default()) {
                        return Err(format!("the key '{name}' is given twice"));
                    }
                    value.check_unambiguous()?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// The values in an array, or the keys and values in an object, in turn.
#[derive(Clone)]
pub struct Parts<'a> {
    rest: &'a str,
    spans: &'a [NodeSpan],
}

impl<'a> Iterator for Parts<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        let bytes = self.rest.as_bytes();
        let mut start = 0;
        while matches!(bytes.get(start)?, b',' | b':' | b' ' | b'\n' | b'\r' | b'\t') {
            start += 1;
        }
        let (end, span_count) = match bytes[start] {
            b']' | b'}' => return None,
            b'"' | b'[' | b'{' => {
                let span = self.spans.first()?;
                (start + span.bytes as usize, span.inner_spans as usize + 1)
            }
            _ => (end_of_scalar(bytes, start), 0),
        };
        let (spans, later_spans) = self.spans.split_at_checked(span_count)?;
        let node = Node { text: self.rest.get(start..end)?, spans };
        self.rest = &self.rest[end..];
        self.spans = later_spans;
        Some(node)
    }
}

/// The names and values of an object's members.
#[derive(Clone)]
pub struct Members<'a>(Parts<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Node<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.as_str().unwrap_or_default(), self.0.next()?))
    }
}

/// Finds an object's members by name. It allocates nothing while they are asked for in the order of
/// the text, and sorts them at the first one that is not.
pub struct Lookup<'a> {
    object: Node<'a>,
    ahead: Members<'a>,
    sorted: Option<Vec<(Cow<'a, str>, Node<'a>)>>,
}

impl<'a> Lookup<'a> {
    pub fn get(&mut self, key: &str) -> Option<Node<'a>> {
        if self.sorted.is_none()
            && let Some((name, value)) = self.ahead.next()
            && name == key
        {
            return Some(value);
        }
        let sorted = self.sorted.get_or_insert_with(|| {
            let mut members: Vec<_> = self.object.members().collect();
            members.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
            members
        });
        let found = sorted.binary_search_by(|(name, _)| name.as_ref().cmp(key));
        found.ok().map(|at| sorted[at].1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::json;

    fn any_value() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(|n| Value::from(f64::from(n) / 8.0)),
            r#"[\[\]{}",:\\ä\n]{0,4}"#.prop_map(Value::from),
        ];
        scalar.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(r#"[a"\\]{0,2}"#, inner, 0..4)
                    .prop_map(|fields| fields.into_iter().collect()),
            ]
        })
    }

    fn rebuilt(node: Node) -> Value {
        let value: Value = match node.kind() {
            Kind::Array => node.items().map(rebuilt).collect(),
            Kind::Object => node.members().map(|(key, value)| (key, rebuilt(value))).collect(),
            Kind::String => node.as_str().unwrap().into(),
            _ => node.to_value(),
        };
        let parts = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len()));
        assert_eq!(node.len(), parts.unwrap_or(0));
        value
    }

    fn values_in(value: &Value) -> usize {
        let items = value.as_array().into_iter().flatten();
        let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
        1 + items.chain(fields).map(values_in).sum::<usize>()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn nodes_read_what_a_tree_holds(value in any_value(), other in any_value()) {
            let (spaced, compact) = (format!(" {value:#}\n"), other.to_string());
            let document = Document::parse_strictly(&spaced).unwrap();
            prop_assert_eq!(&rebuilt(document.root()), &value);
            prop_assert_eq!(json::count_values(&spaced), values_in(&value));
            prop_assert!(document.root().is_same_as(Document::parse(&value.to_string()).root()));
            prop_assert_eq!(document.root().is_same_as(Document::parse(&compact).root()), value == other);
        }
    }

    #[test]
    fn the_order_of_keys_and_escapes_make_no_difference() {
        let (a, b) = (r#"{"a":1,"b":"c","d":[]}"#, r#"{"\u0062":"\u0063","a":1,"d":[ ]}"#);
        assert!(Document::parse(a).root().is_same_as(Document::parse(b).root()));
    }

    #[test]
    fn what_a_tool_could_read_in_two_ways_is_refused() {
        let refusal = |text| Document::parse_strictly(text).err().unwrap();
        assert_eq!(refusal(r#"[{"a":1,"\u0061":2}]"#), "the key 'a' is given twice");
        assert_eq!(refusal(r#"{"\ud800":1}"#), "a string holds half of a surrogate pair");
    }
}
