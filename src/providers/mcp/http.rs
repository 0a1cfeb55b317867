//! The HTTP requests of rmcp's Streamable HTTP client. rmcp keeps the session and the streams. Its
//! own requests would parse answers into its types and lose fields, so these requests give answers
//! to the [`ServerListener`] first.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION};
use reqwest::{RequestBuilder, Response, StatusCode, redirect};
use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport,
    StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::listener::ServerListener;
use crate::config::{Limits, RemoteServer};
use crate::protocol::Ran;
use crate::rpc::{self, mcp};
use crate::visible::visible;
use crate::{https, sys};

const SESSION_HEADER: &str = "mcp-session-id";
const MOST_REDIRECTS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Servers close an idle connection after as little as 5 s, and a call sent just then would be
/// lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// A stream that breaks is resumed this often, with a pause that doubles.
const MOST_RESUMPTIONS: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const QUOTED_CHARS: usize = 200;
const CREDENTIALS_ADVICE: &str = "Give it a token that it takes: in its [[mcp]] table, write \
    headers = { Authorization = { from_env = \"NAME\" } }, and set NAME to \"Bearer\", a space and \
    the token. sidecall cannot sign in through a browser";
const REFUSED_ADVICE: &str = "It has refused what its `headers` say. Check that the token is current, \
    and that the value of Authorization, also one that from_env gives, begins with \"Bearer \"";

type HeaderPairs = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
pub type HttpError = StreamableHttpError<HttpFailure>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}")]
pub struct HttpFailure {
    pub cause: String,
    /// Whether the server may have acted on the request.
    pub ran: Ran,
    pub status: Option<StatusCode>,
}

/// The state of the connection to a remote server.
#[derive(Clone, Default)]
pub struct HttpSignals {
    /// Cancelled when the connection has failed, so that new requests need another.
    pub lost: CancellationToken,
    /// Cancelled when rmcp is done with the connection, and has ended its session.
    pub closed: CancellationToken,
}

#[derive(Clone)]
pub struct HttpClient {
    client: reqwest::Client,
    listener: Arc<ServerListener>,
    limits: Limits,
    has_headers: bool,
    lost: CancellationToken,
    /// The server has given a stream for its notifications, which many never do.
    has_streamed: Arc<AtomicBool>,
    _closed: Arc<DropGuard>,
}

/// rmcp's transport for a remote server. The error is the cause, as text.
pub async fn transport(
    remote: &RemoteServer,
    listener: &Arc<ServerListener>,
    limits: Limits,
    signals: &HttpSignals,
) -> Result<StreamableHttpClientTransport<HttpClient>, String> {
    let client = https::client()
        .await
        .default_headers(remote.headers.clone())
        .redirect(redirect::Policy::custom(follow_within_origin))
        .referer(false)
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT);
    let http = HttpClient {
        client: client.build().map_err(https::cause)?,
        listener: Arc::clone(listener),
        limits,
        has_headers: !remote.headers.is_empty(),
        lost: signals.lost.clone(),
        has_streamed: Arc::default(),
        _closed: Arc::new(signals.closed.clone().drop_guard()),
    };
    let mut config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
        .max_concurrent_requests(limits.calls_in_flight)
        // A new session may have other tools, so it takes a new connection, which lists them.
        .reinit_on_expired_session(false);
    let mut pauses = ExponentialBackoff::default();
    pauses.max_times = Some(MOST_RESUMPTIONS);
    pauses.base_duration = FIRST_PAUSE;
    config.retry_config = Arc::new(pauses);
    Ok(StreamableHttpClientTransport::with_client(http, config))
}

/// Follows a redirect only within one origin, so that headers and arguments go nowhere else, and
/// only for 307 and 308, which keep a request's body.
fn follow_within_origin(attempt: redirect::Attempt) -> redirect::Action {
    let keeps_body =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_body && stays && attempt.previous().len() <= MOST_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

impl HttpClient {
    fn connection_failure(&self, error: reqwest::Error) -> HttpError {
        self.lost.cancel();
        let (ran, what) = if error.is_connect() {
            (Ran::No, "it cannot be reached")
        } else {
            (Ran::Unknown, "the connection to it was lost")
        };
        let mut cause = format!("{what}: {}", https::cause(error));
        if cause.contains("UnknownIssuer") {
            cause += ". To trust another certificate authority, set SSL_CERT_FILE";
        }
        HttpError::Client(HttpFailure { cause, ran, status: None })
    }

    /// A response's body, or `None` if that is larger than `limits.frame_bytes`.
    async fn body(&self, response: &mut Response) -> Result<Option<Bytes>, HttpError> {
        let mut body = BytesMut::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|error| self.connection_failure(error))?
        {
            if body.len() + chunk.len() > self.limits.frame_bytes {
                return Ok(None);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Some(body.freeze()))
    }

    async fn decode(&self, body: Bytes) -> Option<ServerJsonRpcMessage> {
        let listener = Arc::clone(&self.listener);
        let limits = self.limits;
        sys::compute(body.len(), move || mcp::decode_body(body, &limits, &*listener)).await
    }

    fn too_large(&self, id: RequestId) -> ServerJsonRpcMessage {
        JsonRpcMessage::error(mcp::unreadable(rpc::too_large(&self.limits)), Some(id))
    }

    /// The same events, with each message as the listener has decoded it for rmcp.
    fn decoded(&self, events: Events) -> Events {
        let http = self.clone();
        let decode = move |mut event: Sse| {
            let http = http.clone();
            async move {
                if let Some(data) = event.data.take() {
                    event.data = http.decode(data.into()).await.map(|it| json!(it).to_string());
                }
                Ok(event)
            }
        };
        events.and_then(decode).boxed()
    }

    /// The events that answer a request. An event that is too large ends the stream with an error
    /// answer.
    fn answer_events(&self, response: Response, id: RequestId) -> Events {
        let most = self.limits.frame_bytes;
        // The bytes that have arrived since the last whole event.
        let unparsed = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&unparsed);
        let chunks = response.bytes_stream().take_while(move |chunk| {
            let bytes = chunk.as_ref().map_or(0, Bytes::len);
            std::future::ready(counted.fetch_add(bytes, Ordering::Relaxed) + bytes <= most)
        });
        let parsed = Arc::clone(&unparsed);
        let events = SseStream::from_bytes_stream(chunks)
            .inspect(move |_| parsed.store(0, Ordering::Relaxed));
        let too_large = Sse::default().data(json!(self.too_large(id)).to_string());
        let last = stream::iter([Ok(too_large)])
            .filter(move |_| std::future::ready(unparsed.load(Ordering::Relaxed) > most));
        self.decoded(events.boxed()).chain(last).boxed()
    }

    fn post(
        &self,
        url: &str,
        session: Option<&str>,
        headers: HeaderPairs,
        body: Vec<u8>,
    ) -> RequestBuilder {
        let request = (self.client.post(url).headers(headers.into_iter().collect()).body(body))
            .header(ACCEPT, "application/json, text/event-stream")
            .header(CONTENT_TYPE, "application/json");
        match session {
            Some(session) => request.header(SESSION_HEADER, session),
            None => request,
        }
    }

    /// Whether this status means that the server has forgotten the session, and has not read the
    /// request. The specification says 404 for that, and many servers say 400. A tool's own failure
    /// may have either status too, so a ping must be refused in the same way.
    async fn is_session_gone(
        &self,
        status: StatusCode,
        url: &str,
        session: &str,
        headers: HeaderPairs,
    ) -> bool {
        if status != StatusCode::NOT_FOUND && status != StatusCode::BAD_REQUEST {
            return false;
        }
        let ping =
            json!({"jsonrpc": "2.0", "id": uuid::Uuid::new_v4().to_string(), "method": "ping"});
        let ping = self.post(url, Some(session), headers, ping.to_string().into_bytes());
        ping.timeout(CONNECT_TIMEOUT).send().await.is_ok_and(|answer| answer.status() == status)
    }

    /// The JSON-RPC error or the failure that an unsuccessful status stands for.
    async fn unsuccessful_answer(
        &self,
        mut response: Response,
        id: Option<RequestId>,
    ) -> Result<Posted, HttpError> {
        let status = response.status();
        let body = self.body(&mut response).await.ok().flatten().unwrap_or_default();
        let mut text = String::from_utf8_lossy(&body).into_owned();
        self.listener.secrets.lock().mask(&mut text);
        let detail = if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            format!(". {}", if self.has_headers { REFUSED_ADVICE } else { CREDENTIALS_ADVICE })
        } else if status.is_redirection() {
            let to = response.headers().get(LOCATION).and_then(|to| to.to_str().ok());
            let to = to.and_then(|to| response.url().join(to).ok());
            let to = to.map(|to| format!("{}{}", to.origin().ascii_serialization(), to.path()));
            format!(
                " to {}. Only a 307 or 308 within one origin is followed, so that no credential \
                 goes elsewhere. If you trust that address, make it the `url`",
                to.as_deref().unwrap_or("nowhere")
            )
        } else if id.is_some()
            && let Some(error) = json_rpc_error(&text)
        {
            return Ok(Posted::Json(JsonRpcMessage::error(error, id), None));
        } else {
            let first_line = text.lines().next().filter(|line| !line.starts_with('<'));
            first_line.map_or_else(String::new, |line| visible(&format!(": {line:.QUOTED_CHARS$}")))
        };
        let may_have_run = status.is_server_error() || status == StatusCode::SEE_OTHER;
        Err(HttpError::Client(HttpFailure {
            cause: format!("it answered {status}{detail}"),
            ran: if may_have_run { Ran::Unknown } else { Ran::No },
            status: Some(status),
        }))
    }
}

fn json_rpc_error(body: &str) -> Option<ErrorData> {
    const LONGEST: usize = 64 << 10;
    let message: Value = serde_json::from_str(body.get(..LONGEST).unwrap_or(body)).ok()?;
    serde_json::from_str(&message.get("error")?.to_string()).ok()
}

fn is_answer_to(id: &RequestId, message: &ServerJsonRpcMessage) -> bool {
    // Some servers give a number back as a string.
    mcp::answered_id(message).is_some_and(|answered| answered.to_string() == id.to_string())
}

fn not_mcp(response: &Response) -> HttpError {
    let cause =
        "its answer is not the MCP message that was due. Check the path of its `url`".to_owned();
    HttpError::Client(HttpFailure { cause, ran: Ran::Unknown, status: Some(response.status()) })
}

impl StreamableHttpClient for HttpClient {
    type Error = HttpFailure;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: HeaderPairs,
    ) -> Result<Posted, HttpError> {
        let id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let members = mcp::raw_arguments::<RoleClient>(&message);
        let size = mcp::size_of_members(&members);
        let body = sys::compute(size, move || mcp::encode(&message, members)).await?;
        let request = self.post(&url, session.as_deref(), headers.clone(), body);
        let mut response = request.send().await.map_err(|error| self.connection_failure(error))?;
        if let Some(session) = &session
            && self.is_session_gone(response.status(), &url, session, headers).await
        {
            self.lost.cancel();
            return Err(HttpError::SessionExpired);
        }
        if session.is_some() && response.status() == StatusCode::NOT_FOUND {
            self.lost.cancel();
        }
        if !response.status().is_success() {
            return self.unsuccessful_answer(response, id).await;
        }
        let Some(id) = id else { return Ok(Posted::Accepted) };
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let session = header(SESSION_HEADER);
        let kind = header(CONTENT_TYPE.as_str());
        if kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream")) {
            return Ok(Posted::Sse(self.answer_events(response, id), session));
        }
        let answer = match self.body(&mut response).await? {
            Some(body) => {
                let answer = self.decode(body).await.filter(|message| is_answer_to(&id, message));
                answer.ok_or_else(|| not_mcp(&response))?
            }
            None => self.too_large(id),
        };
        Ok(Posted::Json(answer, session))
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: HeaderPairs,
    ) -> Result<Events, HttpError> {
        let most = self.limits.frame_bytes;
        let opening = (self.client)
            .get_stream_with_max_sse_event_size(url, session, last_event, None, headers, most);
        match opening.await {
            Ok(events) => {
                self.has_streamed.store(true, Ordering::Relaxed);
                Ok(self.decoded(events))
            }
            Err(_) if self.has_streamed.load(Ordering::Relaxed) => {
                self.lost.cancel();
                Err(HttpError::UnexpectedEndOfStream)
            }
            Err(_) => Err(HttpError::ServerDoesNotSupportSse),
        }
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: HeaderPairs,
    ) -> Result<(), HttpError> {
        let deleted = self.client.delete_session(url, session, None, headers).await;
        deleted.map_err(|_| HttpError::ServerDoesNotSupportDeleteSession)
    }
}
