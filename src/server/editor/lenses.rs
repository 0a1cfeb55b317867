//! A "Run" lens above each tool, for an editor that has the command behind it.

use std::path::Path;
use std::sync::Arc;

use gen_lsp_types::{self as lsp, Request};
use tokio::sync::Notify;

use super::state::Editor;
use crate::protocol::{Empty, Error};
use crate::server::requests::OpenRequest;
use crate::tools::Tool;

/// The editor's own command.
const RUN: &str = "sidecall.run";

pub async fn list(
    editor: Arc<Editor>,
    params: lsp::CodeLensParams,
    request: OpenRequest,
) -> Result<Vec<lsp::CodeLens>, Error> {
    let file = params.text_document.uri.to_file_path().ok().and_then(|it| it.canonicalize().ok());
    let Some(file) = file.filter(|_| editor.options().lenses) else { return Ok(Vec::new()) };
    request.unless_cancelled(editor.tools_loaded()).await?;
    let tools = editor.registry().listed();
    let lenses = tools.iter().filter_map(|tool| Some(lens(tool, line_in(tool, &file)?)));
    Ok(lenses.collect())
}

/// Counted from 0.
fn line_in(tool: &Tool, file: &Path) -> Option<u32> {
    let location = tool.location.as_ref()?;
    (Path::new(&location.file).canonicalize().ok()? == file)
        .then(|| location.line.saturating_sub(1))
}

fn lens(tool: &Tool, line: u32) -> lsp::CodeLens {
    let start = lsp::Position { line, character: 0 };
    let command = lsp::Command {
        title: "Run".to_owned(),
        tooltip: None,
        command: RUN.to_owned(),
        arguments: Some(vec![tool.name().into()]),
    };
    lsp::CodeLens { range: lsp::Range { start, end: start }, command: Some(command), data: None }
}

/// Has the editor ask for its lenses again whenever the tools change.
pub fn refresh_with_tools(editor: &Arc<Editor>) {
    let (changed, peer) = (Arc::new(Notify::new()), Arc::clone(editor.peer()));
    let listener = Arc::clone(&changed);
    editor.on_tools_change(move || listener.notify_one());
    tokio::spawn(async move {
        loop {
            changed.notified().await;
            let method = lsp::CodeLensRefreshRequest::METHOD;
            _ = peer.request_method::<()>(method.as_str(), &Empty {}).await;
        }
    });
}
