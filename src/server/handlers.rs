//! The handlers of sidecall's own requests.

use std::sync::Arc;

use super::connection::HostConnection;
use super::host;
use super::requests::OpenRequest;
use crate::protocol::*;
use crate::store::{Answer, Decided};
use crate::visible::approval::{shown_approval, shown_list};
use crate::{agents, sys};

/// About the size of an approval request without its arguments, in bytes.
const LEAST_REQUEST_BYTES: usize = 512;

pub async fn shutdown(
    connection: Arc<HostConnection>,
    _: Shutdown,
    _: OpenRequest,
) -> Result<(), Error> {
    connection.drain().await;
    Ok(())
}

pub async fn list(
    connection: Arc<HostConnection>,
    params: ListParams,
    request: OpenRequest,
) -> Result<ListResult, Error> {
    request.unless_cancelled(connection.executor().list(&params)).await?
}

pub async fn call(
    connection: Arc<HostConnection>,
    mut params: CallParams,
    request: OpenRequest,
) -> Result<CallResult, Error> {
    let origin = host::origin(&connection.peer, request, params.progress_token.take());
    connection.executor().call(params, origin).await
}

pub async fn resume(
    connection: Arc<HostConnection>,
    mut params: ResumeParams,
    request: OpenRequest,
) -> Result<CallResult, Error> {
    let origin = host::origin(&connection.peer, request, params.progress_token.take());
    let executor = connection.executor();
    let approval_id = params.approval_id.clone();
    let answer = executor.resume(params, origin).await;
    let store_works = !answer.as_ref().is_err_and(|error| *error.kind() == ErrorKind::StoreFailed);
    if store_works && let Err(error) = executor.store().mark_heard(&approval_id).await {
        tracing::debug!("the decision on {approval_id} will be told again: {error}");
    }
    answer
}

pub async fn unregister(
    connection: Arc<HostConnection>,
    params: UnregisterParams,
    request: OpenRequest,
) -> Result<Empty, Error> {
    let registry = connection.executor().registry();
    request.unless_cancelled(registry.loaded()).await?;
    registry.unregister(&params.tool_ids);
    Ok(Empty {})
}

pub async fn register_hooks(
    connection: Arc<HostConnection>,
    params: HooksRegisterParams,
    _: OpenRequest,
) -> Result<Empty, Error> {
    connection
        .executor()
        .register_hooks(params, Box::new(Arc::clone(&connection.peer)))
        .map(|()| Empty {})
}

pub async fn respond(
    connection: Arc<HostConnection>,
    params: RespondParams,
    request: OpenRequest,
) -> Result<Empty, Error> {
    connection
        .executor()
        .respond(params, host::origin(&connection.peer, request, None))
        .await
        .map(|()| Empty {})
}

pub async fn list_approvals(
    connection: Arc<HostConnection>,
    params: ApprovalListParams,
    _: OpenRequest,
) -> Result<ApprovalListResult<ShownApproval>, Error> {
    let list = connection.executor().approvals(&params).await?;
    let bytes = list.approvals.iter().map(|listed| {
        let call = &listed.request.call;
        LEAST_REQUEST_BYTES + call.arguments.text().len()
    });
    Ok(sys::compute(bytes.sum(), || shown_list(list)).await)
}

pub async fn watch_approvals(
    connection: Arc<HostConnection>,
    params: WatchParams,
    request: OpenRequest,
) -> Result<WatchResult, Error> {
    let executor = connection.executor();
    let next = executor.decisions(&params);
    let (decided, cursor) = tokio::select! {
        next = request.unless_cancelled(next) => next??,
        () = executor.host_leaving().cancelled() => {
            return Err(ErrorKind::Cancelled { stopped: true }.error("The sidecar is ending."));
        }
    };
    let bytes = decided.iter().map(|each| each.approval.request.call.arguments.text().len()).sum();
    let decisions = sys::compute(bytes, || decided.into_iter().map(shown_decision).collect()).await;
    Ok(WatchResult { decisions, cursor })
}

fn shown_decision(Decided { outcome, approval, .. }: Decided) -> DecidedApproval {
    let is_answer = matches!(outcome, ApprovalState::Approved | ApprovalState::Denied);
    let answer = if is_answer { approval.answer } else { None };
    let Answer { by, reason, arguments } = answer.unwrap_or_default();
    let request =
        shown_approval(ListedApproval { request: approval.request, state: approval.state });
    DecidedApproval { request, outcome, by, reason, arguments }
}

pub async fn hold_conversation(
    connection: Arc<HostConnection>,
    params: HoldParams,
    request: OpenRequest,
) -> Result<HoldResult, Error> {
    connection.executor().conversations().hold(params, &request.cancel).await
}

pub async fn append_to_conversation(
    connection: Arc<HostConnection>,
    params: AppendParams,
    _: OpenRequest,
) -> Result<Empty, Error> {
    connection.executor().conversations().append(params).await.map(|()| Empty {})
}

pub async fn release_conversation(
    connection: Arc<HostConnection>,
    params: ReleaseParams,
    _: OpenRequest,
) -> Result<Empty, Error> {
    connection.executor().conversations().release(params).await.map(|()| Empty {})
}

pub async fn query_ledger(
    connection: Arc<HostConnection>,
    params: LedgerQueryParams,
    _: OpenRequest,
) -> Result<LedgerQueryResult, Error> {
    Ok(connection.executor().store().query(params).await?)
}

pub async fn load_agents(
    connection: Arc<HostConnection>,
    params: LoadParams,
    request: OpenRequest,
) -> Result<Plan, Error> {
    let mut listed = Vec::new();
    if params.tools.is_none() {
        let registry = connection.executor().registry();
        request.unless_cancelled(registry.loaded()).await?;
        let tools = registry.select(&ListParams::default())?;
        listed.extend(tools.iter().flat_map(|tool| tool.names_in_agents_file()));
    }
    let max_bytes = connection.sidecar.config().limits.agents_file_bytes;
    request
        .unless_cancelled(agents::in_turn(move || agents::load(params, &listed, max_bytes)))
        .await?
}
