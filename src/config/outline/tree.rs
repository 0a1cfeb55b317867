//! The tree of an outline, and the ways to walk it.

use std::ops::Range;

use indexmap::IndexMap;
use serde_json::Value;

/// Stands for a list's item in a path of keys.
pub const ITEM: &str = "[]";

/// Nodes are named by their index in `nodes`, and the root is the first.
pub struct TomlOutline {
    pub(super) nodes: Vec<NodeData>,
    pub(super) statements: Vec<StatementData>,
    pub(super) cursor: Option<(usize, TomlPosition)>,
}

pub(super) const ROOT: usize = 0;

#[derive(Default)]
pub(super) struct NodeData {
    pub parent: Option<usize>,
    pub depth: usize,
    pub key: Option<Word>,
    pub scalar: Option<Word>,
    pub members: IndexMap<String, usize>,
    pub items: Vec<usize>,
}

pub(super) struct StatementData {
    pub node: usize,
    pub form: KeyForm,
    pub key: Range<usize>,
    pub span: Range<usize>,
}

/// A key or a scalar value.
#[derive(Debug, Clone)]
pub struct Word {
    /// The word's value, with escapes decoded.
    pub text: String,
    /// The word's place in the file, without its quotes.
    pub span: Range<usize>,
    /// The quote that opens the word. Empty for a bare word.
    pub quote: &'static str,
    pub lacks_closing_quote: bool,
}

/// A table, a list or a scalar.
#[derive(Clone, Copy)]
pub struct TomlNode<'a> {
    outline: &'a TomlOutline,
    index: usize,
}

/// A header, or a `key = value` that starts a line.
pub struct Statement<'a> {
    pub node: TomlNode<'a>,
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
pub enum TomlPosition {
    /// A key of the cursor's node.
    Key(Word, KeyForm),
    /// The value of the cursor's node.
    Value(Word),
}

impl TomlOutline {
    pub fn root(&self) -> TomlNode<'_> {
        TomlNode { outline: self, index: ROOT }
    }

    pub fn nodes(&self) -> impl Iterator<Item = TomlNode<'_>> {
        (0..self.nodes.len()).map(|index| TomlNode { outline: self, index })
    }

    pub fn statements(&self) -> impl Iterator<Item = Statement<'_>> {
        self.statements.iter().map(|StatementData { node, form, key, span }| Statement {
            node: TomlNode { outline: self, index: *node },
            form: *form,
            key: key.clone(),
            span: span.clone(),
        })
    }

    pub fn cursor(&self) -> Option<(TomlNode<'_>, &TomlPosition)> {
        self.cursor
            .as_ref()
            .map(|(index, position)| (TomlNode { outline: self, index: *index }, position))
    }
}

impl<'a> TomlNode<'a> {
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
    pub fn path_nodes(self) -> Vec<Self> {
        let mut nodes: Vec<_> = std::iter::successors(Some(self), |node| node.parent()).collect();
        nodes.pop();
        nodes.reverse();
        nodes
    }

    pub fn path(self) -> Vec<&'a str> {
        self.path_nodes().into_iter().map(|node| node.key().map_or(ITEM, |key| &key.text)).collect()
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
    pub(super) fn bare(text: &str, span: Range<usize>) -> Self {
        Self { text: text.to_owned(), span, quote: "", lacks_closing_quote: false }
    }

    pub(super) fn is_at(&self, offset: usize) -> bool {
        self.span.start <= offset && offset <= self.span.end
    }
}
