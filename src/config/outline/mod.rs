//! The keys and values of a TOML file that may be half typed, and which of them a cursor is at.

mod reader;

use std::ops::Range;

use indexmap::IndexMap;
use serde_json::Value;

/// Stands for a list's item in a path of keys.
pub const ITEM: &str = "[]";

pub struct Outline {
    nodes: Vec<NodeData>,
    statements: Vec<StatementData>,
    cursor: Option<(usize, Position)>,
}

#[derive(Default)]
struct NodeData {
    parent: Option<usize>,
    depth: usize,
    key: Option<Word>,
    scalar: Option<Word>,
    members: IndexMap<String, usize>,
    items: Vec<usize>,
}

struct StatementData {
    node: usize,
    form: KeyForm,
    key: Range<usize>,
    span: Range<usize>,
}

/// A key or a scalar value.
#[derive(Debug, Clone)]
pub struct Word {
    /// What it means, with escapes decoded.
    pub text: String,
    /// Without its quotes.
    pub span: Range<usize>,
    /// Empty if it has none.
    pub quote: &'static str,
    pub lacks_closing_quote: bool,
}

/// A table, a list or a scalar.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    outline: &'a Outline,
    index: usize,
}

/// A header, or a `key = value` that starts a line.
pub struct Statement<'a> {
    pub node: Node<'a>,
    pub form: KeyForm,
    /// The whole of a dotted key.
    pub key: Range<usize>,
    pub span: Range<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyForm {
    /// `key = value`
    Pair,
    /// `[key]`
    Table,
    /// `[[key]]`
    ListItem,
}

/// The word at the cursor, which is empty where nothing is typed yet.
#[derive(Debug, Clone)]
pub enum Position {
    /// A key of the cursor's node.
    Key(Word, KeyForm),
    /// The value of the cursor's node.
    Value(Word),
}

impl Outline {
    pub fn read(text: &str, cursor: Option<usize>) -> Self {
        reader::read(text, cursor)
    }

    pub fn root(&self) -> Node<'_> {
        Node { outline: self, index: 0 }
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        (0..self.nodes.len()).map(|index| Node { outline: self, index })
    }

    pub fn statements(&self) -> impl Iterator<Item = Statement<'_>> {
        self.statements.iter().map(|StatementData { node, form, key, span }| Statement {
            node: Node { outline: self, index: *node },
            form: *form,
            key: key.clone(),
            span: span.clone(),
        })
    }

    pub fn cursor(&self) -> Option<(Node<'_>, &Position)> {
        self.cursor
            .as_ref()
            .map(|(index, position)| (Node { outline: self, index: *index }, position))
    }
}

impl<'a> Node<'a> {
    fn data(self) -> &'a NodeData {
        &self.outline.nodes[self.index]
    }

    fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    /// The key as it is first written. The root and a list's items have none.
    pub fn key(self) -> Option<&'a Word> {
        self.data().key.as_ref()
    }

    pub fn scalar(self) -> Option<&'a Word> {
        self.data().scalar.as_ref()
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.data().members.get(key).map(|&index| self.at(index))
    }

    pub fn text_of(self, key: &str) -> Option<&'a str> {
        Some(&self.get(key)?.scalar()?.text)
    }

    pub fn members(self) -> impl Iterator<Item = Self> {
        self.data().members.values().map(move |&index| self.at(index))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.data().items.iter().map(move |&index| self.at(index))
    }

    pub fn items_of(self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(key).into_iter().flat_map(Self::items)
    }

    pub fn parent(self) -> Option<Self> {
        self.data().parent.map(|index| self.at(index))
    }

    pub fn is_first_item(self) -> bool {
        self.parent().is_some_and(|list| list.data().items.first() == Some(&self.index))
    }

    /// The nodes from below the root down to this one.
    pub fn lineage(self) -> Vec<Self> {
        let mut nodes: Vec<_> = std::iter::successors(Some(self), |node| node.parent()).collect();
        nodes.pop();
        nodes.reverse();
        nodes
    }

    pub fn path(self) -> Vec<&'a str> {
        self.lineage().into_iter().map(|node| node.key().map_or(ITEM, |key| &key.text)).collect()
    }

    pub fn to_value(self) -> Value {
        match self.scalar() {
            Some(word) if word.quote.is_empty() => word.text.parse().unwrap_or_default(),
            Some(word) => word.text.as_str().into(),
            None if self.data().items.is_empty() => {
                let members = self.data().members.iter();
                members.map(|(key, &index)| (key.clone(), self.at(index).to_value())).collect()
            }
            None => self.items().map(Self::to_value).collect(),
        }
    }
}

impl Word {
    fn bare(text: &str, span: Range<usize>) -> Self {
        Self { text: text.to_owned(), span, quote: "", lacks_closing_quote: false }
    }

    fn is_at(&self, offset: usize) -> bool {
        self.span.start <= offset && offset <= self.span.end
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::reader::DEEPEST;
    use super::*;
    use crate::testing::seeded;

    /// `^` marks the cursor.
    fn describe(marked: &str) -> String {
        let outline = Outline::read(&marked.replace('^', ""), marked.find('^'));
        let Some((node, position)) = outline.cursor() else { return "nothing".to_owned() };
        match position {
            Position::Key(word, form) => {
                format!("{form:?} <{}> in {}", word.text, node.path().join("."))
            }
            Position::Value(word) => format!("<{}> of {}", word.text, node.path().join(".")),
        }
    }

    #[test]
    fn finds_the_cursor_in_half_typed_files() {
        for (marked, expected) in [
            ("^", "Pair <> in "),
            ("[[rule]]\r\nto^\r\naction = 'ask'", "Pair <to> in rule.[]"),
            ("[[rule]]\n^ # note", "Pair <> in rule.[]"),
            ("[[rule]]\n# no^te", "nothing"),
            ("[[rule]] ^", "nothing"),
            ("[tool.^", "Table <> in tool"),
            ("[tool.\"a.^b\"]", "Table <a.b> in tool"),
            ("[[rule]]\n[[rule.ex^]]", "ListItem <ex> in rule.[]"),
            ("[]\n^", "Pair <> in []"),
            ("a.b.^ = 1", "Pair <> in a.b"),
            ("a = ^\nb = 1", "<> of a"),
            ("a = 1.^5", "<1.5> of a"),
            ("a = \"x\\\"^\r\nb = 1", "<x\\\"> of a"),
            ("a = \"\\u00e9^\"", "<é> of a"),
            ("a = 'x'^", "nothing"),
            ("a = '''\nx^\n'''", "<x\n> of a"),
            ("a = [^]", "<> of a.[]"),
            ("a = ['x', ^]", "<> of a.[]"),
            ("a = ['x' ^]", "nothing"),
            ("a = [\n  [1],\n  # note\n  ^\n]", "<> of a.[]"),
            ("a = [\n  { b = { c^ } },\n]", "Pair <c> in a.[].b"),
            ("a = {\n  b = 1,\n  ^\n}", "Pair <> in a"),
            ("a = ['open\nb = ^", "<> of b"),
            ("a = [1,\n[[t]]\nb = ^", "<> of t.[].b"),
            ("a = { open = 1\nb = ^", "<> of b"),
            ("= ] }\nb = ^", "<> of b"),
        ] {
            assert_eq!(describe(marked), expected, "{marked}");
        }
    }

    #[test]
    fn nesting_is_bounded() {
        for part in ["[", "{a=", "a."] {
            let outline = Outline::read(&format!("a = {{a={}", part.repeat(100_000)), None);
            assert!(outline.nodes().all(|node| node.path().len() <= DEEPEST));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_word_is_around_the_cursor_in_any_text(
            text in "(\"\"\"|'''|\r\n|[-\n\r #=.,é\u{feff}'\"\\\\{}\\[\\]a]){0,24}",
        ) {
            for offset in (0..=text.len()).filter(|&at| text.is_char_boundary(at)) {
                let outline = Outline::read(&text, Some(offset));
                if let Some((_, Position::Key(word, _) | Position::Value(word))) = outline.cursor() {
                    prop_assert!(word.is_at(offset) && text.get(word.span.clone()).is_some());
                }
            }
        }
    }
}
