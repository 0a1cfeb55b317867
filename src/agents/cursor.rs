//! What stands at a place in an agents.yaml, for an editor's completion and hover.

use std::ops::Range;

use super::format::Section;
use super::outline::{ITEM, OutlineCursor, YamlOutline, YamlPosition, unquoted};
use super::placeholders::BUILT_IN;

/// What the word at the cursor is, or would be.
#[derive(Debug, PartialEq)]
pub enum YamlSubject<'a> {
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
        known: Vec<KnownPlaceholder<'a>>,
        missing_braces: &'static str,
    },
}

/// A name that may stand in braces: one of the file's variables, or a built-in such as `topic`.
#[derive(Debug, PartialEq)]
pub struct KnownPlaceholder<'a> {
    pub name: &'a str,
    pub doc: Option<&'static str>,
    /// The spans of the key and the value with which the file sets the name, if it does.
    pub key: Option<Range<usize>>,
    pub value: Option<Range<usize>>,
}

/// The subject at byte `offset`, and the span of the word there, which may be empty.
pub fn subject_at(text: &str, offset: usize) -> Option<(YamlSubject<'_>, Range<usize>)> {
    let outline = YamlOutline::read(text, Some(offset));
    let OutlineCursor { parent, position } = outline.cursor?;
    let mut path = outline.path(parent);
    let word = word_at(text, offset);
    if let Some(placeholder) = placeholder_at(&outline, &path, position, &word) {
        return Some((placeholder, word));
    }
    let at_key = match position {
        YamlPosition::Key => true,
        YamlPosition::Value { start } => follow_brackets(&text[start..offset], &mut path),
    };
    let mut section = Section::File;
    let mut rest = path.as_slice();
    while let Some((name, below)) = rest.split_first() {
        (section, rest) = match (section.key(name)?.name.as_str(), below) {
            ("roles" | "agents", [_, below @ ..]) => (Section::Agent, below),
            ("tasks", [_, below @ ..]) => (Section::Task, below),
            ("steps", [_, below @ ..]) => (Section::Step, below),
            ("llm", below) => (Section::Llm, below),
            ("tools", [] | [ITEM]) => return Some((YamlSubject::Tool, word)),
            ("agent", []) => return Some((YamlSubject::Agent(outline.agents()), word)),
            ("framework", []) => return Some((YamlSubject::Framework, word)),
            _ => return None,
        };
    }
    if !at_key {
        return None;
    }
    let siblings = outline.children(parent).filter_map(|(_, node)| node.key.clone());
    let present = siblings.filter(|key| *key != word).map(|key| &text[key]).collect();
    let has_colon = text[word.end..].trim_start_matches([' ', '"', '\'']).starts_with(':');
    Some((YamlSubject::Key { section, present, has_colon }, word))
}

/// The placeholder that `word` is the name of, if it follows braces in a text that is filled.
fn placeholder_at<'a>(
    outline: &YamlOutline<'a>,
    path: &[&str],
    position: YamlPosition,
    word: &Range<usize>,
) -> Option<YamlSubject<'a>> {
    let (before, after) = (&outline.text[..word.start], &outline.text[word.end..]);
    let is_double = before.trim_end_matches(' ').ends_with("{{");
    // Outside a text, a single brace opens a map.
    let is_in_text = match position {
        YamlPosition::Value { start } => !outline.text[start..].starts_with(['{', '[']),
        YamlPosition::Key => false,
    };
    let follows_brace = is_double || (is_in_text && before.ends_with('{'));
    let top_key = Section::File.key(path.first()?)?.name.as_str();
    if !follows_brace || !matches!(top_key, "roles" | "agents" | "tasks" | "steps") {
        return None;
    }
    let is_in_task =
        path.iter().any(|key| ["tasks", "steps"].iter().any(|it| key.eq_ignore_ascii_case(it)));
    let mut known = known_placeholders(outline);
    known.retain(|it| match it.name {
        "topic" => true,
        "previous_output" => is_double && is_in_task,
        _ => is_double,
    });
    let braces = if is_double { "}}" } else { "}" };
    let written =
        after.trim_start_matches(' ').bytes().take(braces.len()).take_while(|&it| it == b'}');
    Some(YamlSubject::Placeholder { known, missing_braces: &braces[written.count()..] })
}

/// The file's variables, and then the built-in names.
fn known_placeholders<'a>(outline: &YamlOutline<'a>) -> Vec<KnownPlaceholder<'a>> {
    let mut known = Vec::new();
    let variables = outline.child(None, "variables");
    for (_, node) in variables.into_iter().flat_map(|index| outline.children(Some(index))) {
        let name = outline.name(node);
        if node.key.is_some() && !BUILT_IN.contains(&name) {
            let (key, value) = (node.key.clone(), node.value.clone());
            known.push(KnownPlaceholder { name, doc: None, key, value });
        }
    }
    let topic = outline.child(None, "input").or_else(|| outline.child(None, "topic"));
    let topic = topic.map(|index| &outline.nodes[index]);
    for name in BUILT_IN {
        let (doc, node) = match name {
            "previous_output" => ("The result of the task before this one.", None),
            _ => ("The topic: the caller's, or else the file's.", topic),
        };
        known.push(KnownPlaceholder {
            name,
            doc: Some(doc),
            key: node.and_then(|node| node.key.clone()),
            value: node.and_then(|node| node.value.clone()),
        });
    }
    known
}

/// A bracket that is still open at the cursor, and how far its contents have come.
#[derive(PartialEq)]
enum OpenBracket<'a> {
    List,
    MapBeforeKey,
    MapAfterKey(&'a str),
}

/// Extends `path` into the brackets that `value` leaves open. True if a key comes next.
fn follow_brackets<'a>(value: &'a str, path: &mut Vec<&'a str>) -> bool {
    if !value.starts_with(['{', '[']) {
        return false;
    }
    let mut open = Vec::new();
    let mut start = 0;
    for (at, mark) in value.match_indices(['{', '[', ']', '}', ',', ':']) {
        match (mark, open.last_mut()) {
            ("{", _) => open.push(OpenBracket::MapBeforeKey),
            ("[", _) => open.push(OpenBracket::List),
            ("]" | "}", _) => _ = open.pop(),
            (",", Some(map @ OpenBracket::MapAfterKey(_))) => *map = OpenBracket::MapBeforeKey,
            (":", Some(map @ OpenBracket::MapBeforeKey)) => {
                *map = OpenBracket::MapAfterKey(&value[unquoted(value, start..at)]);
            }
            _ => {}
        }
        start = at + 1;
    }
    for bracket in &open {
        match bracket {
            OpenBracket::List => path.push(ITEM),
            OpenBracket::MapAfterKey(key) => path.push(key),
            OpenBracket::MapBeforeKey => {}
        }
    }
    open.last() == Some(&OpenBracket::MapBeforeKey)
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
            YamlSubject::Key { section, present, .. } => {
                format!("{section:?} key beside {present:?}")
            }
            YamlSubject::Tool => "tool".to_owned(),
            YamlSubject::Framework => "framework".to_owned(),
            YamlSubject::Placeholder { known, missing_braces } => {
                format!("{:?}{missing_braces}", known.iter().map(|it| it.name).collect::<Vec<_>>())
            }
            YamlSubject::Agent(keys) => {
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
