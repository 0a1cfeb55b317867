//! What all pages have in common: the visitor, the frame around the page, and the page that reports
//! a problem.

use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};

use super::access::Visitor;
use super::app::App;
use crate::protocol::{Error, ErrorKind, Time};
use crate::store::{Store, StoreError};

pub type Rendered = Result<Response, ProblemPage>;

/// A request by somebody who is signed in.
pub struct Visit {
    pub app: Arc<App>,
    pub visitor: Visitor,
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, StatusCode> {
        let visitor = parts.extensions.get().cloned().ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self { app: Arc::clone(app), visitor })
    }
}

/// What `frame.html` shows.
pub struct PageFrame {
    pub visitor: Visitor,
    /// The path of the section that the page is in.
    pub section: &'static str,
    pub open_requests: i64,
    /// The version of the open requests that the page shows, which its script passes to `/changes`.
    pub version: String,
    pub now: Time,
}

impl Visit {
    pub fn store(&self) -> &Store {
        self.app.store()
    }

    /// Call this before reading the page's contents, so that a change in between is not missed.
    pub fn frame(&self, section: &'static str) -> PageFrame {
        let status = self.app.inbox_watcher.status();
        PageFrame {
            visitor: self.visitor.clone(),
            section,
            open_requests: status.open.requests,
            version: status.version(),
            now: Time(self.store().now()),
        }
    }
}

pub fn render(status: StatusCode, page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => (status, Html(html)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
pub struct ProblemPage {
    status: StatusCode,
    title: &'static str,
    advice: String,
}

impl ProblemPage {
    pub fn new(status: StatusCode, title: &'static str, advice: impl Into<String>) -> Self {
        Self { status, title, advice: advice.into() }
    }

    pub fn not_found(advice: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is nothing here", advice)
    }

    pub fn bad_request(advice: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "That cannot be done", advice)
    }

    /// The page gives no cause, because the cause names the store, and the visitor may not be
    /// signed in.
    pub fn store_lost() -> Self {
        let advice = "The log of sidecall ui says why. If you were answering a request, look at it \
                      again once the store is back: your answer may have been stored.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "The store cannot be reached", advice)
    }

    fn is_store_lost(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

impl IntoResponse for ProblemPage {
    fn into_response(self) -> Response {
        render(self.status, &self)
    }
}

impl From<Error> for ProblemPage {
    fn from(error: Error) -> Self {
        if *error.kind() != ErrorKind::StoreFailed {
            return Self::new(StatusCode::CONFLICT, "That cannot be done", error.message);
        }
        if !error.data.is_outage {
            tracing::warn!("{error}");
        }
        Self::store_lost()
    }
}

impl From<StoreError> for ProblemPage {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}
