//! Reading requests to show them to people. Nothing here writes to the store.

use super::handle::Store;
use super::model::approval::{Approval, ApprovalSelection, OpenCount};
use super::model::clock::Micros;
use super::model::error::Result;

impl Store {
    pub async fn inspect_request(&self, id: &str) -> Result<Option<Approval>> {
        Ok(self.inspect_approvals(ApprovalSelection::Id(id.to_owned())).await?.pop())
    }

    /// The open requests that another process can answer, newest first, below the entry number
    /// `before`. Some of them may have just lapsed.
    pub async fn open_requests(&self, before: Option<i64>, limit: u32) -> Result<Vec<Approval>> {
        self.inspect_approvals(ApprovalSelection::OpenBefore {
            entry: before.unwrap_or(i64::MAX),
            limit,
        })
        .await
    }

    /// Closed requests, the most recently closed first. `before` is the `closed_at` and the entry
    /// at which the previous page ended.
    pub async fn closed_requests(
        &self,
        before: Option<(Micros, i64)>,
        limit: u32,
    ) -> Result<Vec<Approval>> {
        let place = before.unwrap_or((Micros::MAX, i64::MAX));
        self.inspect_approvals(ApprovalSelection::ClosedBefore { place, limit }).await
    }

    pub async fn open_count(&self) -> Result<OpenCount> {
        self.database().open_count().await
    }
}
