//! What `sidecall mcp` passes to a server beside calls: requests for resources and prompts, and the
//! client's standing wishes, which every new connection is told again.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ErrorData, SubscriptionFilter};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, too_slow};
use super::exchange::{Exchange, Unanswered};
use super::pages::{List, ListEnd};
use super::{FIRST_PAUSE, LONGEST_PAUSE, McpServer};
use crate::rpc::mcp::UNREADABLE;
use crate::tools::{ProgressSink, Revision};

#[derive(Clone, Copy)]
pub enum Feature {
    Resources,
    Subscriptions,
    Prompts,
    Completions,
    Logging,
}

/// A request of the client's.
pub struct Forwarded {
    pub method: &'static str,
    pub params: Value,
    pub meta: Map<String, Value>,
    pub progress: Option<ProgressSink>,
    pub cancel: CancellationToken,
}

impl McpServer {
    /// Whether its table lets the feature through.
    pub fn allows(&self, feature: Feature) -> bool {
        let options = &self.0.source.options;
        match feature {
            Feature::Resources | Feature::Subscriptions => options.passes_resources,
            Feature::Prompts => options.passes_prompts,
            Feature::Completions => options.passes_resources || options.passes_prompts,
            Feature::Logging => true,
        }
    }

    /// Whether it is allowed, and the server had it when it last started.
    pub fn offers(&self, feature: Feature) -> bool {
        let Some(greeting) = self.greeting().filter(|_| self.allows(feature)) else { return false };
        let has = &greeting.capabilities;
        match feature {
            Feature::Resources => has.resources.is_some(),
            Feature::Subscriptions => {
                has.resources.as_ref().is_some_and(|it| it.subscribe == Some(true))
            }
            Feature::Prompts => has.prompts.is_some(),
            Feature::Completions => has.completions.is_some(),
            Feature::Logging => has.logging.is_some(),
        }
    }

    /// The text of the result.
    pub async fn forward(&self, request: &Forwarded) -> Result<String, ErrorData> {
        let exchange = Exchange {
            method: request.method,
            params: request.params.clone(),
            arguments: None,
            meta: request.meta.clone(),
            progress: request.progress.as_ref(),
            stop: &request.cancel,
        };
        let mut answer = self.connected().await?.exchange(&exchange).await;
        if matches!(answer, Err(Unanswered::SessionGone)) {
            answer = self.connected().await?.exchange(&exchange).await;
        }
        match answer {
            Ok(result) => Ok(result),
            Err(Unanswered::Stopped(Some(sent))) => {
                _ = sent.cancel(None).await;
                Err(self.error_of(Unanswered::Stopped(None)))
            }
            Err(unanswered) => Err(self.error_of(unanswered)),
        }
    }

    pub async fn list(&self, list: List) -> Result<Vec<Value>, ErrorData> {
        let (source, connection) = (&self.0.source, self.connected().await?);
        let listed = timeout(source.options.start_timeout, connection.list(list)).await;
        let listed = listed.map_err(|_| self.failure(&too_slow(source)))?;
        let listed = listed.map_err(|unanswered| self.error_of(unanswered))?;
        let cause = match listed.end {
            ListEnd::LastPage => return Ok(listed.items),
            ListEnd::RepeatedCursor => "it repeats a cursor",
            ListEnd::TooLong => "it is longer than limits.tools",
        };
        tracing::warn!(
            "{} of the MCP server '{}' may lack some: {cause}",
            list.method,
            source.name
        );
        Ok(listed.items)
    }

    pub async fn subscribe(&self, uri: &str) -> Result<(), ErrorData> {
        let most = self.0.supervisor.limits.tools;
        if self.0.subscriptions.borrow().len() >= most {
            return Err(
                self.failure(&format!("{most} of its resources are followed (limits.tools)"))
            );
        }
        let connection = self.connected().await?;
        if connection.revision() == Revision::Older {
            let answer = connection.request("resources/subscribe", json!({"uri": uri})).await;
            answer.map_err(|unanswered| self.error_of(unanswered))?;
        }
        if self.0.subscriptions.send_if_modified(|uris| uris.insert(uri.to_owned())) {
            self.until_listening(&connection).await;
        }
        Ok(())
    }

    /// Does nothing if the resource is not followed at this server.
    pub async fn unsubscribe(&self, uri: &str) {
        if self.0.subscriptions.send_if_modified(|uris| uris.remove(uri))
            && let Some(connection) = self.open_older_connection()
        {
            _ = connection.request("resources/unsubscribe", json!({"uri": uri})).await;
        }
    }

    /// A server of 2026-07-28 is told the level with each request.
    pub async fn send_log_level(&self) {
        if let Some(connection) = self.open_older_connection() {
            _ = timeout(self.0.source.options.start_timeout, self.set_log_level(&connection)).await;
        }
    }

    /// A server of 2026-07-28 asks for roots whenever it needs them.
    pub async fn tell_that_roots_changed(&self) {
        if let Some(connection) = self.open_older_connection() {
            connection.notify("notifications/roots/list_changed", json!({})).await;
        }
    }

    /// For a new connection.
    pub(super) async fn repeat_wishes(&self, connection: &Connection) {
        if connection.revision() == Revision::Modern {
            return self.until_listening(connection).await;
        }
        self.set_log_level(connection).await;
        let uris = self.0.subscriptions.borrow().clone();
        for uri in uris {
            _ = connection.request("resources/subscribe", json!({"uri": uri})).await;
        }
    }

    async fn set_log_level(&self, connection: &Connection) {
        let level = connection.listener.client.log_level();
        if let Some(level) = level.filter(|_| self.offers(Feature::Logging)) {
            _ = connection.request("logging/setLevel", json!({"level": level})).await;
        }
    }

    /// In the 2026-07-28 revision, changes are only told to those who listen.
    pub(super) async fn keep_listening(&self, connection: &Connection) {
        let (mut subscriptions, mut pause) = (self.0.subscriptions.subscribe(), FIRST_PAUSE);
        let mut current = None;
        loop {
            let uris = subscriptions.borrow_and_update().clone();
            let mut wanted = SubscriptionFilter::default();
            wanted.tools_list_changed = Some(true);
            wanted.prompts_list_changed = self.offers(Feature::Prompts).then_some(true);
            wanted.resources_list_changed = self.offers(Feature::Resources).then_some(true);
            wanted.resource_subscriptions =
                (!uris.is_empty()).then(|| uris.iter().cloned().collect());
            // The old stream ends only now, so that no change falls between the two.
            let old = std::mem::replace(&mut current, connection.service.listen(wanted).await.ok());
            drop(old);
            connection.listener.listened_for.send_replace(Some(uris));
            let ended = async {
                if let Some(stream) = &mut current {
                    while let Ok(Some(_)) = stream.next().await {}
                    connection.listener.tools_changed.notify_one();
                }
                sleep(pause).await;
            };
            tokio::select! {
                _ = subscriptions.changed() => {}
                () = ended => pause = LONGEST_PAUSE.min(pause * 2),
            }
        }
    }

    /// Resolves when a server of 2026-07-28 has heard which resources are followed now.
    async fn until_listening(&self, connection: &Connection) {
        const MOST_WAIT: Duration = Duration::from_secs(5);
        if connection.revision() == Revision::Modern {
            let mut heard = connection.listener.listened_for.subscribe();
            let is_current =
                heard.wait_for(|uris| uris.as_ref() == Some(&self.0.subscriptions.borrow()));
            _ = timeout(MOST_WAIT, async { is_current.await.is_ok() }).await;
        }
    }

    fn open_older_connection(&self) -> Option<Arc<Connection>> {
        self.open_connection().filter(|connection| connection.revision() == Revision::Older)
    }

    async fn connected(&self) -> Result<Arc<Connection>, ErrorData> {
        self.connection().await.map_err(|cause| self.failure(&cause))
    }

    fn error_of(&self, unanswered: Unanswered) -> ErrorData {
        match unanswered {
            Unanswered::Refused(mut error) if error.code != UNREADABLE => {
                let credentials = self.0.supervisor.credentials();
                credentials.mask(error.message.to_mut());
                error.data.as_mut().map(|data| credentials.mask_value(data));
                error
            }
            other => self.failure(other.cause()),
        }
    }

    fn failure(&self, cause: &str) -> ErrorData {
        let cause = cause.trim_end_matches('.');
        let message = format!("The MCP server '{}' has not answered: {cause}.", self.name());
        ErrorData::internal_error(self.masked(message), None)
    }
}
