//! `sidecall.call`: a call for an editor that knows only LSP.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use gen_lsp_types as lsp;
use tokio::sync::mpsc;

use super::dialog;
use super::progress::ProgressBar;
use super::state::Editor;
use crate::executor::Origin;
use crate::protocol::{CallParams, CallResult, Error, Json};
use crate::server::requests::OpenRequest;

/// How many reports of progress may be queued. Further ones are dropped until the editor has caught
/// up.
const MOST_REPORTS: usize = 64;
/// A result is cut to this many characters, which is more than a message shows.
const LONGEST_RESULT: usize = 1000;

pub async fn call(
    editor: Arc<Editor>,
    call: CallParams,
    work_done_token: Option<lsp::ProgressToken>,
    request: OpenRequest,
) -> Result<CallResult, Error> {
    let name = call.name.clone().or(call.tool_id.clone()).unwrap_or_default();
    let (reports, mut reported) = mpsc::channel::<Json>(MOST_REPORTS);
    let origin = Origin {
        mcp_meta: None,
        request_id: request.id,
        cancel: request.cancel,
        approver: Arc::new(dialog::DialogApprover(Arc::clone(editor.peer()))),
        progress: Some(Arc::new(move |value| _ = reports.try_send(value))),
    };

    let mut bar = None;
    let show_progress = async {
        bar = ProgressBar::begin(&editor, work_done_token, &name, &origin.cancel).await;
        while let (Some(bar), Some(value)) = (&bar, reported.recv().await) {
            bar.report(value).await;
        }
        pending::<Infallible>().await
    };
    let result = tokio::select! {
        biased;
        never = show_progress => match never {},
        result = editor.connection.executor().call(call, origin.clone()) => result,
    };
    while let (Some(bar), Ok(value)) = (&bar, reported.try_recv()) {
        bar.report(value).await;
    }
    // The end of progress clears Helix's status line, so the result comes after it.
    drop(bar);

    // Editors show a command's error, but not its result.
    let result = result?;
    let text = result.text.as_deref().unwrap_or(result.value.text());
    dialog::show_message(
        editor.peer(),
        lsp::MessageType::Info,
        &format!("{name}: {text:.LONGEST_RESULT$}"),
    );
    Ok(result)
}
