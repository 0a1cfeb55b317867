//! The method table, and the handlers of sidecall's own methods.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::editor::{self, Editor};
use super::requests::Requests;
use super::table::{Asked, Table};
use crate::agents;
use crate::executor::{Approver, Executor, HookFailure, Hooks, Origin};
use crate::protocol::*;
use crate::providers::Host;
use crate::rpc::{Peer, Pending, RequestError};
use crate::sidecar::Sidecar;
use crate::tools::{Naming, ProgressSink};

/// Progress is dropped while the host has this much output to read.
pub(super) const PROGRESS_BACKLOG: usize = 1 << 20;

pub fn table(server: Arc<Server>) -> Table {
    editor::methods(Table::new(server))
        .request(initialize)
        .request(shutdown)
        .request(super::discover::discover)
        .request(list)
        .request(call)
        .request(resume)
        .request(register)
        .request(unregister)
        .request(register_hooks)
        .request(respond)
        .request(list_approvals)
        .request(query_ledger)
        .request(load_agents)
        .notification(|_, Initialized {}| {})
        .notification(|server, Exit {}| server.exit.cancel())
        .notification(|server, CancelRequest { id }| server.requests.cancel(&id))
        .notification(|server, wanted: Subscribe| {
            server.sidecar.launcher.telemetry.subscribe(&server.peer, wanted)
        })
        .notification(|server, report: Progress| server.host.progress(report))
}

/// What the handlers of one connection share.
pub struct Server {
    pub sidecar: Arc<Sidecar>,
    pub peer: Arc<Peer>,
    pub requests: Requests,
    /// Cancelled to stop everything.
    pub exit: CancellationToken,
    pub editor: Editor,
    host: Arc<Host>,
    lifecycle: Mutex<Lifecycle>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lifecycle {
    /// `initialize` is optional, so requests are served from the start.
    Fresh,
    Initialized,
    ShutDown,
}

impl Server {
    pub fn new(sidecar: Arc<Sidecar>, peer: Arc<Peer>) -> Arc<Self> {
        let listener = Arc::clone(&peer);
        sidecar.executor.registry().on_change(move || listener.notify(&ListChanged {}));
        let leaving = sidecar.executor.host_leaving().clone();
        Arc::new(Self {
            host: Host::new(Arc::clone(&peer), leaving, &sidecar.launcher),
            requests: Requests::new(sidecar.config.limits.calls_in_flight),
            exit: CancellationToken::new(),
            editor: Editor::default(),
            lifecycle: Mutex::new(Lifecycle::Fresh),
            sidecar,
            peer,
        })
    }

    pub fn executor(&self) -> &Executor {
        &self.sidecar.executor
    }

    /// Refuses a request that may not come now.
    pub fn advance_lifecycle(&self, method: &str) -> Result<(), Error> {
        let refuse = |why| Err(ErrorKind::InvalidRequest.error(format!("Invalid request: {why}.")));
        let mut lifecycle = self.lifecycle.lock();
        *lifecycle = match (*lifecycle, method) {
            (Lifecycle::ShutDown, _) => return refuse("the sidecar is shutting down"),
            (Lifecycle::Initialized, InitializeParams::METHOD) => {
                return refuse("initialize may be sent once");
            }
            (_, InitializeParams::METHOD) => Lifecycle::Initialized,
            (_, Shutdown::METHOD) => Lifecycle::ShutDown,
            (same, _) => same,
        };
        Ok(())
    }

    pub fn ended_in_order(&self) -> bool {
        !self.exit.is_cancelled() || *self.lifecycle.lock() != Lifecycle::Initialized
    }

    /// Lets calls run to their end, and cancels those that need the host. An approval that the
    /// host has already sent still counts.
    pub async fn drain(&self) {
        self.requests.others_done().await;
        self.executor().host_leaving().cancel();
        self.requests.calls_done().await;
    }

    fn origin(&self, asked: Asked, progress_token: Option<RequestId>) -> Origin {
        let progress = progress_token.map(|token| -> ProgressSink {
            let peer = Arc::clone(&self.peer);
            Arc::new(move |value| {
                if peer.backlog() < PROGRESS_BACKLOG {
                    peer.notify(&Progress { token: token.clone(), value });
                }
            })
        });
        Origin { request_id: asked.id, cancel: asked.cancel, approver: self.peer.clone(), progress }
    }
}

async fn initialize(
    server: Arc<Server>,
    params: InitializeParams,
    _: Asked,
) -> Result<InitializeResult, Error> {
    let server_info =
        ServerInfo { name: "sidecall".into(), version: env!("CARGO_PKG_VERSION").into() };
    Ok(InitializeResult {
        server_info,
        capabilities: editor::initialize(&server, params),
        protocol_version: PROTOCOL_VERSION,
    })
}

async fn shutdown(server: Arc<Server>, _: Shutdown, _: Asked) -> Result<(), Error> {
    server.drain().await;
    Ok(())
}

async fn list(server: Arc<Server>, params: ListParams, asked: Asked) -> Result<ListResult, Error> {
    asked.unless_cancelled(server.executor().list(&params)).await?
}

async fn call(
    server: Arc<Server>,
    mut params: CallParams,
    asked: Asked,
) -> Result<CallResult, Error> {
    let origin = server.origin(asked, params.progress_token.take());
    server.executor().call(params, origin).await
}

async fn resume(
    server: Arc<Server>,
    params: ResumeParams,
    asked: Asked,
) -> Result<CallResult, Error> {
    let origin = server.origin(asked, params.progress_token);
    server.executor().resume(&params.approval_id, params.traceparent, origin).await
}

async fn register(
    server: Arc<Server>,
    params: RegisterParams,
    asked: Asked,
) -> Result<RegisterResult, Error> {
    let registry = server.executor().registry();
    asked.unless_cancelled(registry.loaded()).await?;
    let naming = match params {
        RegisterParams { listed: Some(false), .. } => Naming::Unlisted,
        RegisterParams { replace: Some(true), .. } => Naming::Replace,
        RegisterParams { unlisted_if_taken: Some(true), .. } => Naming::UnlistedIfTaken,
        _ => Naming::SkipIfTaken,
    };
    // The tools are added before they load, so that a call which was sent next finds them.
    let added = registry.register(server.host.offers(params.tools)?, naming)?;
    let ids: Vec<_> = added.registered.iter().map(|tool| tool.tool_id.clone()).collect();
    asked.unless_cancelled(registry.load(added)).await.inspect_err(|_| registry.unregister(&ids))
}

async fn unregister(
    server: Arc<Server>,
    params: UnregisterParams,
    asked: Asked,
) -> Result<Empty, Error> {
    let registry = server.executor().registry();
    asked.unless_cancelled(registry.loaded()).await?;
    registry.unregister(&params.tool_ids);
    Ok(Empty {})
}

async fn register_hooks(
    server: Arc<Server>,
    params: HooksRegisterParams,
    _: Asked,
) -> Result<Empty, Error> {
    server.executor().register_hooks(params, Box::new(Arc::clone(&server.peer))).map(|()| Empty {})
}

async fn respond(server: Arc<Server>, params: RespondParams, asked: Asked) -> Result<Empty, Error> {
    server.executor().respond(params, server.origin(asked, None)).await.map(|()| Empty {})
}

async fn list_approvals(
    server: Arc<Server>,
    params: ApprovalListParams,
    _: Asked,
) -> Result<ApprovalListResult, Error> {
    server.executor().approvals(params.include_approved == Some(true)).await
}

async fn query_ledger(
    server: Arc<Server>,
    params: LedgerQueryParams,
    _: Asked,
) -> Result<LedgerQueryResult, Error> {
    Ok(server.executor().store().query(params).await?)
}

async fn load_agents(server: Arc<Server>, params: LoadParams, asked: Asked) -> Result<Plan, Error> {
    let mut listed = Vec::new();
    if params.tools.is_none() {
        let registry = server.executor().registry();
        asked.unless_cancelled(registry.loaded()).await?;
        let tools = registry.select(&ListParams::default())?;
        listed.extend(tools.iter().flat_map(|tool| tool.names_for_roles()));
    }
    let max_bytes = server.sidecar.config.limits.agents_file_bytes;
    asked
        .unless_cancelled(agents::in_turn(move || agents::load(params, &listed, max_bytes)))
        .await?
}

impl Approver for Peer {
    fn requested(&self, request: &ApprovalRequest) {
        self.notify(request);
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
        hook_answer(self.request(params))
    }

    fn after(
        &self,
        params: &AfterParams<'_>,
    ) -> BoxFuture<'static, Result<AfterResult, HookFailure>> {
        hook_answer(self.request(params))
    }
}

fn hook_answer<T>(pending: Pending<Option<T>>) -> BoxFuture<'static, Result<T, HookFailure>>
where
    T: DeserializeOwned + Default + 'static,
{
    Box::pin(pending.map(|answer| match answer {
        Ok(answer) => Ok(answer.unwrap_or_default()),
        Err(RequestError::Remote(error)) => Err(HookFailure::Failed(error.message)),
        Err(RequestError::Unreadable(error)) => Err(HookFailure::Failed(error.message)),
        Err(RequestError::Closed) => Err(HookFailure::Cancelled),
    }))
}
