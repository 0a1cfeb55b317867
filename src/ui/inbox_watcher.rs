//! Watching the open requests for changes. One task reads the store, however many pages are open.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::executor::Executor;
use crate::store::{OpenCount, Store, StoreError};

/// The store is read this often in any case, because nothing signals that a request has expired or
/// that the store is lost.
const POLL: Duration = Duration::from_secs(1);
const LEAST_PAUSE: Duration = Duration::from_millis(100);

/// A request that is older than this when the process starts is not notified from here.
const OLDEST_NOTIFIED: Duration = Duration::from_secs(3600);
const BATCH: u32 = 20;
/// Requests are not committed in the order in which they were made, so those made this shortly
/// before the last reading are read again.
const OVERLAP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct InboxStatus {
    pub open: OpenCount,
    pub is_store_lost: bool,
}

impl InboxStatus {
    /// A text that changes with the open requests. It is equal in every process that sees the same
    /// requests.
    pub fn version(self) -> String {
        format!("{}-{}", self.open.requests, self.open.checksum)
    }
}

#[derive(Default)]
pub struct InboxWatcher(watch::Sender<InboxStatus>);

impl InboxWatcher {
    pub fn status(&self) -> InboxStatus {
        *self.0.borrow()
    }

    /// Resolves once the store is lost, or the requests are no longer those of `version`.
    pub async fn changed_from(&self, version: &str) {
        let has_changed =
            |status: &InboxStatus| status.is_store_lost || status.version() != version;
        _ = self.0.subscribe().wait_for(has_changed).await;
    }

    /// Reads the count now, for a page that is about to show it.
    pub async fn refresh(&self, store: &Store) -> Result<(), StoreError> {
        let open = store.open_count().await?;
        self.publish(InboxStatus { open, is_store_lost: false });
        Ok(())
    }

    fn publish(&self, status: InboxStatus) {
        if self.status() != status {
            self.0.send_replace(status);
        }
    }

    /// Keeps the status up to date, closes lapsed requests, and hands new requests to the notifier.
    pub async fn follow(&self, executor: &Executor) {
        let store = executor.store();
        let mut changes = store.approval_changes().ok();
        let mut notified = NotifiedSoFar {
            open: None,
            since: store.now() - OLDEST_NOTIFIED,
            entries: HashSet::new(),
        };
        let mut next_poll = Instant::now();
        loop {
            let read = async {
                if Instant::now() >= next_poll {
                    next_poll = Instant::now() + POLL;
                    store.close_lapsed_approvals().await?;
                }
                self.refresh(store).await?;
                notified.catch_up(executor, self.status().open).await
            };
            if let Err(error) = read.await {
                if !self.status().is_store_lost {
                    tracing::warn!("{error}");
                }
                self.publish(InboxStatus { is_store_lost: true, ..self.status() });
            }
            sleep(LEAST_PAUSE).await;
            let changed = OptionFuture::from(changes.as_mut().map(watch::Receiver::changed));
            tokio::select! {
                Some(Ok(())) = changed => {}
                () = sleep_until(next_poll) => {}
            }
        }
    }
}

/// How far this process has got in handing requests to its notifier, which sends the notifications
/// that no sidecar has sent.
struct NotifiedSoFar {
    open: Option<OpenCount>,
    since: jiff::Timestamp,
    /// The entries of the open requests that were read last time.
    entries: HashSet<i64>,
}

impl NotifiedSoFar {
    async fn catch_up(&mut self, executor: &Executor, open: OpenCount) -> Result<(), StoreError> {
        let store = executor.store();
        let notifier = executor.notifier();
        if self.open == Some(open) || !notifier.has_endpoints() {
            return Ok(());
        }
        let began = store.now();
        let mut before = None;
        let mut entries = HashSet::new();
        loop {
            let mut found = store.open_requests(before, BATCH).await?;
            before = found.last().map(|approval| approval.entry);
            found.retain(|approval| approval.request.requested_at.0 >= self.since);
            if found.is_empty() {
                break;
            }
            for approval in found {
                if !self.entries.contains(&approval.entry) {
                    notifier.notify(&approval.request);
                }
                entries.insert(approval.entry);
            }
        }
        *self = Self { open: Some(open), since: began - OVERLAP, entries };
        Ok(())
    }
}
