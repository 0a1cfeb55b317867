//! The decisions on deferred requests, in their order, and which of them a host has heard.

use tokio::sync::watch;

use super::handle::Store;
use super::model::approval::{Decided, DecisionRow, from_name};
use super::model::change::Change;
use super::model::clock;
use super::model::error::Result;
use crate::protocol::Time;

impl Store {
    /// A channel that is marked as changed whenever any process opens or answers a request.
    pub fn approval_changes(&self) -> Result<watch::Receiver<()>> {
        self.database().changes()
    }

    /// A number that changes when another process has changed a request. It also notices release 1,
    /// which sends no signal. `None` if the number cannot be had without waiting.
    pub fn version(&self) -> Option<i64> {
        self.database().version()
    }

    /// The number of the newest decision; 0 before the first.
    pub async fn last_decision(&self) -> Result<i64> {
        self.database().last_decision().await
    }

    /// The next decisions above `after`, for a listener that began when `began_at` was the newest
    /// decision. Of the decisions up to `began_at`, the listener gets only those that still wait
    /// for somebody.
    pub async fn decisions(&self, after: i64, began_at: i64, limit: u32) -> Result<Vec<Decided>> {
        let decode = |DecisionRow { number, outcome, approval }| {
            Ok(Decided { number, outcome: from_name(&outcome)?, approval: approval.decode()? })
        };
        let rows = self.database().decisions(after, began_at, limit).await?;
        rows.into_iter().map(decode).collect::<Result<_, _>>().map_err(|error| self.damaged(error))
    }

    pub async fn mark_heard_up_to(&self, number: i64) -> Result<()> {
        self.database().apply(Change::MarkHeardUpTo { number }, None).await.map(drop)
    }

    pub async fn mark_heard(&self, approval_id: &str) -> Result<()> {
        let change = Change::MarkHeard { approval: approval_id.to_owned() };
        self.database().apply(change, None).await.map(drop)
    }

    /// When the next live deferred request expires.
    pub async fn next_expiry(&self) -> Result<Option<Time>> {
        Ok(self.database().next_expiry().await?.map(clock::time))
    }
}
