//! Shows a call as LSP's work-done progress, from which it can also be cancelled.

use std::sync::Arc;

use gen_lsp_types::{self as lsp, Request};
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::state::{Editor, notify};
use crate::protocol::Json;
use crate::server::backlog;
use crate::server::report::Report;
use crate::sys;
use crate::visible::visible;

const LONGEST_MESSAGE: usize = 200;

pub fn cancel(editor: &Arc<Editor>, params: lsp::WorkDoneProgressCancelParams) {
    if let Some(call) = editor.shown_calls.lock().get(&params.token) {
        call.cancel();
    }
}

/// One call's progress. Dropping it ends it.
pub struct ProgressBar<'a> {
    editor: &'a Editor,
    token: lsp::ProgressToken,
}

impl<'a> ProgressBar<'a> {
    /// Uses the editor's token, or asks it to take a new one. `None` if it shows no progress.
    pub async fn begin(
        editor: &'a Editor,
        given: Option<lsp::ProgressToken>,
        title: &str,
        cancel: &CancellationToken,
    ) -> Option<Self> {
        let token = match given {
            Some(token) => token,
            None if editor.client_can("/window/workDoneProgress") => create(editor).await?,
            None => return None,
        };
        editor.shown_calls.lock().insert(token.clone(), cancel.clone());
        let bar = Self { editor, token };
        bar.send(lsp::WorkDoneProgressBegin {
            title: clipped(title),
            cancellable: Some(true),
            message: None,
            percentage: Some(0),
        });
        Some(bar)
    }

    pub async fn report(&self, value: Json) {
        if backlog::has_room_for_reports(self.editor.peer()) {
            self.send(sys::compute(value.text().len(), move || as_lsp(&value)).await);
        }
    }

    fn send(&self, value: impl Serialize) {
        let params = lsp::ProgressParams { token: self.token.clone(), value: json!(value) };
        notify::<lsp::ProgressNotification>(self.editor.peer(), params);
    }
}

impl Drop for ProgressBar<'_> {
    fn drop(&mut self) {
        self.editor.shown_calls.lock().remove(&self.token);
        self.send(lsp::WorkDoneProgressEnd { message: None });
    }
}

fn as_lsp(value: &Json) -> lsp::WorkDoneProgressReport {
    let report = Report::read(value);
    let share = report.progress.zip(report.total.filter(|all| *all > 0.0));
    lsp::WorkDoneProgressReport {
        cancellable: None,
        message: Some(clipped(report.message.as_deref().unwrap_or(value.text()))),
        percentage: share.map(|(done, all)| (100.0 * done / all).clamp(0.0, 100.0) as u32),
    }
}

async fn create(editor: &Editor) -> Option<lsp::ProgressToken> {
    let token = lsp::ProgressToken::String(uuid::Uuid::new_v4().to_string());
    let params = lsp::WorkDoneProgressCreateParams { token };
    let method = lsp::WorkDoneProgressCreateRequest::METHOD;
    editor.peer().request_method::<Value>(method.as_str(), &params).await.ok()?;
    Some(params.token)
}

fn clipped(text: &str) -> String {
    visible(&text[..text.floor_char_boundary(LONGEST_MESSAGE)])
}
