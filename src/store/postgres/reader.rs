//! The two connections that read, and how long each is waited for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tokio_postgres::Row;

use super::address::Address;
use super::connection::{PostgresConnection, Socket, get};
use super::encoding::Param;
use super::error::PostgresError;
use super::outage::Outage;
use crate::store::model::error::Result;

const READ_TIMEOUT: Duration = Duration::from_secs(4);
/// The time limit for opening the store, and for a search.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(120);
/// The time limit for `verify` and for compacting, which take longer the larger the ledger is.
pub const WHOLE_LEDGER_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct ReadConnections {
    /// For the small reads that calls wait for.
    reads: PostgresConnection,
    /// For reads that may take long. This connection also listens for `NOTIFY`.
    pub searches: Arc<PostgresConnection>,
    /// Searches run one at a time, so that waiting behind a slow one is not taken for a dead
    /// connection.
    search_turn: Mutex<()>,
    outage: Arc<Outage>,
}

impl ReadConnections {
    pub fn new(address: &Arc<Address>, outage: Arc<Outage>) -> Self {
        let reads = PostgresConnection::new(address);
        let searches = Arc::new(PostgresConnection::new(address));
        Self { reads, searches, search_turn: Mutex::default(), outage }
    }

    pub async fn close(&self) {
        tokio::join!(self.reads.close(), self.searches.close());
    }

    /// Runs a small read. A connection that was cut while it was idle fails only when it is next
    /// used, so a read that fails quickly is tried once more.
    pub async fn read<T>(
        &self,
        statement: &str,
        params: &[Param],
        from_row: impl Fn(&Row) -> Result<T, PostgresError>,
    ) -> Result<Vec<T>> {
        self.outage.ensure_none()?;
        let began = Instant::now();
        let rows = match self.reads.query(READ_TIMEOUT, statement, params).await {
            Err(PostgresError::Unreachable(_)) if began.elapsed() < READ_TIMEOUT / 2 => {
                self.reads.query(READ_TIMEOUT, statement, params).await
            }
            rows => rows,
        };
        let found = rows.and_then(|rows| rows.iter().map(from_row).collect());
        found.map_err(|error| error.explain(&self.reads.address))
    }

    /// The column `value` of a read's one row.
    pub async fn read_value<T>(&self, statement: &str, params: &[Param]) -> Result<T>
    where
        T: tokio_postgres::types::FromSqlOwned + Default,
    {
        Ok(self.read(statement, params, |row| get(row, "value")).await?.pop().unwrap_or_default())
    }

    /// Runs reads that may take long, on the connection that no call waits for.
    pub async fn search<T, Work>(
        &self,
        time_limit: Duration,
        work: impl FnOnce(Arc<Socket>) -> Work,
    ) -> Result<T>
    where
        Work: Future<Output = Result<T, PostgresError>>,
    {
        let _turn = self.search_turn.lock().await;
        self.outage.ensure_none()?;
        // A search is not tried twice, so an empty statement first replaces a connection that has
        // been cut.
        _ = self.searches.query(READ_TIMEOUT, "SELECT", &[]).await;
        let found = self.searches.within(time_limit, work).await;
        found.map_err(|error| error.explain(&self.searches.address))
    }

    pub async fn search_rows<T>(
        &self,
        statement: &str,
        params: &[Param],
        from_row: fn(&Row) -> Result<T, PostgresError>,
    ) -> Result<Vec<T>> {
        let select = |socket: Arc<Socket>| async move {
            socket.query(statement, params).await?.iter().map(from_row).collect()
        };
        self.search(LONG_TIMEOUT, select).await
    }
}
