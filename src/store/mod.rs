//! What outlives a call: the ledger, approvals, the cache, call counts and paused conversations.
//!
//! [`Store`] is the whole interface, and no SQLite type passes through it. Each of its methods
//! is one atomic step, however many processes share the state folder.

mod anchor;
mod approval_table;
mod approvals;
mod cache;
mod call_keys;
mod chain;
mod clock;
mod conversations;
mod cut;
mod database;
mod decisions;
mod entry;
mod error;
mod event;
mod format;
mod journal;
mod liveness;
mod prune;
mod query;
mod queue;
mod results;
mod signal;
mod state_dir;
mod summary;
#[cfg(test)]
mod tests;
mod upkeep;
mod verify;

use std::sync::Arc;
use std::time::Duration;

pub use approvals::{Answer, Approval, NewApproval};
pub use call_keys::{KeyClaim, KeyHolder};
pub use chain::KEY_VARIABLE;
pub use conversations::{Hold, HoldRefusal};
pub use decisions::Decided;
pub use entry::{Step, Story};
pub use error::StoreError;
pub use event::{Event, outcome};
pub use prune::Pruned;
pub use query::{Filter, Order};
pub use state_dir::StateDir;
pub use verify::Verdict;

use self::chain::Signer;
use self::database::{Access, Database};
use self::journal::Record;
use crate::config::Config;
use crate::sys;

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// One process's handle on the state. Clones share a session.
#[derive(Clone)]
pub struct Store(Arc<Handle>);

/// Ends the database's threads with the last clone, which they could not notice themselves.
struct Handle(Arc<Database>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Store {
    /// Opens the state, or makes it. Nothing is added to an existing one until the first write.
    pub fn open(state: &StateDir, config: &Config) -> Result<Self> {
        Self::open_with(state, config, Access::Write, Signer::from_environment())
    }

    /// Opens the state only to look at it, which needs neither room nor the right to write.
    /// `None` if nothing was ever stored there.
    pub fn inspect(state: &StateDir) -> Result<Option<Self>> {
        if !state.has_store()? {
            return Ok(None);
        }
        let signer = Signer::from_environment();
        Self::open_with(state, &Config::default(), Access::Read, signer).map(Some)
    }

    fn open_with(state: &StateDir, config: &Config, how: Access, signer: Signer) -> Result<Self> {
        let database = Arc::new(Database::open(state, config, how, signer)?);
        database.start_writer()?;
        database.apply_retention_if_due();
        Ok(Self(Arc::new(Handle(database))))
    }

    fn database(&self) -> &Arc<Database> {
        &self.0.0
    }

    pub fn state_dir(&self) -> &StateDir {
        &self.database().state
    }

    pub fn session_id(&self) -> &str {
        &self.database().session_id
    }

    pub fn is_alive(&self, session_id: &str) -> bool {
        liveness::is_alive(self.state_dir(), session_id)
    }

    /// Adds events to a call's entry, and resolves once they are committed. Once they are queued,
    /// they are written even if the future is dropped.
    pub async fn record(&self, invocation_id: &str, events: Vec<Event>) -> Result<()> {
        self.record_aged(invocation_id, Duration::ZERO, events).await
    }

    /// As [`Self::record`], for a call that was received `age` ago. If `Received` is among the
    /// events, the entry starts at that moment, and the other events are of now.
    pub async fn record_aged(
        &self,
        invocation_id: &str,
        age: Duration,
        events: Vec<Event>,
    ) -> Result<()> {
        let database = self.database();
        let (id, max) = (invocation_id.to_owned(), database.limits.stored_value_bytes);
        let bytes = events.iter().map(Event::value_bytes).sum();
        let record = sys::compute(bytes, move || Record::new(&id, events, max)).await;
        database.append(record.received_ago(age)).await
    }

    /// Writes what is queued and seals this session's chain. It waits for a lock only briefly.
    pub async fn close(&self) {
        self.database().close().await;
    }
}
