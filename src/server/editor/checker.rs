//! Keeps each open document's diagnostics in step with its text, and with the tools.

use std::sync::Arc;
use std::time::Duration;

use gen_lsp_types as lsp;
use tokio::sync::Notify;

use super::document::{Document, Kind};
use super::state::Editor;
use super::{diagnostics, lenses};
use crate::agents;
use crate::diagnostic::Diagnostic;
use crate::protocol::Error;
use crate::server::backlog;
use crate::server::requests::OpenRequest;

const BACKLOG_POLL: Duration = Duration::from_millis(100);

/// A document's new version, or with `None`, that it is to be forgotten.
pub struct Change(lsp::Uri, Option<Document>);

impl Change {
    fn to(editor: &Editor, uri: lsp::Uri, version: i32, text: String) -> Self {
        let of_tools = || lenses::may_stand_in(editor, &uri).then_some(Kind::Tools);
        let kind = Kind::of(&uri, &text).or_else(of_tools);
        let document = kind.map(|kind| Document::new(uri.clone(), kind, version, text));
        Self(uri, document)
    }
}

pub fn opened(editor: &Editor, params: lsp::DidOpenTextDocumentParams) -> Option<Change> {
    let lsp::TextDocumentItem { uri, version, text, .. } = params.text_document;
    Some(Change::to(editor, uri, version, text))
}

pub fn changed(editor: &Editor, mut params: lsp::DidChangeTextDocumentParams) -> Option<Change> {
    use lsp::TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument as Whole;
    let uri = params.text_document.text_document_identifier.uri;
    // The server asks for whole texts. After anything else, it no longer knows the document.
    Some(match params.content_changes.pop()? {
        Whole(change) => Change::to(editor, uri, params.text_document.version, change.text),
        _ => Change(uri, None),
    })
}

pub fn closed(_: &Editor, params: lsp::DidCloseTextDocumentParams) -> Option<Change> {
    Some(Change(params.text_document.uri, None))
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

pub fn update(editor: &Arc<Editor>, change: Option<Change>) {
    let Some(Change(uri, document)) = change else { return };
    editor.recheck.get_or_init(|| follow_tools(editor));
    // A task, as each request is, so that one sent earlier still sees the earlier text.
    let shared = Arc::clone(editor);
    editor.connection.requests.spawn(async move {
        let (workspace, peer) = (&shared.workspace, shared.peer());
        if let Some(document) = document {
            let is_checked = document.kind != Kind::Tools;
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
    let (recheck, editor) = (Arc::new(Notify::new()), Arc::clone(editor));
    let (listener, asked) = (Arc::clone(&recheck), Arc::clone(&recheck));
    editor.registry().on_change(move || listener.notify_one());
    tokio::spawn(async move {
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
            let (uri, version) = (document.uri.clone(), Some(document.version));
            diagnostics::publish(editor.peer(), uri, version, found.collect());
        }
    }
}

/// It does not wait for tools that are loading: what needs them is added by a later check.
async fn check(editor: &Editor, document: &Arc<Document>) -> Vec<Diagnostic> {
    let loaded = !editor.registry().is_loading();
    if let Some(recheck) = editor.recheck.get().filter(|_| !loaded) {
        recheck.notify_one();
    }
    let registry = editor.registry();
    let names: Vec<_> = registry.listed().iter().flat_map(|tool| tool.names_for_roles()).collect();
    // With tools missing, or none named, every name would be marked as unknown.
    let tools =
        Some(names).filter(|all| loaded && !all.is_empty() && registry.failures().is_empty());
    let known = || editor.connection.sidecar.known_tools();
    let tools = tools.map(|names_for_roles| diagnostics::Tools { names_for_roles, known: known() });
    let (document, max_bytes) =
        (document.clone(), editor.connection.sidecar.config().limits.agents_file_bytes);
    agents::in_turn(move || diagnostics::check(&document, tools.as_ref(), max_bytes)).await
}
