//! What holds for any sidecall.toml, whole or half typed, and for any template of a command.

use serde_json::json;

use super::Config;
use super::outline::{TomlNode, TomlOutline, TomlPosition};
use super::template::{ArgvTemplate, placeholders};
use crate::diagnostic::{Report, SourceFile};
use crate::json;

/// Every problem can be shown at its place, and Windows line ends change no verdict.
pub fn config(text: &str) {
    let is_accepted = |text: &str| {
        let parsed = Config::parse(SourceFile::new("sidecall.toml", text));
        parsed.inspect_err(|report| Report::assert_shown(report)).is_ok()
    };
    let text = text.replace('\r', "");
    let is_accepted_as_is = is_accepted(&text);
    // A line end inside a multi-line string is part of a value.
    if !text.contains("'''") && !text.contains(r#"""""#) {
        assert_eq!(is_accepted_as_is, is_accepted(&text.replace('\n', "\r\n")));
    }
}

/// Every word of an outline has a place in the text, wherever the cursor is. The outline of valid
/// TOML has each key and string that the `toml` crate finds.
pub fn outline(text: &str) {
    for thirds in 0..=3 {
        let outline =
            TomlOutline::read(text, Some(text.floor_char_boundary(text.len() * thirds / 3)));
        let words = outline.nodes().flat_map(|node| [node.key(), node.scalar()]).flatten();
        let mut spans: Vec<_> = words.map(|word| word.span.clone()).collect();
        spans.extend(outline.statements().flat_map(|statement| [statement.key, statement.span]));
        if let Some((_, TomlPosition::Key(word, _) | TomlPosition::Value(word))) = outline.cursor()
        {
            spans.push(word.span.clone());
        }
        assert!(spans.into_iter().all(|span| text.get(span).is_some()));
    }
    if let Ok(table) = text.parse::<toml::Table>() {
        assert_outline_has(TomlOutline::read(text, None).root(), &toml::Value::Table(table));
    }
}

fn assert_outline_has(node: TomlNode, value: &toml::Value) {
    // An outline leaves out what nests deeper than any configuration does.
    if node.path().len() > 8 {
        return;
    }
    match value {
        toml::Value::String(text) => assert_eq!(node.scalar().map(|word| &word.text), Some(text)),
        toml::Value::Array(items) => {
            assert_eq!(node.items().count(), items.len());
            node.items().zip(items).for_each(|(node, item)| assert_outline_has(node, item));
        }
        toml::Value::Table(table) => {
            for (key, member) in table {
                assert_outline_has(node.get(key).expect("the key is in the outline"), member);
            }
        }
        _ => {}
    }
}

/// A value stays text: filling it in is the same as filling in a marker and swapping that for it.
/// None becomes an option, and `-e` keeps the word that the template gives it.
/// The input is words, an empty line, then `a`, `b` and the list `c`.
pub fn template(text: &str) {
    const MARKERS: [char; 5] = ['\u{e000}', '\u{e001}', '\u{e002}', '\u{e003}', '\u{e004}'];
    let Some((words, values)) = text.split_once("\n\n").filter(|_| !text.contains(MARKERS)) else {
        return;
    };
    let words: Vec<_> = words.split('\n').map(String::from).collect();
    let values: Vec<_> = values.splitn(MARKERS.len(), '\n').map(String::from).collect();
    // A list inside a word is written as JSON, whose escapes a marker cannot stand for.
    let is_escaped = |item: &String| json!(item).to_string().len() != item.len() + 2;
    if words.iter().any(|word| word.contains("{c}") && word != "{c}")
        && values.iter().skip(2).any(is_escaped)
    {
        return;
    }
    let template = ArgvTemplate::new(&words, vec!["b".to_owned()], Vec::new());
    let fill = |values: &[String]| {
        let named = json!({ "a": values.first(), "b": values.get(1), "c": values.get(2..) });
        template.fill(json::Document::parse(&named.to_string()).root())
    };
    let is_missing = |word: &String| match word.as_str() {
        "{c}" => values.len() < 3,
        "{b}" => values.len() < 2,
        _ => word == "{d}",
    };
    let starves_option =
        words[1..].windows(3).any(|w| w[0] == "-e" && is_missing(&w[1]) && !w[2].contains('{'));
    let mut names = words.iter().flat_map(|word| placeholders(word));
    let has_gap = names.any(|name| !["a", "b", "c"].contains(&name.as_str())) || values.len() < 3;
    let Ok(marked) = fill(&MARKERS.map(String::from)[..values.len()]) else {
        assert!(has_gap && words.iter().any(|word| word.starts_with('-')));
        assert!(fill(&values).is_err());
        return;
    };
    assert!(!starves_option);
    let value_of = |c| MARKERS.iter().position(|marker| *marker == c).map(|at| &values[at]);
    let swap = |word: &String| -> String {
        word.chars().map(|c| value_of(c).cloned().unwrap_or_else(|| c.into())).collect()
    };
    let becomes_option = marked.iter().take_while(|word| *word != "--").any(|word| {
        let mut leading = word.chars().take_while(|c| MARKERS.contains(c));
        let leader = leading.clone().find(|c| value_of(*c).is_some_and(|text| !text.is_empty()));
        leader.or(leading.by_ref().last()).is_some_and(|c| c != MARKERS[1])
            && swap(word).starts_with('-')
    });
    let holds_nul = |value: &String| value.contains('\0');
    match fill(&values) {
        Ok(argv) => {
            assert_eq!(argv[0], words[0]);
            assert_eq!(argv, marked.iter().map(swap).collect::<Vec<_>>());
            assert!(!becomes_option);
            assert!(!marked.concat().chars().filter_map(value_of).any(holds_nul));
        }
        // After a gap, a `--` may be an option's value, and so protects nothing.
        Err(_)
            if has_gap
                && marked
                    .iter()
                    .any(|word| swap(word).starts_with('-') && word.starts_with(MARKERS)) => {}
        Err(_) => assert!(becomes_option || values.iter().any(holds_nul) || text.len() > 1 << 12),
    }
}
