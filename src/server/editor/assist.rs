//! Completion, hover and go to definition in an agents.yaml.

use std::ops::Range;
use std::sync::Arc;

use gen_lsp_types as lsp;
use serde_json::Value;

use super::document::{Document, Kind, file_uri};
use super::state::Editor;
use crate::agents::{self, Subject};
use crate::protocol::{Error, ToolInfo};
use crate::server::requests::OpenRequest;
use crate::sys;

/// Answers a request about the place of the cursor.
pub async fn at_cursor<T: Send + 'static>(
    editor: Arc<Editor>,
    params: lsp::TextDocumentPositionParams,
    request: OpenRequest,
    answer: fn(&Document, lsp::Position, &[ToolInfo]) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(document) = editor.document(&params.text_document.uri) else { return Ok(None) };
    request.unless_cancelled(editor.tools_loaded()).await?;
    let listed = editor.registry().listed();
    let tools: Vec<_> = listed.iter().map(|tool| tool.info()).collect();
    Ok(sys::compute(document.text.len(), move || answer(&document, params.position, &tools)).await)
}

fn subject(document: &Document, at: lsp::Position) -> Option<(Subject<'_>, Range<usize>)> {
    let text = (document.kind == Kind::Agents).then_some(&document.text)?;
    agents::subject_at(text, document.offset(at))
}

pub fn complete(
    document: &Document,
    at: lsp::Position,
    tools: &[ToolInfo],
) -> Option<Vec<lsp::CompletionItem>> {
    let (subject, word) = subject(document, at)?;
    let range = document.range(&word);
    let item = |label: &str, kind, new_text: String| lsp::CompletionItem {
        label: label.to_owned(),
        kind: Some(kind),
        text_edit: Some(lsp::TextEdit { range, new_text }.into()),
        ..Default::default()
    };
    Some(match subject {
        Subject::Key { section, present, has_colon } => {
            let present: Vec<_> = present.iter().filter_map(|key| section.key(key)).collect();
            let absent = section.keys().iter().filter(|key| !present.contains(key));
            let colon = if has_colon { "" } else { ": " };
            let key = |key: &agents::Key| lsp::CompletionItem {
                documentation: Some(markdown(key.doc.clone()).into()),
                ..item(&key.name, lsp::CompletionItemKind::Property, key.name.clone() + colon)
            };
            absent.map(key).collect()
        }
        Subject::Tool => {
            let tool = |tool: &ToolInfo| lsp::CompletionItem {
                detail: Some(signature(tool)),
                documentation: Some(tool.description.clone().into()),
                ..item(&tool.name, lsp::CompletionItemKind::Function, tool.name.clone())
            };
            tools.iter().map(tool).collect()
        }
        Subject::Agent(keys) => {
            let keys = keys.into_iter().map(|key| &document.text[key]);
            keys.map(|key| item(key, lsp::CompletionItemKind::Reference, key.to_owned())).collect()
        }
    })
}

/// The tool that a role means by this name, which may be that of its class.
fn named<'a>(tools: &'a [ToolInfo], name: &str) -> Option<&'a ToolInfo> {
    let by_class = || tools.iter().find(|tool| tool.class_name.as_deref() == Some(name));
    tools.iter().find(|tool| tool.name == name).or_else(by_class)
}

pub fn hover(document: &Document, at: lsp::Position, tools: &[ToolInfo]) -> Option<lsp::Hover> {
    let (subject, word) = subject(document, at)?;
    let name = &document.text[word.clone()];
    let text = match subject {
        Subject::Key { section, .. } => section.key(name)?.doc.clone(),
        Subject::Tool => describe(named(tools, name)?),
        Subject::Agent(_) => return None,
    };
    Some(lsp::Hover { contents: markdown(text).into(), range: Some(document.range(&word)) })
}

pub fn definition(
    document: &Document,
    at: lsp::Position,
    tools: &[ToolInfo],
) -> Option<lsp::Location> {
    let (subject, word) = subject(document, at)?;
    let name = &document.text[word];
    match subject {
        Subject::Tool => {
            let location = named(tools, name)?.location.as_ref()?;
            let start = lsp::Position { line: location.line.saturating_sub(1), character: 0 };
            let uri = file_uri(&location.file)?;
            Some(lsp::Location { uri, range: lsp::Range { start, end: start } })
        }
        Subject::Agent(keys) => {
            let key = keys.iter().find(|&key| document.text[key.clone()] == *name)?;
            Some(lsp::Location { uri: document.uri.clone(), range: document.range(key) })
        }
        Subject::Key { .. } => None,
    }
}

fn markdown(value: String) -> lsp::MarkupContent {
    lsp::MarkupContent { kind: lsp::MarkupKind::Markdown, value }
}

/// A tool's words may come from anywhere, so they stand in a code block, where a link or an image
/// is only text.
fn describe(tool: &ToolInfo) -> String {
    let schema = schema(tool);
    let mut paragraphs = vec![signature(tool), tool.description.clone()];
    let parameters = schema["properties"].as_object().into_iter().flatten();
    let explained = parameters
        .filter_map(|(name, schema)| Some(format!("{name}: {}", schema["description"].as_str()?)));
    paragraphs.push(explained.collect::<Vec<_>>().join("\n"));
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    let text = paragraphs.join("\n\n");
    let most_backticks = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(most_backticks.max(2) + 1);
    let approval = if tool.options.confirm == Some(true) { "\nAsks for approval." } else { "" };
    format!("{fence}text\n{text}\n{fence}{approval}")
}

fn signature(tool: &ToolInfo) -> String {
    format!("{}({})", tool.name, crate::tools::signature(&schema(tool)))
}

fn schema(tool: &ToolInfo) -> Value {
    serde_json::from_str(tool.input_schema.text()).unwrap_or_default()
}
