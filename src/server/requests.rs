//! The host's requests that are in flight. This is the one place that knows whether one is.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::protocol::{Error, ErrorKind, RequestId};
use crate::rpc::invalid_request;

/// Other requests have room of their own, so that a flood of calls cannot keep out an approval.
const MOST_OTHERS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RequestKind {
    /// The request runs a tool or waits for another process, and may take any time.
    Call,
    Other,
    /// A shutdown waits for the other requests, so it is not counted among them.
    Shutdown,
}

pub struct InFlightRequests {
    most_calls: usize,
    by_id: Arc<Mutex<HashMap<RequestId, CancellationToken>>>,
    cancel_all: CancellationToken,
    calls: TaskTracker,
    others: TaskTracker,
    /// The tasks that send answers.
    answering: TaskTracker,
}

/// A request's place in the table, given up when its answer is ready.
pub struct InFlight {
    pub id: Option<RequestId>,
    pub cancel: CancellationToken,
    by_id: Arc<Mutex<HashMap<RequestId, CancellationToken>>>,
    _counted: Option<TaskTrackerToken>,
}

/// What a handler knows of the request that it answers.
#[derive(Clone)]
pub struct OpenRequest {
    pub id: Option<RequestId>,
    pub cancel: CancellationToken,
}

impl OpenRequest {
    /// Awaits work that is safe to drop halfway, unless the request is cancelled first.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let done = self.cancel.run_until_cancelled(work).await;
        done.ok_or_else(|| {
            ErrorKind::Cancelled { stopped: true }.error("The request was cancelled.")
        })
    }
}

impl InFlightRequests {
    pub fn new(most_calls: usize) -> Self {
        // `wait` resolves only on a closed tracker, and a closed one still counts new tasks. So
        // they are all closed from the start.
        let tracker = || {
            let tracker = TaskTracker::new();
            tracker.close();
            tracker
        };
        Self {
            most_calls,
            by_id: Arc::default(),
            cancel_all: CancellationToken::new(),
            calls: tracker(),
            others: tracker(),
            answering: tracker(),
        }
    }

    pub fn admit(&self, id: Option<&RequestId>, kind: RequestKind) -> Result<InFlight, Error> {
        let counted = match kind {
            RequestKind::Call => Some((&self.calls, self.most_calls, " (limits.calls_in_flight)")),
            RequestKind::Other => Some((&self.others, self.most_calls.max(MOST_OTHERS), "")),
            RequestKind::Shutdown => None,
        };
        if let Some((tracker, max, name)) = counted
            && tracker.len() >= max
        {
            return Err(ErrorKind::Overloaded
                .error(format!("{max} requests are in flight{name}. Try again shortly.")));
        }
        let cancel = self.cancel_all.child_token();
        if let Some(id) = id {
            let mut by_id = self.by_id.lock();
            if by_id.contains_key(id) {
                return Err(invalid_request("one with this id is still in flight"));
            }
            by_id.insert(id.clone(), cancel.clone());
        }
        let _counted = counted.map(|(tracker, ..)| tracker.token());
        Ok(InFlight { id: id.cloned(), cancel, by_id: Arc::clone(&self.by_id), _counted })
    }

    pub fn spawn(&self, answer: impl Future<Output = ()> + Send + 'static) {
        self.answering.spawn(answer);
    }

    pub fn cancel(&self, id: &RequestId) {
        if let Some(cancel) = self.by_id.lock().get(id) {
            cancel.cancel();
        }
    }

    pub fn cancel_all(&self) {
        self.cancel_all.cancel();
    }

    pub async fn others_done(&self) {
        self.others.wait().await;
    }

    pub async fn calls_done(&self) {
        self.calls.wait().await;
    }

    pub async fn all_answered(&self) {
        self.answering.wait().await;
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(id) = &self.id {
            self.by_id.lock().remove(id);
        }
    }
}
