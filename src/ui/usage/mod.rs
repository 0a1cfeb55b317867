//! The figures behind the charts. They are counted in this process and kept in memory, so that no
//! call pays for them, and they are updated only while somebody looks at them. The newest calls are
//! counted first.

mod tally;

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::time::Instant;

use self::tally::Tallies;
pub use self::tally::{MOST_TOOLS, RANGES, TimeRange, UsageTally};
use crate::protocol::Time;
use crate::store::{CallHistory, Filter, Order, Store, StoreError};

/// The most calls that are counted from before the charts were first opened.
const MOST_OLD_CALLS: usize = 2_000_000;
/// The most calls without an outcome that are read again later. Further ones are counted as calls,
/// but their errors and times are not.
const MOST_UNFINISHED: usize = 50_000;
const BATCH: usize = 250;
/// How long a page waits for the figures, which is enough for a small ledger.
const PAGE_WAIT: Duration = Duration::from_millis(60);
/// The pause between two readings of the unfinished calls, as a multiple of how long the last
/// reading took.
const PAUSE_PER_READING: u32 = 20;

#[derive(Default)]
pub struct Usage {
    counts: Mutex<UsageCounts>,
    is_counting: watch::Sender<bool>,
}

#[derive(Default)]
pub struct UsageCounts {
    pub tallies: Tallies,
    /// The time of the oldest call that is counted, while older calls are left out.
    pub reaches_back_to: Option<Time>,
    /// Whether calls of the past, or more than a few new ones, are still being read.
    pub is_behind: bool,
    pub failure: Option<StoreError>,
}

/// How far the ledger has been read.
struct ReadPosition {
    newest: i64,
    next_older: Option<i64>,
    old_calls: usize,
    unfinished: Vec<i64>,
    next_reading_of_unfinished: Instant,
}

impl Usage {
    /// Has the figures brought up to date, and waits briefly for that.
    pub async fn counts(&self) -> MutexGuard<'_, UsageCounts> {
        self.is_counting.send_replace(true);
        let mut is_counting = self.is_counting.subscribe();
        _ = tokio::time::timeout(PAGE_WAIT, is_counting.wait_for(|is_counting| !is_counting)).await;
        self.counts.lock()
    }

    pub async fn count_when_wanted(&self, store: &Store) {
        self.counts.lock().is_behind = true;
        let mut is_counting = self.is_counting.subscribe();
        let mut position = None;
        while is_counting.wait_for(|is_wanted| *is_wanted).await.is_ok() {
            let failure = self.catch_up(store, &mut position).await.err();
            let mut counts = self.counts.lock();
            counts.is_behind = false;
            counts.failure = failure;
            self.is_counting.send_replace(false);
        }
    }

    async fn catch_up(
        &self,
        store: &Store,
        position: &mut Option<ReadPosition>,
    ) -> Result<(), StoreError> {
        let last = store.last_entry().await?;
        let position = position.get_or_insert_with(|| ReadPosition {
            newest: last,
            next_older: Some(last),
            old_calls: 0,
            unfinished: Vec::new(),
            next_reading_of_unfinished: Instant::now(),
        });
        self.counts.lock().tallies.forget_old(store.now().as_microsecond());
        self.count_newer(store, position, last).await?;
        if Instant::now() >= position.next_reading_of_unfinished {
            self.count_ended(store, position).await?;
        }
        self.count_older(store, position).await
    }

    async fn count_newer(
        &self,
        store: &Store,
        position: &mut ReadPosition,
        last: i64,
    ) -> Result<(), StoreError> {
        while position.newest < last {
            let start = Some(position.newest + 1);
            let mut page = store.page(Filter::default(), Order::OldestFirst, start, BATCH).await?;
            page.histories.retain(|history| history.number <= last);
            self.count(store, position, &page.histories);
            position.newest = page.next.map_or(last, |next| last.min(next - 1));
            self.counts.lock().is_behind |= position.newest < last;
        }
        Ok(())
    }

    async fn count_older(
        &self,
        store: &Store,
        position: &mut ReadPosition,
    ) -> Result<(), StoreError> {
        let [.., longest] = &RANGES;
        let oldest_time =
            longest.buckets_at(store.now().as_microsecond()).start() * longest.bucket_length;
        while position.next_older.is_some() && position.old_calls < MOST_OLD_CALLS {
            let page = store
                .page(Filter::default(), Order::NewestFirst, position.next_older, BATCH)
                .await?;
            self.count(store, position, &page.histories);
            position.old_calls += page.histories.len();
            let times = page.histories.iter().map(|history| history.entry.received_at);
            let is_recent = times.clone().any(|time| time.0.as_microsecond() >= oldest_time);
            position.next_older = if is_recent { page.next } else { None };
            self.counts.lock().reaches_back_to = position.next_older.and(times.min());
        }
        Ok(())
    }

    async fn count_ended(
        &self,
        store: &Store,
        position: &mut ReadPosition,
    ) -> Result<(), StoreError> {
        let began = Instant::now();
        for batch in position.unfinished.clone().chunks(BATCH) {
            let histories = store.histories(batch.to_vec()).await?;
            let now = store.now().as_microsecond();
            position.unfinished.drain(..batch.len());
            for history in &histories {
                self.count_if_ended(position, history, now);
            }
        }
        position.next_reading_of_unfinished = Instant::now() + began.elapsed() * PAUSE_PER_READING;
        Ok(())
    }

    fn count(&self, store: &Store, position: &mut ReadPosition, histories: &[CallHistory]) {
        let now = store.now().as_microsecond();
        for history in histories {
            self.counts.lock().tallies.count_call(history, now);
            self.count_if_ended(position, history, now);
        }
    }

    fn count_if_ended(&self, position: &mut ReadPosition, history: &CallHistory, now: i64) {
        if !history.is_under_way() {
            self.counts.lock().tallies.count_end(history, now);
        } else if position.unfinished.len() < MOST_UNFINISHED {
            position.unfinished.push(history.number);
        }
    }
}
