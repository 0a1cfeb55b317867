//! The keys of a table, and the names in a header. The published schema gives them and their docs.

use std::sync::LazyLock;

use gen_lsp_types::CompletionItemKind as Kind;
use serde_json::Value;

use super::names::{self, KnownNames, links, part_at};
use crate::config::ConfigFile;
use crate::config::outline::{ITEM, KeyForm, TomlNode, Word};
use crate::server::editor::target::{CursorChoice, CursorTarget};
use crate::tools::SchemaView;

/// What the schema says of the value at `path`.
pub fn described(path: &[&str]) -> SchemaView<'static> {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(ConfigFile).to_value());
    part_at(&SCHEMA, &links(path))
}

/// The key `name` of `table`, with its meaning.
pub fn key(table: &SchemaView, name: &str) -> CursorChoice {
    let value = table.member(name);
    let mut paragraphs: Vec<_> = value.descriptions().map(str::to_owned).collect();
    let choices = Vec::from_iter(value.choices());
    if !choices.is_empty() {
        paragraphs.push(format!("One of `\"{}\"`.", choices.join("\"`, `\"")));
    }
    let is_worth_showing = |it: &&Value| {
        it.is_number() || it.is_boolean() || it.as_str().is_some_and(|text| !text.is_empty())
    };
    if let Some(default) = value.default().filter(is_worth_showing) {
        paragraphs.push(format!("The default is `{default}`."));
    }
    let types = value.types().into_iter().map(|it| if it == "object" { "table" } else { it });
    let detail = Some(types.collect::<Vec<_>>().join(" | "));
    CursorChoice {
        detail,
        ..CursorChoice::new(name, Kind::Property).with_doc(paragraphs.join("\n\n"))
    }
}

/// How a key's value is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueShape {
    Plain,
    Table,
    /// Tables under names that the user chooses, as in `[tool.NAME]`.
    NamedTables,
    ListOfTables,
}

impl ValueShape {
    fn of(value: &SchemaView) -> Self {
        let is_table = |it: &SchemaView| it.is_only("object");
        if value.is_only("array") && is_table(&value.item()) {
            Self::ListOfTables
        } else if !is_table(value) {
            Self::Plain
        } else if is_table(&value.member("")) {
            Self::NamedTables
        } else {
            Self::Table
        }
    }
}

pub fn target(
    text: &str,
    table: TomlNode,
    word: &Word,
    form: KeyForm,
    names: &KnownNames,
) -> CursorTarget {
    let path = table.path();
    let schema = described(&path);
    let choices = match path.as_slice() {
        ["tool"] => names.tools(),
        ["tool", _, "fixed", below @ ..] | ["rule", ITEM, "examples", ITEM, "args", below @ ..] => {
            names.arguments(table, &links(below))
        }
        ["tool", _, "annotations"] | ["rule", ITEM, "examples", ITEM, "annotations"] => {
            names::hints()
        }
        ["rule", ITEM, "examples", ITEM, "context"] => names::context_keys(),
        _ => schema.member_names().into_iter().map(|name| key(&schema, name)).collect(),
    };
    let after = text[word.span.end..].lines().next().unwrap_or_default();
    let after = after.strip_prefix(word.quote).unwrap_or(after).trim_start();
    let is_written_elsewhere = |name: &str| {
        table.get(name).and_then(TomlNode::key).is_some_and(|first| first.span != word.span)
    };
    CursorTarget::new(word.span.clone(), &word.text, choices).with_spelling(|choice| {
        let shape = ValueShape::of(&schema.member(&choice.name));
        let may_repeat = matches!(shape, ValueShape::NamedTables | ValueShape::ListOfTables)
            || (form != KeyForm::Pair && !path.is_empty());
        if is_written_elsewhere(&choice.name) && !may_repeat && !after.starts_with('.') {
            return None;
        }
        let name = spelling(&choice.name, word)?;
        match form {
            KeyForm::Pair if !word.quote.is_empty() || after.starts_with(['=', '.']) => Some(name),
            KeyForm::Pair if path.is_empty() => Some(new_statement(&name, shape)),
            KeyForm::Pair => Some(name + " = "),
            _ if shape == ValueShape::Plain => None,
            _ if !word.quote.is_empty() || after.starts_with('.') => Some(name),
            _ => in_header(&name, shape, form, &path, after),
        }
    })
}

/// A key as it must be written in place of `word`.
fn spelling(name: &str, word: &Word) -> Option<String> {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare && word.quote.is_empty() { Some(name.to_owned()) } else { string(name, word) }
}

/// A string as it must be written in place of `word`. `None` if its quotes cannot hold it.
pub fn string(text: &str, word: &Word) -> Option<String> {
    let quoted = Value::from(text).to_string();
    let closing = if word.lacks_closing_quote { word.quote } else { "" };
    match word.quote.chars().next() {
        None => Some(quoted),
        Some('"') => Some(format!("{}{closing}", &quoted[1..quoted.len() - 1])),
        Some(_) if text.contains(|c: char| c == '\'' || c.is_control()) => None,
        Some(_) => Some(format!("{text}{closing}")),
    }
}

fn new_statement(name: &str, shape: ValueShape) -> String {
    match shape {
        ValueShape::Plain => format!("{name} = "),
        ValueShape::Table => format!("[{name}]"),
        ValueShape::NamedTables => format!("[{name}."),
        ValueShape::ListOfTables => format!("[[{name}]]"),
    }
}

/// The last name of a header, with the brackets that are missing. `after` is the rest of its line.
fn in_header(
    name: &str,
    shape: ValueShape,
    form: KeyForm,
    path: &[&str],
    after: &str,
) -> Option<String> {
    let closing = |brackets: &'static str| {
        let written = after.len() - after.trim_start_matches(']').len();
        &brackets[written.min(brackets.len())..]
    };
    match (form, shape) {
        (KeyForm::ListItem, ValueShape::ListOfTables) => Some(format!("{name}{}", closing("]]"))),
        (KeyForm::Table, ValueShape::ListOfTables) if path.is_empty() => {
            Some(format!("[{name}{}", if after.starts_with(']') { "]" } else { "]]" }))
        }
        (KeyForm::Table, ValueShape::NamedTables) => Some(format!("{name}.")),
        (KeyForm::Table, ValueShape::Table) => Some(format!("{name}{}", closing("]"))),
        _ => None,
    }
}
