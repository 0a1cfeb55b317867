//! What stands at a place in an expression that may be half typed, for an editor.

use std::ops::Range;

use super::compile::{LONGEST_EXPRESSION, MACROS};
use super::functions::FUNCTIONS;

/// The functions that are called by their name alone. The others follow a value and a dot.
const FREE_FUNCTIONS: [&str; 7] = ["has", "size", "int", "double", "string", "type", "dyn"];

/// A way from a variable to a part of it, such as `args`, `lines`, any item, `price`.
pub type Chain = Vec<Link>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Link {
    Name(String),
    Item,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Subject {
    /// A variable or a function. The loops around it add these variables.
    Name { loop_variables: Vec<String> },
    /// The word after a dot. The chain is empty if what stands before is none.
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
    let names = FUNCTIONS.iter().map(|entry| entry.0).chain(MACROS);
    let names = names.filter(|name| name.starts_with(char::is_alphabetic));
    names.filter(|name| *name == "size" || !FREE_FUNCTIONS.contains(name))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Token<'a> {
    Word(&'a str),
    Text(&'a str),
    Mark(char),
}

/// The subject at byte `offset`, and the span of the word there, which may be empty.
pub fn subject_at(source: &str, offset: usize) -> Option<(Subject, Range<usize>)> {
    use Token::{Mark, Text, Word};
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
        (_, [holder @ .., Mark('.')]) => Subject::Member(chain(holder).unwrap_or_default()),
        (_, [.., Text(_) | Mark(')' | ']')]) => return None,
        (_, [.., Word(word)]) if *word != "in" => return None,
        _ => {
            let loop_variables = open_loops(before).map(|(name, _)| name.to_owned()).collect();
            Subject::Name { loop_variables }
        }
    };
    Some((subject, span))
}

fn string_subject(before: &[Token], after: &[Token]) -> Option<Subject> {
    use Token::{Mark, Text, Word};
    // The chain that starts `after` at `start`.
    let following = |start: usize| {
        let is_part = |at: &usize| match after[*at] {
            Word(_) => (at - start).is_multiple_of(2),
            token => token == Mark('.'),
        };
        let length = (start..after.len()).take_while(is_part).count();
        chain(&[before, &[Text("")], &after[..start + length]].concat()).filter(|_| length > 0)
    };
    let earlier_items = before.iter().rev().take_while(|it| matches!(it, Text(_) | Mark(',')));
    match (&before[..before.len() - earlier_items.count()], before, after) {
        ([left @ .., Word("in"), Mark('[')], ..) => chain(left).map(Subject::Value),
        (_, [left @ .., Mark('=' | '!'), Mark('=')], _) => chain(left).map(Subject::Value),
        (_, [holder @ .., Mark('[')], _) => chain(holder).map(Subject::QuotedField),
        (.., [Mark('=' | '!'), Mark('='), ..]) => following(2).map(Subject::Value),
        (.., [Word("in"), ..]) => Some(Subject::Value([following(1)?, vec![Link::Item]].concat())),
        _ => None,
    }
}

/// The chain that `tokens` end with. A loop's variable stands for an item of the loop's list.
fn chain(mut tokens: &[Token]) -> Option<Chain> {
    use Token::{Mark, Text, Word};
    let mut links = Vec::new();
    loop {
        let (rest, link) = match tokens {
            [rest @ .., Mark('.'), Word(name)] | [rest @ .., Mark('['), Text(name), Mark(']')] => {
                (rest, Link::Name((*name).to_owned()))
            }
            [rest @ .., Mark('['), Word(_), Mark(']')] => (rest, Link::Item),
            [rest @ .., Word(name)] => match open_loops(rest).find(|(own, _)| own == name) {
                Some((_, list)) => (list, Link::Item),
                None => {
                    links.push(Link::Name((*name).to_owned()));
                    links.reverse();
                    return Some(links);
                }
            },
            _ => return None,
        };
        links.push(link);
        tokens = rest;
    }
}

/// The loops that `tokens` leave open, innermost first: each one's variable, and all before its dot.
fn open_loops<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = (&'a str, &'t [Token<'a>])> {
    use Token::{Mark, Word};
    let mut closed = 0_usize;
    (0..tokens.len()).rev().filter_map(move |at| {
        match tokens[at] {
            Mark(')') => closed += 1,
            Mark('(') if closed > 0 => closed -= 1,
            Mark('(') => {
                if let ([list @ .., Mark('.'), Word(name)], [_, Word(variable), Mark(','), ..]) =
                    tokens.split_at(at)
                    && MACROS.contains(name)
                {
                    return Some((*variable, list));
                }
            }
            _ => {}
        }
        None
    })
}

/// A string's span is that of its inside.
fn tokens(source: &str) -> Vec<(Token<'_>, Range<usize>)> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(first) = source[at..].chars().next() {
        let next = at + first.len_utf8();
        at = if first == '\'' || first == '"' {
            let mut is_escaped = false;
            let end = source[next..].find(|c| {
                let is_end = c == first && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                is_end
            });
            let end = end.map_or(source.len(), |length| next + length);
            found.push((Token::Text(&source[next..end]), next..end));
            source.len().min(end + 1)
        } else if is_in_word(first) {
            let end = source.len() - source[at..].trim_start_matches(is_in_word).len();
            found.push((Token::Word(&source[at..end]), at..end));
            end
        } else {
            found.extend((!first.is_whitespace()).then_some((Token::Mark(first), at..next)));
            next
        };
    }
    found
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
            let links = chain.into_iter().map(|link| match link {
                Link::Name(name) => name,
                Link::Item => "*".to_owned(),
            });
            links.collect::<Vec<_>>().join(".")
        };
        let subject = match subject {
            Subject::Name { loop_variables } => format!("name beside {loop_variables:?}"),
            Subject::Member(chain) => format!("member of {}", spelt(chain)),
            Subject::QuotedField(chain) => format!("field of {}", spelt(chain)),
            Subject::Value(chain) => format!("value of {}", spelt(chain)),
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
