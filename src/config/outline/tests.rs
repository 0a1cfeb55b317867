use proptest::prelude::*;

use super::builder::DEEPEST;
use super::*;
use crate::testing::seeded;

/// `^` marks the cursor.
fn describe(marked: &str) -> String {
    let outline = TomlOutline::read(&marked.replace('^', ""), marked.find('^'));
    let Some((node, position)) = outline.cursor() else { return "nothing".to_owned() };
    match position {
        TomlPosition::Key(word, form) => {
            format!("{form:?} <{}> in {}", word.text, node.path().join("."))
        }
        TomlPosition::Value(word) => format!("<{}> of {}", word.text, node.path().join(".")),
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
        let outline = TomlOutline::read(&format!("a = {{a={}", part.repeat(100_000)), None);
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
            let outline = TomlOutline::read(&text, Some(offset));
            if let Some((_, TomlPosition::Key(word, _) | TomlPosition::Value(word))) = outline.cursor() {
                prop_assert!(word.is_at(offset) && text.get(word.span.clone()).is_some());
            }
        }
    }
}
