//! MCP's methods, in both of its eras.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientResult, ElicitResult, ErrorData, Implementation,
    InitializeResult, InputRequest, InputRequiredResult, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerCapabilities, ServerRequest, SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::question::OpenQuestion;
use super::results::{self, Structured};
use super::running_call::{Event, RunningCall};
use super::session::Session;
use super::transport::{RawResult, StopToken, wire_id};
use crate::json::Document;
use crate::protocol::{
    ApprovalMode, CallParams, CallResult, Context, Error, Format, Json, ListParams, ListedTool,
};
use crate::rpc::mcp::RawArguments;
use crate::{rpc, sys};

/// What a tool's `targets` call this front end.
const TARGET: &str = "mcp";
const INPUT_KEY: &str = "approval";

type Request = RequestContext<RoleServer>;

pub struct Handler {
    session: Arc<Session>,
    changes: watch::Receiver<()>,
    is_initialized: AtomicBool,
    /// By `requestState`: random, and good for one request. Bounded by `limits.open_approvals`.
    held: Mutex<HashMap<String, HeldCall>>,
}

/// A call that waits for the client to come back with an answer.
struct HeldCall {
    name: String,
    arguments: Option<Json>,
    running: RunningCall,
    question: OpenQuestion,
}

/// How this client can be asked for approval.
#[derive(Clone, Copy, PartialEq)]
enum AskBy {
    /// By a request of ours, while its own stays open.
    Request,
    /// By a result, to which it replies by calling again.
    Result,
    /// It cannot, so `sidecall approvals` has to answer.
    OtherProcess,
}

impl Handler {
    pub fn new(session: &Arc<Session>) -> Self {
        let (changed, changes) = watch::channel(());
        session.sidecar.executor.registry().on_change(move || changed.send_replace(()));
        Self {
            session: Arc::clone(session),
            changes,
            is_initialized: AtomicBool::new(false),
            held: Mutex::default(),
        }
    }

    async fn start_call(&self, name: &str, request: &Request) -> Result<RunningCall, ErrorData> {
        let cancel = request
            .extensions
            .get::<StopToken>()
            .map_or_else(CancellationToken::new, |stop| stop.0.child_token());

        let registry = self.session.sidecar.executor.registry();
        cancel.run_until_cancelled(registry.loaded()).await;
        let targets = registry.named(name).ok().and_then(|tool| tool.options().targets.clone());
        if targets.is_some_and(|targets| !targets.iter().any(|target| target == TARGET)) {
            return Err(ErrorData::invalid_params(
                format!("Tool '{name}' is not offered over MCP."),
                None,
            ));
        }
        if request.ct.is_cancelled() {
            cancel.cancel();
        }
        let context = client_name(request).map(|client| ("agent".to_owned(), json!(client)));
        let params = CallParams {
            name: Some(name.to_owned()),
            arguments: arguments(request),
            // Once the question has gone out in a result, nobody waits for the call. So nobody
            // but the client may set it off.
            approval: Some(if how_to_ask(request) == AskBy::Result {
                ApprovalMode::Wait
            } else {
                ApprovalMode::External
            }),
            context: Some(Context(context.into_iter().collect())),
            ..CallParams::default()
        };
        let reports = request.meta.get_progress_token().is_some();
        Ok(RunningCall::start(&self.session, params, wire_id(&request.id), cancel, reports))
    }

    /// The call that this one repeats. Any other use of a state is a new call, and is asked about anew.
    async fn take_held(&self, call: &CallToolRequestParams, request: &Request) -> Option<HeldCall> {
        let held = self.held.lock().remove(call.request_state.as_ref()?)?;
        let is_same =
            held.name == call.name && are_same(held.arguments.clone(), arguments(request)).await;
        is_same.then_some(held)
    }

    async fn complete(
        &self,
        outcome: Result<CallResult, Error>,
        request: &Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let structured =
            if is_modern(request) { Structured::ArraysToo } else { Structured::ObjectsOnly };
        let (size, limits) = (rpc::size_for_compute(&outcome), self.session.sidecar.config.limits);
        let (result, members) =
            sys::compute(size, move || results::of(outcome, structured, &limits)).await?;
        if let Some(raw) = request.extensions.get::<RawResult>() {
            *raw.0.lock() = members;
        }
        Ok(CallToolResponse::Complete(result))
    }

    fn hold(&self, held: HeldCall) -> CallToolResponse {
        let state = uuid::Uuid::new_v4().to_string();
        let inputs =
            [(INPUT_KEY.to_owned(), InputRequest::Elicitation(held.question.elicitation()))];
        held.running.report_under(None);
        let mut table = self.held.lock();
        table.retain(|_, other| !other.question.is_withdrawn());
        table.insert(state.clone(), held);
        CallToolResponse::InputRequired(InputRequiredResult::new(Some(inputs.into()), Some(state)))
    }

    fn fresh_changes(&self) -> watch::Receiver<()> {
        let mut changes = self.changes.clone();
        changes.mark_unchanged();
        changes
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> InitializeResult {
        let capabilities =
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build();
        InitializeResult::new(capabilities)
            .with_server_info(Implementation::new("sidecall", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: Request,
    ) -> Result<ListToolsResult, ErrorData> {
        let filter = ListParams {
            target: Some(TARGET.into()),
            format: Some(Format::Mcp),
            ..ListParams::default()
        };
        let listing =
            request.ct.run_until_cancelled(self.session.sidecar.executor.list(&filter)).await;
        let listing = listing
            .ok_or_else(cancelled)?
            .map_err(|error| ErrorData::internal_error(error.message, Some(json!(error.data))))?;
        let tools = listing.tools.into_iter().filter_map(|tool| match tool {
            ListedTool::Mcp { name, description, input_schema } => Some(Tool::new(
                name,
                description,
                Arc::new(serde_json::from_str(input_schema.text()).ok()?),
            )),
            _ => None,
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let by = || {
            client_name(&request)
                .map_or_else(|| TARGET.to_owned(), |client| format!("{TARGET}:{client}"))
        };
        let (mut running, mut unanswered) = match self.take_held(&call, &request).await {
            Some(HeldCall { running, question, .. }) => (running, Some(question)),
            None => (self.start_call(&call.name, &request).await?, None),
        };
        running.report_under(request.meta.get_progress_token());
        if request.ct.is_cancelled() {
            return Err(cancelled());
        }
        let sent_reply = call.input_responses.as_ref().and_then(|replies| replies.get(INPUT_KEY));
        if let Some(reply) = sent_reply.and_then(|reply| ElicitResult::deserialize(reply).ok())
            && let Some(question) = unanswered.take()
        {
            question.answer(&reply, by());
        }
        loop {
            let event = match unanswered.take() {
                Some(question) => Event::Asked(question),
                None => {
                    request.ct.run_until_cancelled(running.next()).await.ok_or_else(cancelled)?
                }
            };
            let mut question = match event {
                Event::Asked(question) if question.is_withdrawn() => continue,
                Event::Asked(question) => question,
                Event::Finished(outcome) => {
                    return self.complete(outcome, &request).await;
                }
            };
            match how_to_ask(&request) {
                AskBy::Result => {
                    let (name, arguments) = (call.name.into(), arguments(&request));
                    return Ok(self.hold(HeldCall { name, arguments, running, question }));
                }
                AskBy::Request => {
                    if let Some(reply) = elicit(&mut question, &request).await
                        && !request.ct.is_cancelled()
                    {
                        question.answer(&reply, by());
                    }
                }
                AskBy::OtherProcess => {}
            }
        }
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        if self.is_initialized.swap(true, Ordering::Relaxed) {
            return;
        }
        let mut changes = self.fresh_changes();
        while changes.changed().await.is_ok()
            && context.peer.notify_tool_list_changed().await.is_ok()
        {}
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.supported_by(&self.get_info().capabilities))
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.fresh_changes();
        loop {
            tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                () = self.session.input_ended.cancelled() => return Ok(()),
                Ok(()) = changes.changed() => drop(subscription.sink().notify_tool_list_changed().await),
            }
        }
    }
}

/// `None` if the question was settled in another way, or the client failed to put it.
async fn elicit(question: &mut OpenQuestion, request: &Request) -> Option<ElicitResult> {
    let elicitation = ServerRequest::ElicitRequest(question.elicitation());
    let mut dialog = request
        .peer
        .send_request_with_option(elicitation, PeerRequestOptions::default())
        .await
        .ok()?;
    tokio::select! {
        biased;
        reply = &mut dialog.rx => return match reply {
            Ok(Ok(ClientResult::ElicitResult(reply))) => Some(reply),
            _ => None,
        },
        () = question.withdrawn() => {}
        () = request.ct.cancelled() => {}
    }
    _ = dialog.cancel(Some("The call no longer waits for approval.".into())).await;
    None
}

fn how_to_ask(request: &Request) -> AskBy {
    let elicitation =
        request.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    // Naming no mode means forms.
    let has_forms = elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
    match (has_forms, is_modern(request)) {
        (false, _) => AskBy::OtherProcess,
        (true, true) => AskBy::Result,
        (true, false) => AskBy::Request,
    }
}

fn is_modern(request: &Request) -> bool {
    let version = request.protocol_version();
    version.is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

fn arguments(request: &Request) -> Option<Json> {
    request.extensions.get::<RawArguments>().map(|raw| raw.0.clone())
}

async fn are_same(a: Option<Json>, b: Option<Json>) -> bool {
    let (a, b) = (a.unwrap_or_default(), b.unwrap_or_default());
    sys::compute(a.text().len() + b.text().len(), move || {
        let (a, b) = (Document::parse(a.text()), Document::parse_strictly(b.text()));
        b.is_ok_and(|b| a.root().is_same_as(b.root()))
    })
    .await
}

fn client_name(request: &Request) -> Option<String> {
    request.client_info().map(|client| client.name.clone())
}

/// rmcp sends nothing for a request that the client has cancelled.
fn cancelled() -> ErrorData {
    ErrorData::internal_error("The request was cancelled.", None)
}
