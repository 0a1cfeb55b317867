//! The keys and values of a TOML file that may be half typed, and which of them a cursor is at.
//!
//! A parser skips what it cannot read, which is just what is being typed. So this reads the
//! lexer's tokens itself, and judges nothing.

use std::ops::Range;

use indexmap::IndexMap;
use serde_json::Value;
use toml_parser::Source;
use toml_parser::lexer::{Token, TokenKind};

/// Stands for a list's item in a path of keys.
pub const ITEM: &str = "[]";
/// The rest of a line that nests deeper is skipped.
const DEEPEST: usize = 32;
/// So is the rest of a longer file.
const MOST_BYTES: usize = 1 << 20;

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
        let source = Source::new(&text[..text.floor_char_boundary(MOST_BYTES)]);
        let mut tokens: Vec<_> =
            source.lex().filter(|token| token.kind() != TokenKind::Whitespace).collect();
        let comments = tokens.iter().filter(|token| token.kind() == TokenKind::Comment);
        let mut comments = comments.map(|token| span_of(*token));
        let cursor = cursor.filter(|&at| !comments.any(|it| it.start < at && at <= it.end));
        tokens.retain(|token| token.kind() != TokenKind::Comment);
        let outline =
            Self { nodes: vec![NodeData::default()], statements: Vec::new(), cursor: None };
        let mut reader = Reader { source, tokens: &tokens, read_to: 0, cursor, outline };
        reader.file();
        reader.outline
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

struct Reader<'a> {
    source: Source<'a>,
    /// Those that are yet to be read, down to the one for the end of the file.
    tokens: &'a [Token],
    /// Where the last token that was read ends.
    read_to: usize,
    cursor: Option<usize>,
    outline: Outline,
}

impl Reader<'_> {
    fn file(&mut self) {
        let mut table = 0;
        loop {
            let start = self.next_start();
            let form = self.opening_brackets();
            let node = self.dotted_key(if form == KeyForm::Pair { table } else { 0 }, form);
            let key = start..self.read_to;
            let node = match form {
                KeyForm::Pair => node.inspect(|&node| self.assigned_value(node)),
                KeyForm::Table => node,
                KeyForm::ListItem => node.map(|list| self.add_item(list)),
            };
            if form != KeyForm::Pair {
                // The keys under a header without a name belong to no table.
                table = node.unwrap_or_else(|| self.add_item(0));
            }
            while !matches!(self.kind(), TokenKind::Newline | TokenKind::Eof) {
                self.advance();
            }
            let span = start..self.read_to;
            self.outline.statements.extend(node.map(|node| StatementData {
                node,
                form,
                key,
                span,
            }));
            if !self.eat(TokenKind::Newline) {
                return;
            }
        }
    }

    fn opening_brackets(&mut self) -> KeyForm {
        if !self.eat(TokenKind::LeftSquareBracket) {
            KeyForm::Pair
        } else if self.eat(TokenKind::LeftSquareBracket) {
            KeyForm::ListItem
        } else {
            KeyForm::Table
        }
    }

    fn dotted_key(&mut self, mut table: usize, form: KeyForm) -> Option<usize> {
        loop {
            let Some(key) = self.word() else {
                self.note_gap(table, |word| Position::Key(word, form));
                return None;
            };
            self.note(table, &key, |word| Position::Key(word, form));
            let node = self.member(table, key);
            if self.is_deepest(node) || !self.eat(TokenKind::Dot) {
                return Some(node);
            }
            table = self.outline.nodes[node].items.last().copied().unwrap_or(node);
        }
    }

    fn assigned_value(&mut self, node: usize) {
        if self.eat(TokenKind::Equals) {
            self.value(node);
        }
    }

    fn value(&mut self, node: usize) {
        if self.is_deepest(node) {
            return;
        }
        if self.eat(TokenKind::LeftSquareBracket) {
            self.list(node);
        } else if self.eat(TokenKind::LeftCurlyBracket) {
            self.inline_table(node);
        } else if let Some(scalar) = self.scalar() {
            self.note(node, &scalar, Position::Value);
            self.outline.nodes[node].scalar = Some(scalar);
        } else {
            self.note_gap(node, Position::Value);
        }
    }

    fn list(&mut self, list: usize) {
        loop {
            let before = self.tokens.len();
            let is_gap = matches!(
                self.kind(),
                TokenKind::Newline
                    | TokenKind::Comma
                    | TokenKind::RightSquareBracket
                    | TokenKind::Eof
            );
            if !is_gap || self.gap_at_cursor().is_some() {
                let item = self.add_item(list);
                self.value(item);
            }
            if self.eat(TokenKind::RightSquareBracket) {
                return;
            }
            let is_line_break = self.kind() == TokenKind::Newline && !self.is_before_statement();
            if is_line_break || self.kind() == TokenKind::Comma {
                self.advance();
            } else if self.tokens.len() == before {
                return;
            }
        }
    }

    fn inline_table(&mut self, table: usize) {
        loop {
            let before = self.tokens.len();
            if let Some(node) = self.dotted_key(table, KeyForm::Pair) {
                self.assigned_value(node);
            }
            if self.eat(TokenKind::RightCurlyBracket) {
                return;
            }
            let is_line_break = self.kind() == TokenKind::Newline && self.is_before_more_of_table();
            if is_line_break || self.kind() == TokenKind::Comma {
                self.advance();
            } else if self.tokens.len() == before {
                return;
            }
        }
    }

    /// Whether the next line is a header or a pair, and so a list was left open.
    fn is_before_statement(&self) -> bool {
        use TokenKind::{Atom, Dot, Equals, LeftSquareBracket, Newline};
        let line = self.tokens[1..].iter().take_while(|token| token.kind() != Newline);
        let mut line = line.skip_while(|token| token.kind() == LeftSquareBracket);
        let Some(first) = line.next().filter(|token| token.kind() == Atom) else { return false };
        if self.tokens[1].kind() != LeftSquareBracket {
            return line
                .find(|it| !matches!(it.kind(), Atom | Dot))
                .is_some_and(|it| it.kind() == Equals);
        }
        let name = &self.source.input()[span_of(*first)];
        name.starts_with(char::is_alphabetic) && !["true", "false", "inf", "nan"].contains(&name)
    }

    /// An inline table may span lines. One that was left open ends at a line that is not indented.
    fn is_before_more_of_table(&self) -> bool {
        let [newline, next, ..] = self.tokens else { return false };
        next.kind() == TokenKind::RightCurlyBracket
            || next.kind() == TokenKind::Newline
            || newline.span().end() < next.span().start()
    }

    /// A bare value may hold dots, as `1.5` does.
    fn scalar(&mut self) -> Option<Word> {
        let is_bare = |reader: &Self| matches!(reader.kind(), TokenKind::Atom | TokenKind::Dot);
        if !is_bare(self) {
            return self.word();
        }
        let start = self.next_start();
        self.advance();
        while is_bare(self) && self.next_start() == self.read_to {
            self.advance();
        }
        Some(Word::bare(&self.source.input()[start..self.read_to], start..self.read_to))
    }

    fn word(&mut self) -> Option<Word> {
        let token = self.tokens[0];
        let quote = match token.kind() {
            TokenKind::Atom => "",
            TokenKind::BasicString => "\"",
            TokenKind::LiteralString => "'",
            TokenKind::MlBasicString => "\"\"\"",
            TokenKind::MlLiteralString => "'''",
            _ => return None,
        };
        self.advance();
        let start = token.span().start() + quote.len();
        let rest = &self.source.input()[start..token.span().end()];
        if quote.is_empty() {
            return Some(Word::bare(rest, span_of(token)));
        }
        let ends_in_escape = |inside: &&str| {
            quote.starts_with('"') && (inside.len() - inside.trim_end_matches('\\').len()) % 2 == 1
        };
        let closed = rest.strip_suffix(quote).filter(|inside| !ends_in_escape(inside));
        let inside = closed.unwrap_or(rest.trim_end_matches('\r'));
        let mut text = String::new();
        match self.source.get(token).filter(|_| closed.is_some()) {
            Some(raw) => _ = raw.decode_scalar(&mut text, &mut ()),
            None => text.push_str(inside),
        }
        Some(Word {
            text,
            span: start..start + inside.len(),
            quote,
            lacks_closing_quote: closed.is_none(),
        })
    }

    fn member(&mut self, table: usize, key: Word) -> usize {
        if let Some(&known) = self.outline.nodes[table].members.get(&key.text) {
            return known;
        }
        let node = self.add_below(table);
        self.outline.nodes[table].members.insert(key.text.clone(), node);
        self.outline.nodes[node].key = Some(key);
        node
    }

    fn add_item(&mut self, list: usize) -> usize {
        let item = self.add_below(list);
        self.outline.nodes[list].items.push(item);
        item
    }

    fn add_below(&mut self, parent: usize) -> usize {
        let depth = self.outline.nodes[parent].depth + 1;
        self.outline.nodes.push(NodeData { parent: Some(parent), depth, ..NodeData::default() });
        self.outline.nodes.len() - 1
    }

    fn is_deepest(&self, node: usize) -> bool {
        self.outline.nodes[node].depth >= DEEPEST
    }

    fn note(&mut self, node: usize, word: &Word, position: impl FnOnce(Word) -> Position) {
        if self.cursor.is_some_and(|cursor| word.is_at(cursor)) {
            self.outline.cursor = Some((node, position(word.clone())));
        }
    }

    fn note_gap(&mut self, node: usize, position: impl FnOnce(Word) -> Position) {
        if let Some(at) = self.gap_at_cursor() {
            self.outline.cursor = Some((node, position(Word::bare("", at..at))));
        }
    }

    /// The cursor, if it stands before the next token, where a word could begin.
    fn gap_at_cursor(&self) -> Option<usize> {
        let at = self.cursor.filter(|at| (self.read_to..=self.next_start()).contains(at))?;
        let before = self.source.input()[..self.read_to].chars().next_back();
        let may_begin = before.is_none_or(|mark| "\r\n.=,[{".contains(mark));
        (may_begin && self.outline.cursor.is_none()).then_some(at)
    }

    fn kind(&self) -> TokenKind {
        self.tokens[0].kind()
    }

    fn next_start(&self) -> usize {
        self.tokens[0].span().start()
    }

    fn advance(&mut self) {
        self.read_to = self.tokens[0].span().end();
        self.tokens = &self.tokens[1..];
    }

    fn eat(&mut self, kind: TokenKind) -> bool {
        let is_next = self.kind() == kind;
        if is_next {
            self.advance();
        }
        is_next
    }
}

fn span_of(token: Token) -> Range<usize> {
    token.span().start()..token.span().end()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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
