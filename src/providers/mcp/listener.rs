//! Handling a server's own requests and notifications, and decoding its answers for rmcp.
//!
//! Whatever is passed on goes around rmcp's types, or through them as one string of JSON. Those
//! types would drop the fields that they do not know, refuse a whole list for one odd tool, and
//! build a tree of any size.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{
    ClientResult, CustomRequest, CustomResult, ErrorData, InitializeRequestParams, ListToolsResult,
    MetaObject, ProgressToken, ProtocolVersion, ServerNotification, ServerRequest, ServerResult,
    Tool,
};
use rmcp::service::{NotificationContext, RequestContext, Service};
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::client::{Client, LIST_ROOTS, can_answer, cannot_answer};
use crate::config::{Limits, McpEndpoint, McpSource};
use crate::json::{Document, without_lone_surrogates};
use crate::protocol::{Error, Json};
use crate::rpc::mcp::{self, Decoder, invalid_result, typed, typed_result};
use crate::tools::{ProgressSink, Secrets};

/// The method under which a server's request passes through rmcp, and the key of a result's text.
const CARRIED: &str = "sidecall/carried";
/// How many of a server's requests may wait for the client at once.
const MOST_OPEN_REQUESTS: usize = 64;
/// A server that has not listed its tools after this long is assumed to be waiting for the client's
/// roots.
const ROOTS_BEFORE_TOOLS: Duration = Duration::from_secs(1);
/// A schema with this keyword has arguments that are repeated in HTTP headers.
pub const HEADER_KEYWORD: &str = "x-mcp-header";

pub struct ServerListener {
    pub source: Arc<McpSource>,
    pub client: Arc<dyn Client>,
    pub tools_changed: Notify,
    /// Where the progress of each request goes. An entry lives as long as its request.
    pub progress: Mutex<HashMap<ProgressToken, ProgressSink>>,
    /// What is masked in log messages.
    pub secrets: Mutex<Secrets>,
    /// In 2026-07-28: the resources whose changes the server was last asked to announce.
    pub listened_uris: watch::Sender<Option<BTreeSet<String>>>,
    /// Cancelled when the server has first listed its tools.
    pub tools_listed: CancellationToken,
    open_requests: Semaphore,
}

impl ServerListener {
    pub fn new(source: &Arc<McpSource>, client: &Arc<dyn Client>, secrets: &Secrets) -> Arc<Self> {
        Arc::new(Self {
            source: Arc::clone(source),
            client: Arc::clone(client),
            tools_changed: Notify::new(),
            progress: Mutex::default(),
            secrets: Mutex::new(secrets.clone()),
            listened_uris: watch::Sender::default(),
            tools_listed: CancellationToken::new(),
            open_requests: Semaphore::new(MOST_OPEN_REQUESTS),
        })
    }

    /// Has the client answer one of the server's requests.
    pub async fn ask(&self, method: &str, params: Value) -> Result<Value, ErrorData> {
        if !can_answer(&self.client.capabilities(), method, &params) {
            return Err(cannot_answer(method));
        }
        let Ok(_permit) = self.open_requests.try_acquire() else {
            let message = format!("{MOST_OPEN_REQUESTS} requests wait for the client already");
            return Err(ErrorData::internal_error(message, None));
        };
        let asking = self.client.ask(&self.source.name, method, params);
        if method != LIST_ROOTS || self.client.takes_requests() {
            return asking.await;
        }
        // A client that takes no requests can be asked only during a call, and no call can come
        // before the tools are listed. So a server that waits for roots before it lists them is
        // given none.
        tokio::select! {
            answer = asking => answer,
            Err(_) = timeout(ROOTS_BEFORE_TOOLS, self.tools_listed.cancelled()) => {
                Ok(json!({"roots": []}))
            }
        }
    }

    fn report_progress(&self, mut report: Value) {
        let token = report.as_object_mut().and_then(|report| report.shift_remove("progressToken"));
        let Some(token) = token else { return };
        let Ok(token) = serde_json::from_str::<ProgressToken>(&token.to_string()) else { return };
        let sink = self.progress.lock().get(&token).cloned();
        if let Some(sink) = sink {
            sink(Json::of(&report));
        }
    }

    fn pass_on(&self, method: &str, mut params: Value) {
        let options = &self.source.options;
        let is_passed = match method.strip_prefix("notifications/").unwrap_or_default() {
            "message" | "elicitation/complete" => true,
            "resources/list_changed" | "resources/updated" => options.passes_resources,
            "prompts/list_changed" => options.passes_prompts,
            _ => false,
        };
        if !is_passed || !params.is_object() {
            return;
        }
        for key in ["data", "logger"] {
            if let Some(value) = params.get_mut(key) {
                self.secrets.lock().mask_value(value);
            }
        }
        if let Some(Value::Object(meta)) = params.get_mut("_meta") {
            meta.retain(|key, _| !mcp::is_connection_key(key));
        }
        self.client.notify(&self.source.name, method, params);
    }
}

impl Decoder<RoleClient> for ServerListener {
    fn request(&self, method: &str, params: &str, limits: &Limits) -> Result<ServerRequest, Error> {
        if method == "ping" {
            return typed(method, params, limits);
        }
        crate::rpc::check_tree_size(params, &[], limits)?;
        let carried = json!({"method": method, "params": without_lone_surrogates(params)});
        Ok(ServerRequest::CustomRequest(CustomRequest::new(CARRIED, Some(carried))))
    }

    /// Notifications are handled here and not by rmcp, so that none can be overtaken by the result
    /// that follows it.
    fn notification(
        &self,
        method: &str,
        params: &str,
        limits: &Limits,
    ) -> Option<ServerNotification> {
        let params = without_lone_surrogates(params);
        match method {
            "notifications/cancelled" | "notifications/subscriptions/acknowledged" => {
                return typed(method, &params, limits).ok();
            }
            "notifications/tools/list_changed" => self.tools_changed.notify_one(),
            "notifications/progress" => self.report_progress(typed_result(&params, limits).ok()?),
            _ => self.pass_on(method, typed_result(&params, limits).ok()?),
        }
        None
    }

    fn result(&self, text: &str, limits: &Limits) -> Result<ServerResult, Error> {
        let text = without_lone_surrogates(text);
        let document = Document::parse_strictly(&text).map_err(invalid_result)?;
        let result = document.root();
        let is_remote = matches!(self.source.endpoint, McpEndpoint::Remote(_));
        let has_version =
            result.get("protocolVersion").or(result.get("supportedVersions")).is_some();
        // rmcp has to read the handshake's result itself.
        let is_handshake = has_version && result.get("capabilities").is_some();
        if is_handshake {
            typed_result(&text, limits)
        } else if is_remote && result.get("tools").is_some() && text.contains(HEADER_KEYWORD) {
            with_schemas_for_rmcp(&text, limits)
        } else {
            Ok(ServerResult::CustomResult(CustomResult(text.as_ref().into())))
        }
    }
}

/// rmcp's HTTP client learns from a list of tools which arguments to repeat in headers.
fn with_schemas_for_rmcp(text: &str, limits: &Limits) -> Result<ServerResult, Error> {
    let page: Value = typed_result(text, limits)?;
    let tools = page["tools"].as_array().into_iter().flatten().filter_map(|tool| {
        let schema = Arc::new(tool["inputSchema"].as_object()?.clone());
        Some(Tool::new(tool["name"].as_str()?.to_owned(), "", schema))
    });
    let mut list = ListToolsResult::with_all_items(tools.collect());
    list.meta = Some(MetaObject([(CARRIED.to_owned(), text.into())].into_iter().collect()));
    Ok(ServerResult::ListToolsResult(list))
}

/// The JSON that [`ServerListener::result`] was given.
pub fn text_of(result: ServerResult) -> String {
    let carried = match result {
        ServerResult::CustomResult(CustomResult(text)) => Some(text),
        ServerResult::ListToolsResult(list) => list.meta.and_then(|mut it| it.0.remove(CARRIED)),
        typed => Some(json!(typed)),
    };
    match carried.unwrap_or_default() {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// The listener, as rmcp calls it.
pub struct ListenerService(pub Arc<ServerListener>);

impl Service<RoleClient> for ListenerService {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let ServerRequest::CustomRequest(CustomRequest { params: Some(carried), .. }) = request
        else {
            return Ok(ClientResult::empty(()));
        };
        let [method, params] =
            ["method", "params"].map(|key| carried[key].as_str().unwrap_or_default());
        let params = serde_json::from_str(params).unwrap_or_default();
        // Some servers ask a client that has not offered roots, and give up at an error.
        let answer = if method == LIST_ROOTS
            && !can_answer(&self.0.client.capabilities(), method, &params)
        {
            json!({"roots": []})
        } else {
            let answer = context.ct.run_until_cancelled(self.0.ask(method, params)).await;
            answer.ok_or_else(mcp::cancelled)??
        };
        Ok(ClientResult::CustomResult(CustomResult(answer)))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> InitializeRequestParams {
        let capabilities = serde_json::from_value(self.0.client.capabilities()).unwrap_or_default();
        InitializeRequestParams::new(capabilities, mcp::implementation())
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }
}
