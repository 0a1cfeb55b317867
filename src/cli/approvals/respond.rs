//! Answering a request that another process made, and saying what came of it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::cli::output::GREEN;
use crate::cli::terminal::{short_id, visible};
use crate::executor::{Executor, Origin};
use crate::protocol::{ApprovalMode, ApprovalState, Decision, Error, ErrorKind, RespondParams};
use crate::store::{Approval, Store};

/// How long, and how often, the store is asked whether an edit was taken.
const EDIT_WAIT: Duration = Duration::from_secs(5);
const EDIT_POLL: Duration = Duration::from_millis(50);

/// Gives an answer. The result is a sentence for the person, about what came of it.
pub async fn respond(executor: &Executor, params: RespondParams) -> Result<String, Error> {
    let (id, decision) = (params.approval_id.clone(), params.decision);
    let edited = params.arguments.is_some();
    executor.respond(params, Origin::without_caller()).await?;

    if edited {
        wait_for_edit_check(executor.store(), &id).await?;
    }
    let Some(approval) = executor.store().approval(&id).await? else {
        return Ok("Answered.".to_owned());
    };
    let (tool, id) = (visible(&approval.request.call.tool), short_id(&id));
    let edit = if edited { ", as edited" } else { "" };
    match (decision, approval.state, approval.request.mode) {
        (Decision::Deny, ..) => Ok(format!("Denied {tool} ({id}).")),
        (_, ApprovalState::Open, _) => {
            let reason = approval.answer.and_then(|answer| answer.reason).unwrap_or_default();
            let message = format!("The edit was refused, and the request is open again. {reason}");
            Err(ErrorKind::Denied { reason }.error(message))
        }
        (.., ApprovalMode::Defer) => Ok(format!(
            "{GREEN}Approved{GREEN:#} {tool} ({id}){edit}. It runs once its host resumes it, or \
             with `sidecall approvals resume {id}`."
        )),
        _ => Ok(format!("{GREEN}Approved{GREEN:#} {tool} ({id}){edit}.")),
    }
}

/// Waits until the sidecar that holds the call has taken or refused an edit. Only that sidecar has
/// the hooks and the tool, which must accept the edited arguments too.
async fn wait_for_edit_check(store: &Store, id: &str) -> Result<(), Error> {
    let is_undecided = |approval: Approval| {
        approval.state == ApprovalState::Approved && approval.request.mode != ApprovalMode::Defer
    };
    let deadline = Instant::now() + EDIT_WAIT;
    while Instant::now() < deadline && store.approval(id).await?.is_some_and(is_undecided) {
        sleep(EDIT_POLL).await;
    }
    Ok(())
}
