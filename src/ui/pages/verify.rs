//! Whether the ledger is as it was written.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Redirect, Response};

use crate::ui::page::{PageFrame, Visit, render};
use crate::ui::verification::VerificationStatus;
use crate::ui::wording::grouped;

#[derive(Template)]
#[template(path = "verify.html")]
struct VerifyPage {
    frame: PageFrame,
    progress: VerificationStatus,
}

pub async fn show(visit: Visit) -> Response {
    let progress = visit.app.verification.progress().await;
    render(StatusCode::OK, &VerifyPage { frame: visit.frame("/verify"), progress })
}

pub async fn run_again(visit: Visit) -> Redirect {
    visit.app.verification.start();
    Redirect::to("/verify")
}
