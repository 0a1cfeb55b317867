//! Telling held calls that another process has changed their requests. One task watches the store
//! for all of them, and only while there are any.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use crate::store::Store;
use crate::sys;

/// How often the store is asked whether another process has written to it.
const POLL: Duration = Duration::from_millis(100);
/// The open requests are read at least this often even without a write, to notice a store that was
/// replaced.
const LONGEST_WITHOUT_READING: Duration = Duration::from_secs(10);
/// The next poll waits this many times as long as a reading took, so that a process which writes
/// all the time does not keep this one busy.
const PAUSE_PER_READING: u32 = 100;
/// The same factor for the store's notice that a request has changed, which is rarer than a write
/// and more urgent.
const PAUSE_PER_READING_OF_NOTICE: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Feed {
    store: Store,
    state: Mutex<FeedState>,
}

#[derive(Default)]
struct FeedState {
    /// What wakes each held call, by approval id. Dropping its [`FeedSubscription`] removes it.
    subscribers: HashMap<String, Arc<Notify>>,
    is_watching: bool,
}

pub struct FeedSubscription {
    feed: Arc<Feed>,
    approval_id: String,
    changed: Arc<Notify>,
}

impl Feed {
    pub fn new(store: Store) -> Arc<Self> {
        Arc::new(Self { store, state: Mutex::default() })
    }

    /// Subscribe before the request is opened, so that no answer can come in between.
    pub fn subscribe(self: &Arc<Self>, approval_id: &str) -> FeedSubscription {
        let changed = Arc::new(Notify::new());
        let mut state = self.state.lock();
        state.subscribers.insert(approval_id.to_owned(), Arc::clone(&changed));
        if !state.is_watching {
            state.is_watching = true;
            sys::spawn_task(Arc::clone(self).watch());
        }
        FeedSubscription { feed: Arc::clone(self), approval_id: approval_id.to_owned(), changed }
    }

    async fn watch(self: Arc<Self>) {
        let mut seen_version = None;
        let mut last_reading = Instant::now();
        let mut pause = POLL;
        let mut changes = self.store.approval_changes().ok();
        if let Some(changes) = &mut changes {
            // An answer may have come before this task began.
            changes.mark_changed();
        }
        loop {
            let changed = OptionFuture::from(changes.as_mut().map(watch::Receiver::changed));
            let was_notified = tokio::select! {
                Some(Ok(())) = changed => true,
                () = sleep(pause) => false,
            };
            pause = POLL;
            if self.stop_if_unneeded() {
                return;
            }
            let version = self.store.version().or(seen_version);
            if was_notified
                || version != seen_version
                || last_reading.elapsed() >= LONGEST_WITHOUT_READING
            {
                seen_version = version;
                last_reading = Instant::now();
                self.wake_those_not_open().await;
                let reading = last_reading.elapsed();
                pause = (reading * PAUSE_PER_READING).clamp(POLL, LONGEST_PAUSE);
                sleep((reading * PAUSE_PER_READING_OF_NOTICE).min(POLL)).await;
            }
        }
    }

    /// If nobody is subscribed, marks the task as ended and returns true.
    fn stop_if_unneeded(&self) -> bool {
        let mut state = self.state.lock();
        state.is_watching = !state.subscribers.is_empty();
        !state.is_watching
    }

    /// Wakes the calls whose requests are no longer open. If the store cannot be read, all are
    /// woken, and each then meets that error itself. During an outage of the database none is, so
    /// that they outlast it.
    async fn wake_those_not_open(&self) {
        let open = match self.store.own_open_approvals().await {
            Err(error) if error.is_outage() => return,
            open => open.unwrap_or_default(),
        };
        let state = self.state.lock();
        for (_, changed) in state.subscribers.iter().filter(|(id, _)| !open.contains(*id)) {
            changed.notify_one();
        }
    }
}

impl FeedSubscription {
    /// Resolves when the request may no longer be open.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}

impl Drop for FeedSubscription {
    fn drop(&mut self) {
        self.feed.state.lock().subscribers.remove(&self.approval_id);
    }
}
