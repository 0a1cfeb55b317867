//! Reading a ledger of any size in bounded memory.

use std::time::{Duration, Instant};

use crate::store::{CallHistory, Filter, LedgerSearch, Order, Store, StoreError};

/// One search of the store takes about this long at most, so that other searches get their turn.
const LONGEST_SEARCH: Duration = Duration::from_millis(100);

/// The entries that match a filter, a page at a time, oldest first. They end at the entry that was
/// the newest when reading began, however fast more arrive.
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

    pub async fn next(&mut self) -> Result<Option<Vec<CallHistory>>, StoreError> {
        if self.next.is_none_or(|number| number > self.last) {
            return Ok(None);
        }
        let search = LedgerSearch {
            filter: self.filter.clone(),
            order: Order::OldestFirst,
            start: self.next,
            limit: usize::MAX,
            deadline: Some(Instant::now() + LONGEST_SEARCH),
        };
        let mut page = self.store.search(search).await?;
        page.histories.retain(|history| history.number <= self.last);
        self.next = page.next;
        Ok(Some(page.histories))
    }
}
