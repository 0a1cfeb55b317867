//! Shows a call as LSP's work-done progress, from which it can also be cancelled.

use std::sync::Arc;
use std::time::Duration;

use gen_lsp_types::{self as lsp, Request};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::state::{Editor, notify};
use crate::protocol::Json;
use crate::rpc::Peer;
use crate::server::backlog;
use crate::server::progress::ProgressReport;
use crate::sys;
use crate::visible::visible;

const LONGEST_MESSAGE: usize = 200;
/// An editor that takes longer to accept a token gets no progress for it.
const TOKEN_WAIT: Duration = Duration::from_secs(30);

pub fn cancel(editor: &Arc<Editor>, params: lsp::WorkDoneProgressCancelParams) {
    if let Some(call) = editor.shown_calls.lock().get(&params.token) {
        call.cancel();
    }
}

/// One call's progress in the editor. Dropping this ends it.
pub struct ProgressBar<'a> {
    editor: &'a Editor,
    token: lsp::ProgressToken,
}

impl<'a> ProgressBar<'a> {
    /// Uses the `given` token, or asks the editor to accept a new one. `None` if the editor shows
    /// no progress.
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
        send(self.editor.peer(), &self.token, value);
    }
}

impl Drop for ProgressBar<'_> {
    fn drop(&mut self) {
        self.editor.shown_calls.lock().remove(&self.token);
        self.send(lsp::WorkDoneProgressEnd { message: None });
    }
}

fn as_lsp(value: &Json) -> lsp::WorkDoneProgressReport {
    let report = ProgressReport::read(value);
    let share = report.progress.zip(report.total.filter(|all| *all > 0.0));
    lsp::WorkDoneProgressReport {
        cancellable: None,
        message: Some(clipped(report.message.as_deref().unwrap_or(value.text()))),
        percentage: share.map(|(done, all)| (100.0 * done / all).clamp(0.0, 100.0) as u32),
    }
}

/// Asks the editor to accept a new token. If it does so only after the call has ended, the progress
/// is ended at once, because Helix shows a spinner from the moment that it has a token.
async fn create(editor: &Editor) -> Option<lsp::ProgressToken> {
    let peer = Arc::clone(editor.peer());
    let token = lsp::ProgressToken::from(uuid::Uuid::new_v4().to_string());
    let params = lsp::WorkDoneProgressCreateParams { token: token.clone() };
    let asked =
        peer.request_method::<Value>(lsp::WorkDoneProgressCreateRequest::METHOD.as_str(), &params);
    let (taken, for_call) = oneshot::channel();
    sys::spawn_task(async move {
        if let Ok(Ok(_)) = tokio::time::timeout(TOKEN_WAIT, asked).await
            && let Err(token) = taken.send(token)
        {
            send(&peer, &token, lsp::WorkDoneProgressBegin::default());
            // An end without a message would clear the call's result from Helix's status line.
            send(&peer, &token, lsp::WorkDoneProgressEnd { message: Some(String::new()) });
        }
    });
    for_call.await.ok()
}

fn send(peer: &Peer, token: &lsp::ProgressToken, value: impl Serialize) {
    let params = lsp::ProgressParams { token: token.clone(), value: json!(value) };
    notify::<lsp::ProgressNotification>(peer, params);
}

fn clipped(text: &str) -> String {
    visible(&text[..text.floor_char_boundary(LONGEST_MESSAGE)])
}
