//! Passing the servers' requests and notifications to the client, in the way of its revision.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientRequest, CustomRequest, ErrorData, GetMeta, RequestId, ServerRequest, SubscriptionFilter,
};
use rmcp::service::{PeerRequestOptions, RequestHandle, ServiceError};
use serde_json::{Value, json};
use tokio::sync::SetOnce;

use super::parked::ParkedQuestions;
use crate::providers::Client;
use crate::rpc::Peer;
use crate::server::backlog;
use crate::sys;
use crate::tools::Revision;

const LOG: &str = "notifications/message";
const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
/// How many log messages are kept for a client that has yet to finish its handshake.
const MOST_EARLY_LOGS: usize = 100;

pub struct Relay {
    output: Arc<Peer>,
    server_count: usize,
    /// The capabilities that the client has first declared.
    capabilities: OnceLock<Value>,
    /// A client of an older revision, once its handshake is done.
    initialized: SetOnce<rmcp::Peer<RoleServer>>,
    pub parked: ParkedQuestions,
    state: Mutex<RelayState>,
}

#[derive(Default)]
struct RelayState {
    has_sent_initialize: bool,
    early_logs: Vec<Value>,
    /// The level from `logging/setLevel`.
    log_level: Option<Value>,
    /// In 2026-07-28: for each level, how many open requests want the log from there up.
    log_interests: [usize; LEVELS.len()],
    /// In 2026-07-28: the open `subscriptions/listen` requests.
    listeners: HashMap<RequestId, SubscriptionFilter>,
}

/// Log messages from one level up are passed on until this is dropped.
pub struct LogInterest(Arc<Relay>, usize);

impl Drop for LogInterest {
    fn drop(&mut self) {
        self.0.state.lock().log_interests[self.1] -= 1;
    }
}

fn rank(level: &Value) -> usize {
    LEVELS.iter().position(|known| level == known).unwrap_or(0)
}

impl Relay {
    pub fn new(output: &Arc<Peer>, server_count: usize) -> Self {
        Self {
            output: Arc::clone(output),
            server_count,
            capabilities: OnceLock::new(),
            initialized: SetOnce::new(),
            parked: ParkedQuestions::default(),
            state: Mutex::default(),
        }
    }

    /// Notes what the client can do. True if this is the first request that declares it.
    pub fn note_capabilities(&self, request: &ClientRequest) -> bool {
        let declared = match request {
            ClientRequest::InitializeRequest(initialize) => {
                self.state.lock().has_sent_initialize = true;
                Some(initialize.params.capabilities.clone())
            }
            _ if self.capabilities.get().is_some() => None,
            other => other.get_meta().client_capabilities(),
        };
        let Some(mut declared) = declared.map(|declared| json!(declared)) else { return false };
        if let Value::Object(all) = &mut declared {
            all.retain(|name, _| name == "roots" || name == "elicitation");
        }
        self.capabilities.set(declared).is_ok()
    }

    fn revision(&self) -> Revision {
        if self.state.lock().has_sent_initialize { Revision::Older } else { Revision::Modern }
    }

    /// Notes that an older client's handshake is done. True the first time, and never for a client
    /// of 2026-07-28.
    pub fn note_initialized(&self, client: &rmcp::Peer<RoleServer>) -> bool {
        if self.initialized.initialized() || self.revision() != Revision::Older {
            return false;
        }
        if self.initialized.set(client.clone()).is_err() {
            return false;
        }
        for message in std::mem::take(&mut self.state.lock().early_logs) {
            self.output.notify_method(LOG, &message);
        }
        true
    }

    pub fn set_log_level(&self, level: Value) {
        self.state.lock().log_level = Some(level);
    }

    pub fn pass_logs_from(self: &Arc<Self>, level: &Value) -> LogInterest {
        self.state.lock().log_interests[rank(level)] += 1;
        LogInterest(Arc::clone(self), rank(level))
    }

    pub fn add_listener(&self, id: RequestId, filter: SubscriptionFilter) {
        self.state.lock().listeners.insert(id, filter);
    }

    /// Removes a listener, and gives the resources that only it has followed.
    pub fn remove_listener(&self, id: &RequestId) -> Vec<String> {
        let listeners = &mut self.state.lock().listeners;
        let mut uris =
            listeners.remove(id).and_then(|it| it.resource_subscriptions).unwrap_or_default();
        uris.retain(|uri| !listeners.values().any(|other| follows(other, uri)));
        uris
    }

    /// Sends a request to a client of an older revision. Dropping the future withdraws the request,
    /// with `reason`.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
        reason: &str,
    ) -> Result<Value, ErrorData> {
        let request = ServerRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let client = self.initialized.wait().await;
        let failed = |error| match error {
            ServiceError::McpError(error) => error,
            other => ErrorData::internal_error(other.to_string(), None),
        };
        let sent = client.send_request_with_option(request, PeerRequestOptions::default()).await;
        let mut open = CancelOnDrop { handle: None, reason };
        let handle = open.handle.insert(sent.map_err(failed)?);
        let answer = (&mut handle.rx).await.unwrap_or(Err(ServiceError::TransportClosed));
        open.handle = None;
        Ok(json!(answer.map_err(failed)?))
    }

    fn log(&self, server: &str, mut message: Value) {
        if self.server_count > 1 && message["logger"].is_null() {
            message["logger"] = server.into();
        }
        let mut state = self.state.lock();
        let least = if state.has_sent_initialize {
            Some(state.log_level.as_ref().map_or(0, rank))
        } else {
            state.log_interests.iter().position(|count| *count > 0)
        };
        if least.is_none_or(|least| rank(&message["level"]) < least) {
            return;
        }
        if state.has_sent_initialize && !self.initialized.initialized() {
            if state.early_logs.len() < MOST_EARLY_LOGS {
                state.early_logs.push(message);
            }
        } else if backlog::has_room_for_reports(&self.output) {
            self.output.notify_method(LOG, &message);
        }
    }

    fn notify_listeners(&self, method: &str, mut params: Value) {
        let uri = params["uri"].as_str().unwrap_or_default().to_owned();
        for (id, filter) in &self.state.lock().listeners {
            let is_wanted = match method.trim_start_matches("notifications/") {
                "resources/updated" => follows(filter, &uri),
                "resources/list_changed" => filter.resources_list_changed == Some(true),
                "prompts/list_changed" => filter.prompts_list_changed == Some(true),
                _ => false,
            };
            if is_wanted {
                if !params["_meta"].is_object() {
                    params["_meta"] = json!({});
                }
                params["_meta"]["io.modelcontextprotocol/subscriptionId"] = json!(id);
                self.output.notify_method(method, &params);
            }
        }
    }
}

fn follows(filter: &SubscriptionFilter, uri: &str) -> bool {
    filter.resource_subscriptions.iter().flatten().any(|followed| followed == uri)
}

impl Client for Relay {
    fn capabilities(&self) -> Value {
        self.capabilities.get().cloned().unwrap_or_default()
    }

    fn ask<'a>(
        &'a self,
        server: &'a str,
        method: &'a str,
        mut params: Value,
    ) -> BoxFuture<'a, Result<Value, ErrorData>> {
        if self.revision() == Revision::Modern {
            return Box::pin(self.parked.ask(server, method, params));
        }
        // A server of 2026-07-28 gives no `elicitationId`, and a client of the revision before
        // needs one.
        if params["mode"] == "url" && params["elicitationId"].is_null() {
            params["elicitationId"] = uuid::Uuid::new_v4().to_string().into();
        }
        Box::pin(self.request(method, params, "The server no longer waits for an answer."))
    }

    fn notify(&self, server: &str, method: &str, params: Value) {
        match self.revision() {
            _ if method == LOG => self.log(server, params),
            _ if backlog::is_full(&self.output) => {}
            Revision::Modern => self.notify_listeners(method, params),
            Revision::Older if self.initialized.initialized() => {
                self.output.notify_method(method, &params)
            }
            Revision::Older => {}
        }
    }

    fn takes_requests(&self) -> bool {
        self.revision() == Revision::Older
    }

    /// In 2026-07-28 any request may want all of the log, so it is filtered here.
    fn log_level(&self) -> Option<Value> {
        match self.revision() {
            Revision::Older => self.state.lock().log_level.clone(),
            Revision::Modern => Some(LEVELS[0].into()),
        }
    }
}

/// Cancels a request when it is dropped, unless the handle has been taken out.
struct CancelOnDrop<'a> {
    handle: Option<RequestHandle<RoleServer>>,
    reason: &'a str,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take() {
            sys::spawn_task(handle.cancel(Some(self.reason.to_owned())));
        }
    }
}
