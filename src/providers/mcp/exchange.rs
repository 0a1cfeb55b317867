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

use super::connection::{Connection, http_error};
use super::http::{Failure, HttpError};
use super::listener::text_of;
use crate::protocol::{Json, Ran};
use crate::rpc::mcp::{RawArguments, typed_result};
use crate::tools::{ProgressSink, Revision};

/// How often a server may answer one request by asking for input, or to be asked again.
const MOST_ROUNDS: usize = 10;
const INPUT_REQUIRED: &str = "input_required";

pub struct Exchange<'a> {
    pub method: &'a str,
    pub params: Value,
    /// Of a `tools/call`. They join its params as they were written.
    pub arguments: Option<&'a Json>,
    pub meta: Map<String, Value>,
    pub progress: Option<&'a ProgressSink>,
    pub stop: &'a CancellationToken,
}

/// Why a request has no result.
pub enum Unanswered {
    Refused(ErrorData),
    /// The server asks for input that it cannot be given, with the reason.
    NeedsInput(String),
    /// The remote server has forgotten the session, and so has not read the request.
    SessionGone,
    Http(Failure),
    /// The connection had closed before the request was sent.
    NotSent,
    Closed,
    /// It was stopped, with the request if the server has it.
    Stopped(Option<Box<RequestHandle<RoleClient>>>),
}

impl From<ServiceError> for Unanswered {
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

impl Unanswered {
    /// The server has begun its work by then, whatever it says of a later round.
    fn after_first_round(self) -> Self {
        match self {
            Self::SessionGone | Self::NotSent => Self::Closed,
            Self::Http(failure) => Self::Http(Failure { ran: Ran::Unknown, ..failure }),
            other => other,
        }
    }

    pub fn cause(&self) -> &str {
        match self {
            Self::Refused(error) => &error.message,
            Self::NeedsInput(cause) | Self::Http(Failure { cause, .. }) => cause,
            Self::SessionGone => "it has forgotten the session",
            Self::NotSent | Self::Closed => "the connection to it was lost",
            Self::Stopped(_) => "the request was cancelled",
        }
    }
}

impl Connection {
    /// The text of the result.
    pub async fn exchange(&self, exchange: &Exchange<'_>) -> Result<String, Unanswered> {
        let mut params = exchange.params.clone();
        for round in 0..MOST_ROUNDS {
            let result = match self.round(exchange, params).await {
                Err(unanswered) if round > 0 => return Err(unanswered.after_first_round()),
                result => result?,
            };
            let Some(asking) = self.asking(&result) else { return Ok(result) };
            params = exchange.params.clone();
            if let Some(state) = asking.get("requestState") {
                params["requestState"] = state.clone();
            }
            if let Some(requests) = asking["inputRequests"].as_object().filter(|it| !it.is_empty())
            {
                let answers = exchange.stop.run_until_cancelled(self.answers_to(requests)).await;
                params["inputResponses"] = answers.ok_or(Unanswered::Stopped(None))??;
            }
            if params == exchange.params {
                return Err(Unanswered::NeedsInput("it does not say for what".to_owned()));
            }
        }
        Err(Unanswered::NeedsInput(format!("it has asked {MOST_ROUNDS} times")))
    }

    /// For a request of our own, which nobody stops.
    pub async fn request(&self, method: &str, params: Value) -> Result<String, Unanswered> {
        let (meta, stop) = (Map::new(), &CancellationToken::new());
        self.exchange(&Exchange { method, params, arguments: None, meta, progress: None, stop })
            .await
    }

    pub async fn notify(&self, method: &str, params: Value) {
        let notice = CustomNotification::new(method, Some(params));
        _ = self.service.send_notification(ClientNotification::CustomNotification(notice)).await;
    }

    /// The result, if it only asks for more.
    pub fn asking(&self, result: &str) -> Option<Value> {
        memchr::memmem::find(result.as_bytes(), INPUT_REQUIRED.as_bytes())?;
        let result: Value = typed_result(result, &self.limits).ok()?;
        (result["resultType"] == INPUT_REQUIRED).then_some(result)
    }

    async fn answers_to(&self, requests: &Map<String, Value>) -> Result<Value, Unanswered> {
        let answers = requests.iter().map(|(key, request)| async move {
            let method = request["method"].as_str().unwrap_or_default();
            let params = request.get("params").cloned().unwrap_or_else(|| json!({}));
            self.listener.ask(method, params).await.map(|answer| (key.clone(), answer))
        });
        match try_join_all(answers).await {
            Ok(answers) => Ok(answers.into_iter().collect()),
            Err(error) => Err(Unanswered::NeedsInput(error.message.into_owned())),
        }
    }

    async fn round(&self, exchange: &Exchange<'_>, params: Value) -> Result<String, Unanswered> {
        let mut request = self.send(exchange, params).await.map_err(|_| Unanswered::NotSent)?;
        let _listening = exchange.progress.map(|sink| Listening::new(self, &request, sink));
        let answer = tokio::select! {
            biased;
            answer = self.answer_to(&mut request) => Some(answer),
            () = exchange.stop.cancelled() => None,
        };
        answer.unwrap_or_else(|| Err(Unanswered::Stopped(Some(Box::new(request)))))
    }

    pub async fn answer_to(
        &self,
        request: &mut RequestHandle<RoleClient>,
    ) -> Result<String, Unanswered> {
        let answer: Result<ServerResult, ServiceError> = tokio::select! {
            biased;
            answer = &mut request.rx => answer.map_err(|_| Unanswered::Closed)?,
            () = self.outlived() => return Err(Unanswered::Closed),
        };
        Ok(text_of(answer?))
    }

    async fn send(
        &self,
        exchange: &Exchange<'_>,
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
            // An older server sends all of its log unless it is told otherwise.
            let level = self.listener.client.log_level().unwrap_or_else(|| "debug".into());
            meta.insert("io.modelcontextprotocol/logLevel".to_owned(), level);
        }
        self.service.send_request_with_option(request, PeerRequestOptions::default()).await
    }
}

/// While it lives, a request's progress goes to its sink.
struct Listening<'a> {
    connection: &'a Connection,
    token: rmcp::model::ProgressToken,
}

impl<'a> Listening<'a> {
    fn new(
        connection: &'a Connection,
        request: &RequestHandle<RoleClient>,
        sink: &ProgressSink,
    ) -> Self {
        let token = request.progress_token.clone();
        connection.listener.progress.lock().insert(token.clone(), Arc::clone(sink));
        Self { connection, token }
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.connection.listener.progress.lock().remove(&self.token);
    }
}
