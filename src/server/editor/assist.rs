//! Completion, hover and go to definition.

use std::path::Path;
use std::sync::Arc;

use gen_lsp_types as lsp;
use indexmap::IndexMap;

use super::document::{DocumentKind, OpenDocument, file_uri, saved_text};
use super::state::Editor;
use super::target::{CursorChoice, CursorTarget, Definition};
use super::tools::LoadedTools;
use super::{agents_file, config_file};
use crate::protocol::{Error, Location};
use crate::server::requests::OpenRequest;
use crate::sys;

/// The characters at which the editor asks for completions.
pub const TRIGGERS: [&str; 6] = ["[", "{", ".", "/", "\"", "'"];
/// In YAML, only these characters ask for completions. The others are mostly typed in sentences
/// there.
const TRIGGERS_IN_YAML: [&str; 2] = ["[", "{"];
/// The most tools that the hover of a glob describes.
const MOST_EXPLAINED: usize = 10;
/// An argument is looked for in this many lines from its tool's first.
const LONGEST_SIGNATURE: usize = 40;

pub async fn complete(
    editor: Arc<Editor>,
    params: lsp::CompletionParams,
    request: OpenRequest,
) -> Result<Option<Vec<lsp::CompletionItem>>, Error> {
    let at = params.text_document_position_params;
    let trigger = params.context.and_then(|context| context.trigger_character);
    let is_yaml =
        editor.document(&at.text_document.uri).is_some_and(|it| it.kind == DocumentKind::Agents);
    if is_yaml && trigger.is_some_and(|typed| !TRIGGERS_IN_YAML.contains(&typed.as_str())) {
        return Ok(None);
    }
    at_cursor(editor, at, request, completions).await
}

/// Answers a request about what is at the cursor. It waits for tools that are loading only if the
/// answer needs them.
pub async fn at_cursor<T: Send + 'static>(
    editor: Arc<Editor>,
    params: lsp::TextDocumentPositionParams,
    request: OpenRequest,
    answer: fn(&OpenDocument, CursorTarget) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(document) = editor.document(&params.text_document.uri) else { return Ok(None) };
    let attempt = || {
        let document = Arc::clone(&document);
        let listed = editor.registry().listed();
        // Finding the target may read folders and files.
        sys::offload(move || {
            let tools = LoadedTools::new(listed);
            let target = target_at(&document, document.offset(params.position), &tools);
            (target.and_then(|target| answer(&document, target)), tools.were_needed())
        })
    };
    let were_loading = editor.registry().is_loading();
    let (answered, needs_tools) = attempt().await;
    if were_loading && needs_tools && request.unless_cancelled(editor.tools_loaded()).await? {
        return Ok(attempt().await.0);
    }
    Ok(answered)
}

fn target_at(document: &OpenDocument, offset: usize, tools: &LoadedTools) -> Option<CursorTarget> {
    match document.kind {
        DocumentKind::Agents => agents_file::target_at(&document.text, offset, tools),
        DocumentKind::Config => config_file::target_at(document, offset, tools),
        DocumentKind::Tools => None,
    }
}

fn completions(document: &OpenDocument, target: CursorTarget) -> Option<Vec<lsp::CompletionItem>> {
    let range = document.range(&target.span);
    let mut by_name = IndexMap::new();
    for choice in target.offered {
        by_name.entry(choice.name.clone()).or_insert(choice);
    }
    let item = |CursorChoice { name, kind, new_text, detail, doc, .. }| lsp::CompletionItem {
        label: name,
        kind: Some(kind),
        detail,
        documentation: doc.map(|doc| markdown(doc).into()),
        text_edit: Some(lsp::TextEdit { range, new_text }.into()),
        ..Default::default()
    };
    Some(by_name.into_values().map(item).collect())
}

pub fn hover(document: &OpenDocument, target: CursorTarget) -> Option<lsp::Hover> {
    let mut docs: Vec<_> = target.referents.into_iter().filter_map(|choice| choice.doc).collect();
    if docs.len() > MOST_EXPLAINED {
        let more = docs.split_off(MOST_EXPLAINED).len();
        docs.push(format!("And {more} more."));
    }
    let range = Some(document.range(&target.span));
    (!docs.is_empty()).then(|| lsp::Hover { contents: markdown(docs.join("\n\n")).into(), range })
}

pub fn definition(document: &OpenDocument, target: CursorTarget) -> Option<lsp::Definition> {
    let definitions = target.referents.into_iter().filter_map(|choice| choice.definition);
    let mut found: Vec<_> = definitions.filter_map(|it| location(document, it)).collect();
    if found.len() > 1 { Some(found.into()) } else { found.pop().map(Into::into) }
}

fn location(document: &OpenDocument, definition: Definition) -> Option<lsp::Location> {
    let (uri, range) = match definition {
        Definition::Here(span) => (document.uri.clone(), document.range(&span)),
        Definition::File(path) => (lsp::Uri::from_file_path(path).ok()?, lsp::Range::default()),
        Definition::Tool(tool) => (file_uri(&tool.file)?, first_line(&tool)),
        Definition::Argument(tool, name) => {
            (file_uri(&tool.file)?, first_mention(&tool, &name).unwrap_or(first_line(&tool)))
        }
    };
    Some(lsp::Location { uri, range })
}

fn first_line(tool: &Location) -> lsp::Range {
    let start = lsp::Position { line: tool.line.saturating_sub(1), character: 0 };
    lsp::Range { start, end: start }
}

/// The first place where a tool's code has `name` as a word, which is in its signature. Decorators
/// are skipped.
fn first_mention(tool: &Location, name: &str) -> Option<lsp::Range> {
    let text = saved_text(Path::new(&tool.file))?;
    let lines = (0..).zip(text.lines()).skip(tool.line.saturating_sub(1) as usize);
    let mut lines =
        lines.take(LONGEST_SIGNATURE).filter(|(_, it)| !it.trim_start().starts_with('@'));
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    lines.find_map(|(line, code)| {
        let mut mentions =
            code.match_indices(name).map(|(at, _)| (&code[..at], &code[at + name.len()..]));
        let (before, _) = mentions.find(|(before, after)| {
            !before.ends_with(is_in_word) && !after.starts_with(|c| is_in_word(c) || c == '(')
        })?;
        let at = |units: usize| lsp::Position { line, character: units as u32 };
        let start = before.encode_utf16().count();
        Some(lsp::Range { start: at(start), end: at(start + name.encode_utf16().count()) })
    })
}

fn markdown(value: String) -> lsp::MarkupContent {
    lsp::MarkupContent { kind: lsp::MarkupKind::Markdown, value }
}
