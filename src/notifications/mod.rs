//! `[[notify]]`: telling other systems that a request has opened.
//!
//! Every process that is configured with an address may try to send to it. The store gives each try
//! to one of those processes, and remembers the outcome. No call waits for any of this.

mod endpoint;
mod message;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::endpoint::{NotifyEndpoint, PostFailure, TIMEOUT};
use self::message::NotificationMessage;
use crate::config::NotifyTarget;
use crate::protocol::ApprovalRequest;
use crate::store::{Notice, NoticeClaim, Store, StoreError};

/// The pauses between tries. After the last try, the notification is given up.
const PAUSES: [Duration; 6] = [
    Duration::from_secs(1),
    Duration::from_secs(5),
    Duration::from_secs(30),
    Duration::from_secs(120),
    Duration::from_secs(300),
    Duration::from_secs(600),
];
const MOST_TRIES: u32 = PAUSES.len() as u32 + 1;
/// How long other processes keep off a notification while this process tries to send it.
const CLAIM_TIME: Duration = TIMEOUT.saturating_mul(3);
/// The most notifications that may be neither sent nor given up. Further ones are dropped, with a
/// warning.
const MOST_PENDING: usize = 10_000;
const MOST_AT_ONCE: usize = 4;
/// How long a process that ends waits for the tries that are under way.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Notifier(Arc<NotifierShared>);

struct NotifierShared {
    targets: Vec<NotifyTarget>,
    /// Made on first use, so that a process which never opens a request does not warn of a missing
    /// variable.
    endpoints: OnceLock<Vec<Arc<NotifyEndpoint>>>,
    store: Store,
    /// The notifications that have a task, each as its request's id and its address's digest.
    pending: Mutex<HashSet<(String, String)>>,
    slots: Semaphore,
    tasks: TaskTracker,
    ending: CancellationToken,
}

impl Notifier {
    pub fn new(targets: &[NotifyTarget], store: &Store) -> Self {
        Self(Arc::new(NotifierShared {
            targets: targets.to_vec(),
            endpoints: OnceLock::new(),
            store: store.clone(),
            pending: Mutex::default(),
            slots: Semaphore::new(MOST_AT_ONCE),
            tasks: TaskTracker::new(),
            ending: CancellationToken::new(),
        }))
    }

    /// Whether any `[[notify]]` can be used. The first call warns of each one that cannot.
    pub fn has_endpoints(&self) -> bool {
        !self.0.endpoints().is_empty()
    }

    /// Starts to send a request to each address that covers its tool, and returns at once.
    pub fn notify(&self, request: &ApprovalRequest) {
        for endpoint in self.0.endpoints() {
            if endpoint.covers(&request.call.tool) {
                self.start_delivery(request, endpoint);
            }
        }
    }

    fn start_delivery(&self, request: &ApprovalRequest, endpoint: &Arc<NotifyEndpoint>) {
        let id = &request.approval_id;
        let key = (id.clone(), endpoint.digest.clone());
        let mut pending = self.0.pending.lock();
        if pending.len() >= MOST_PENDING {
            tracing::warn!("request {id} is not notified: {MOST_PENDING} others wait");
            return;
        }
        if !pending.insert(key.clone()) {
            return;
        }
        let message = NotificationMessage::of(request, endpoint.target());
        let shared = Arc::clone(&self.0);
        let endpoint = Arc::clone(endpoint);
        self.0.tasks.spawn(async move {
            shared.deliver(&endpoint, &message).await;
            shared.pending.lock().remove(&key);
        });
    }

    /// Waits briefly for the tries that are under way, and starts no later ones.
    pub async fn finish(&self) {
        self.0.ending.cancel();
        self.0.tasks.close();
        if tokio::time::timeout(CLOSE_TIMEOUT, self.0.tasks.wait()).await.is_err() {
            tracing::warn!("a notification may not have been delivered before this process ended");
        }
    }
}

impl NotifierShared {
    fn endpoints(&self) -> &[Arc<NotifyEndpoint>] {
        self.endpoints.get_or_init(|| {
            let mut endpoints = Vec::new();
            for (index, target) in self.targets.iter().enumerate() {
                match NotifyEndpoint::new(target) {
                    Ok(endpoint) => endpoints.push(Arc::new(endpoint)),
                    Err(cause) => tracing::warn!("[[notify]] {} is not sent: {cause}", index + 1),
                }
            }
            endpoints
        })
    }

    /// Tries until the notification has been sent, by this process or another, or is given up.
    async fn deliver(&self, endpoint: &NotifyEndpoint, message: &NotificationMessage) {
        let approval = message.approval_id().to_owned();
        let notice = Notice { approval, target: endpoint.digest.clone() };
        for pause in PAUSES.map(Some).into_iter().chain([None]) {
            let wait = match self.try_once(&notice, endpoint, message, pause).await {
                Ok(wait) => wait,
                Err(error) => {
                    tracing::warn!("request {} could not be notified: {error}", notice.approval);
                    pause
                }
            };
            let Some(wait) = wait else { return };
            if self.ending.run_until_cancelled(tokio::time::sleep(wait)).await.is_none() {
                return;
            }
        }
    }

    /// Makes one try, if one is due. Gives the time to wait before the next try, if there is to be
    /// one. `pause` is the usual wait, and is `None` for the last try.
    async fn try_once(
        &self,
        notice: &Notice,
        endpoint: &NotifyEndpoint,
        message: &NotificationMessage,
        pause: Option<Duration>,
    ) -> Result<Option<Duration>, StoreError> {
        let _slot = self.slots.acquire().await;
        let body = message.body(&self.store.ui_url().await?);
        match self.store.claim_notice(notice, CLAIM_TIME, MOST_TRIES).await? {
            NoticeClaim::Finished => return Ok(None),
            NoticeClaim::NotDue => return Ok(pause),
            NoticeClaim::Taken => {}
        }
        let mut wait = None;
        if let Err(PostFailure { cause, retry_after }) = endpoint.post(&notice.approval, body).await
        {
            wait = pause.zip(retry_after).map(|(pause, asked)| pause.max(asked));
            let outlook = if wait.is_some() { "It is tried again" } else { "It is given up" };
            let (id, host) = (&notice.approval, endpoint.host());
            tracing::warn!(
                "the notification of request {id} to {host} failed: {cause}. {outlook}."
            );
        }
        self.store.release_notice(notice, wait).await?;
        Ok(wait)
    }
}
