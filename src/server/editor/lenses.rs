//! A "Run" lens above each tool, for an editor that has the command behind it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gen_lsp_types::{self as lsp, Request};
use similar::{Algorithm, DiffOp};
use tokio::sync::Notify;

use super::document::saved_text;
use super::state::Editor;
use crate::protocol::{Empty, Error};
use crate::server::requests::OpenRequest;
use crate::sys;
use crate::tools::Tool;

/// The editor's own command.
const RUN: &str = "sidecall.run";
/// After this long, the rest of an edit counts as one block.
const LONGEST_COMPARING: Duration = Duration::from_millis(200);

pub async fn list(
    editor: Arc<Editor>,
    params: lsp::CodeLensParams,
    request: OpenRequest,
) -> Result<Vec<lsp::CodeLens>, Error> {
    let uri = params.text_document.uri;
    let Some(file) = uri.to_file_path().ok().filter(|_| editor.options().lenses) else {
        return Ok(Vec::new());
    };
    request.unless_cancelled(editor.tools_loaded()).await?;
    let (tools, document) = (editor.registry().listed(), editor.document(&uri));
    // Always on another thread, because it reads files.
    let lenses = sys::compute(usize::MAX, move || {
        let Ok(file) = file.canonicalize() else { return Vec::new() };
        let edits = document.and_then(|open| Some(edits(&saved_text(&file)?, &open.text)));
        let lens_of = |tool: &Arc<Tool>| {
            let saved_line = line_in(tool, &file)?;
            let line = edits.as_ref().map_or(Some(saved_line), |edits| moved(saved_line, edits))?;
            Some(lens(tool, line as u32))
        };
        tools.iter().filter_map(lens_of).collect()
    });
    Ok(lenses.await)
}

/// Whether the text of this document is needed, to follow tools through edits that are not saved.
pub fn may_stand_in(editor: &Editor, uri: &lsp::Uri) -> bool {
    let Some(file) = uri.to_file_path().ok().filter(|_| editor.options().lenses) else {
        return false;
    };
    let tools = editor.registry().listed();
    let mut locations = tools.iter().filter_map(|tool| tool.location.as_ref());
    locations.any(|location| Path::new(&location.file).file_name() == file.file_name())
}

/// Counted from 0.
fn line_in(tool: &Tool, file: &Path) -> Option<usize> {
    let location = tool.location.as_ref()?;
    let is_there = Path::new(&location.file).canonicalize().ok()? == file;
    is_there.then(|| location.line.saturating_sub(1) as usize)
}

fn edits(saved: &str, open: &str) -> Vec<DiffOp> {
    let [saved, open] = [saved, open].map(|text| text.lines().collect::<Vec<_>>());
    let deadline = Instant::now() + LONGEST_COMPARING;
    similar::capture_diff_slices_deadline(Algorithm::Patience, &saved, &open, Some(deadline))
}

/// Where a saved line now stands, unless it is deleted.
fn moved(line: usize, edits: &[DiffOp]) -> Option<usize> {
    let edit = edits.iter().find(|edit| edit.old_range().contains(&line))?;
    let (old, new) = (edit.old_range(), edit.new_range());
    new.clone().nth(line - old.start).or(new.last())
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

/// Has the editor ask for its lenses again whenever the tools change, or load late.
pub fn refresh_with_tools(editor: &Arc<Editor>) {
    let (changed, editor) = (Arc::new(Notify::new()), Arc::clone(editor));
    let listener = Arc::clone(&changed);
    editor.registry().on_change(move || listener.notify_one());
    tokio::spawn(async move {
        if !editor.tools_loaded().await {
            changed.notify_one();
        }
        loop {
            changed.notified().await;
            editor.registry().loaded().await;
            let method = lsp::CodeLensRefreshRequest::METHOD;
            _ = editor.peer().request_method::<()>(method.as_str(), &Empty {}).await;
        }
    });
}
