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

/// How often the store is asked whether another process has written to it.
const POLL: Duration = Duration::from_millis(100);
/// The requests are read this often even if none has, to notice a store that was replaced.
const LONGEST_TRUST: Duration = Duration::from_secs(10);
/// A pause is this many times as long as the reading before it, for a busy neighbour's sake.
const PAUSE_PER_READING: u32 = 100;
/// A request has changed if the store says so. That is rarer than a write, and more pressing.
const PAUSE_PER_READING_OF_NEWS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Feed {
    store: Store,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By approval id. An entry lives as long as its [`Subscription`].
    subscribers: HashMap<String, Arc<Notify>>,
    is_watching: bool,
}

pub struct Subscription {
    feed: Arc<Feed>,
    approval_id: String,
    changed: Arc<Notify>,
}

impl Feed {
    pub fn new(store: Store) -> Arc<Self> {
        Arc::new(Self { store, state: Mutex::default() })
    }

    /// Subscribe before the request is opened, so that no answer can come in between.
    pub fn subscribe(self: &Arc<Self>, approval_id: &str) -> Subscription {
        let changed = Arc::new(Notify::new());
        let mut state = self.state.lock();
        state.subscribers.insert(approval_id.to_owned(), Arc::clone(&changed));
        if !std::mem::replace(&mut state.is_watching, true) {
            tokio::spawn(Arc::clone(self).watch());
        }
        Subscription { feed: Arc::clone(self), approval_id: approval_id.to_owned(), changed }
    }

    async fn watch(self: Arc<Self>) {
        let (mut seen, mut last_reading, mut pause) = (None, Instant::now(), POLL);
        let mut changes = self.store.approval_changes().ok();
        // An answer may have come before this task began.
        changes.iter_mut().for_each(watch::Receiver::mark_changed);
        loop {
            let changed = OptionFuture::from(changes.as_mut().map(watch::Receiver::changed));
            let is_news = tokio::select! {
                Some(Ok(())) = changed => true,
                () = sleep(pause) => false,
            };
            pause = POLL;
            if !self.keeps_watching() {
                return;
            }
            let version = self.store.version().or(seen);
            if is_news || version != seen || last_reading.elapsed() >= LONGEST_TRUST {
                (seen, last_reading) = (version, Instant::now());
                self.wake_those_not_open().await;
                let reading = last_reading.elapsed();
                pause = (reading * PAUSE_PER_READING).clamp(POLL, LONGEST_PAUSE);
                sleep((reading * PAUSE_PER_READING_OF_NEWS).min(POLL)).await;
            }
        }
    }

    fn keeps_watching(&self) -> bool {
        let mut state = self.state.lock();
        state.is_watching = !state.subscribers.is_empty();
        state.is_watching
    }

    /// If the store cannot be read, all are woken, and each meets that error itself. But they
    /// outlast a database that is away.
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

impl Subscription {
    /// Resolves when the request may no longer be open.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.feed.state.lock().subscribers.remove(&self.approval_id);
    }
}
