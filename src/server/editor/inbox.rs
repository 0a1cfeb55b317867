//! Approval requests for an editor that shows them itself: announcing their changes, and giving
//! their arguments as text, in which no number is rounded.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use gen_lsp_types as lsp;
use tokio::time::sleep;

use super::dialog;
use super::state::Editor;
use crate::protocol::{
    ApprovalListParams, ApprovalMode, ApprovalState, Decision, Empty, Error, ErrorKind, Json,
    RespondParams,
};
use crate::server::handlers;
use crate::server::requests::OpenRequest;
use crate::store::{OpenCount, Store, StoreError};
use crate::visible::visible_json;
use crate::{json, sys};

const LIST_CHANGED: &str = "approval/listChanged";
/// Changes come in bursts, and the death of a process is noticed before its requests are released.
const PAUSE_AFTER_CHANGE: Duration = Duration::from_millis(50);
/// A timer stands still while the machine sleeps, so none is trusted for longer than this.
const LONGEST_TIMER: Duration = Duration::from_secs(60);
/// How long another process is given to take or refuse an edit.
const EDIT_WAIT: Duration = Duration::from_secs(5);
/// Indenting multiplies the size of a text, so larger or deeper arguments stay on one line.
const MOST_INDENTED_BYTES: usize = 1 << 20;
const MOST_INDENTED_DEPTH: usize = 16;

/// A summary of the open requests, which changes whenever they do.
#[derive(PartialEq, Eq)]
struct OpenRequests {
    for_any_process: OpenCount,
    own: HashSet<String>,
}

impl OpenRequests {
    async fn read(store: &Store) -> Result<Self, StoreError> {
        store.close_lapsed_approvals().await?;
        let for_any_process = store.open_count().await?;
        Ok(Self { for_any_process, own: store.own_open_approvals().await? })
    }
}

/// Starts the task that announces changes. Once this has resolved, no change is missed.
pub async fn announce_changes(editor: &Arc<Editor>) {
    let store = editor.connection.executor().store().clone();
    let peer = Arc::clone(editor.peer());
    let mut changes = match store.approval_changes() {
        Ok(changes) => changes,
        Err(error) => {
            let message = format!("New approval requests will not be announced. {error}");
            return dialog::show_message(&peer, lsp::MessageType::Warning, &message);
        }
    };
    let mut known = OpenRequests::read(&store).await.ok();
    sys::spawn_task(async move {
        loop {
            let timer = OptionFuture::from(until_next_expiry(&store).await.map(sleep));
            tokio::select! {
                changed = changes.changed() => if changed.is_err() { return },
                Some(()) = timer => {}
            }
            sleep(PAUSE_AFTER_CHANGE).await;
            changes.mark_unchanged();
            let open = OpenRequests::read(&store).await.ok();
            if open.is_some() && open != known {
                peer.notify_method(LIST_CHANGED, &Empty {});
            }
            known = open;
        }
    });
}

/// How long until the next request expires. No process waits for a deferred request, so no process
/// announces its expiry.
async fn until_next_expiry(store: &Store) -> Option<Duration> {
    let expiry = store.next_expiry().await.ok().flatten()?;
    let left = expiry.0.duration_since(store.now());
    Some(Duration::try_from(left).unwrap_or_default().min(LONGEST_TIMER))
}

/// The arguments of an open request as they are shown, for a person to edit.
pub async fn arguments(editor: &Editor, approval_id: String) -> Result<String, Error> {
    let wanted =
        ApprovalListParams { approval_id: Some(approval_id.clone()), ..Default::default() };
    let found = editor.connection.executor().approvals(&wanted).await?.approvals.pop();
    let Some(open) = found.filter(|found| found.state == ApprovalState::Open) else {
        let message = format!("There is no open approval request '{approval_id:.200}'.");
        return Err(ErrorKind::InvalidParams.error(message));
    };
    let shown = open.request.call.arguments;
    Ok(sys::compute(shown.text().len(), move || indented(shown.text())).await)
}

/// JSON for a person to edit: nothing in it is hidden, and its numbers keep their digits.
pub fn indented(text: &str) -> String {
    if text.len() <= MOST_INDENTED_BYTES
        && !json::nests_deeper_than(MOST_INDENTED_DEPTH, text)
        && let Ok(tree) = json::parse(text)
    {
        return visible_json(&format!("{tree:#}\n"));
    }
    visible_json(text)
}

/// The answer that approves a request with the arguments in `text`.
pub fn approval_with_edit(
    approval_id: String,
    text: &str,
    by: Option<String>,
) -> Result<RespondParams, Error> {
    let refuse =
        |why: String| ErrorKind::InvalidParams.error(format!("The edited arguments {why}."));
    let edit: Json = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| refuse(format!("are not valid JSON: {cause}")))?;
    if !edit.text().starts_with('{') {
        return Err(refuse("must be a JSON object".to_owned()));
    }
    Ok(RespondParams {
        approval_id,
        decision: Decision::Approve,
        arguments: Some(edit),
        reason: None,
        by: by.or_else(|| Some(dialog::APPROVER.to_owned())),
    })
}

/// Answers as `approval/respond` does. The process that holds the call may still refuse an edit, so
/// this also waits briefly for that.
pub async fn approve(
    editor: &Editor,
    answer: RespondParams,
    request: OpenRequest,
) -> Result<Empty, Error> {
    let store = editor.connection.executor().store();
    let id = answer.approval_id.clone();
    handlers::respond(Arc::clone(&editor.connection), answer, request).await?;
    match tokio::time::timeout(EDIT_WAIT, refusal_of_edit(store, &id)).await {
        Ok(Some(reason)) => {
            let message = format!("The edit was refused, and the request is open again. {reason}");
            Err(ErrorKind::Denied { reason }.error(message))
        }
        _ => Ok(Empty {}),
    }
}

/// Waits until an approved request is claimed. Gives the reason if it is opened again instead.
async fn refusal_of_edit(store: &Store, id: &str) -> Option<String> {
    let mut changes = store.approval_changes().ok()?;
    loop {
        let approval = store.approval(id).await.ok()??;
        match (approval.state, approval.request.mode) {
            (ApprovalState::Open, _) => return Some(approval.answer?.reason.unwrap_or_default()),
            (ApprovalState::Approved, ApprovalMode::External) => changes.changed().await.ok()?,
            _ => return None,
        }
    }
}
