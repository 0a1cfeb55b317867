//! What stands at a place in an expression that may be half typed, for an editor.

use std::ops::Range;

use super::compile::{LONGEST_EXPRESSION, MACROS};
use super::functions::function_names;

/// The functions that are called by their name alone. The others follow a value and a dot.
const FREE_FUNCTIONS: [&str; 7] = ["has", "size", "int", "double", "string", "type", "dyn"];

/// The path from a variable to a part of it, such as `args`, `lines`, any item, `price`.
pub type Chain = Vec<ChainSegment>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChainSegment {
    Name(String),
    Item,
}

/// What the word at the cursor is, or would be.
#[derive(Debug, PartialEq, Eq)]
pub enum CelSubject {
    /// A variable or a function. The loops around it add these variables.
    Name { loop_variables: Vec<String> },
    /// The word after a dot. The chain is empty if the text before the dot is not a chain.
    Member(Chain),
    /// The string in `chain['…']`.
    QuotedField(Chain),
    /// A string that is compared with the chain.
    Value(Chain),
}

pub fn free_functions() -> impl Iterator<Item = &'static str> {
    FREE_FUNCTIONS.into_iter()
}

pub fn methods() -> impl Iterator<Item = &'static str> {
    let names = function_names().chain(MACROS);
    names.filter(|name| *name == "size" || !FREE_FUNCTIONS.contains(name))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum CelToken<'a> {
    Word(&'a str),
    Text(&'a str),
    Mark(char),
}

/// The subject at byte `offset`, and the span of the word there, which may be empty.
pub fn subject_at(source: &str, offset: usize) -> Option<(CelSubject, Range<usize>)> {
    use CelToken::{Mark, Text, Word};
    if source.len() > LONGEST_EXPRESSION {
        return None;
    }
    let (tokens, spans): (Vec<_>, Vec<_>) = tokens(source).into_iter().unzip();
    let touches = |at: &usize| spans[*at].start <= offset && offset <= spans[*at].end;
    let at_word = (0..tokens.len()).filter(touches).find(|&at| !matches!(tokens[at], Mark(_)));
    let at = at_word.unwrap_or_else(|| spans.partition_point(|span| span.start < offset));
    let before = &tokens[..at];
    let span = at_word.map_or(offset..offset, |at| spans[at].clone());
    let subject = match (at_word.map(|at| tokens[at]), before) {
        (Some(Text(_)), _) => string_subject(before, &tokens[at + 1..])?,
        (Some(Word(word)), _) if word.starts_with(|c: char| c.is_ascii_digit()) => return None,
        (_, [.., Word(word), Mark('.')]) if word.starts_with(|c: char| c.is_ascii_digit()) => {
            return None;
        }
        (_, [owner @ .., Mark('.')]) => CelSubject::Member(chain(owner).unwrap_or_default()),
        (_, [.., Text(_) | Mark(')' | ']')]) => return None,
        (_, [.., Word(word)]) if *word != "in" => return None,
        _ => {
            let loop_variables =
                open_loops(before).into_iter().map(|(name, _)| name.to_owned()).collect();
            CelSubject::Name { loop_variables }
        }
    };
    Some((subject, span))
}

/// The subject of a string, from the tokens on both sides of it.
fn string_subject(before: &[CelToken], after: &[CelToken]) -> Option<CelSubject> {
    use CelToken::{Mark, Text, Word};
    // The chain of dotted words that begins at `after[start]`.
    let following = |start: usize| {
        let is_part = |at: &usize| match after[*at] {
            Word(_) => (at - start).is_multiple_of(2),
            token => token == Mark('.'),
        };
        let length = (start..after.len()).take_while(is_part).count();
        if length == 0 {
            return None;
        }
        // The tokens before it are kept, because they may open the loop that names its variable.
        chain(&[before, &[Text("")], &after[..start + length]].concat())
    };
    let earlier_items = before.iter().rev().take_while(|it| matches!(it, Text(_) | Mark(',')));
    let before_items = &before[..before.len() - earlier_items.count()];
    match (before_items, before, after) {
        ([left @ .., Word("in"), Mark('[')], ..) => chain(left).map(CelSubject::Value),
        (_, [left @ .., Mark('=' | '!'), Mark('=')], _) => chain(left).map(CelSubject::Value),
        (_, [owner @ .., Mark('[')], _) => chain(owner).map(CelSubject::QuotedField),
        (.., [Mark('=' | '!'), Mark('='), ..]) => following(2).map(CelSubject::Value),
        (.., [Word("in"), ..]) => {
            Some(CelSubject::Value([following(1)?, vec![ChainSegment::Item]].concat()))
        }
        _ => None,
    }
}

/// The chain that `tokens` end with. A loop's variable stands for an item of the loop's list.
fn chain(mut tokens: &[CelToken]) -> Option<Chain> {
    use CelToken::{Mark, Text, Word};
    let mut segments = Vec::new();
    loop {
        let (rest, segment) = match tokens {
            [rest @ .., Mark('.'), Word(name)] | [rest @ .., Mark('['), Text(name), Mark(']')] => {
                (rest, ChainSegment::Name((*name).to_owned()))
            }
            [rest @ .., Mark('['), Word(_), Mark(']')] => (rest, ChainSegment::Item),
            [rest @ .., Word(name)] => {
                match open_loops(rest).into_iter().find(|(own, _)| own == name) {
                    Some((_, list)) => (list, ChainSegment::Item),
                    None => {
                        segments.push(ChainSegment::Name((*name).to_owned()));
                        segments.reverse();
                        return Some(segments);
                    }
                }
            }
            _ => return None,
        };
        segments.push(segment);
        tokens = rest;
    }
}

/// The loops that `tokens` leave open, innermost first: the name of each one's variable, and the
/// tokens before its dot, which end with the list.
fn open_loops<'t, 'a>(tokens: &'t [CelToken<'a>]) -> Vec<(&'a str, &'t [CelToken<'a>])> {
    use CelToken::{Mark, Word};
    let mut loops = Vec::new();
    let mut closed = 0_usize;
    for at in (0..tokens.len()).rev() {
        match tokens[at] {
            Mark(')') => closed += 1,
            Mark('(') if closed > 0 => closed -= 1,
            Mark('(') => {
                if let ([list @ .., Mark('.'), Word(name)], [_, Word(variable), Mark(','), ..]) =
                    tokens.split_at(at)
                    && MACROS.contains(name)
                {
                    loops.push((*variable, list));
                }
            }
            _ => {}
        }
    }
    loops
}

/// Each token with its span. A string's span leaves out its quotes.
fn tokens(source: &str) -> Vec<(CelToken<'_>, Range<usize>)> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(first) = source[at..].chars().next() {
        let next = at + first.len_utf8();
        if first == '\'' || first == '"' {
            let end = next + string_length(&source[next..], first);
            found.push((CelToken::Text(&source[next..end]), next..end));
            at = source.len().min(end + 1);
        } else if is_in_word(first) {
            let end = source.len() - source[at..].trim_start_matches(is_in_word).len();
            found.push((CelToken::Word(&source[at..end]), at..end));
            at = end;
        } else {
            if !first.is_whitespace() {
                found.push((CelToken::Mark(first), at..next));
            }
            at = next;
        }
    }
    found
}

/// The bytes of `text` before the closing `quote`, or all of them if the string is left open.
fn string_length(text: &str, quote: char) -> usize {
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return at;
        }
        if c == '\\' {
            chars.next();
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// `^` marks the cursor.
    fn describe(marked: &str) -> String {
        let source = marked.replace('^', "");
        let Some((subject, word)) = subject_at(&source, marked.find('^').unwrap()) else {
            return "nothing".to_owned();
        };
        let spelt = |chain: Chain| {
            let segments = chain.into_iter().map(|segment| match segment {
                ChainSegment::Name(name) => name,
                ChainSegment::Item => "*".to_owned(),
            });
            segments.collect::<Vec<_>>().join(".")
        };
        let subject = match subject {
            CelSubject::Name { loop_variables } => format!("name beside {loop_variables:?}"),
            CelSubject::Member(chain) => format!("member of {}", spelt(chain)),
            CelSubject::QuotedField(chain) => format!("field of {}", spelt(chain)),
            CelSubject::Value(chain) => format!("value of {}", spelt(chain)),
        };
        format!("<{}> {subject}", &source[word])
    }

    #[test]
    fn finds_the_subject_in_half_typed_expressions() {
        for (marked, expected) in [
            ("^", "<> name beside []"),
            ("1 < ar^gs.a", "<args> name beside []"),
            ("has(args.^)", "<> member of args"),
            ("args.a['b-c'][0].d^ > 1", "<d> member of args.a.b-c.*"),
            ("args.a.trim().^", "<> member of "),
            ("args.a.all(x, x.b.exists(y, y.^", "<> member of args.a.*.b.*"),
            ("args.a.all(x, size(x) > ^", r#"<> name beside ["x"]"#),
            ("args.a.all(x, x > 1) && x.^", "<> member of x"),
            ("args['é^", "<é> field of args"),
            ("tool != \"^\"", "<> value of tool"),
            ("tool in ['a', 'b^']", "<b> value of tool"),
            ("'^' == args.unit && x", "<> value of args.unit"),
            ("'a^' in run.tags", "<a> value of run.tags.*"),
            ("args.a.contains('\\'args.^')", "nothing"),
            ("args.a > 1.^", "nothing"),
            ("args.a ^", "nothing"),
        ] {
            assert_eq!(describe(marked), expected, "{marked}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_word_is_around_the_cursor_in_any_text(
            text in "(args|\\.all\\(x,| in |==|[x1é .,()'\"\\\\\\[\\]]){0,20}",
        ) {
            for offset in (0..=text.len()).filter(|&at| text.is_char_boundary(at)) {
                if let Some((_, word)) = subject_at(&text, offset) {
                    prop_assert!(word.start <= offset && offset <= word.end);
                }
            }
        }
    }
}
