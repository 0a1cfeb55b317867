//! MCP's methods, for the 2026-07-28 revision and for the older ones.
#![expect(deprecated, reason = "older clients subscribe and set a log level by these methods")]

use std::sync::Arc;

use futures_util::future::join_all;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CompleteRequestParams, CompleteResult,
    DiscoverResult, ErrorCode, ErrorData, GetPromptRequestParams, GetPromptResponse,
    GetPromptResult, InitializeRequestParams, InitializeResult, InputRequiredResult,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::request::{self, AskBy, McpRequest, answer_with, unless_cancelled};
use super::results::{self, ClientProfile};
use super::rounds::{Round, RoundResult, Rounds};
use super::routes::{Routes, feature_of, unknown_resource};
use super::server_info;
use super::session::McpSession;
use super::work::{RequestWork, WorkOutcome};
use crate::protocol::{ApprovalMode, CallParams, Context, Json, ListParams};
use crate::providers::{Feature, ListKind, McpServer};
use crate::tools::Tool;
use crate::{rpc, sys};

/// What a tool's `targets` call this front end.
const TARGET: &str = "mcp";

type PageParams = Option<PaginatedRequestParams>;

pub struct McpHandler {
    session: Arc<McpSession>,
    changes: watch::Receiver<()>,
    rounds: Rounds,
    routes: Routes,
}

impl McpHandler {
    pub fn new(session: &Arc<McpSession>) -> Self {
        let (changed, changes) = watch::channel(());
        session.sidecar.executor.registry().on_change(move || changed.send_replace(()));
        Self {
            session: Arc::clone(session),
            changes,
            rounds: Rounds::new(&session.relay),
            routes: Routes::new(&session.servers),
        }
    }

    /// The tool with this name, if MCP may call it. An unknown name gives `None`, so that the
    /// executor reports and records the call.
    async fn tool(&self, name: &str, request: &McpRequest) -> Result<Option<Arc<Tool>>, ErrorData> {
        let registry = self.session.sidecar.executor.registry();
        request::new_cancel_token(request).run_until_cancelled(registry.loaded()).await;
        let tool = registry.listed_as(name);
        let targets = tool.as_ref().and_then(|tool| tool.options().targets.as_ref());
        if targets.is_some_and(|targets| !targets.iter().any(|target| target == TARGET)) {
            let message = format!("Tool '{name}' is not offered over MCP.");
            return Err(ErrorData::invalid_params(message, None));
        }
        Ok(tool)
    }

    fn start_call(&self, name: &str, request: &McpRequest) -> RequestWork {
        let context =
            request::client_name(request).map(|client| ("agent".to_owned(), json!(client)));
        // Once the question has gone out in a result, no request waits for the call. So only the
        // client's reply may start it, and no other process.
        let approval = match request::how_to_ask(request) {
            AskBy::Result => ApprovalMode::Wait,
            AskBy::Request | AskBy::OtherProcess => ApprovalMode::External,
        };
        let params = CallParams {
            name: Some(name.to_owned()),
            arguments: request::arguments(request),
            approval: Some(approval),
            context: Some(Context(context.into_iter().collect())),
            traceparent: request.meta.get("traceparent").and_then(Value::as_str).map(String::from),
            ..CallParams::default()
        };
        RequestWork::call(&self.session, params, request)
    }

    /// Runs one round of a request. If the work finishes, its result is attached to the request and
    /// this gives `None`. Otherwise it gives the result that asks for input.
    async fn run_round(
        &self,
        round: Round<'_>,
        tool: Option<Arc<Tool>>,
        start: impl FnOnce() -> RequestWork,
    ) -> Result<Option<InputRequiredResult>, ErrorData> {
        let request = round.request;
        // A client that calls is ready for questions, even if it has not said so.
        self.note_initialized(&request.peer);
        let members = match self.rounds.run(round, start).await? {
            RoundResult::InputRequired(input_required) => return Ok(Some(input_required)),
            RoundResult::Finished(WorkOutcome::Call(outcome)) => {
                let client = ClientProfile {
                    version: request::version(request),
                    revision: request::revision(request),
                    limits: self.session.sidecar.config().limits,
                };
                let size = rpc::size_for_compute(&outcome);
                sys::compute(size, move || results::of_call(*outcome, tool.as_deref(), &client))
                    .await?
            }
            RoundResult::Finished(WorkOutcome::Forwarded(result)) => {
                let result = result?;
                sys::compute(result.len(), move || results::of_forwarded(&result)).await?
            }
        };
        answer_with(request, members);
        Ok(None)
    }

    /// As [`Self::run_round`], for a request that is passed to `servers`. `sent` has the request's
    /// params, with names as the server knows them.
    async fn forward(
        &self,
        method: &'static str,
        mut sent: Value,
        servers: Vec<McpServer>,
        request: &McpRequest,
    ) -> Result<Option<InputRequiredResult>, ErrorData> {
        let mut take =
            |key| sent.as_object_mut().and_then(|it| it.shift_remove(key)).unwrap_or_default();
        let state = take("requestState");
        let replies = take("inputResponses");
        take("_meta");
        let first = servers.first().map_or("", McpServer::name);
        let subject = format!("{method} {first}");
        let arguments = Some(Json::of(&sent));
        // A completion has no result that asks for input.
        let may_ask = if method == "completion/complete" { &[][..] } else { &servers };
        let round =
            Round { request, subject, arguments, state: state.as_str(), replies, servers: may_ask };
        let start =
            || RequestWork::forwarding(&self.session, servers.clone(), method, sent, request);
        self.run_round(round, None, start).await
    }

    async fn list<T: Default>(&self, list: ListKind, request: &McpRequest) -> Result<T, ErrorData> {
        self.require(feature_of(list)).await?;
        let items = unless_cancelled(request, self.routes.list(list)).await??;
        answer_with(request, [(list.member.to_owned(), Json::of(&items))].into());
        Ok(T::default())
    }

    async fn require(&self, feature: Feature) -> Result<(), ErrorData> {
        self.routes.servers_started().await;
        if server_info::has(&self.session.servers, feature) {
            return Ok(());
        }
        Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "Method not found", None))
    }

    async fn servers_of_resource(&self, uri: &str) -> Result<Vec<McpServer>, ErrorData> {
        let servers = self.routes.resource(uri).await;
        if servers.is_empty() { Err(unknown_resource(uri)) } else { Ok(servers) }
    }

    /// From now on, a client of an older revision is asked questions and told of changes.
    fn note_initialized(&self, client: &rmcp::Peer<RoleServer>) {
        if self.session.relay.note_initialized(client) {
            let mut changes = self.fresh_changes();
            let client = client.clone();
            sys::spawn_task(async move {
                while changes.changed().await.is_ok()
                    && client.notify_tool_list_changed().await.is_ok()
                {}
            });
        }
    }

    fn fresh_changes(&self) -> watch::Receiver<()> {
        let mut changes = self.changes.clone();
        changes.mark_unchanged();
        changes
    }
}

impl ServerHandler for McpHandler {
    fn get_info(&self) -> InitializeResult {
        server_info::of(&self.session.servers)
    }

    async fn initialize(
        &self,
        params: InitializeRequestParams,
        _: McpRequest,
    ) -> Result<InitializeResult, ErrorData> {
        self.routes.servers_started().await;
        self.negotiate_initialize(&params)
    }

    async fn discover(&self, _: McpRequest) -> Result<DiscoverResult, ErrorData> {
        self.routes.servers_started().await;
        let versions = ServerHandler::supported_protocol_versions(self).into_owned();
        Ok(DiscoverResult::from_server_info(versions, self.get_info()))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        self.note_initialized(&context.peer);
    }

    async fn list_tools(
        &self,
        _: PageParams,
        request: McpRequest,
    ) -> Result<ListToolsResult, ErrorData> {
        let filter = ListParams { target: Some(TARGET.into()), ..ListParams::default() };
        let tools =
            unless_cancelled(&request, self.session.sidecar.executor.select(&filter)).await?;
        let tools = tools
            .map_err(|error| ErrorData::internal_error(error.message, Some(json!(error.data))))?;
        let revision = request::revision(&request);
        let listed: Vec<_> = tools.iter().map(|tool| tool.listing_for_client(revision)).collect();
        answer_with(&request, [("tools".to_owned(), Json::of(&listed))].into());
        Ok(ListToolsResult::default())
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: McpRequest,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.tool(&call.name, &request).await?;
        let name =
            tool.as_ref().and_then(|tool| tool.from_server.as_ref()).map(|it| it.server.as_str());
        let server = self.session.servers.iter().find(|server| Some(server.name()) == name);
        let round = Round {
            request: &request,
            subject: format!("tools/call {}", call.name),
            arguments: request::arguments(&request),
            state: call.request_state.as_deref(),
            replies: json!(call.input_responses),
            servers: server.map_or(&[], std::slice::from_ref),
        };
        let input_required =
            self.run_round(round, tool, || self.start_call(&call.name, &request)).await?;
        let complete = || CallToolResponse::Complete(CallToolResult::success(Vec::new()));
        Ok(input_required.map_or_else(complete, CallToolResponse::InputRequired))
    }

    async fn list_resources(
        &self,
        _: PageParams,
        request: McpRequest,
    ) -> Result<ListResourcesResult, ErrorData> {
        self.list(ListKind::RESOURCES, &request).await
    }

    async fn list_resource_templates(
        &self,
        _: PageParams,
        request: McpRequest,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        self.list(ListKind::TEMPLATES, &request).await
    }

    async fn read_resource(
        &self,
        read: ReadResourceRequestParams,
        request: McpRequest,
    ) -> Result<ReadResourceResponse, ErrorData> {
        self.require(Feature::Resources).await?;
        let servers = self.servers_of_resource(&read.uri).await?;
        let input_required = self.forward("resources/read", json!(read), servers, &request).await?;
        let complete = || ReadResourceResponse::Complete(ReadResourceResult::new(Vec::new()));
        Ok(input_required.map_or_else(complete, ReadResourceResponse::InputRequired))
    }

    async fn subscribe(
        &self,
        params: SubscribeRequestParams,
        request: McpRequest,
    ) -> Result<(), ErrorData> {
        self.require(Feature::Resources).await?;
        unless_cancelled(&request, self.routes.subscribe(&params.uri)).await?
    }

    async fn unsubscribe(
        &self,
        params: UnsubscribeRequestParams,
        request: McpRequest,
    ) -> Result<(), ErrorData> {
        self.require(Feature::Resources).await?;
        unless_cancelled(&request, self.routes.unsubscribe(&params.uri)).await
    }

    async fn list_prompts(
        &self,
        _: PageParams,
        request: McpRequest,
    ) -> Result<ListPromptsResult, ErrorData> {
        self.list(ListKind::PROMPTS, &request).await
    }

    async fn get_prompt(
        &self,
        mut get: GetPromptRequestParams,
        request: McpRequest,
    ) -> Result<GetPromptResponse, ErrorData> {
        self.require(Feature::Prompts).await?;
        let (server, own_name) = self.routes.prompt(&get.name).await?;
        get.name = own_name;
        let input_required =
            self.forward("prompts/get", json!(get), vec![server], &request).await?;
        let complete = || GetPromptResponse::Complete(GetPromptResult::new(Vec::new()));
        Ok(input_required.map_or_else(complete, GetPromptResponse::InputRequired))
    }

    async fn complete(
        &self,
        params: CompleteRequestParams,
        request: McpRequest,
    ) -> Result<CompleteResult, ErrorData> {
        self.require(Feature::Completions).await?;
        let mut sent = json!(params);
        let mut servers = match (sent["ref"]["name"].as_str(), sent["ref"]["uri"].as_str()) {
            (Some(name), _) => {
                let (server, own_name) = self.routes.prompt(name).await?;
                sent["ref"]["name"] = own_name.into();
                vec![server]
            }
            (None, uri) => self.servers_of_resource(uri.unwrap_or_default()).await?,
        };
        servers.retain(|server| server.offers(Feature::Completions));
        if !servers.is_empty() {
            self.forward("completion/complete", sent, servers, &request).await?;
        }
        Ok(CompleteResult::default())
    }

    async fn set_level(
        &self,
        params: SetLevelRequestParams,
        request: McpRequest,
    ) -> Result<(), ErrorData> {
        self.require(Feature::Logging).await?;
        self.session.relay.set_log_level(json!(params.level));
        let telling = join_all(self.session.servers.iter().map(McpServer::send_log_level));
        unless_cancelled(&request, telling).await.map(drop)
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        join_all(self.session.servers.iter().map(McpServer::notify_roots_changed)).await;
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.supported_by(&self.get_info().capabilities))
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let id = &subscription.request_context().id;
        let filter = subscription.accepted();
        let mut changes = self.fresh_changes();
        self.session.relay.add_listener(id.clone(), filter.clone());
        let listening = async {
            for uri in filter.resource_subscriptions.iter().flatten() {
                _ = self.routes.subscribe(uri).await;
            }
            while changes.changed().await.is_ok() {
                _ = subscription.sink().notify_tool_list_changed().await;
            }
        };
        tokio::select! {
            () = subscription.cancelled() => {}
            () = self.session.input_ended.cancelled() => return Ok(()),
            () = listening => {}
        }
        for uri in self.session.relay.remove_listener(id) {
            self.routes.unsubscribe(&uri).await;
        }
        Ok(())
    }
}
