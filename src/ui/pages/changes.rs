//! What an open page asks, again and again, to know when to load itself anew.

use std::time::Duration;

use axum::extract::Query;
use serde::Deserialize;

use crate::ui::page::{Problem, Visit};

/// Shorter than any proxy's patience. The session is checked again with each request.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct After {
    #[serde(default)]
    version: String,
}

/// Answers once the requests are no longer those of `version`, or after a while.
pub async fn wait(visit: Visit, Query(After { version }): Query<After>) -> Result<String, Problem> {
    _ = tokio::time::timeout(LONGEST_WAIT, visit.app.news.after(&version)).await;
    let standing = visit.app.news.standing();
    if standing.is_store_lost { Err(Problem::store_lost()) } else { Ok(standing.version()) }
}
