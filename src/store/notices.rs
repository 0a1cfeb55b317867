//! Which notifications have been sent, so that each is sent by one process at a time.

use std::time::Duration;

use super::handle::Store;
use super::model::change::{Change, Notice, Refusal};
use super::model::clock;
use super::model::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoticeTurn {
    /// This process is to send it now.
    Taken,
    /// Another is sending it, or the last try was too recent.
    NotDue,
    /// It has been sent or given up, or its request is no longer open.
    Settled,
}

impl Store {
    /// If this process dies, another can try after `lasts`.
    pub async fn take_notice(
        &self,
        notice: &Notice,
        lasts: Duration,
        most_tries: u32,
    ) -> Result<NoticeTurn> {
        let (lasts, most_tries) = (clock::micros(lasts), most_tries.into());
        let take = Change::TakeNotice { notice: notice.clone(), lasts, most_tries };
        Ok(match self.database().apply(take, None).await? {
            Ok(()) => NoticeTurn::Taken,
            Err(Refusal::Conflict) => NoticeTurn::NotDue,
            Err(Refusal::Full | Refusal::Unknown) => NoticeTurn::Settled,
        })
    }

    /// Without `retry_in`, nobody tries again.
    pub async fn release_notice(&self, notice: &Notice, retry_in: Option<Duration>) -> Result<()> {
        let delay =
            Change::DelayNotice { notice: notice.clone(), wait: retry_in.map(clock::micros) };
        self.database().apply(delay, None).await.map(drop)
    }
}
