//! The latest result of `verify`. It reads the whole ledger, so no page waits for it to end.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::protocol::Time;
use crate::store::{Store, StoreError, Verdict};

/// Long enough for a small ledger.
const PAGE_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Progress {
    pub is_running: bool,
    pub latest: Option<Arc<Checked>>,
}

pub struct Checked {
    pub at: Time,
    pub verdict: Result<Verdict, StoreError>,
}

#[derive(Default)]
pub struct Verification(watch::Sender<Progress>);

impl Verification {
    pub fn start(&self) {
        self.0.send_modify(|progress| progress.is_running = true);
    }

    /// Starts the first check.
    pub async fn progress(&self) -> Progress {
        if self.0.borrow().latest.is_none() {
            self.start();
        }
        let mut progress = self.0.subscribe();
        _ = tokio::time::timeout(PAGE_WAIT, progress.wait_for(|it| !it.is_running)).await;
        self.0.borrow().clone()
    }

    pub async fn run_when_wanted(&self, store: &Store) {
        let mut progress = self.0.subscribe();
        while progress.wait_for(|it| it.is_running).await.is_ok() {
            let checked = Checked { at: Time(store.now()), verdict: store.verify(false).await };
            self.0.send_replace(Progress { is_running: false, latest: Some(Arc::new(checked)) });
        }
    }
}
