//! The long poll by which an open page learns that it must load itself again.

use std::time::Duration;

use axum::extract::Query;
use serde::Deserialize;

use crate::ui::page::{ProblemPage, Visit};

/// The longest that a poll is held, which is less than a proxy's usual timeout. The visitor's
/// session is checked again with each poll.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct ChangesParams {
    #[serde(default)]
    version: String,
}

/// Answers once the requests are no longer those of `version`, or after a while.
pub async fn wait(
    visit: Visit,
    Query(ChangesParams { version }): Query<ChangesParams>,
) -> Result<String, ProblemPage> {
    _ = tokio::time::timeout(LONGEST_WAIT, visit.app.inbox_watcher.changed_from(&version)).await;
    let status = visit.app.inbox_watcher.status();
    if status.is_store_lost { Err(ProblemPage::store_lost()) } else { Ok(status.version()) }
}
