//! Every path, and who may open it. No `GET` changes anything.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};

use super::app::App;
use super::middleware;
use super::page::ProblemPage;
use super::pages::{
    answer, assets, budgets, call, calls, changes, export, inbox, request, sign_in, timeline,
    tools, verify,
};

const MOST_BODY_BYTES: usize = 8 << 10;
/// A form holds arguments of 1 MiB twice, and percent-encoded.
const MOST_ANSWER_BYTES: usize = 8 << 20;

pub fn router(app: &Arc<App>) -> Router {
    let ledger = Router::new()
        .route("/ledger", get(calls::show))
        .route("/ledger/timeline", get(timeline::show))
        .route("/ledger/export", get(export::download))
        .route("/calls/{id}", get(call::show))
        .route("/tools", get(tools::show))
        .route("/budgets", get(budgets::show))
        .route("/verify", get(verify::show).post(verify::run_again))
        .route_layer(from_fn(middleware::require_ledger));
    let submit_answer = post(answer::submit).layer(DefaultBodyLimit::max(MOST_ANSWER_BYTES));
    let signed_in = Router::new()
        .route("/", get(inbox::show_open))
        .route("/decided", get(inbox::show_decided))
        .route("/requests/{id}", submit_answer.get(request::show))
        .route("/changes", get(changes::wait))
        .route("/sign-out", post(sign_in::sign_out))
        .merge(ledger)
        .route_layer(from_fn_with_state(Arc::clone(app), middleware::require_visitor));
    Router::new()
        .route("/sign-in", get(sign_in::show).post(sign_in::submit))
        .route("/assets/{name}", get(assets::send))
        .merge(signed_in)
        .fallback(async || ProblemPage::not_found("Check the address."))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .layer(from_fn_with_state(Arc::clone(app), middleware::check_site))
        .with_state(Arc::clone(app))
}
