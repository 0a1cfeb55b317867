//! Opening and closing the state.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::database::{AccessMode, Database};
use super::location::StateLocation;
use super::model::chain::Signer;
use super::model::clock;
use super::model::error::{Result, StoreError};
use super::postgres::Postgres;
use super::sqlite::Sqlite;
use crate::config::{Config, Limits};
use crate::rules::Run;

/// How long closing waits for `retention` to be applied.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(400);

/// One process's handle on the state. Clones share a session.
#[derive(Clone)]
pub struct Store(Arc<StoreInner>);

pub(super) struct StoreInner {
    pub database: Box<dyn Database>,
    pub location: StateLocation,
    pub session_id: String,
    pub signer: Signer,
    pub limits: Limits,
    /// What the calls without a run or a thread have done.
    pub own_run: Mutex<Run>,
    pub retention: Option<Duration>,
    pub next_retention: Mutex<Instant>,
    pub retention_tasks: TaskTracker,
}

impl Store {
    /// Opens the state, and creates it if need be.
    pub async fn open(location: &StateLocation, config: &Config) -> Result<Self> {
        Self::open_with(location, config, AccessMode::Write, Signer::from_environment()).await
    }

    /// Opens the state for reading only, which needs neither disk space nor the right to write.
    /// `None` if nothing was ever stored there.
    pub async fn inspect(location: &StateLocation) -> Result<Option<Self>> {
        if !location.has_store().await? {
            return Ok(None);
        }
        let signer = Signer::from_environment();
        Self::open_with(location, &Config::default(), AccessMode::Read, signer).await.map(Some)
    }

    pub(super) async fn open_with(
        location: &StateLocation,
        config: &Config,
        access: AccessMode,
        signer: Signer,
    ) -> Result<Self> {
        let session_id = uuid::Uuid::now_v7().to_string();
        let database: Box<dyn Database> = match location {
            StateLocation::Postgres(address) => {
                let open = Postgres::open(address, config.lease, access, &session_id, &signer);
                Box::new(Box::pin(open).await?)
            }
            local => Box::new(Sqlite::open(
                local.folder(),
                config.durability,
                access,
                &session_id,
                &signer,
            )?),
        };
        // A store in memory trims itself.
        let retention = if location.is_shared() { config.retention } else { None };
        Ok(Self(Arc::new(StoreInner {
            database,
            location: location.clone(),
            session_id,
            signer,
            limits: config.limits,
            own_run: Mutex::default(),
            retention,
            next_retention: Mutex::new(Instant::now()),
            retention_tasks: TaskTracker::new(),
        })))
    }

    pub(super) fn handle(&self) -> &StoreInner {
        &self.0
    }

    pub(super) fn database(&self) -> &dyn Database {
        &*self.0.database
    }

    pub fn location(&self) -> &StateLocation {
        &self.0.location
    }

    pub fn session_id(&self) -> &str {
        &self.0.session_id
    }

    /// The time that all who share the state agree on.
    pub fn now(&self) -> Timestamp {
        clock::time(self.database().now()).0
    }

    pub async fn is_alive(&self, session_id: &str) -> Result<bool> {
        self.database().is_alive(session_id).await
    }

    /// Rises each time that other sidecars may have taken this one for dead.
    pub fn lease_term(&self) -> u64 {
        self.database().lease().term
    }

    /// Fails if other sidecars may have taken this one for dead since `term`. They may then have
    /// gone on without the calls that were under way here.
    pub fn ensure_lease(&self, term: u64) -> Result<()> {
        let lease = self.database().lease();
        if lease.is_held && lease.term == term {
            return Ok(());
        }
        Err(StoreError::failed(format!(
            "This sidecar lost its lease on the store {} while the call was under way, because it \
             was paused or cut off. The tool did not start, so the call can be made again.",
            self.location()
        )))
    }

    /// The error for a row that does not hold the JSON that it should.
    pub(super) fn damaged(&self, error: serde_json::Error) -> StoreError {
        StoreError::failed(format!(
            "The store {} is corrupt (a row does not hold the JSON that it should: {error}). \
             Nothing was overwritten. Restore it from a backup.",
            self.location()
        ))
    }

    /// Writes what is queued and seals this session's chain, within a short time limit.
    pub async fn close(&self) {
        self.0.retention_tasks.close();
        _ = tokio::time::timeout(CLOSE_TIMEOUT, self.0.retention_tasks.wait()).await;
        self.database().close().await;
    }
}
