//! The figures behind the charts. They are counted here and kept in memory, so that no call pays for
//! them, and only while somebody looks. The newest calls are counted first.

mod tally;

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::time::Instant;

use self::tally::Tallies;
pub use self::tally::{MOST_TOOLS, RANGES, Range, Tally};
use crate::protocol::Time;
use crate::store::{Filter, Order, Store, StoreError, Story};

/// Of the calls from before the first look, no more are counted.
const MOST_OLD_CALLS: usize = 2_000_000;
/// Calls that have no outcome yet, and are read again. Further ones count as calls and no more.
const MOST_UNFINISHED: usize = 50_000;
const BATCH: usize = 250;
/// Long enough for a small ledger.
const PAGE_WAIT: Duration = Duration::from_millis(60);
/// Unfinished calls are read again after this many times as long as it last took.
const PAUSE_PER_READING: u32 = 20;

#[derive(Default)]
pub struct Usage {
    counts: Mutex<Counts>,
    is_counting: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Counts {
    pub tallies: Tallies,
    /// Set while older calls are left out.
    pub reaches_back_to: Option<Time>,
    /// Whether calls of the past, or more than a few new ones, are still being read.
    pub is_behind: bool,
    pub failure: Option<StoreError>,
}

/// How far the ledger has been read.
struct Cursor {
    newest: i64,
    next_older: Option<i64>,
    old_calls: usize,
    unfinished: Vec<i64>,
    next_reading_of_unfinished: Instant,
}

impl Usage {
    /// Has the figures brought up to date, and waits briefly for that.
    pub async fn counts(&self) -> MutexGuard<'_, Counts> {
        self.is_counting.send_replace(true);
        let mut is_counting = self.is_counting.subscribe();
        _ = tokio::time::timeout(PAGE_WAIT, is_counting.wait_for(|it| !it)).await;
        self.counts.lock()
    }

    pub async fn count_when_wanted(&self, store: &Store) {
        self.counts.lock().is_behind = true;
        let (mut is_counting, mut cursor) = (self.is_counting.subscribe(), None);
        while is_counting.wait_for(|it| *it).await.is_ok() {
            let failure = self.catch_up(store, &mut cursor).await.err();
            let mut counts = self.counts.lock();
            (counts.is_behind, counts.failure) = (false, failure);
            self.is_counting.send_replace(false);
        }
    }

    async fn catch_up(&self, store: &Store, cursor: &mut Option<Cursor>) -> Result<(), StoreError> {
        let last = store.last_entry().await?;
        let cursor = cursor.get_or_insert_with(|| Cursor {
            newest: last,
            next_older: Some(last),
            old_calls: 0,
            unfinished: Vec::new(),
            next_reading_of_unfinished: Instant::now(),
        });
        self.counts.lock().tallies.forget_old(store.now().as_microsecond());
        self.count_newer(store, cursor, last).await?;
        if Instant::now() >= cursor.next_reading_of_unfinished {
            self.count_ended(store, cursor).await?;
        }
        self.count_older(store, cursor).await
    }

    async fn count_newer(
        &self,
        store: &Store,
        cursor: &mut Cursor,
        last: i64,
    ) -> Result<(), StoreError> {
        while cursor.newest < last {
            let start = Some(cursor.newest + 1);
            let mut page = store.page(Filter::default(), Order::OldestFirst, start, BATCH).await?;
            page.stories.retain(|story| story.number <= last);
            self.count(store, cursor, &page.stories);
            cursor.newest = page.next.map_or(last, |next| last.min(next - 1));
            self.counts.lock().is_behind |= cursor.newest < last;
        }
        Ok(())
    }

    async fn count_older(&self, store: &Store, cursor: &mut Cursor) -> Result<(), StoreError> {
        let [.., longest] = &RANGES;
        let oldest_time = longest.steps_at(store.now().as_microsecond()).start() * longest.step;
        while cursor.next_older.is_some() && cursor.old_calls < MOST_OLD_CALLS {
            let page =
                store.page(Filter::default(), Order::NewestFirst, cursor.next_older, BATCH).await?;
            self.count(store, cursor, &page.stories);
            cursor.old_calls += page.stories.len();
            let times = page.stories.iter().map(|story| story.entry.received_at);
            let is_recent = times.clone().any(|time| time.0.as_microsecond() >= oldest_time);
            cursor.next_older = page.next.filter(|_| is_recent);
            self.counts.lock().reaches_back_to = cursor.next_older.and(times.min());
        }
        Ok(())
    }

    async fn count_ended(&self, store: &Store, cursor: &mut Cursor) -> Result<(), StoreError> {
        let began = Instant::now();
        for batch in cursor.unfinished.clone().chunks(BATCH) {
            let (stories, now) =
                (store.stories(batch.to_vec()).await?, store.now().as_microsecond());
            cursor.unfinished.drain(..batch.len());
            for story in &stories {
                self.count_if_ended(cursor, story, now);
            }
        }
        cursor.next_reading_of_unfinished = Instant::now() + began.elapsed() * PAUSE_PER_READING;
        Ok(())
    }

    fn count(&self, store: &Store, cursor: &mut Cursor, stories: &[Story]) {
        let now = store.now().as_microsecond();
        for story in stories {
            self.counts.lock().tallies.count_call(story, now);
            self.count_if_ended(cursor, story, now);
        }
    }

    fn count_if_ended(&self, cursor: &mut Cursor, story: &Story, now: i64) {
        if !story.is_under_way() {
            self.counts.lock().tallies.count_end(story, now);
        } else if cursor.unfinished.len() < MOST_UNFINISHED {
            cursor.unfinished.push(story.number);
        }
    }
}
