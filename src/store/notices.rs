//! Which notifications have been sent, so that only one process at a time tries to send each. A
//! *notice* is the store's row for one request's notification to one address.

use std::time::Duration;

use super::handle::Store;
use super::model::change::{Change, Notice, Refusal};
use super::model::clock;
use super::model::error::Result;

/// What came of claiming the next try at a notification.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoticeClaim {
    /// This process is to send the notification now.
    Taken,
    /// Another process is sending the notification, or the last try was too recent.
    NotDue,
    /// The notification has been sent or given up, or its request is no longer open.
    Finished,
}

impl Store {
    /// Claims the next try at a notification. If this process dies, another can try after `lasts`.
    pub async fn claim_notice(
        &self,
        notice: &Notice,
        lasts: Duration,
        most_tries: u32,
    ) -> Result<NoticeClaim> {
        let lasts = clock::micros(lasts);
        let most_tries = most_tries.into();
        let take = Change::TakeNotice { notice: notice.clone(), lasts, most_tries };
        Ok(match self.database().apply(take, None).await? {
            Ok(()) => NoticeClaim::Taken,
            Err(Refusal::Conflict) => NoticeClaim::NotDue,
            Err(Refusal::Full | Refusal::Unknown) => NoticeClaim::Finished,
        })
    }

    /// Ends this process's try. Without `retry_in`, no process tries again.
    pub async fn release_notice(&self, notice: &Notice, retry_in: Option<Duration>) -> Result<()> {
        let delay =
            Change::DelayNotice { notice: notice.clone(), wait: retry_in.map(clock::micros) };
        self.database().apply(delay, None).await.map(drop)
    }
}
