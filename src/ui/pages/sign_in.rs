//! Signing in and out. Opening a sign-in link only shows a button, because chat apps open links
//! too.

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
use crate::ui::connections::PeerAddress;
use crate::ui::page::{Rendered, Visit, render};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    next: &'a str,
    refusal: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct SignInForm {
    /// The whole link, or its token.
    link: String,
    #[serde(default)]
    next: String,
}

pub async fn show() -> Response {
    render(StatusCode::OK, &SignInPage { next: "/", refusal: None })
}

/// The sign-in page, shown instead of a `page` that needs a session.
pub fn instead_of(page: &Uri) -> Response {
    let next = page.path_and_query().map_or("/", |path| path.as_str());
    render(StatusCode::UNAUTHORIZED, &SignInPage { next, refusal: None })
}

pub async fn submit(
    State(app): State<Arc<App>>,
    Extension(PeerAddress(peer)): Extension<PeerAddress>,
    Form(SignInForm { link, next }): Form<SignInForm>,
) -> Rendered {
    let next = if is_own_path(&next) { &next } else { "/" };
    let refuse = |status, refusal| Ok(render(status, &SignInPage { next, refusal: Some(refusal) }));
    if !app.failed_sign_ins.begin(peer) {
        return refuse(
            StatusCode::TOO_MANY_REQUESTS,
            "Too many sign-ins have failed. Wait a minute.",
        );
    }
    let token = link.trim().rsplit('#').next().unwrap_or_default();
    let session = match app.access.sign_in(app.store(), token).await {
        Ok(Some(session)) => session,
        Ok(None) => {
            let refusal =
                "This link does not work. It may have expired or been revoked: ask for a new one.";
            return refuse(StatusCode::UNAUTHORIZED, refusal);
        }
        Err(error) => {
            // A failure of the store is not the visitor's.
            app.failed_sign_ins.take_back(peer);
            return Err(error.into());
        }
    };
    app.failed_sign_ins.take_back(peer);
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

/// Whether a redirect to `path` stays on this site. A browser takes `//host` and `/\host` for
/// another site.
fn is_own_path(path: &str) -> bool {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    is_plain && path.starts_with('/') && !path.starts_with("//")
}
