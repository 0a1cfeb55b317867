//! What all pages have in common: who is looking, the frame around them, and the page of a problem.

use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};

use super::access::Person;
use super::app::App;
use crate::protocol::{Error, ErrorKind, Time};
use crate::store::{Store, StoreError};

pub type Rendered = Result<Response, Problem>;

/// A request by somebody who is signed in.
pub struct Visit {
    pub app: Arc<App>,
    pub person: Person,
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, StatusCode> {
        let person = parts.extensions.get().cloned().ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self { app: Arc::clone(app), person })
    }
}

/// What `frame.html` shows.
pub struct Frame {
    pub person: Person,
    /// The path of the section that the page is in.
    pub section: &'static str,
    pub open_requests: i64,
    /// What the page is as of, for `/changes`.
    pub version: String,
    pub now: Time,
}

impl Visit {
    pub fn store(&self) -> &Store {
        self.app.store()
    }

    /// Make it before the page's contents are read, so that a change in between is not missed.
    pub fn frame(&self, section: &'static str) -> Frame {
        let standing = self.app.news.standing();
        Frame {
            person: self.person.clone(),
            section,
            open_requests: standing.open.requests,
            version: standing.version(),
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
pub struct Problem {
    status: StatusCode,
    title: &'static str,
    advice: String,
}

impl Problem {
    pub fn new(status: StatusCode, title: &'static str, advice: impl Into<String>) -> Self {
        Self { status, title, advice: advice.into() }
    }

    pub fn not_found(advice: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is nothing here", advice)
    }

    pub fn bad_request(advice: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "That cannot be done", advice)
    }

    /// It does not say why: that names the store, and the visitor may not be signed in.
    pub fn store_lost() -> Self {
        let advice = "The log of sidecall ui says why. If you were answering a request, look at it \
                      again once the store is back: your answer may have been stored.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "The store cannot be reached", advice)
    }

    fn is_store_lost(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        render(self.status, &self)
    }
}

impl From<Error> for Problem {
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

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}
