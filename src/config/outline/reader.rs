//! From the text of a TOML file to its outline.
//!
//! A parser skips what it cannot read, which is just what is being typed. So this reads the
//! lexer's tokens itself, and judges nothing.

use std::ops::Range;

use toml_parser::Source;
use toml_parser::lexer::{Token, TokenKind};

use super::{KeyForm, NodeData, Outline, Position, StatementData, Word};

/// The rest of a line that nests deeper is skipped.
pub const DEEPEST: usize = 32;
/// So is the rest of a longer file.
const MOST_BYTES: usize = 1 << 20;

pub fn read(text: &str, cursor: Option<usize>) -> Outline {
    let source = Source::new(&text[..text.floor_char_boundary(MOST_BYTES)]);
    let mut tokens: Vec<_> =
        source.lex().filter(|token| token.kind() != TokenKind::Whitespace).collect();
    let comments = tokens.iter().filter(|token| token.kind() == TokenKind::Comment);
    let mut comments = comments.map(|token| span_of(*token));
    let cursor = cursor.filter(|&at| !comments.any(|it| it.start < at && at <= it.end));
    tokens.retain(|token| token.kind() != TokenKind::Comment);
    let outline =
        Outline { nodes: vec![NodeData::default()], statements: Vec::new(), cursor: None };
    let mut reader = Reader { source, tokens: &tokens, read_to: 0, cursor, outline };
    reader.file();
    reader.outline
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
