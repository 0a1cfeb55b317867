//! The checks that every request passes before it reaches a page, and the headers that every
//! response carries.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONNECTION, HOST, ORIGIN};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::Visitor;
use super::app::App;
use super::connections::PeerAddress;
use super::page::ProblemPage;
use super::pages::sign_in;
use super::site::Site;

/// The time limit for reading a request's body and beginning its response.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a form would be sent with the origin `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-robots-tag", "noindex"),
];

/// Refuses requests for another host or from another site, and adds the security headers.
pub async fn check_site(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let has_body = !request.body().is_end_stream();
    let mut response = match refusal(&app.site, &request) {
        Some(problem) => problem.into_response(),
        None => run_in_time(request, next).await,
    };
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    // hyper drops a connection whose request body was left unread. Unless the client is told so, it
    // would lose its next request on that connection.
    if has_body {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn run_in_time(request: Request, next: Next) -> Response {
    tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await.unwrap_or_else(|_| {
        let advice = "Load the page again to see how things stand.";
        ProblemPage::new(StatusCode::REQUEST_TIMEOUT, "That took too long", advice).into_response()
    })
}

fn refusal(site: &Site, request: &Request) -> Option<ProblemPage> {
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    let Some(host) = header(HOST.as_str()).filter(|host| site.answers_to(host)) else {
        let advice = "If this is its address, start sidecall ui with --url and that address.";
        let title = "This site does not answer to that name";
        return Some(ProblemPage::new(StatusCode::MISDIRECTED_REQUEST, title, advice));
    };
    let is_read_only = matches!(*request.method(), Method::GET | Method::HEAD);
    let has_own_origin = match header(ORIGIN.as_str()) {
        Some(origin) => site.is_own_origin(origin, host),
        // A browser names the origin of every request that can change something.
        None => is_read_only,
    };
    let is_followed_link = is_read_only && header("sec-fetch-dest") == Some("document");
    let is_from_elsewhere = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
    if has_own_origin && (is_followed_link || !is_from_elsewhere) {
        return None;
    }
    let advice = "Nothing was changed. Behind a proxy, start sidecall ui with --url and the address \
                  that people open.";
    Some(ProblemPage::new(StatusCode::FORBIDDEN, "That came from another site", advice))
}

pub async fn require_visitor(
    State(app): State<Arc<App>>,
    Extension(PeerAddress(peer)): Extension<PeerAddress>,
    mut request: Request,
    next: Next,
) -> Result<Response, ProblemPage> {
    let headers = request.headers();
    let token = app.site.session_token(headers);
    let Some(visitor) = app.access.identify(app.store(), headers, peer, token.as_deref()).await?
    else {
        return Ok(sign_in::instead_of(request.uri()));
    };
    request.extensions_mut().insert(visitor);
    Ok(next.run(request).await)
}

pub async fn require_ledger(
    Extension(visitor): Extension<Visitor>,
    request: Request,
    next: Next,
) -> Result<Response, ProblemPage> {
    if !visitor.sees_ledger {
        let advice =
            "Your invitation is for the inbox. Ask for one with the ledger if you need it.";
        return Err(ProblemPage::new(
            StatusCode::FORBIDDEN,
            "The ledger is not open to you",
            advice,
        ));
    }
    Ok(next.run(request).await)
}
