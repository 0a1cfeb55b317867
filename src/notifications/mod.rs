//! `[[notify]]`: telling other systems that a request has opened.
//!
//! Any process with the same address may try. The store gives each try to one of them, and remembers
//! the outcome. No call waits for any of this.

mod endpoint;
mod message;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::endpoint::{Endpoint, Failure, TIMEOUT};
use self::message::Message;
use crate::config::NotifyTarget;
use crate::protocol::ApprovalRequest;
use crate::store::{Notice, NoticeTurn, Store, StoreError};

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
/// How long a try is kept from other processes.
const TURN: Duration = TIMEOUT.saturating_mul(3);
/// Notifications that this process has yet to settle. Further ones are dropped, with a warning.
const MOST_UNSETTLED: usize = 10_000;
const MOST_AT_ONCE: usize = 4;
/// How long a process that ends waits for the tries that are under way.
const LAST_WAIT: Duration = Duration::from_secs(2);

pub struct Notifier(Arc<Shared>);

struct Shared {
    targets: Vec<NotifyTarget>,
    /// Made on first use, so that a process which opens no request warns of no missing variable.
    endpoints: OnceLock<Vec<Arc<Endpoint>>>,
    store: Store,
    /// By request and address.
    unsettled: Mutex<HashSet<(String, String)>>,
    slots: Semaphore,
    tasks: TaskTracker,
    ending: CancellationToken,
}

impl Notifier {
    pub fn new(targets: &[NotifyTarget], store: &Store) -> Self {
        Self(Arc::new(Shared {
            targets: targets.to_vec(),
            endpoints: OnceLock::new(),
            store: store.clone(),
            unsettled: Mutex::default(),
            slots: Semaphore::new(MOST_AT_ONCE),
            tasks: TaskTracker::new(),
            ending: CancellationToken::new(),
        }))
    }

    /// Whether it can send anywhere. The first call warns of each `[[notify]]` that cannot be used.
    pub fn has_endpoints(&self) -> bool {
        !self.0.endpoints().is_empty()
    }

    /// Returns at once.
    pub fn tell_of(&self, request: &ApprovalRequest) {
        for endpoint in self.0.endpoints().iter().filter(|it| it.covers(&request.call.tool)) {
            let key = (request.approval_id.clone(), endpoint.digest.clone());
            let mut unsettled = self.0.unsettled.lock();
            if unsettled.len() >= MOST_UNSETTLED {
                tracing::warn!("request {} is not notified: {MOST_UNSETTLED} others wait", key.0);
            } else if unsettled.insert(key.clone()) {
                let message = Message::of(request, endpoint.shows_arguments());
                let (shared, endpoint) = (Arc::clone(&self.0), Arc::clone(endpoint));
                self.0.tasks.spawn(async move {
                    shared.see_through(&endpoint, &message).await;
                    shared.unsettled.lock().remove(&key);
                });
            }
        }
    }

    /// Waits briefly for the tries that are under way, and starts no later ones.
    pub async fn finish(&self) {
        self.0.ending.cancel();
        self.0.tasks.close();
        if tokio::time::timeout(LAST_WAIT, self.0.tasks.wait()).await.is_err() {
            tracing::warn!("a notification may not have been delivered before this process ended");
        }
    }
}

impl Shared {
    fn endpoints(&self) -> &[Arc<Endpoint>] {
        self.endpoints.get_or_init(|| {
            let usable = |(index, target): (usize, &NotifyTarget)| {
                let warn = |cause| tracing::warn!("[[notify]] {} is not sent: {cause}", index + 1);
                Endpoint::new(target).map(Arc::new).map_err(warn).ok()
            };
            self.targets.iter().enumerate().filter_map(usable).collect()
        })
    }

    /// Resolves once the notification is settled, by this process or another, or given up.
    async fn see_through(&self, endpoint: &Endpoint, message: &Message) {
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

    /// Gives the time to wait before the next try, if there is to be one. `pause` is the usual time.
    async fn try_once(
        &self,
        notice: &Notice,
        endpoint: &Endpoint,
        message: &Message,
        pause: Option<Duration>,
    ) -> Result<Option<Duration>, StoreError> {
        let _slot = self.slots.acquire().await;
        let body = message.body(&self.store.ui_url().await?);
        match self.store.take_notice(notice, TURN, MOST_TRIES).await? {
            NoticeTurn::Settled => return Ok(None),
            NoticeTurn::NotDue => return Ok(pause),
            NoticeTurn::Taken => {}
        }
        let mut wait = None;
        if let Err(Failure { cause, retry_after }) = endpoint.post(&notice.approval, body).await {
            wait = pause.zip(retry_after).map(|(pause, asked)| pause.max(asked));
            let outlook = if wait.is_some() { "It is tried again" } else { "It is given up" };
            let (id, host) = (&notice.approval, endpoint.host());
            tracing::warn!(
                "the notification of request {id} to {host} failed: {cause}. {outlook}."
            );
        }
        self.store.release_notice(notice, wait).await.map(|()| wait)
    }
}
