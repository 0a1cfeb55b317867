//! The handlers of sidecall's own requests.

use std::sync::Arc;

use super::connection::Connection;
use super::host;
use super::requests::OpenRequest;
use crate::protocol::*;
use crate::visible::approval::shown_list;
use crate::{agents, sys};

/// About the size of an approval request without its arguments.
const LEAST_REQUEST_BYTES: usize = 512;

pub async fn shutdown(
    connection: Arc<Connection>,
    _: Shutdown,
    _: OpenRequest,
) -> Result<(), Error> {
    connection.drain().await;
    Ok(())
}

pub async fn list(
    connection: Arc<Connection>,
    params: ListParams,
    request: OpenRequest,
) -> Result<ListResult, Error> {
    request.unless_cancelled(connection.executor().list(&params)).await?
}

pub async fn call(
    connection: Arc<Connection>,
    mut params: CallParams,
    request: OpenRequest,
) -> Result<CallResult, Error> {
    let origin = host::origin(&connection.peer, request, params.progress_token.take());
    connection.executor().call(params, origin).await
}

pub async fn resume(
    connection: Arc<Connection>,
    params: ResumeParams,
    request: OpenRequest,
) -> Result<CallResult, Error> {
    let origin = host::origin(&connection.peer, request, params.progress_token);
    connection.executor().resume(&params.approval_id, params.traceparent, origin).await
}

pub async fn unregister(
    connection: Arc<Connection>,
    params: UnregisterParams,
    request: OpenRequest,
) -> Result<Empty, Error> {
    let registry = connection.executor().registry();
    request.unless_cancelled(registry.loaded()).await?;
    registry.unregister(&params.tool_ids);
    Ok(Empty {})
}

pub async fn register_hooks(
    connection: Arc<Connection>,
    params: HooksRegisterParams,
    _: OpenRequest,
) -> Result<Empty, Error> {
    connection
        .executor()
        .register_hooks(params, Box::new(Arc::clone(&connection.peer)))
        .map(|()| Empty {})
}

pub async fn respond(
    connection: Arc<Connection>,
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
    connection: Arc<Connection>,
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

pub async fn query_ledger(
    connection: Arc<Connection>,
    params: LedgerQueryParams,
    _: OpenRequest,
) -> Result<LedgerQueryResult, Error> {
    Ok(connection.executor().store().query(params).await?)
}

pub async fn load_agents(
    connection: Arc<Connection>,
    params: LoadParams,
    request: OpenRequest,
) -> Result<Plan, Error> {
    let mut listed = Vec::new();
    if params.tools.is_none() {
        let registry = connection.executor().registry();
        request.unless_cancelled(registry.loaded()).await?;
        let tools = registry.select(&ListParams::default())?;
        listed.extend(tools.iter().flat_map(|tool| tool.names_for_roles()));
    }
    let max_bytes = connection.sidecar.config.limits.agents_file_bytes;
    request
        .unless_cancelled(agents::in_turn(move || agents::load(params, &listed, max_bytes)))
        .await?
}
