//! The values of sidecall.toml: choices, names and paths.

use gen_lsp_types::CompletionItemKind as Kind;

use super::expression;
use super::keys::{self, described, string};
use super::names::{Names, links};
use crate::config::PathValue;
use crate::config::outline::{ITEM, Node, Word};
use crate::rules::ToolGlob;
use crate::server::editor::document::Document;
use crate::server::editor::place::{Choice, Definition, Place};

pub fn place(
    document: &Document,
    node: Node,
    word: &Word,
    offset: usize,
    names: &Names,
) -> Option<Place> {
    let (path, file) = (node.path(), document.uri.to_file_path().ok());
    let mut word = word.clone();
    if word.lacks_closing_quote && !is_expression(&path) {
        // The rest of the line, such as a list's bracket, only seems to be in the string.
        word.span.end = offset;
        word.text = document.text[word.span.clone()].to_owned();
    }
    let special = if is_expression(&path) {
        expression::place(&document.text, node, &word, offset, names)
    } else if let Some(value) = file.as_deref().and_then(|file| PathValue::of(node, file)) {
        Some(path_place(&document.text, &value, &word, offset))
    } else {
        Some(choice_place(node, &word, names))
    };
    let nothing = || Place { span: word.span.clone(), offered: Vec::new(), meant: Vec::new() };
    let mut place = special.unwrap_or_else(nothing);
    if let (["python", ITEM, "module"], Some(file)) = (path.as_slice(), &file) {
        let module = file.with_file_name(word.text.replace('.', "/").trim_start_matches('/'));
        let files = [module.with_extension("py"), module.join("__init__.py")];
        let definition = files.into_iter().find(|it| it.is_file()).map(Definition::File);
        place.meant.push(Choice { definition, ..Choice::new(&word.text, Kind::Module) });
    }
    // A value with no meaning of its own is explained by its key.
    if !is_expression(&path) && place.meant.iter().all(|choice| choice.doc.is_none()) {
        let named = path.iter().rposition(|key| *key != ITEM)?;
        let table = described(&path[..named]);
        let is_known = table.member_names().contains(path[named]);
        place.meant.extend(is_known.then(|| keys::key(&table, path[named])));
    }
    Some(place)
}

fn is_expression(path: &[&str]) -> bool {
    matches!(path, ["rule", ITEM, "when"] | ["budget", ITEM, "when" | "amount" | "per"])
}

fn choice_place(node: Node, word: &Word, names: &Names) -> Place {
    let path = node.path();
    let schema = described(&path);
    let choices = match path.as_slice() {
        ["rule" | "budget" | "notify", ITEM, "tool"] => return glob_place(word, names),
        ["rule", ITEM, "examples", ITEM, below @ ..] => match below {
            ["tool"] | ["run", "tools", ITEM] => names.tools(),
            ["run", "tags", ITEM] => names.tags(),
            ["server"] => names.servers(),
            ["args", below @ ..] => names.argument_values(node, &links(below)),
            _ => Vec::new(),
        },
        ["tool", _, "tags", ITEM] => names.tags(),
        ["tool", _, "secret", ITEM] | ["command", ITEM, "allow_dash", ITEM] => {
            names.arguments(node, &[])
        }
        ["tool", _, "fixed", below @ ..] => names.argument_values(node, &links(below)),
        [_, ITEM, "sandbox"] => names.sandboxes(),
        _ => schema.choices().into_iter().map(|it| Choice::new(it, Kind::EnumMember)).collect(),
    };
    // What a list already holds is not offered again, and neither is the half-typed word itself.
    let siblings: Vec<_> =
        node.parent().into_iter().flat_map(Node::items).filter_map(Node::scalar).collect();
    let is_listed = |choice: &Choice| {
        let is_own =
            matches!(&choice.definition, Some(Definition::Here(it)) if it.start == word.span.start);
        is_own
            || siblings.iter().any(|it| it.span.start != word.span.start && it.text == choice.name)
    };
    let mut place = Place::new(word.span.clone(), &word.text, choices)
        .spelt(|choice| string(&choice.name, word).filter(|_| !is_listed(choice)));
    let is_hint = matches!(path.as_slice(), [.., "annotations", name] if name.ends_with("Hint"));
    if word.quote.is_empty() && (is_hint || schema.types().contains("boolean")) {
        place.offered.extend(["true", "false"].map(|name| Choice::new(name, Kind::Keyword)));
    }
    place
}

fn glob_place(word: &Word, names: &Names) -> Place {
    let (offered, glob) = (names.tools(), ToolGlob::new(&word.text).ok());
    let is_matched = |tool: &&Choice| glob.as_ref().is_some_and(|glob| glob.covers(&tool.name));
    let meant = offered.iter().filter(is_matched).cloned().collect();
    Place { span: word.span.clone(), offered, meant }.spelt(|tool| string(&tool.name, word))
}

/// Completes the part of a path that the cursor is in.
fn path_place(text: &str, value: &PathValue, word: &Word, offset: usize) -> Place {
    let start = text[word.span.start..offset]
        .rfind('/')
        .map_or(word.span.start, |at| word.span.start + at + 1);
    let end = text[offset..word.span.end].find('/').map_or(word.span.end, |at| offset + at + 1);
    let folder = &text[word.span.start..start];
    let wants_hidden = text[start..offset].starts_with('.');
    let entries = if word.quote.is_empty() && !folder.is_empty() {
        Vec::new()
    } else {
        value.entries(folder)
    };
    let shown = entries.into_iter().filter(|entry| wants_hidden || !entry.name.starts_with('.'));
    let offered = shown.filter_map(|entry| {
        let (name, kind) = if entry.is_folder {
            (entry.name + "/", Kind::Folder)
        } else {
            (entry.name, Kind::File)
        };
        // The string goes on after a folder.
        let word = Word {
            lacks_closing_quote: word.lacks_closing_quote && !entry.is_folder,
            ..word.clone()
        };
        let new_text = string(&format!("{}{name}", value.needed_prefix(folder)), &word)?;
        Some(Choice { new_text, ..Choice::new(&name, kind) })
    });
    let definition =
        Some(value.resolve(&word.text)).filter(|it| it.is_file()).map(Definition::File);
    let meant = vec![Choice { definition, ..Choice::new(&word.text, Kind::File) }];
    Place { span: start..end, offered: offered.collect(), meant }
}
