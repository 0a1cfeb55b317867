//! Keeps each open document's diagnostics in step with its text, and with the tools.

use std::sync::Arc;
use std::time::Duration;

use gen_lsp_types as lsp;
use tokio::sync::Notify;

use super::document::{DocumentKind, OpenDocument};
use super::state::Editor;
use super::{diagnostics, lenses};
use crate::agents;
use crate::diagnostic::Diagnostic;
use crate::protocol::Error;
use crate::server::backlog;
use crate::server::requests::OpenRequest;
use crate::sys;

const BACKLOG_POLL: Duration = Duration::from_millis(100);

/// A document's new version, or `None` if the document is to be forgotten.
pub struct DocumentChange(lsp::Uri, Option<OpenDocument>);

impl DocumentChange {
    fn to(editor: &Editor, uri: lsp::Uri, version: i32, text: String) -> Self {
        let of_tools = || lenses::may_define_tools(editor, &uri).then_some(DocumentKind::Tools);
        let kind = DocumentKind::of(&uri, &text).or_else(of_tools);
        let document = kind.map(|kind| OpenDocument::new(uri.clone(), kind, version, text));
        Self(uri, document)
    }
}

pub fn opened(editor: &Editor, params: lsp::DidOpenTextDocumentParams) -> Option<DocumentChange> {
    let lsp::TextDocumentItem { uri, version, text, .. } = params.text_document;
    Some(DocumentChange::to(editor, uri, version, text))
}

pub fn changed(
    editor: &Editor,
    mut params: lsp::DidChangeTextDocumentParams,
) -> Option<DocumentChange> {
    use lsp::TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument as Whole;
    let uri = params.text_document.text_document_identifier.uri;
    // The server asks for whole texts. After anything else, it no longer knows the document.
    Some(match params.content_changes.pop()? {
        Whole(change) => DocumentChange::to(editor, uri, params.text_document.version, change.text),
        _ => DocumentChange(uri, None),
    })
}

pub fn closed(_: &Editor, params: lsp::DidCloseTextDocumentParams) -> Option<DocumentChange> {
    Some(DocumentChange(params.text_document.uri, None))
}

pub async fn quick_fixes(
    editor: Arc<Editor>,
    params: lsp::CodeActionParams,
    request: OpenRequest,
) -> Result<Vec<lsp::CodeAction>, Error> {
    let kinds = [lsp::CodeActionKind::QuickFix, lsp::CodeActionKind::Empty];
    if params.context.only.is_some_and(|only| !only.iter().any(|kind| kinds.contains(kind))) {
        return Ok(Vec::new());
    }
    let Some(document) = editor.document(&params.text_document.uri) else { return Ok(Vec::new()) };
    let problems = request.unless_cancelled(check(&editor, &document)).await?;
    Ok(diagnostics::fixes(&document, params.range, &problems))
}

pub fn update(editor: &Arc<Editor>, change: Option<DocumentChange>) {
    let Some(DocumentChange(uri, document)) = change else { return };
    editor.recheck.get_or_init(|| follow_tools(editor));
    // The change is applied in a task, as each request is, so that a request which was sent earlier
    // still sees the earlier text.
    let shared = Arc::clone(editor);
    editor.connection.requests.spawn(async move {
        let workspace = &shared.workspace;
        let peer = shared.peer();
        if let Some(document) = document {
            let is_checked = document.kind != DocumentKind::Tools;
            let kept = workspace.lock().put(document);
            if let Err(why) = kept
                && is_checked
                && backlog::has_room_for_reports(peer)
            {
                let refusal = diagnostics::at_range(&Diagnostic::warning(why), Default::default());
                diagnostics::publish(peer, uri, None, vec![refusal]);
            }
        } else if workspace.lock().remove(&uri) {
            diagnostics::publish(peer, uri, None, Vec::new());
        }
        check_unchecked(&shared).await;
    });
}

/// Starts the task that checks all documents again when the tools change, or when it is notified.
fn follow_tools(editor: &Arc<Editor>) -> Arc<Notify> {
    let recheck = editor.tool_changes();
    let asked = Arc::clone(&recheck);
    let editor = Arc::clone(editor);
    sys::spawn_task(async move {
        loop {
            asked.notified().await;
            editor.registry().loaded().await;
            editor.workspace.lock().check_all_again();
            check_unchecked(&editor).await;
        }
    });
    recheck
}

async fn check_unchecked(editor: &Editor) {
    let Ok(_checking) = editor.checking.try_lock() else { return };
    let next = || editor.workspace.lock().next_unchecked();
    while let Some(document) = next() {
        while !backlog::has_room_for_reports(editor.peer()) {
            tokio::time::sleep(BACKLOG_POLL).await;
        }
        let problems = check(editor, &document).await;
        if editor.workspace.lock().is_current(&document) {
            let found = problems.iter().map(|one| diagnostics::in_document(one, &document));
            let uri = document.uri.clone();
            let version = Some(document.version);
            diagnostics::publish(editor.peer(), uri, version, found.collect());
        }
    }
}

/// The problems of a document. This does not wait for tools that are loading: a later check adds
/// the problems that depend on them.
async fn check(editor: &Editor, document: &Arc<OpenDocument>) -> Vec<Diagnostic> {
    let mut tools = None;
    if !editor.registry().is_loading() {
        tools = tools_to_check_against(editor);
    } else if let Some(recheck) = editor.recheck.get() {
        recheck.notify_one();
    }
    let document = Arc::clone(document);
    let max_bytes = editor.connection.sidecar.config().limits.agents_file_bytes;
    agents::in_turn(move || diagnostics::check(&document, tools.as_ref(), max_bytes)).await
}

/// `None` if there are no tools or a source has failed, because every name would then be marked as
/// unknown.
fn tools_to_check_against(editor: &Editor) -> Option<diagnostics::AvailableTools> {
    let registry = editor.registry();
    let names_in_agents_file: Vec<_> =
        registry.listed().iter().flat_map(|tool| tool.names_in_agents_file()).collect();
    if names_in_agents_file.is_empty() || !registry.failures().is_empty() {
        return None;
    }
    let known = editor.connection.sidecar.known_tools();
    Some(diagnostics::AvailableTools { names_in_agents_file, known })
}
