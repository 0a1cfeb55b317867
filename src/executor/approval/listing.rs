//! Listing the requests that this process can answer.

use super::snapshot;
use crate::protocol::{
    ApprovalListParams, ApprovalListResult, ApprovalMode, ApprovalState, Error, ErrorKind,
    ListedApproval,
};
use crate::store::{Approval, Store};
use crate::tools::Registry;

/// How many requests are read from the store at a time.
const BATCH: u32 = 500;

pub async fn list(
    store: &Store,
    registry: &Registry,
    params: &ApprovalListParams,
) -> Result<ApprovalListResult, Error> {
    if let Some(id) = &params.approval_id {
        let found = store.approval(id).await?.into_iter();
        let approvals = found.map(listed);
        return Ok(ApprovalListResult { approvals: approvals.collect(), next_cursor: None });
    }
    let mut after = params.cursor.as_deref().map_or(Ok(0), str::parse).map_err(|_| {
        let message =
            "Invalid params for approval/list: 'cursor' is not one that a page has given.";
        ErrorKind::InvalidParams.error(message)
    })?;
    let limit = params.limit.map_or(u32::MAX, u32::from);
    let mut approvals = Vec::new();
    loop {
        let room = limit - approvals.len() as u32;
        if room == 0 {
            return Ok(ApprovalListResult { approvals, next_cursor: Some(after.to_string()) });
        }
        let (live, last) = store.live_approvals(after, room.min(BATCH)).await?;
        for approval in live {
            if is_wanted(&approval, params) && is_answerable(&approval, store, registry).await {
                approvals.push(listed(approval));
            }
        }
        let Some(last) = last else {
            return Ok(ApprovalListResult { approvals, next_cursor: None });
        };
        after = last;
    }
}

fn listed(Approval { request, state, .. }: Approval) -> ListedApproval {
    ListedApproval { request, state }
}

fn is_wanted(approval: &Approval, params: &ApprovalListParams) -> bool {
    let is_deferred = approval.request.mode == ApprovalMode::Defer;
    approval.state == ApprovalState::Open || (is_deferred && params.include_approved == Some(true))
}

/// A deferred request whose tool has another definition here is not answerable. It is not made void
/// either, because it may be for another sidecar's tool of the same name.
async fn is_answerable(approval: &Approval, store: &Store, registry: &Registry) -> bool {
    match approval.request.mode {
        ApprovalMode::Wait => approval.session_id == store.session_id(),
        ApprovalMode::Defer => {
            registry.loaded().await;
            let tool = registry.listed_as(&approval.request.call.tool);
            tool.is_none_or(|tool| snapshot::is_for(approval, &tool))
        }
        ApprovalMode::External | ApprovalMode::Deny => true,
    }
}
