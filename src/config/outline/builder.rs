//! From the text of a TOML file to its outline.
//!
//! A parser skips what it cannot read, which is just what is being typed. So this reads the
//! lexer's tokens itself, and reports no errors.

use std::ops::Range;

use toml_parser::Source;
use toml_parser::lexer::{Token, TokenKind};

use super::tree::{KeyForm, NodeData, ROOT, StatementData, TomlOutline, TomlPosition, Word};

/// The rest of a line that nests deeper is skipped.
pub const DEEPEST: usize = 32;
/// The rest of a longer file is skipped.
const MOST_BYTES: usize = 1 << 20;

impl TomlOutline {
    pub fn read(text: &str, cursor: Option<usize>) -> Self {
        let source = Source::new(&text[..text.floor_char_boundary(MOST_BYTES)]);
        let mut tokens: Vec<_> =
            source.lex().filter(|token| token.kind() != TokenKind::Whitespace).collect();
        let is_in_comment = |at: usize| {
            let comments = tokens.iter().filter(|token| token.kind() == TokenKind::Comment);
            comments.map(|token| span_of(*token)).any(|span| span.start < at && at <= span.end)
        };
        let cursor = cursor.filter(|&at| !is_in_comment(at));
        tokens.retain(|token| token.kind() != TokenKind::Comment);
        let outline =
            Self { nodes: vec![NodeData::default()], statements: Vec::new(), cursor: None };
        let mut builder = OutlineBuilder { source, tokens: &tokens, read_to: 0, cursor, outline };
        builder.file();
        builder.outline
    }
}

struct OutlineBuilder<'a> {
    source: Source<'a>,
    /// The tokens that are yet to be read. The last, for the end of the file, always stays.
    tokens: &'a [Token],
    /// Where the last token that was read ends.
    read_to: usize,
    cursor: Option<usize>,
    outline: TomlOutline,
}

impl OutlineBuilder<'_> {
    fn file(&mut self) {
        // The table of the last header, to which a pair belongs.
        let mut table = ROOT;
        loop {
            let start = self.next_start();
            let form = self.opening_brackets();
            let parent = if form == KeyForm::Pair { table } else { ROOT };
            let mut node = self.dotted_key(parent, form);
            let key = start..self.read_to;
            match (form, node) {
                (KeyForm::Pair, Some(node)) => self.assigned_value(node),
                (KeyForm::Pair, None) => {}
                (KeyForm::Table, Some(named)) => table = named,
                (KeyForm::ListItem, Some(list)) => {
                    table = self.add_item(list);
                    node = Some(table);
                }
                // The keys under a header without a name go into a table that has no key.
                (KeyForm::Table | KeyForm::ListItem, None) => table = self.add_item(ROOT),
            }
            while !matches!(self.kind(), TokenKind::Newline | TokenKind::Eof) {
                self.advance();
            }
            if let Some(node) = node {
                let span = start..self.read_to;
                self.outline.statements.push(StatementData { node, form, key, span });
            }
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

    /// Reads `a.b.c` below `table`, and gives the node of its last part.
    fn dotted_key(&mut self, mut table: usize, form: KeyForm) -> Option<usize> {
        loop {
            let Some(key) = self.word() else {
                self.place_cursor_in_gap(table, |word| TomlPosition::Key(word, form));
                return None;
            };
            self.place_cursor_at(table, &key, |word| TomlPosition::Key(word, form));
            let node = self.member(table, key);
            if self.is_deepest(node) || !self.eat(TokenKind::Dot) {
                return Some(node);
            }
            // A key that follows a list of tables belongs to the last of them.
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
            self.place_cursor_at(node, &scalar, TomlPosition::Value);
            self.outline.nodes[node].scalar = Some(scalar);
        } else {
            self.place_cursor_in_gap(node, TomlPosition::Value);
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

    /// Reads a string or a bare value. The lexer cuts a bare value at its dots, as in `1.5`.
    fn scalar(&mut self) -> Option<Word> {
        let is_bare = |builder: &Self| matches!(builder.kind(), TokenKind::Atom | TokenKind::Dot);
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
        match self.source.get(token) {
            Some(raw) if closed.is_some() => _ = raw.decode_scalar(&mut text, &mut ()),
            _ => text.push_str(inside),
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

    /// Sets the outline's cursor, if the cursor is at `word`.
    fn place_cursor_at(
        &mut self,
        node: usize,
        word: &Word,
        position: impl FnOnce(Word) -> TomlPosition,
    ) {
        if self.cursor.is_some_and(|cursor| word.is_at(cursor)) {
            self.outline.cursor = Some((node, position(word.clone())));
        }
    }

    /// Sets the outline's cursor, if the cursor is where a word has yet to be typed.
    fn place_cursor_in_gap(&mut self, node: usize, position: impl FnOnce(Word) -> TomlPosition) {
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
