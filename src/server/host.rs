//! The host as the executor sees it: the approver of its calls, and the owner of the hooks.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::backlog;
use super::requests::OpenRequest;
use crate::executor::{Approver, HookFailure, Hooks, Origin};
use crate::protocol::{
    AfterParams, AfterResult, ApprovalRequest, ApprovalResolved, BeforeParams, BeforeResult,
    Progress, Request, RequestId,
};
use crate::rpc::{Peer, Pending, RequestError, size_of_call};
use crate::tools::ProgressSink;
use crate::visible::approval::shown_request;

pub fn origin(host: &Arc<Peer>, request: OpenRequest, progress_token: Option<RequestId>) -> Origin {
    let progress = progress_token.map(|token| -> ProgressSink {
        let host = Arc::clone(host);
        Arc::new(move |value| {
            if backlog::has_room_for_reports(&host) {
                host.notify(&Progress { token: token.clone(), value });
            }
        })
    });
    Origin {
        request_id: request.id,
        cancel: request.cancel,
        approver: host.clone(),
        progress,
        mcp_meta: None,
    }
}

impl Approver for Peer {
    fn requested(&self, request: &ApprovalRequest) {
        self.notify(&shown_request(request.clone()));
    }

    fn resolved(&self, resolved: &ApprovalResolved) {
        self.notify(resolved);
    }
}

impl Hooks for Arc<Peer> {
    fn before(
        &self,
        params: &BeforeParams<'_>,
    ) -> BoxFuture<'static, Result<BeforeResult, HookFailure>> {
        let size = size_of_call(params.call, []);
        let call = params.call.clone();
        hook_answer(self.request_sized(BeforeParams::METHOD, size, move |head| {
            head.with(&BeforeParams { call: &call })
        }))
    }

    fn after(
        &self,
        params: &AfterParams<'_>,
    ) -> BoxFuture<'static, Result<AfterResult, HookFailure>> {
        let size = size_of_call(params.call, [params.value]);
        let call = params.call.clone();
        let value = params.value.cloned();
        let error = params.error.cloned();
        hook_answer(self.request_sized(AfterParams::METHOD, size, move |head| {
            head.with(&AfterParams { call: &call, value: value.as_ref(), error: error.as_ref() })
        }))
    }
}

fn hook_answer<T>(pending: Pending<Option<T>>) -> BoxFuture<'static, Result<T, HookFailure>>
where
    T: Default + Send + 'static,
{
    Box::pin(pending.map(|answer| match answer {
        Ok(answer) => Ok(answer.unwrap_or_default()),
        Err(RequestError::Remote(error)) => Err(HookFailure::Failed(error.message)),
        Err(RequestError::Unreadable(error)) => Err(HookFailure::Failed(error.message)),
        Err(RequestError::Closed) => Err(HookFailure::Cancelled),
    }))
}
