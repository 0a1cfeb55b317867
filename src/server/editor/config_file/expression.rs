//! What can be written at the cursor inside a rule's or a budget's expression.

use gen_lsp_types::CompletionItemKind as Kind;

use super::keys::{described, key};
use super::names::{self, KnownNames};
use crate::config::outline::{ITEM, TomlNode, Word};
use crate::rules::VARIABLES;
use crate::rules::cursor::{self, CelSubject, ChainSegment};
use crate::server::editor::target::{CursorChoice, CursorTarget};

pub fn target(
    text: &str,
    node: TomlNode,
    word: &Word,
    offset: usize,
    names: &KnownNames,
) -> Option<CursorTarget> {
    if word.quote.is_empty() {
        return None;
    }
    let UnescapedExpression { expression, offsets } = UnescapedExpression::read(text, word);
    let (subject, span) =
        cursor::subject_at(&expression, offsets.partition_point(|&at| at < offset))?;
    let is_in_string = matches!(subject, CelSubject::QuotedField(_) | CelSubject::Value(_));
    let choices = match subject {
        CelSubject::Name { loop_variables } => {
            let variables =
                VARIABLES.map(|(name, doc)| CursorChoice::new(name, Kind::Variable).with_doc(doc));
            let own = loop_variables.iter().map(|name| CursorChoice::new(name, Kind::Variable));
            let functions =
                cursor::free_functions().map(|name| CursorChoice::new(name, Kind::Function));
            own.chain(variables).chain(functions).collect()
        }
        CelSubject::Member(chain) => {
            let fields = fields(node, &chain, names);
            let is_map =
                !fields.is_empty() || matches!(variable_and_path(&chain), Some(("args", [])));
            if is_map {
                fields
            } else {
                cursor::methods().map(|it| CursorChoice::new(it, Kind::Method)).collect()
            }
        }
        CelSubject::QuotedField(chain) => fields(node, &chain, names),
        CelSubject::Value(chain) => values(node, &chain, names),
    };
    let target =
        CursorTarget::new(offsets[span.start]..offsets[span.end], &expression[span], choices);
    Some(target.with_spelling(|CursorChoice { name, .. }| {
        let is_plain = !name.contains(|c: char| "'\"\\".contains(c) || c.is_control());
        let can_be_written = if is_in_string { is_plain } else { is_identifier(name) };
        can_be_written.then(|| name.clone())
    }))
}

/// Whether a name may follow a dot. Any other must be written as `args['dry-run']`.
fn is_identifier(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The variable that a chain begins with, and the path from there.
fn variable_and_path(chain: &[ChainSegment]) -> Option<(&str, &[ChainSegment])> {
    match chain {
        [ChainSegment::Name(variable), links @ ..] => Some((variable, links)),
        _ => None,
    }
}

fn fields(node: TomlNode, chain: &[ChainSegment], names: &KnownNames) -> Vec<CursorChoice> {
    match variable_and_path(chain) {
        Some(("args", links)) => names.arguments(node, links),
        Some(("context", [])) => names::context_keys(),
        Some(("annotations", [])) => names::hints(),
        Some(("run", [])) => {
            let run = described(&["rule", ITEM, "examples", ITEM, "run"]);
            run.member_names().into_iter().map(|name| key(&run, name)).collect()
        }
        _ => Vec::new(),
    }
}

fn values(node: TomlNode, chain: &[ChainSegment], names: &KnownNames) -> Vec<CursorChoice> {
    match variable_and_path(chain) {
        Some(("tool", [])) => names.tools(),
        Some(("server", [])) => names.servers(),
        Some(("run", [ChainSegment::Name(list), ChainSegment::Item])) if list == "tools" => {
            names.tools()
        }
        Some(("run", [ChainSegment::Name(list), ChainSegment::Item])) if list == "tags" => {
            names.tags()
        }
        Some(("args", [ChainSegment::Item])) => names.arguments(node, &[]),
        Some(("args", links)) => names.argument_values(node, links),
        _ => Vec::new(),
    }
}

/// An expression without TOML's escapes.
struct UnescapedExpression {
    expression: String,
    /// The offset in the file of each of the expression's bytes, and of its end.
    offsets: Vec<usize>,
}

impl UnescapedExpression {
    fn read(text: &str, word: &Word) -> Self {
        let mut expression = String::new();
        let mut offsets = Vec::new();
        let mut written = text[word.span.clone()].char_indices();
        while let Some((at, mut letter)) = written.next() {
            if letter == '\\' && word.quote.starts_with('"') {
                // Only quotes and backslashes matter to the expression's shape.
                letter = match written.next() {
                    Some((_, escaped @ ('"' | '\\'))) => escaped,
                    _ => ' ',
                };
            }
            expression.push(letter);
            offsets.resize(expression.len(), word.span.start + at);
        }
        offsets.push(word.span.end);
        Self { expression, offsets }
    }
}
