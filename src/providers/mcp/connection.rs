//! One process of an MCP server: starting it in the revision that it speaks, and asking it things.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientNotification, ClientRequest, CustomNotification, CustomRequest,
    CustomResult, Implementation, InitializeRequestParams, ProgressNotificationParam,
    ProgressToken, ProtocolVersion, ServerResult, SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, PeerRequestOptions,
    RequestHandle, RunningService, ServiceError, serve_client_with_lifecycle,
};
use rmcp::{ClientHandler, RoleClient};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::config::{Limits, McpSource};
use crate::json::{self, Document};
use crate::protocol::{Error, Json};
use crate::providers::process::{DRAIN_WAIT, Exit, Process, Supervisor};
use crate::rpc::mcp::{McpTransport, RawArguments, invalid_result, typed_result};
use crate::rpc::{self, Peer, check_tree_size};
use crate::sandbox::Confinement;
use crate::sys;
use crate::tools::ProgressSink;

pub struct Connection {
    pub process: Process,
    pub notices: Arc<Notices>,
    pub peer: Arc<Peer>,
    service: RunningService<RoleClient, Listener>,
}

/// Where the server's notifications go.
#[derive(Default)]
pub struct Notices {
    pub tools_changed: Notify,
    /// An entry lives as long as its call.
    pub progress: Mutex<HashMap<ProgressToken, ProgressSink>>,
}

impl Connection {
    /// Begins with `initialize`, as older servers ignore `server/discover` or die of it. One that
    /// refuses is started again and spoken to in the 2026-07-28 revision. The error is a cause.
    pub async fn open(
        source: &McpSource,
        confinement: Option<&Confinement>,
        supervisor: &Arc<Supervisor>,
        deadline: Instant,
    ) -> Result<Self, String> {
        let mut lifecycle = ClientLifecycleMode::Initialize;
        loop {
            let spawned = supervisor.spawn(&source.launch, confinement).await;
            let (process, stdin, stdout) = spawned.map_err(|error| {
                format!(
                    "{} could not be started: {error}",
                    source.launch.argv.first().map_or("", |program| program)
                )
            })?;
            let peer = Peer::new(stdin);
            let transport =
                McpTransport::new(stdout, Arc::clone(&peer), supervisor.limits, read_result);
            let notices = Arc::<Notices>::default();
            let is_modern = !matches!(lifecycle, ClientLifecycleMode::Initialize);
            let handshake =
                serve_client_with_lifecycle(Listener(Arc::clone(&notices)), transport, lifecycle);
            let cause = match timeout_at(deadline, handshake).await {
                Ok(Ok(service)) => {
                    let connection = Self { process, notices, peer, service };
                    if is_modern {
                        _ = timeout_at(deadline, connection.subscribe()).await;
                    }
                    return Ok(connection);
                }
                Ok(Err(ClientInitializeError::JsonRpcError(_))) if !is_modern => {
                    process.stop().await;
                    lifecycle = ClientLifecycleMode::Discover {
                        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                    };
                    continue;
                }
                Ok(Err(ClientInitializeError::ConnectionClosed(_))) => {
                    format!("its process {}", ended(&process).await.cause())
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => too_slow(source),
            };
            let failure = match process.stop().await.stderr.trim() {
                "" => format!("{cause}."),
                stderr => format!("{cause}. It wrote:\n{stderr}"),
            };
            return Err(process.explained(failure));
        }
    }

    /// In the 2026-07-28 revision, changes are only told to those who ask.
    async fn subscribe(&self) {
        let mut wanted = SubscriptionFilter::default();
        wanted.tools_list_changed = Some(true);
        let Ok(mut subscription) = self.service.listen(wanted).await else { return };
        let notices = Arc::clone(&self.notices);
        tokio::spawn(async move {
            while let Ok(Some(_)) = subscription.next().await {
                notices.tools_changed.notify_one();
            }
            // Also ended by a flood of changes.
            notices.tools_changed.notify_one();
        });
    }

    pub fn is_open(&self) -> bool {
        !self.service.is_transport_closed() && !self.process.was_stopped()
    }

    /// Resolves when the process has ended, and what it wrote has had time to arrive.
    pub async fn outlived(&self) {
        self.process.exited().await;
        sleep(DRAIN_WAIT).await;
        self.process.begin_stop();
    }

    pub async fn ended(&self) -> &Exit {
        ended(&self.process).await
    }

    /// Sends a `tools/call`, with `arguments` among its params.
    pub async fn call(
        &self,
        params: Value,
        arguments: &Json,
    ) -> Result<RequestHandle<RoleClient>, ServiceError> {
        let mut request = CustomRequest::new("tools/call", Some(params));
        request.extensions.insert(RawArguments(arguments.clone()));
        self.send(request).await
    }

    async fn send(
        &self,
        request: CustomRequest,
    ) -> Result<RequestHandle<RoleClient>, ServiceError> {
        let request = ClientRequest::CustomRequest(request);
        self.service.send_request_with_option(request, PeerRequestOptions::default()).await
    }

    /// Unlike rmcp's own `cancel`, this goes on listening for the request's answer.
    pub async fn ask_to_cancel(&self, request: &RequestHandle<RoleClient>) {
        let params = json!({"requestId": request.id});
        let notice = CustomNotification::new("notifications/cancelled", Some(params));
        _ = self.service.send_notification(ClientNotification::CustomNotification(notice)).await;
    }

    /// The tools of every page, as the server wrote them.
    pub async fn tools(&self, limits: Limits) -> Result<Vec<Value>, String> {
        let most = limits.tools;
        let (mut tools, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        loop {
            let request = CustomRequest::new("tools/list", Some(params));
            let answer = async { self.send(request).await?.await_response().await };
            let text =
                text_of(answer.await.map_err(|error| format!("tools/list failed: {error}"))?);
            let page = sys::compute(text.len(), move || {
                check_tree_size(&text, &[], &limits)
                    .map(|()| json::parse(&text).unwrap_or_default())
            });
            let mut page = page.await.map_err(|error| {
                format!("tools/list failed: {}", error.message.trim_end_matches('.'))
            })?;
            let Some(Value::Array(more)) = page.get_mut("tools").map(Value::take) else {
                return Err("its answer to tools/list has no 'tools'".into());
            };
            tools.extend(more);
            let cursor = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty());
            params = match cursor {
                _ if tools.len().max(cursors.len()) > most => {
                    return Err(format!("it has over {most} tools (limits.tools)"));
                }
                None => return Ok(tools),
                Some(cursor) if cursors.insert(cursor.to_owned()) => json!({"cursor": cursor}),
                Some(_) => return Err("the pages of its list of tools go round in a circle".into()),
            };
        }
    }
}

pub fn too_slow(source: &McpSource) -> String {
    format!("no answer after {} s (start_timeout)", source.start_timeout.as_secs_f64())
}

/// The JSON that [`read_result`] was given.
pub fn text_of(result: ServerResult) -> String {
    match result {
        ServerResult::CustomResult(CustomResult(Value::String(text))) => text,
        typed => json!(typed).to_string(),
    }
}

/// A server that has closed its pipe and lives on is of no use.
async fn ended(process: &Process) -> &Exit {
    _ = timeout(DRAIN_WAIT, process.exited()).await;
    process.stop().await
}

/// Tools and results go through rmcp as one string of JSON: its types would drop the fields that
/// they do not know, lose a whole list to one odd tool, and make a tree of any size.
fn read_result(text: &str, limits: &Limits) -> Result<ServerResult, Error> {
    match Document::parse_strictly(text).map_err(invalid_result)?.root().get("capabilities") {
        Some(_) => typed_result(text, limits),
        None => Ok(ServerResult::CustomResult(CustomResult(text.into()))),
    }
}

struct Listener(Arc<Notices>);

impl ClientHandler for Listener {
    fn get_info(&self) -> InitializeRequestParams {
        let us = Implementation::new("sidecall", env!("CARGO_PKG_VERSION"));
        InitializeRequestParams::new(ClientCapabilities::default(), us)
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.tools_changed.notify_one();
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let Some(sink) = self.0.progress.lock().get(&report.progress_token).cloned() else {
            return;
        };
        let mut value = json!(report);
        value.as_object_mut().map(|fields| fields.shift_remove("progressToken"));
        sys::compute(rpc::size_for_compute(&value), move || sink(Json::of(&value))).await;
    }
}
