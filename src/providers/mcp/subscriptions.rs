//! The resources that the client follows at one server. Every new connection is told of them again.

use std::collections::BTreeSet;
use std::time::Duration;

use rmcp::model::SubscriptionFilter;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::connection::ServerConnection;
use super::exchange::RequestFailure;
use super::feature::Feature;
use super::retry::RetryPause;
use crate::tools::Revision;

/// How long a server of 2026-07-28 is given to acknowledge a new set of resources.
const LISTENING_WAIT: Duration = Duration::from_secs(5);

/// The URIs of the resources. The caller bounds their number by `limits.tools`.
#[derive(Default)]
pub struct Subscriptions(watch::Sender<BTreeSet<String>>);

impl Subscriptions {
    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub async fn add(
        &self,
        uri: &str,
        connection: &ServerConnection,
    ) -> Result<(), RequestFailure> {
        let revision = connection.revision();
        if revision == Revision::Older {
            connection.request("resources/subscribe", json!({"uri": uri})).await?;
        }
        let is_new = self.0.send_if_modified(|uris| uris.insert(uri.to_owned()));
        if is_new && revision == Revision::Modern {
            self.until_listening(connection).await;
        }
        Ok(())
    }

    /// False if the resource was not followed. The caller tells an older server.
    pub fn remove(&self, uri: &str) -> bool {
        self.0.send_if_modified(|uris| uris.remove(uri))
    }

    /// Resolves when a new connection has been told of every resource.
    pub async fn restore(&self, connection: &ServerConnection) {
        if connection.revision() == Revision::Modern {
            return self.until_listening(connection).await;
        }
        let uris = self.0.borrow().clone();
        for uri in uris {
            _ = connection.request("resources/subscribe", json!({"uri": uri})).await;
        }
    }

    /// Keeps a `subscriptions/listen` request open, and never resolves. A server of 2026-07-28
    /// announces changes, also those of its lists, only in answer to that.
    pub async fn keep_listening(&self, connection: &ServerConnection) {
        let mut changes = self.0.subscribe();
        let mut retry = RetryPause::new();
        let mut current = None;
        loop {
            let uris = changes.borrow_and_update().clone();
            let new = connection.service.listen(filter_for(&uris, connection)).await.ok();
            // The old stream ends only now, so that no change falls between the two.
            drop(std::mem::replace(&mut current, new));
            connection.listener.listened_uris.send_replace(Some(uris));
            let pause = retry.pause;
            let ended = async {
                if let Some(stream) = &mut current {
                    while let Ok(Some(_)) = stream.next().await {}
                    // A change of the tools may be missed until the next stream is open.
                    connection.listener.tools_changed.notify_one();
                }
                sleep(pause).await;
            };
            tokio::select! {
                _ = changes.changed() => {}
                () = ended => retry.double(),
            }
        }
    }

    /// Resolves when [`Self::keep_listening`] has told the server of the present resources.
    async fn until_listening(&self, connection: &ServerConnection) {
        let mut listened = connection.listener.listened_uris.subscribe();
        let is_current = listened.wait_for(|uris| uris.as_ref() == Some(&self.0.borrow()));
        _ = timeout(LISTENING_WAIT, async { is_current.await.is_ok() }).await;
    }
}

fn filter_for(uris: &BTreeSet<String>, connection: &ServerConnection) -> SubscriptionFilter {
    let mut filter = SubscriptionFilter::default();
    filter.tools_list_changed = Some(true);
    filter.prompts_list_changed = connection.offers(Feature::Prompts).then_some(true);
    filter.resources_list_changed = connection.offers(Feature::Resources).then_some(true);
    if !uris.is_empty() {
        filter.resource_subscriptions = Some(uris.iter().cloned().collect());
    }
    filter
}
