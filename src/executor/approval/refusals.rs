//! The errors with which a call or an answer is refused, because of its request's state, its size
//! or its approver.

use crate::executor::errors::denied;
use crate::executor::once::IN_DOUBT;
use crate::protocol::{ApprovalRequest, ApprovalState, Error, ErrorKind, UnknownApprovalCause};
use crate::rules::Approvers;
use crate::store::{Approval, outcome};

pub fn pending(request: &ApprovalRequest, state: ApprovalState) -> Error {
    pending_under(&request.call.tool, request.approval_id.clone(), state)
}

fn pending_under(tool: &str, approval_id: String, state: ApprovalState) -> Error {
    let approved = state == ApprovalState::Approved;
    let message = if approved {
        format!(
            "The call to '{tool}' is approved (request {approval_id}), and runs when it is resumed. \
             Do not repeat it; tell the user that it is approved."
        )
    } else {
        format!(
            "The call to '{tool}' has not run: it waits for approval (request {approval_id}). Do not \
             repeat it; tell the user that it is pending."
        )
    };
    ErrorKind::ApprovalPending { approval_id, approved }.error(message)
}

fn unknown_approval(id: &str, why: UnknownApprovalCause) -> Error {
    let cause = match why {
        UnknownApprovalCause::NeverIssued => "is not known here. Check the id and the state folder",
        UnknownApprovalCause::Answered => "has been answered already",
        UnknownApprovalCause::Cancelled => "was cancelled",
        UnknownApprovalCause::Used => "has been used. An approval covers one run",
        UnknownApprovalCause::Void => {
            "is void, because its tool has changed since, or a budget has run out. Make the call again"
        }
    };
    ErrorKind::UnknownApproval { why }.error(format!("The approval request {id} {cause}."))
}

/// The error of a request that has just been made void.
pub fn voided(approval: &Approval) -> Error {
    unknown_approval(&approval.request.approval_id, UnknownApprovalCause::Void)
}

/// The error of a call that its request, in its present state, does not let run.
pub fn refusal(approval: &Approval) -> Error {
    let Approval { request, state, answer, .. } = approval;
    let reason = answer.as_ref().and_then(|answer| answer.reason.as_deref());
    let error = refusal_in(*state, &request.call.tool, &request.approval_id, reason);
    match (state, &request.earlier) {
        (ApprovalState::Denied, Some(earlier)) if earlier.outcome != outcome::OK => {
            error.adding(IN_DOUBT)
        }
        _ => error,
    }
}

/// Like [`refusal`], from only the request's state and the `reason` of its answer.
pub fn refusal_in(state: ApprovalState, tool: &str, id: &str, reason: Option<&str>) -> Error {
    match state {
        ApprovalState::Open => pending_under(tool, id.to_owned(), state),
        ApprovalState::Denied => {
            let reason = reason.filter(|reason| !reason.trim().is_empty());
            denied(tool, reason.unwrap_or("the approver said no"))
        }
        ApprovalState::Expired => ErrorKind::ApprovalExpired.error(format!(
            "The call to '{tool}' did not run: its approval request has expired. Ask the user \
             before you try again."
        )),
        ApprovalState::Approved => unknown_approval(id, UnknownApprovalCause::Answered),
        ApprovalState::Used => unknown_approval(id, UnknownApprovalCause::Used),
        ApprovalState::Cancelled => unknown_approval(id, UnknownApprovalCause::Cancelled),
        ApprovalState::Void => unknown_approval(id, UnknownApprovalCause::Void),
    }
}

/// The error of an answer to a request that is not open, or does not exist.
pub fn not_open(id: &str, approval: Option<&Approval>) -> Error {
    match approval {
        None => unknown_approval(id, UnknownApprovalCause::NeverIssued),
        Some(approval) if matches!(approval.state, ApprovalState::Denied | ApprovalState::Used) => {
            unknown_approval(id, UnknownApprovalCause::Answered)
        }
        Some(approval) => refusal(approval),
    }
}

/// Refuses arguments or an edit that are too large for an approver to read.
pub fn check_size(tool: &str, bytes: usize, max: usize) -> Result<(), Error> {
    if bytes <= max {
        return Ok(());
    }
    Err(ErrorKind::limit("approval_bytes", max).error(format!(
        "Tool '{tool}' did not run: it needs approval, and with its context it is over {max} bytes \
         (limits.approval_bytes). Send less."
    )))
}

/// Refuses an answer from somebody whom the rules do not name. `act` says what they tried to do.
pub fn check_approver(approvers: &Approvers, by: Option<&str>, act: &str) -> Result<(), Error> {
    if approvers.include(by) {
        return Ok(());
    }
    let names = approvers.0.as_deref().unwrap_or_default().join(" or ");
    let who = by.map_or("has no name".to_owned(), |by| format!("is from {by}"));
    let reason = format!("Only {names} may {act}, and this answer {who}.");
    Err(ErrorKind::Denied { reason: reason.clone() }.error(reason))
}

pub fn check_may_answer(request: &ApprovalRequest, by: Option<&str>) -> Result<(), Error> {
    check_approver(&Approvers(request.approvers.clone()), by, "answer this request")
}

/// Checks the approver against the ruling on an edit, which may bring the call under a rule that
/// names other people.
pub fn check_may_edit(approvers: &Approvers, by: Option<&str>) -> Result<(), Error> {
    check_approver(approvers, by, "approve it with these arguments")
}
