//! Signing in and out. Opening a link only shows a button, since chat apps open links too.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use serde::Deserialize;

use crate::ui::app::App;
use crate::ui::connections::Peer;
use crate::ui::page::{Rendered, Visit, render};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    next: &'a str,
    refusal: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct Submitted {
    /// The whole link, or its token.
    link: String,
    #[serde(default)]
    next: String,
}

pub async fn show() -> Response {
    render(StatusCode::OK, &SignIn { next: "/", refusal: None })
}

/// In the place of a page that needs a session.
pub fn needed(page: &Uri) -> Response {
    let next = page.path_and_query().map_or("/", |it| it.as_str());
    render(StatusCode::UNAUTHORIZED, &SignIn { next, refusal: None })
}

pub async fn submit(
    State(app): State<Arc<App>>,
    Extension(Peer(peer)): Extension<Peer>,
    Form(Submitted { link, next }): Form<Submitted>,
) -> Rendered {
    let next = if is_own_path(&next) { &next } else { "/" };
    let refuse = |status, refusal| Ok(render(status, &SignIn { next, refusal: Some(refusal) }));
    if !app.failed_sign_ins.begin(peer) {
        return refuse(
            StatusCode::TOO_MANY_REQUESTS,
            "Too many sign-ins have failed. Wait a minute.",
        );
    }
    let token = link.trim().rsplit('#').next().unwrap_or_default();
    let Some(session) = app.access.sign_in(app.store(), token).await.transpose() else {
        let refusal =
            "This link does not work. It may have expired or been revoked: ask for a new one.";
        return refuse(StatusCode::UNAUTHORIZED, refusal);
    };
    app.failed_sign_ins.forgive(peer);
    let session = session?;
    let cookie = app.site.session_cookie(&session.token, session.lasts);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(next)).into_response())
}

pub async fn sign_out(visit: Visit, headers: HeaderMap) -> Rendered {
    let App { site, access, .. } = &*visit.app;
    if let Some(token) = site.session_token(&headers) {
        access.sign_out(visit.store(), &token).await?;
    }
    let cookie = site.session_cookie("", Duration::ZERO);
    Ok(([(SET_COOKIE, cookie)], Redirect::to("/sign-in")).into_response())
}

/// A browser takes `//host` and `/\host` for another site.
fn is_own_path(path: &str) -> bool {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    is_plain && path.starts_with('/') && !path.starts_with("//")
}
