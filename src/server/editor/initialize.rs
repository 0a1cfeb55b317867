//! `initialize`: the client's capabilities, and the server's.

use std::sync::Arc;

use gen_lsp_types as lsp;
use serde_json::{Value, json};

use super::state::{Editor, EditorOptions};
use super::{assist, command, inbox, lenses, reload};
use crate::protocol::{Error, InitializeParams, InitializeResult, PROTOCOL_VERSION, ServerInfo};
use crate::server::requests::OpenRequest;
use crate::sys;

pub async fn initialize(
    editor: Arc<Editor>,
    mut params: InitializeParams,
    _: OpenRequest,
) -> Result<InitializeResult, Error> {
    _ = editor.capabilities.set(params.0.remove("capabilities").unwrap_or_default());
    let asked = params.0.remove("initializationOptions").unwrap_or_default();
    let options = EditorOptions { lenses: asked["lenses"] == true, inbox: asked["inbox"] == true };
    _ = editor.options.set(options);
    if options.lenses && editor.client_can("/workspace/codeLens/refreshSupport") {
        lenses::refresh_with_tools(&editor);
    }
    if options.inbox {
        inbox::announce_changes(&editor).await;
    }
    let session_id = editor.connection.executor().store().session_id().to_owned();
    // Files are reloaded only for an editor. An agent's tools must not change while it runs.
    if editor.client_can("/textDocument") {
        sys::spawn_task(async move { reload::follow(&editor).await });
    }
    let server_info =
        ServerInfo { name: "sidecall".into(), version: env!("CARGO_PKG_VERSION").into() };
    Ok(InitializeResult {
        server_info,
        capabilities: capabilities(options),
        protocol_version: PROTOCOL_VERSION,
        session_id,
    })
}

fn capabilities(options: EditorOptions) -> Value {
    let sync = lsp::TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(lsp::TextDocumentSyncKind::Full),
        ..Default::default()
    };
    let trigger_characters = Some(assist::TRIGGERS.map(String::from).into());
    json!(lsp::ServerCapabilities {
        text_document_sync: Some(sync.into()),
        completion_provider: Some(lsp::CompletionOptions {
            trigger_characters,
            ..Default::default()
        }),
        hover_provider: Some(true.into()),
        definition_provider: Some(true.into()),
        document_symbol_provider: Some(true.into()),
        code_action_provider: Some(true.into()),
        code_lens_provider: options.lenses.then(lsp::CodeLensOptions::default),
        execute_command_provider: Some(lsp::ExecuteCommandOptions {
            commands: command::NAMES.map(String::from).into(),
            work_done_progress_options: lsp::WorkDoneProgressOptions {
                work_done_progress: Some(true)
            },
        }),
        ..Default::default()
    })
}
