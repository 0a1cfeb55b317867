//! The method `approval/watch`, which waits for decisions on deferred requests, whichever process
//! makes them.

use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::sleep;

use crate::protocol::{Error, ErrorKind, WatchParams};
use crate::store::{Decided, Store};

const MOST_DECISIONS: u32 = 100;
/// A timer stands still while the machine sleeps, so the next expiry is looked up again at least
/// this often.
const LONGEST_TIMER: Duration = Duration::from_secs(60 * 60);

/// Resolves once there are decisions, with the cursor that follows them. The future is safe to
/// drop.
pub async fn next(store: &Store, params: &WatchParams) -> Result<(Vec<Decided>, String), Error> {
    let mut changes = store.approval_changes()?;
    let (after, began_at) = match &params.cursor {
        None => (0, store.last_decision().await?),
        Some(cursor) => {
            let (after, began_at) = parse_cursor(cursor).ok_or_else(|| {
                let message =
                    "Invalid params for approval/watch: 'cursor' is not one that it gave.";
                ErrorKind::InvalidParams.error(message)
            })?;
            store.mark_heard_up_to(after).await?;
            (after, began_at)
        }
    };
    let limit = params.limit.map_or(MOST_DECISIONS, u32::from).min(MOST_DECISIONS);
    loop {
        changes.mark_unchanged();
        let expiry = store.next_expiry().await?.map(|at| at.0.duration_since(store.now()));
        if expiry.is_some_and(|left| !left.is_positive()) {
            store.close_lapsed_approvals().await?;
            continue;
        }
        let decisions = store.decisions(after, began_at, limit).await?;
        if let Some(last) = decisions.last() {
            let cursor = format!("{}.{began_at}", last.number);
            return Ok((decisions, cursor));
        }
        let timer = expiry.map(|left| sleep(left.unsigned_abs().min(LONGEST_TIMER)));
        tokio::select! {
            _ = changes.changed() => {}
            Some(()) = OptionFuture::from(timer) => {}
        }
    }
}

/// A cursor holds the numbers of two decisions: the last one that was given, and the last one at
/// the time when the watch began.
fn parse_cursor(cursor: &str) -> Option<(i64, i64)> {
    let (after, began_at) = cursor.split_once('.')?;
    after.parse().ok().zip(began_at.parse().ok())
}
