//! Following the requests. One task reads the store, however many pages are open.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::executor::Executor;
use crate::store::{OpenCount, Store, StoreError};

/// Requests lapse, and a store goes away, without a word. So it is read this often anyway.
const POLL: Duration = Duration::from_secs(1);
const LEAST_PAUSE: Duration = Duration::from_millis(100);

/// A request that is older when this process first sees it is not notified from here.
const OLDEST_NOTIFIED: Duration = Duration::from_secs(3600);
const BATCH: u32 = 20;
/// Requests are not committed in the order in which they were made, so the latest are read again.
const OVERLAP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Standing {
    pub open: OpenCount,
    pub is_store_lost: bool,
}

impl Standing {
    /// Equal in every process that sees the same requests.
    pub fn version(self) -> String {
        format!("{}-{}", self.open.requests, self.open.checksum)
    }
}

#[derive(Default)]
pub struct News(watch::Sender<Standing>);

impl News {
    pub fn standing(&self) -> Standing {
        *self.0.borrow()
    }

    /// Resolves once the store is lost, or the version is another.
    pub async fn after(&self, version: &str) {
        _ = self.0.subscribe().wait_for(|it| it.is_store_lost || it.version() != version).await;
    }

    /// Reads the count now, for a page that is about to show it.
    pub async fn refresh(&self, store: &Store) -> Result<(), StoreError> {
        let open = store.open_count().await?;
        self.publish(Standing { open, is_store_lost: false });
        Ok(())
    }

    fn publish(&self, standing: Standing) {
        self.0.send_if_modified(|known| std::mem::replace(known, standing) != standing);
    }

    pub async fn follow(&self, executor: &Executor) {
        let store = executor.store();
        let mut changes = store.approval_changes().ok();
        let mut notified =
            Notified { open: None, since: store.now() - OLDEST_NOTIFIED, entries: HashSet::new() };
        let mut next_poll = Instant::now();
        loop {
            let read = async {
                if Instant::now() >= next_poll {
                    next_poll = Instant::now() + POLL;
                    store.close_lapsed_approvals().await?;
                }
                self.refresh(store).await?;
                notified.catch_up(executor, self.standing().open).await
            };
            if let Err(error) = read.await {
                if !self.standing().is_store_lost {
                    tracing::warn!("{error}");
                }
                self.publish(Standing { is_store_lost: true, ..self.standing() });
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

/// How far this process has handed requests to its notifier, which sends what no sidecar has sent.
struct Notified {
    open: Option<OpenCount>,
    since: jiff::Timestamp,
    /// The entries of the open requests that were read last time.
    entries: HashSet<i64>,
}

impl Notified {
    async fn catch_up(&mut self, executor: &Executor, open: OpenCount) -> Result<(), StoreError> {
        let (store, notifier) = (executor.store(), executor.notifier());
        if self.open == Some(open) || !notifier.has_endpoints() {
            return Ok(());
        }
        let (began, mut before, mut entries) = (store.now(), None, HashSet::new());
        loop {
            let mut found = store.open_requests(before, BATCH).await?;
            before = found.last().map(|approval| approval.entry);
            found.retain(|approval| approval.request.requested_at.0 >= self.since);
            if found.is_empty() {
                break;
            }
            for approval in found {
                if !self.entries.contains(&approval.entry) {
                    notifier.tell_of(&approval.request);
                }
                entries.insert(approval.entry);
            }
        }
        *self = Self { open: Some(open), since: began - OVERLAP, entries };
        Ok(())
    }
}
