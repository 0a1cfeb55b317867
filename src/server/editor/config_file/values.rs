//! The values of sidecall.toml: choices, names and paths.

use gen_lsp_types::CompletionItemKind as Kind;

use super::expression;
use super::keys::{self, described, string};
use super::names::{KnownNames, links};
use crate::config::PathValue;
use crate::config::outline::{ITEM, TomlNode, Word};
use crate::rules::ToolGlob;
use crate::server::editor::document::OpenDocument;
use crate::server::editor::target::{CursorChoice, CursorTarget, Definition};

pub fn target(
    document: &OpenDocument,
    node: TomlNode,
    word: &Word,
    offset: usize,
    names: &KnownNames,
) -> Option<CursorTarget> {
    let path = node.path();
    let file = document.uri.to_file_path().ok();
    let mut word = word.clone();
    if word.lacks_closing_quote && !is_expression(&path) {
        // The string is not closed, so the rest of the line, such as a list's bracket, only seems
        // to be part of it.
        word.span.end = offset;
        word.text = document.text[word.span.clone()].to_owned();
    }
    let found = if is_expression(&path) {
        expression::target(&document.text, node, &word, offset, names)
    } else if let Some(value) = file.as_deref().and_then(|file| PathValue::of(node, file)) {
        Some(path_target(&document.text, &value, &word, offset))
    } else {
        Some(choice_target(node, &word, names))
    };
    let nothing =
        || CursorTarget { span: word.span.clone(), offered: Vec::new(), referents: Vec::new() };
    let mut target = found.unwrap_or_else(nothing);
    if let (["python", ITEM, "module"], Some(file)) = (path.as_slice(), &file) {
        let module = file.with_file_name(word.text.replace('.', "/").trim_start_matches('/'));
        let files = [module.with_extension("py"), module.join("__init__.py")];
        let definition = files.into_iter().find(|it| it.is_file()).map(Definition::File);
        target
            .referents
            .push(CursorChoice { definition, ..CursorChoice::new(&word.text, Kind::Module) });
    }
    // A value with no meaning of its own is explained by its key.
    if !is_expression(&path) && target.referents.iter().all(|choice| choice.doc.is_none()) {
        let named = path.iter().rposition(|key| *key != ITEM)?;
        let table = described(&path[..named]);
        if table.member_names().contains(path[named]) {
            target.referents.push(keys::key(&table, path[named]));
        }
    }
    Some(target)
}

fn is_expression(path: &[&str]) -> bool {
    matches!(path, ["rule", ITEM, "when"] | ["budget", ITEM, "when" | "amount" | "per"])
}

fn choice_target(node: TomlNode, word: &Word, names: &KnownNames) -> CursorTarget {
    let path = node.path();
    let schema = described(&path);
    let choices = match path.as_slice() {
        ["rule" | "budget" | "notify", ITEM, "tool"] => return glob_target(word, names),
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
        _ => {
            schema.choices().into_iter().map(|it| CursorChoice::new(it, Kind::EnumMember)).collect()
        }
    };
    // What a list already holds is not offered again, and neither is the half-typed word itself.
    let siblings: Vec<_> =
        node.parent().into_iter().flat_map(TomlNode::items).filter_map(TomlNode::scalar).collect();
    let is_listed = |choice: &CursorChoice| {
        let is_own =
            matches!(&choice.definition, Some(Definition::Here(it)) if it.start == word.span.start);
        is_own
            || siblings.iter().any(|it| it.span.start != word.span.start && it.text == choice.name)
    };
    let mut target = CursorTarget::new(word.span.clone(), &word.text, choices)
        .with_spelling(|choice| if is_listed(choice) { None } else { string(&choice.name, word) });
    let is_hint = matches!(path.as_slice(), [.., "annotations", name] if name.ends_with("Hint"));
    if word.quote.is_empty() && (is_hint || schema.types().contains("boolean")) {
        target.offered.extend(["true", "false"].map(|name| CursorChoice::new(name, Kind::Keyword)));
    }
    target
}

fn glob_target(word: &Word, names: &KnownNames) -> CursorTarget {
    let offered = names.tools();
    let glob = ToolGlob::new(&word.text).ok();
    let is_matched =
        |tool: &&CursorChoice| glob.as_ref().is_some_and(|glob| glob.covers(&tool.name));
    let referents = offered.iter().filter(is_matched).cloned().collect();
    CursorTarget { span: word.span.clone(), offered, referents }
        .with_spelling(|tool| string(&tool.name, word))
}

/// Completes the part of a path that the cursor is in.
fn path_target(text: &str, value: &PathValue, word: &Word, offset: usize) -> CursorTarget {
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
        // The path goes on after a folder, so the string is not closed yet.
        let word = Word {
            lacks_closing_quote: word.lacks_closing_quote && !entry.is_folder,
            ..word.clone()
        };
        let new_text = string(&format!("{}{name}", value.needed_prefix(folder)), &word)?;
        Some(CursorChoice { new_text, ..CursorChoice::new(&name, kind) })
    });
    let definition =
        Some(value.resolve(&word.text)).filter(|it| it.is_file()).map(Definition::File);
    let referents = vec![CursorChoice { definition, ..CursorChoice::new(&word.text, Kind::File) }];
    CursorTarget { span: start..end, offered: offered.collect(), referents }
}
