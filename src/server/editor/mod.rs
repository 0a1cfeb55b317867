//! The language server: LSP's methods, on the same connection as sidecall's own.
//!
//! Documents are only ever read. What is loaded, and so run, is up to the command line alone.

mod assist;
mod checker;
mod command;
mod diagnostics;
mod dialog;
mod document;
mod progress;
mod reload;
mod watch;
mod workspace;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gen_lsp_types as lsp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use self::document::Document;
use self::workspace::Workspace;
use super::table::{Asked, Table};
use super::tools::Server;
use crate::protocol::{Error, InitializeParams, ToolInfo};
use crate::rpc::Peer;

/// For how long after the start an editor's needs wait for tools that are still loading.
const PATIENCE: Duration = Duration::from_secs(5);
/// While the editor has this much to read, diagnostics wait and progress is dropped.
const MOST_BACKLOG: usize = 1 << 20;

pub fn methods(table: Table) -> Table {
    table
        .request_named("textDocument/completion", |s, p, a| at_cursor(s, p, a, assist::complete))
        .request_named("textDocument/hover", |s, p, a| at_cursor(s, p, a, assist::hover))
        .request_named("textDocument/definition", |s, p, a| at_cursor(s, p, a, assist::definition))
        .request_named("textDocument/codeAction", checker::quick_fixes)
        .request_named("workspace/executeCommand", command::execute)
        .notification_named("textDocument/didOpen", checker::opened)
        .notification_named("textDocument/didChange", checker::changed)
        .notification_named("textDocument/didClose", checker::closed)
        .notification_named("window/workDoneProgress/cancel", progress::cancel)
}

/// The language server's share of a connection's state.
pub struct Editor {
    started: Instant,
    /// What the client said it can do.
    capabilities: OnceLock<Value>,
    workspace: Mutex<Workspace>,
    checker: checker::Checker,
    bars: progress::Bars,
}

impl Default for Editor {
    fn default() -> Self {
        let (capabilities, workspace, checker, bars) = Default::default();
        Self { started: Instant::now(), capabilities, workspace, checker, bars }
    }
}

/// Notes the client's capabilities, and gives the server's.
pub fn initialize(server: &Arc<Server>, mut params: InitializeParams) -> Value {
    _ = server.editor.capabilities.set(params.0.remove("capabilities").unwrap_or_default());
    // Only an editor's tools follow their files: an agent's must not change under it.
    if server.editor.client_can("/textDocument") {
        let server = Arc::clone(server);
        tokio::spawn(async move { reload::follow(&server).await });
    }
    let sync = lsp::TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(lsp::TextDocumentSyncKind::Full),
        ..Default::default()
    };
    let trigger_characters = Some(vec!["[".to_owned()]);
    json!(lsp::ServerCapabilities {
        text_document_sync: Some(sync.into()),
        completion_provider: Some(lsp::CompletionOptions {
            trigger_characters,
            ..Default::default()
        }),
        hover_provider: Some(true.into()),
        definition_provider: Some(true.into()),
        code_action_provider: Some(true.into()),
        execute_command_provider: Some(lsp::ExecuteCommandOptions {
            commands: vec![command::CALL.to_owned()],
            work_done_progress_options: lsp::WorkDoneProgressOptions {
                work_done_progress: Some(true)
            },
        }),
        ..Default::default()
    })
}

impl Editor {
    fn client_can(&self, pointer: &str) -> bool {
        let found = self.capabilities.get().and_then(|all| all.pointer(pointer));
        found.is_some_and(|found| found.is_object() || found == true)
    }

    fn document(&self, uri: &lsp::Uri) -> Option<Arc<Document>> {
        self.workspace.lock().get(uri)
    }
}

/// False if the tools are still loading, and patience has run out.
async fn tools_loaded(server: &Server) -> bool {
    let loaded = server.executor().registry().loaded();
    tokio::time::timeout_at(server.editor.started + PATIENCE, loaded).await.is_ok()
}

async fn at_cursor<T>(
    server: Arc<Server>,
    params: lsp::TextDocumentPositionParams,
    asked: Asked,
    answer: fn(&Document, lsp::Position, &[ToolInfo]) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(document) = server.editor.document(&params.text_document.uri) else { return Ok(None) };
    asked.unless_cancelled(tools_loaded(&server)).await?;
    let listed = server.executor().registry().listed();
    let tools: Vec<_> = listed.iter().map(|tool| tool.info()).collect();
    Ok(answer(&document, params.position, &tools))
}

fn notify<N: lsp::Notification>(peer: &Peer, params: N::Params) {
    peer.notify_method(N::METHOD.as_str(), &params);
}

fn file_uri(path: &str) -> Option<lsp::Uri> {
    lsp::Uri::from_file_path(std::path::absolute(path).ok()?).ok()
}
