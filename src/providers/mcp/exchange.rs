//! One request to a server, with the rounds in which a server of 2026-07-28 asks for input.

use std::sync::Arc;

use futures_util::future::try_join_all;
use rmcp::RoleClient;
use rmcp::model::{
    ClientNotification, ClientRequest, CustomNotification, CustomRequest, ErrorData, GetMeta,
    ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle, ServiceError};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::connection::{ServerConnection, http_error};
use super::feature::Feature;
use super::http::{HttpError, HttpFailure};
use super::listener::text_of;
use crate::protocol::{Json, Ran};
use crate::rpc::mcp::{RawArguments, typed_result};
use crate::tools::{ProgressSink, Revision};

/// How often a server may answer one request by asking for input, or to be asked again.
const MOST_ROUNDS: usize = 10;
const INPUT_REQUIRED: &str = "input_required";

pub struct OutgoingRequest<'a> {
    pub method: &'a str,
    pub params: Value,
    /// The arguments of a `tools/call`. They are added to the params as they were written.
    pub arguments: Option<&'a Json>,
    pub meta: Map<String, Value>,
    pub progress: Option<&'a ProgressSink>,
    pub stop: &'a CancellationToken,
}

/// Why a request has no result.
pub enum RequestFailure {
    Refused(ErrorData),
    /// The server asks for input that it cannot be given, with the reason.
    NeedsInput(String),
    /// The remote server has forgotten the session, and so has not read the request.
    SessionGone,
    Http(HttpFailure),
    /// The connection had closed before the request was sent.
    NotSent,
    Closed,
    /// The request was stopped. This holds its handle, if the server is still working on it.
    Stopped(Option<Box<RequestHandle<RoleClient>>>),
}

impl From<ServiceError> for RequestFailure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Refused(error),
            ServiceError::TransportSend(error) => match http_error(&error) {
                Some(HttpError::SessionExpired) => Self::SessionGone,
                Some(HttpError::Client(failure)) => Self::Http(failure.clone()),
                _ => Self::Closed,
            },
            _ => Self::Closed,
        }
    }
}

impl RequestFailure {
    /// The failure, for a round after the first. The server has begun its work by then, so no
    /// failure may claim that the request was not run.
    fn after_first_round(self) -> Self {
        match self {
            Self::SessionGone | Self::NotSent => Self::Closed,
            Self::Http(failure) => Self::Http(HttpFailure { ran: Ran::Unknown, ..failure }),
            other => other,
        }
    }

    pub fn cause(&self) -> &str {
        match self {
            Self::Refused(error) => &error.message,
            Self::NeedsInput(cause) | Self::Http(HttpFailure { cause, .. }) => cause,
            Self::SessionGone => "it has forgotten the session",
            Self::NotSent | Self::Closed => "the connection to it was lost",
            Self::Stopped(_) => "the request was cancelled",
        }
    }
}

impl ServerConnection {
    /// Sends a request, through all of its rounds, and gives the text of its result.
    pub async fn exchange(&self, exchange: &OutgoingRequest<'_>) -> Result<String, RequestFailure> {
        let mut params = exchange.params.clone();
        for round in 0..MOST_ROUNDS {
            let result = match self.round(exchange, params).await {
                Err(failure) if round > 0 => return Err(failure.after_first_round()),
                result => result?,
            };
            let Some(input_request) = self.input_request(&result) else { return Ok(result) };
            params = exchange.params.clone();
            if let Some(state) = input_request.get("requestState") {
                params["requestState"] = state.clone();
            }
            if let Some(requests) =
                input_request["inputRequests"].as_object().filter(|it| !it.is_empty())
            {
                let answers = exchange.stop.run_until_cancelled(self.answers_to(requests)).await;
                params["inputResponses"] = answers.ok_or(RequestFailure::Stopped(None))??;
            }
            if params == exchange.params {
                return Err(RequestFailure::NeedsInput("it does not say for what".to_owned()));
            }
        }
        Err(RequestFailure::NeedsInput(format!("it has asked {MOST_ROUNDS} times")))
    }

    /// As [`Self::exchange`], for a request of our own that cannot be stopped.
    pub async fn request(&self, method: &str, params: Value) -> Result<String, RequestFailure> {
        let meta = Map::new();
        let stop = &CancellationToken::new();
        self.exchange(&OutgoingRequest {
            method,
            params,
            arguments: None,
            meta,
            progress: None,
            stop,
        })
        .await
    }

    pub async fn notify(&self, method: &str, params: Value) {
        let notification = CustomNotification::new(method, Some(params));
        _ = self
            .service
            .send_notification(ClientNotification::CustomNotification(notification))
            .await;
    }

    /// Tells an older server which log level the client wants, if the client has said.
    pub async fn send_log_level(&self) {
        if let Some(level) = self.listener.client.log_level()
            && self.offers(Feature::Logging)
        {
            _ = self.request("logging/setLevel", json!({"level": level})).await;
        }
    }

    /// The parsed result, if all that it does is to ask for input.
    pub fn input_request(&self, result: &str) -> Option<Value> {
        memchr::memmem::find(result.as_bytes(), INPUT_REQUIRED.as_bytes())?;
        let result: Value = typed_result(result, &self.limits).ok()?;
        (result["resultType"] == INPUT_REQUIRED).then_some(result)
    }

    async fn answers_to(&self, requests: &Map<String, Value>) -> Result<Value, RequestFailure> {
        let answers = requests.iter().map(|(key, request)| async move {
            let method = request["method"].as_str().unwrap_or_default();
            let params = request.get("params").cloned().unwrap_or_else(|| json!({}));
            self.listener.ask(method, params).await.map(|answer| (key.clone(), answer))
        });
        match try_join_all(answers).await {
            Ok(answers) => Ok(answers.into_iter().collect()),
            Err(error) => Err(RequestFailure::NeedsInput(error.message.into_owned())),
        }
    }

    async fn round(
        &self,
        exchange: &OutgoingRequest<'_>,
        params: Value,
    ) -> Result<String, RequestFailure> {
        let mut request = self.send(exchange, params).await.map_err(|_| RequestFailure::NotSent)?;
        let _progress_route =
            exchange.progress.map(|sink| ProgressRoute::new(self, &request, sink));
        let answer = tokio::select! {
            biased;
            answer = self.answer_to(&mut request) => Some(answer),
            () = exchange.stop.cancelled() => None,
        };
        answer.unwrap_or_else(|| Err(RequestFailure::Stopped(Some(Box::new(request)))))
    }

    pub async fn answer_to(
        &self,
        request: &mut RequestHandle<RoleClient>,
    ) -> Result<String, RequestFailure> {
        let answer: Result<ServerResult, ServiceError> = tokio::select! {
            biased;
            answer = &mut request.rx => answer.map_err(|_| RequestFailure::Closed)?,
            () = self.closed() => return Err(RequestFailure::Closed),
        };
        Ok(text_of(answer?))
    }

    async fn send(
        &self,
        exchange: &OutgoingRequest<'_>,
        params: Value,
    ) -> Result<RequestHandle<RoleClient>, ServiceError> {
        let mut request = CustomRequest::new(exchange.method, Some(params));
        if let Some(arguments) = exchange.arguments {
            request.extensions.insert(RawArguments(arguments.clone()));
        }
        let mut request = ClientRequest::CustomRequest(request);
        let meta = request.get_meta_mut();
        for (key, value) in &exchange.meta {
            meta.insert(key.clone(), value.clone());
        }
        if self.revision() == Revision::Modern {
            // An older server sends its whole log unless it is told otherwise, so a newer one is
            // asked for the same.
            let level = self.listener.client.log_level().unwrap_or_else(|| "debug".into());
            meta.insert("io.modelcontextprotocol/logLevel".to_owned(), level);
        }
        self.service.send_request_with_option(request, PeerRequestOptions::default()).await
    }
}

/// Routes a request's progress to its sink, until it is dropped.
struct ProgressRoute<'a> {
    connection: &'a ServerConnection,
    token: rmcp::model::ProgressToken,
}

impl<'a> ProgressRoute<'a> {
    fn new(
        connection: &'a ServerConnection,
        request: &RequestHandle<RoleClient>,
        sink: &ProgressSink,
    ) -> Self {
        let token = request.progress_token.clone();
        connection.listener.progress.lock().insert(token.clone(), Arc::clone(sink));
        Self { connection, token }
    }
}

impl Drop for ProgressRoute<'_> {
    fn drop(&mut self) {
        self.connection.listener.progress.lock().remove(&self.token);
    }
}
