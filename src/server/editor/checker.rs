//! Keeps each open document's diagnostics in step with its text, and with the tools.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gen_lsp_types as lsp;

use super::diagnostics;
use super::document::{Document, Kind};
use crate::agents;
use crate::diagnostic::Diagnostic;
use crate::protocol::Error;
use crate::server::table::Asked;
use crate::server::tools::Server;

const BACKLOG_POLL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Checker {
    /// Held by the task that works through the unchecked documents.
    working: tokio::sync::Mutex<()>,
    follows_tools: OnceLock<()>,
}

pub fn opened(server: &Arc<Server>, params: lsp::DidOpenTextDocumentParams) {
    let lsp::TextDocumentItem { uri, version, text, .. } = params.text_document;
    update(server, uri, Some((version, text)));
}

pub fn changed(server: &Arc<Server>, mut params: lsp::DidChangeTextDocumentParams) {
    use lsp::TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument as Whole;
    // The server asks for whole texts. After anything else, it no longer knows the document.
    let content = match params.content_changes.pop() {
        Some(Whole(change)) => Some((params.text_document.version, change.text)),
        Some(_) => None,
        None => return,
    };
    update(server, params.text_document.text_document_identifier.uri, content);
}

pub fn closed(server: &Arc<Server>, params: lsp::DidCloseTextDocumentParams) {
    update(server, params.text_document.uri, None);
}

pub async fn quick_fixes(
    server: Arc<Server>,
    params: lsp::CodeActionParams,
    asked: Asked,
) -> Result<Vec<lsp::CodeAction>, Error> {
    let wanted = [lsp::CodeActionKind::QuickFix, lsp::CodeActionKind::Empty];
    let wanted = params.context.only.is_none_or(|only| only.iter().any(|k| wanted.contains(k)));
    let document = server.editor.document(&params.text_document.uri).filter(|_| wanted);
    let Some(document) = document else { return Ok(Vec::new()) };
    let problems = asked.unless_cancelled(check(&server, &document)).await?;
    Ok(diagnostics::fixes(&document, params.range, &problems))
}

/// Takes a document's new version and text, or with `None`, forgets it.
fn update(server: &Arc<Server>, uri: lsp::Uri, content: Option<(i32, String)>) {
    server.editor.checker.follows_tools.get_or_init(|| follow_tools(server));
    // A task, as each request is, so that one sent earlier still sees the earlier text.
    let shared = Arc::clone(server);
    server.requests.spawn(async move {
        let (workspace, peer) = (&shared.editor.workspace, &shared.peer);
        let document = content.and_then(|(version, text)| {
            Some(Document::new(uri.clone(), Kind::of(&uri, &text)?, version, text))
        });
        if let Some(document) = document {
            let kept = workspace.lock().put(document);
            if let Err(why) = kept
                && peer.backlog() <= super::MOST_BACKLOG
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

fn follow_tools(server: &Arc<Server>) {
    let weak = Arc::downgrade(server);
    let check_all_again = move || {
        let Some(server) = weak.upgrade() else { return };
        server.editor.workspace.lock().check_all_again();
        tokio::spawn(async move { check_unchecked(&server).await });
    };
    server.executor().registry().on_change(check_all_again.clone());
    let server = Arc::clone(server);
    tokio::spawn(async move {
        if !super::tools_loaded(&server).await {
            server.executor().registry().loaded().await;
            check_all_again();
        }
    });
}

async fn check_unchecked(server: &Server) {
    let Ok(_working) = server.editor.checker.working.try_lock() else { return };
    let next = || server.editor.workspace.lock().next_unchecked();
    while let Some(document) = next() {
        while server.peer.backlog() > super::MOST_BACKLOG {
            tokio::time::sleep(BACKLOG_POLL).await;
        }
        let problems = check(server, &document).await;
        if server.editor.workspace.lock().is_current(&document) {
            let found = problems.iter().map(|one| diagnostics::in_document(one, &document));
            let (uri, version) = (document.uri.clone(), Some(document.version));
            diagnostics::publish(&server.peer, uri, version, found.collect());
        }
    }
}

async fn check(server: &Server, document: &Arc<Document>) -> Vec<Diagnostic> {
    let loaded = super::tools_loaded(server).await;
    let registry = server.executor().registry();
    let names: Vec<_> = registry.listed().iter().flat_map(|tool| tool.names_for_roles()).collect();
    // With tools missing, or none named, every name would be marked as unknown.
    let tools =
        Some(names).filter(|all| loaded && !all.is_empty() && registry.failures().is_empty());
    let (document, max_bytes) = (document.clone(), server.sidecar.config.limits.agents_file_bytes);
    agents::in_turn(move || diagnostics::check(&document, tools.as_deref(), max_bytes)).await
}
