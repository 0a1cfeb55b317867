//! Reading requests for people. None of this writes.

use super::handle::Store;
use super::model::approval::{Approval, OpenCount, Selection};
use super::model::clock::Micros;
use super::model::error::Result;

impl Store {
    pub async fn look_at_request(&self, id: &str) -> Result<Option<Approval>> {
        Ok(self.look_at(Selection::Id(id.to_owned())).await?.pop())
    }

    /// Those that another process can answer, newest first, from the entry before this one on. Some may
    /// have just lapsed.
    pub async fn open_requests(&self, before: Option<i64>, limit: u32) -> Result<Vec<Approval>> {
        self.look_at(Selection::OpenBefore { entry: before.unwrap_or(i64::MAX), limit }).await
    }

    /// The last to be closed first, from the one before this `closed_at` and `entry` on.
    pub async fn closed_requests(
        &self,
        before: Option<(Micros, i64)>,
        limit: u32,
    ) -> Result<Vec<Approval>> {
        let place = before.unwrap_or((Micros::MAX, i64::MAX));
        self.look_at(Selection::ClosedBefore { place, limit }).await
    }

    pub async fn open_count(&self) -> Result<OpenCount> {
        self.database().open_count().await
    }
}
