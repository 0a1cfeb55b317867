//! Keeps each open document's diagnostics in step with its text, and with the tools.

use std::sync::Arc;
use std::time::Duration;

use gen_lsp_types as lsp;

use super::diagnostics;
use super::document::{Document, Kind};
use super::state::Editor;
use crate::agents;
use crate::diagnostic::Diagnostic;
use crate::protocol::Error;
use crate::server::backlog;
use crate::server::requests::OpenRequest;

const BACKLOG_POLL: Duration = Duration::from_millis(100);

pub fn opened(editor: &Arc<Editor>, params: lsp::DidOpenTextDocumentParams) {
    let lsp::TextDocumentItem { uri, version, text, .. } = params.text_document;
    update(editor, uri, Some((version, text)));
}

pub fn changed(editor: &Arc<Editor>, mut params: lsp::DidChangeTextDocumentParams) {
    use lsp::TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument as Whole;
    // The server asks for whole texts. After anything else, it no longer knows the document.
    let content = match params.content_changes.pop() {
        Some(Whole(change)) => Some((params.text_document.version, change.text)),
        Some(_) => None,
        None => return,
    };
    update(editor, params.text_document.text_document_identifier.uri, content);
}

pub fn closed(editor: &Arc<Editor>, params: lsp::DidCloseTextDocumentParams) {
    update(editor, params.text_document.uri, None);
}

pub async fn quick_fixes(
    editor: Arc<Editor>,
    params: lsp::CodeActionParams,
    request: OpenRequest,
) -> Result<Vec<lsp::CodeAction>, Error> {
    let wanted = [lsp::CodeActionKind::QuickFix, lsp::CodeActionKind::Empty];
    let wanted = params.context.only.is_none_or(|only| only.iter().any(|k| wanted.contains(k)));
    let document = editor.document(&params.text_document.uri).filter(|_| wanted);
    let Some(document) = document else { return Ok(Vec::new()) };
    let problems = request.unless_cancelled(check(&editor, &document)).await?;
    Ok(diagnostics::fixes(&document, params.range, &problems))
}

/// Takes a document's new version and text, or with `None`, forgets it.
fn update(editor: &Arc<Editor>, uri: lsp::Uri, content: Option<(i32, String)>) {
    editor.follows_tools.get_or_init(|| follow_tools(editor));
    // A task, as each request is, so that one sent earlier still sees the earlier text.
    let shared = Arc::clone(editor);
    editor.connection.requests.spawn(async move {
        let (workspace, peer) = (&shared.workspace, shared.peer());
        let document = content.and_then(|(version, text)| {
            Some(Document::new(uri.clone(), Kind::of(&uri, &text)?, version, text))
        });
        if let Some(document) = document {
            let kept = workspace.lock().put(document);
            if let Err(why) = kept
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

fn follow_tools(editor: &Arc<Editor>) {
    let weak = Arc::downgrade(editor);
    let check_all_again = move || {
        let Some(editor) = weak.upgrade() else { return };
        editor.workspace.lock().check_all_again();
        tokio::spawn(async move { check_unchecked(&editor).await });
    };
    editor.registry().on_change(check_all_again.clone());
    let editor = Arc::clone(editor);
    tokio::spawn(async move {
        if !editor.tools_loaded().await {
            editor.registry().loaded().await;
            check_all_again();
        }
    });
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
            let (uri, version) = (document.uri.clone(), Some(document.version));
            diagnostics::publish(editor.peer(), uri, version, found.collect());
        }
    }
}

async fn check(editor: &Editor, document: &Arc<Document>) -> Vec<Diagnostic> {
    let loaded = editor.tools_loaded().await;
    let registry = editor.registry();
    let names: Vec<_> = registry.listed().iter().flat_map(|tool| tool.names_for_roles()).collect();
    // With tools missing, or none named, every name would be marked as unknown.
    let tools =
        Some(names).filter(|all| loaded && !all.is_empty() && registry.failures().is_empty());
    let known = || editor.connection.sidecar.known_tools();
    let tools = tools.map(|names_for_roles| diagnostics::Tools { names_for_roles, known: known() });
    let (document, max_bytes) =
        (document.clone(), editor.connection.sidecar.config.limits.agents_file_bytes);
    agents::in_turn(move || diagnostics::check(&document, tools.as_ref(), max_bytes)).await
}
