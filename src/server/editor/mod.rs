//! The language server: LSP's methods, on the same connection as sidecall's own.
//!
//! Documents are only ever read. Only the command line decides which code is loaded and run.

mod agents_file;
mod assist;
mod call;
mod checker;
mod command;
mod config_file;
mod diagnostics;
mod dialog;
mod document;
mod inbox;
mod initialize;
mod lenses;
mod progress;
mod reload;
mod state;
mod symbols;
mod target;
mod tools;
mod watch;
mod workspace;

use std::sync::Arc;

use self::assist::at_cursor;
use self::state::Editor;
use super::connection::HostConnection;
use super::table::MethodTable;

pub fn add_methods(table: &mut MethodTable, connection: &Arc<HostConnection>) {
    table
        .with(&Editor::new(Arc::clone(connection)))
        .request(initialize::initialize)
        .request_named("textDocument/completion", assist::complete)
        .request_named("textDocument/hover", |e, p, r| at_cursor(e, p, r, assist::hover))
        .request_named("textDocument/definition", |e, p, r| at_cursor(e, p, r, assist::definition))
        .request_named("textDocument/codeAction", checker::quick_fixes)
        .request_named("textDocument/codeLens", lenses::list)
        .request_named("textDocument/documentSymbol", symbols::list)
        .request_prepared("workspace/executeCommand", command::prepare, command::execute)
        .notification_prepared("textDocument/didOpen", checker::opened, checker::update)
        .notification_prepared("textDocument/didChange", checker::changed, checker::update)
        .notification_prepared("textDocument/didClose", checker::closed, checker::update)
        .notification_named("window/workDoneProgress/cancel", progress::cancel);
}
