//! The two connections that read, and how long each is waited for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tokio_postgres::Row;

use super::address::Address;
use super::connection::{Connection, Socket, get};
use super::encoding::Param;
use super::fault::{Fault, Outage};
use crate::store::model::error::Result;

const READ_PATIENCE: Duration = Duration::from_secs(4);
/// For opening the store, and for a search.
pub const LONG_PATIENCE: Duration = Duration::from_secs(120);
/// For `verify` and compacting, which take as long as the ledger is large.
pub const ENDLESS_PATIENCE: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Reader {
    reads: Connection,
    /// It also listens.
    pub searches: Arc<Connection>,
    /// One search at a time, so that a slow one is not taken for a dead connection.
    search_turn: Mutex<()>,
    outage: Arc<Outage>,
}

impl Reader {
    pub fn new(address: &Arc<Address>, outage: Arc<Outage>) -> Self {
        let (reads, searches) = (Connection::new(address), Arc::new(Connection::new(address)));
        Self { reads, searches, search_turn: Mutex::default(), outage }
    }

    pub async fn close(&self) {
        tokio::join!(self.reads.close(), self.searches.close());
    }

    /// A small read. A connection that was cut while it was idle shows it only now, so a read that
    /// fails quickly is tried once more.
    pub async fn read<T>(
        &self,
        statement: &str,
        params: &[Param],
        from_row: impl Fn(&Row) -> Result<T, Fault>,
    ) -> Result<Vec<T>> {
        self.outage.ensure_none()?;
        let began = Instant::now();
        let rows = match self.reads.query(READ_PATIENCE, statement, params).await {
            Err(Fault::Away(_)) if began.elapsed() < READ_PATIENCE / 2 => {
                self.reads.query(READ_PATIENCE, statement, params).await
            }
            rows => rows,
        };
        let found = rows.and_then(|rows| rows.iter().map(from_row).collect());
        found.map_err(|fault| fault.explain(&self.reads.address))
    }

    /// The column `value` of a read's one row.
    pub async fn read_value<T>(&self, statement: &str, params: &[Param]) -> Result<T>
    where
        T: tokio_postgres::types::FromSqlOwned + Default,
    {
        Ok(self.read(statement, params, |row| get(row, "value")).await?.pop().unwrap_or_default())
    }

    /// Reads that may take long, and so must not be in the way of calls.
    pub async fn search<T, Work>(
        &self,
        patience: Duration,
        work: impl FnOnce(Arc<Socket>) -> Work,
    ) -> Result<T>
    where
        Work: Future<Output = Result<T, Fault>>,
    {
        let _turn = self.search_turn.lock().await;
        self.outage.ensure_none()?;
        // A search is not tried twice, so a connection that has gone must be found out first.
        _ = self.searches.query(READ_PATIENCE, "SELECT", &[]).await;
        let found = self.searches.within(patience, work).await;
        found.map_err(|fault| fault.explain(&self.searches.address))
    }

    pub async fn search_rows<T>(
        &self,
        statement: &str,
        params: &[Param],
        from_row: fn(&Row) -> Result<T, Fault>,
    ) -> Result<Vec<T>> {
        let select = |socket: Arc<Socket>| async move {
            socket.query(statement, params).await?.iter().map(from_row).collect()
        };
        self.search(LONG_PATIENCE, select).await
    }
}
