//! A "Run" lens above each tool, for an editor that has the command behind it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gen_lsp_types::{self as lsp, Request};
use similar::{Algorithm, DiffOp};

use super::document::saved_text;
use super::state::Editor;
use crate::protocol::{Empty, Error};
use crate::server::requests::OpenRequest;
use crate::sys;
use crate::tools::Tool;

/// The command behind a lens, which the editor implements.
const RUN: &str = "sidecall.run";
/// After comparing two texts for this long, the rest counts as one changed block.
const LONGEST_COMPARING: Duration = Duration::from_millis(200);

pub async fn list(
    editor: Arc<Editor>,
    params: lsp::CodeLensParams,
    request: OpenRequest,
) -> Result<Vec<lsp::CodeLens>, Error> {
    let uri = params.text_document.uri;
    let Some(file) = file_with_lenses(&editor, &uri) else { return Ok(Vec::new()) };
    request.unless_cancelled(editor.tools_loaded()).await?;
    let tools = editor.registry().listed();
    let document = editor.document(&uri);
    let lenses = sys::offload(move || {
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

/// Whether a document may define tools. Its text is then kept, so that lenses can follow edits that
/// are not saved.
pub fn may_define_tools(editor: &Editor, uri: &lsp::Uri) -> bool {
    let Some(file) = file_with_lenses(editor, uri) else { return false };
    let tools = editor.registry().listed();
    let mut locations = tools.iter().filter_map(|tool| tool.location.as_ref());
    locations.any(|location| Path::new(&location.file).file_name() == file.file_name())
}

/// The document's path, if the editor has asked for lenses.
fn file_with_lenses(editor: &Editor, uri: &lsp::Uri) -> Option<PathBuf> {
    if editor.options().lenses { uri.to_file_path().ok() } else { None }
}

/// The line of a tool, counted from 0, if the tool is in `file`.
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

/// The line to which edits have moved a saved line. `None` if it was deleted.
fn moved(line: usize, edits: &[DiffOp]) -> Option<usize> {
    let edit = edits.iter().find(|edit| edit.old_range().contains(&line))?;
    let old = edit.old_range();
    let new = edit.new_range();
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
    let changed = editor.tool_changes();
    let editor = Arc::clone(editor);
    sys::spawn_task(async move {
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
