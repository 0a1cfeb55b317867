//! What stands at a place in an agents.yaml, for an editor's completion and hover.

use std::ops::Range;

use super::format::Section;
use super::outline::{ITEM, Outline, Position, unquoted};
use super::placeholders::BUILT_IN;

/// What the word at the cursor is, or would be.
#[derive(Debug, PartialEq)]
pub enum Subject<'a> {
    /// A key of `section`, whose map has the keys `present` on other lines.
    Key {
        section: Section,
        present: Vec<&'a str>,
        has_colon: bool,
    },
    Tool,
    /// A reference to one of these agents, each given by the span of its key.
    Agent(Vec<Range<usize>>),
    Framework,
    /// A name in braces.
    Placeholder {
        known: Vec<Placeholder<'a>>,
        missing_braces: &'static str,
    },
}

/// A variable, or a name that has a meaning of its own.
#[derive(Debug, PartialEq)]
pub struct Placeholder<'a> {
    pub name: &'a str,
    pub doc: Option<&'static str>,
    /// Where the file sets it.
    pub key: Option<Range<usize>>,
    pub value: Option<Range<usize>>,
}

/// The subject at byte `offset`, and the span of the word there, which may be empty.
pub fn subject_at(text: &str, offset: usize) -> Option<(Subject<'_>, Range<usize>)> {
    let outline = Outline::read(text, offset);
    let (parent, position) = outline.cursor?;
    let mut path = outline.path(parent);
    let word = word_at(text, offset);
    if let Some(placeholder) = placeholder_at(&outline, &path, position, &word) {
        return Some((placeholder, word));
    }
    let at_key = match position {
        Position::Key => true,
        Position::Value { start } => follow_brackets(&text[start..offset], &mut path),
    };
    let key = |section| {
        let siblings = outline.children(parent).filter_map(|(_, entry)| entry.key.clone());
        let present = siblings.filter(|key| *key != word).map(|key| &text[key]).collect();
        let has_colon = text[word.end..].trim_start_matches([' ', '"', '\'']).starts_with(':');
        at_key.then_some(Subject::Key { section, present, has_colon })
    };
    let mut section = Section::File;
    let mut rest = path.as_slice();
    let subject = loop {
        let Some((name, below)) = rest.split_first() else { break key(section)? };
        (section, rest) = match (section.key(name)?.name.as_str(), below) {
            ("roles" | "agents", [_, below @ ..]) => (Section::Agent, below),
            ("tasks", [_, below @ ..]) => (Section::Task, below),
            ("steps", [_, below @ ..]) => (Section::Step, below),
            ("llm", below) => (Section::Llm, below),
            ("tools", [] | [ITEM]) => break Subject::Tool,
            ("agent", []) => break Subject::Agent(outline.agents()),
            ("framework", []) => break Subject::Framework,
            _ => return None,
        };
    };
    Some((subject, word))
}

/// The placeholder that `word` is the name of, if it follows braces in a text that is filled.
fn placeholder_at<'a>(
    outline: &Outline<'a>,
    path: &[&str],
    position: Position,
    word: &Range<usize>,
) -> Option<Subject<'a>> {
    let (before, after) = (&outline.text[..word.start], &outline.text[word.end..]);
    let is_double = before.trim_end_matches(' ').ends_with("{{");
    // Outside a text, a single brace opens a map.
    let is_in_text = matches!(position, Position::Value { start } if !outline.text[start..].starts_with(['{', '[']));
    let section = Section::File.key(path.first()?)?.name.as_str();
    if !(is_double || is_in_text && before.ends_with('{'))
        || !matches!(section, "roles" | "agents" | "tasks" | "steps")
    {
        return None;
    }
    let is_in_task =
        path.iter().any(|key| ["tasks", "steps"].iter().any(|it| key.eq_ignore_ascii_case(it)));
    let mut known = placeholders(outline);
    known.retain(|it| match it.name {
        "topic" => true,
        "previous_output" => is_double && is_in_task,
        _ => is_double,
    });
    let braces = if is_double { "}}" } else { "}" };
    let written =
        after.trim_start_matches(' ').bytes().take(braces.len()).take_while(|&it| it == b'}');
    Some(Subject::Placeholder { known, missing_braces: &braces[written.count()..] })
}

fn placeholders<'a>(outline: &Outline<'a>) -> Vec<Placeholder<'a>> {
    let set_by = |index: Option<usize>, name, doc| {
        let entry = index.map(|index| &outline.entries[index]);
        let (key, value) = entry.map(|it| (it.key.clone(), it.value.clone())).unwrap_or_default();
        Placeholder { name, doc, key, value }
    };
    let variables = outline.child(None, "variables");
    let own = variables.into_iter().flat_map(|it| outline.children(Some(it)));
    let own = own
        .filter(|(_, it)| it.key.is_some())
        .map(|(at, it)| set_by(Some(at), outline.name(it), None));
    let mut known: Vec<_> = own.filter(|it| !BUILT_IN.contains(&it.name)).collect();
    let topic = outline.child(None, "input").or_else(|| outline.child(None, "topic"));
    known.extend(BUILT_IN.map(|name| match name {
        "previous_output" => set_by(None, name, Some("The result of the task before this one.")),
        _ => set_by(topic, name, Some("The topic: the caller's, or else the file's.")),
    }));
    known
}

/// Extends `path` into the brackets that `value` leaves open. True if a key comes next.
fn follow_brackets<'a>(value: &'a str, path: &mut Vec<&'a str>) -> bool {
    if !value.starts_with(['{', '[']) {
        return false;
    }
    // For each open bracket: whether it is a map's, and the key or item that it has reached.
    let mut open: Vec<(bool, Option<&str>)> = Vec::new();
    let mut start = 0;
    for (at, mark) in value.match_indices(['{', '[', ']', '}', ',', ':']) {
        match (mark, open.last_mut()) {
            ("{", _) => open.push((true, None)),
            ("[", _) => open.push((false, Some(ITEM))),
            ("]" | "}", _) => drop(open.pop()),
            (",", Some((true, key))) => *key = None,
            (":", Some((true, key @ None))) => *key = Some(&value[unquoted(value, start..at)]),
            _ => {}
        }
        start = at + 1;
    }
    path.extend(open.iter().filter_map(|(_, key)| *key));
    open.last() == Some(&(true, None))
}

fn word_at(text: &str, offset: usize) -> Range<usize> {
    let is_part = |c: char| c.is_alphanumeric() || "_-./".contains(c);
    let start = text[..offset].trim_end_matches(is_part).len();
    start..text.len() - text[offset..].trim_start_matches(is_part).len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// `^` marks the cursor.
    fn describe(marked: &str) -> String {
        let text = marked.replace('^', "");
        let Some((subject, word)) = subject_at(&text, marked.find('^').unwrap()) else {
            return "nothing".to_owned();
        };
        let subject = match subject {
            Subject::Key { section, present, .. } => format!("{section:?} key beside {present:?}"),
            Subject::Tool => "tool".to_owned(),
            Subject::Framework => "framework".to_owned(),
            Subject::Placeholder { known, missing_braces } => {
                format!("{:?}{missing_braces}", known.iter().map(|it| it.name).collect::<Vec<_>>())
            }
            Subject::Agent(keys) => {
                format!("one of {:?}", keys.into_iter().map(|key| &text[key]).collect::<Vec<_>>())
            }
        };
        format!("[{}] {subject}", &text[word])
    }

    #[test]
    fn finds_the_subject_in_half_typed_files() {
        for (marked, expected) in [
            ("^", "[] File key beside []"),
            ("topic: x\nro^", r#"[ro] File key beside ["topic"]"#),
            ("roles:\n  a^", "nothing"),
            (
                "roles:\n  a:\n    role: x\n    ^\n    goal: y",
                r#"[] Agent key beside ["role", "goal"]"#,
            ),
            ("roles:\r\n  a: &a\r\n    go^al: y\r\n", "[goal] Agent key beside []"),
            ("Agents:\n- name: a\n  b^", r#"[b] Agent key beside ["name"]"#),
            ("roles:\n  a:\n    llm:\n      ^", "[] Llm key beside []"),
            ("roles:\n  a:\n    llm: g^", "nothing"),
            ("roles:\n  a:\n    tasks:\n      t:\n        d^", "[d] Task key beside []"),
            ("steps:\n  - ^", "[] Step key beside []"),
            ("steps: [{agent: a, ac^", "[ac] Step key beside []"),
            ("roles:\n  a:\n    goal: 'open\n    tools: [x, ge^", "[ge] tool"),
            ("roles:\n  a:\n    tools: [\n      x,\n      'a.b^c'\n    ]", "[a.bc] tool"),
            ("roles:\n  a:\n    tools:\n    - x\n    # note\n    - é^", "[é] tool"),
            ("roles:\n  a:\n    tools: x, ^", "[] tool"),
            ("roles:\n  a: {goal: x, tools: [^]}", "[] tool"),
            ("roles:\n  a:\n    tools: [x] # ge^", "nothing"),
            ("roles:\n  a:\n    goal: |\n      tools: ^", "nothing"),
            ("roles:\n  tools:\n    ^", "[] Agent key beside []"),
            ("variables:\n  tools: [^", "nothing"),
            ("framework: a^", "[a] framework"),
            ("roles:\n  a:\n    goal: See {t^}", r#"[t] ["topic"]"#),
            (
                "variables:\n  v: 1\nroles:\n  a:\n    goal: '{{^}'",
                r#"[] ["v", "topic", "input"]}"#,
            ),
            ("tasks:\n- Go {{ p^", r#"[p] ["topic", "input", "previous_output"]}}"#),
            ("variables:\n  v: a {{^", "nothing"),
            ("steps:\n- agent: ^\nroles:\n  a:\n    goal: x\n  'b':", r#"[] one of ["a", "b"]"#),
            (
                "agents:\n  - goal: x\n    name: a\ntasks:\n  t:\n    agent: a^",
                r#"[a] one of ["a"]"#,
            ),
        ] {
            assert_eq!(describe(marked), expected, "{marked}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_word_is_around_the_cursor_in_any_text(
            text in "(roles:|tools: |agent: |steps:|\\{\\{|- |  |\n|\r|[-:#,é\u{a0}'{}\\[\\]&a]){0,24}",
        ) {
            for symbol in crate::agents::symbols(&text) {
                prop_assert!(symbol.span.start <= symbol.name.start && symbol.name.end <= symbol.span.end);
            }
            for offset in (0..=text.len()).filter(|&at| text.is_char_boundary(at)) {
                if let Some((_, word)) = subject_at(&text, offset) {
                    prop_assert!(word.start <= offset && offset <= word.end);
                }
            }
        }
    }
}
