//! Reading a ledger of any size in bounded memory.

use std::time::{Duration, Instant};

use crate::store::{Filter, Order, Search, Store, StoreError, Story};

/// After so long, other searches have their turn.
const LONGEST_SEARCH: Duration = Duration::from_millis(100);

/// The matching entries, oldest first. They end at the entry that was the newest at the start,
/// however fast more arrive.
pub struct Pages {
    store: Store,
    filter: Filter,
    next: Option<i64>,
    last: i64,
}

impl Pages {
    pub async fn of(store: &Store, filter: Filter) -> Result<Self, StoreError> {
        Ok(Self { store: store.clone(), filter, next: Some(0), last: store.last_entry().await? })
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Story>>, StoreError> {
        if self.next.is_none_or(|number| number > self.last) {
            return Ok(None);
        }
        let (filter, deadline) = (self.filter.clone(), Some(Instant::now() + LONGEST_SEARCH));
        let (order, start) = (Order::OldestFirst, self.next);
        let search = Search { filter, order, start, limit: usize::MAX, deadline };
        let mut page = self.store.search(search).await?;
        page.stories.retain(|story| story.number <= self.last);
        self.next = page.next;
        Ok(Some(page.stories))
    }
}
