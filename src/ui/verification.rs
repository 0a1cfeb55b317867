//! Verifying the ledger in the background, and keeping the latest result. That reads the whole
//! ledger, so no page waits for it to end.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::protocol::Time;
use crate::store::{AuditReport, Store, StoreError};

/// How long a page waits for the result, which is enough for a small ledger.
const PAGE_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct VerificationStatus {
    pub is_running: bool,
    pub latest: Option<Arc<VerificationResult>>,
}

pub struct VerificationResult {
    pub at: Time,
    pub report: Result<AuditReport, StoreError>,
}

#[derive(Default)]
pub struct Verification(watch::Sender<VerificationStatus>);

impl Verification {
    pub fn start(&self) {
        self.0.send_modify(|progress| progress.is_running = true);
    }

    /// The latest result, after a brief wait for a check that is running. The first call starts a
    /// check.
    pub async fn progress(&self) -> VerificationStatus {
        if self.0.borrow().latest.is_none() {
            self.start();
        }
        let mut progress = self.0.subscribe();
        _ = tokio::time::timeout(PAGE_WAIT, progress.wait_for(|now| !now.is_running)).await;
        self.0.borrow().clone()
    }

    pub async fn run_when_wanted(&self, store: &Store) {
        let mut progress = self.0.subscribe();
        while progress.wait_for(|now| now.is_running).await.is_ok() {
            let checked =
                VerificationResult { at: Time(store.now()), report: store.verify().await };
            self.0.send_replace(VerificationStatus {
                is_running: false,
                latest: Some(Arc::new(checked)),
            });
        }
    }
}
