//! The state in PostgreSQL, for sidecars on many machines.
//!
//! A process has three connections at most: one commits, one does the small reads that calls wait
//! for, and one listens and searches the ledger. The last two are made when they are first needed.

mod address;
mod approvals;
mod budgets;
mod candidates;
mod committer;
mod connection;
mod encoding;
mod error;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod import;
mod lease;
mod listener;
mod outage;
mod passfile;
mod prune;
mod query;
mod queue;
mod reader;
mod rows;
mod tls;
mod verify;
mod writer;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use self::address::{Address, PASSWORD_VARIABLE, is_meant_as_address};
use self::connection::{PostgresConnection, Socket, get};
use self::encoding::Param;
pub use self::import::Import;
use self::lease::{DatabaseClock, SentAt};
use self::queue::PostgresWrite;
use self::reader::{LONG_TIMEOUT, ReadConnections, WHOLE_LEDGER_TIMEOUT};
use self::writer::PostgresWriter;
use super::database::{AccessMode, Database, LeaseStatus};
use super::model::approval::{ApprovalSelection, DecisionRow, FoundApproval, OpenCount};
use super::model::audit::{Audit, AuditReport};
use super::model::budget::{Account, AccountSelection};
use super::model::chain::{SessionChain, Signer};
use super::model::change::{Applied, Change, KeptResult, KeyHolder};
use super::model::clock::Micros;
use super::model::credential::{Credential, CredentialSelection};
use super::model::error::{Result, StoreError};
use super::model::filter::{EntryPage, LedgerSearch};
use super::model::history::CallHistory;
use super::model::pruning::{ChainPosition, Checkpoints};
use super::model::record::{Record, RunTool};
use crate::sys;

pub struct Postgres {
    session_id: String,
    clock: Arc<DatabaseClock>,
    /// `None` in a process that only reads, which has no lease either.
    writer: Option<PostgresWriter>,
    reader: ReadConnections,
    listener: OnceLock<AbortOnDropHandle<()>>,
}

pub async fn has_store(address: &Arc<Address>) -> Result<bool> {
    let connection = PostgresConnection::new(address);
    let found =
        connection.within(LONG_TIMEOUT, |socket| async move { format::of_store(&socket).await });
    let found = found.await.map_err(|error| error.explain(address))?;
    connection.close().await;
    Ok(found.is_some())
}

impl Postgres {
    pub async fn open(
        address: &Arc<Address>,
        lease: Duration,
        access: AccessMode,
        session_id: &str,
        signer: &Signer,
    ) -> Result<Self> {
        let outage = Arc::default();
        let mut postgres = Self {
            session_id: session_id.to_owned(),
            clock: Arc::default(),
            writer: None,
            reader: ReadConnections::new(address, Arc::clone(&outage)),
            listener: OnceLock::new(),
        };
        let clock = Arc::clone(&postgres.clock);
        if access == AccessMode::Read {
            let read_clock = |socket: Arc<Socket>| async move {
                let sent = SentAt::now();
                let now = "SELECT sidecall.micros(clock_timestamp()) AS time";
                clock.observe(get(&socket.query_one(now, &[]).await?, "time")?, sent);
                Ok(())
            };
            postgres.reader.search(LONG_TIMEOUT, read_clock).await?;
            return Ok(postgres);
        }
        let start = async {
            let connection = PostgresConnection::new(address);
            let migrate =
                |socket: Arc<Socket>| async move { format::bring_up_to_date(&socket).await };
            connection.within(LONG_TIMEOUT, migrate).await?;
            PostgresWriter::start(connection, lease, session_id, signer, clock, outage).await
        };
        postgres.writer = Some(start.await.map_err(|error| error.explain(address))?);
        Ok(postgres)
    }

    fn writer(&self) -> Result<&PostgresWriter> {
        self.writer
            .as_ref()
            .ok_or_else(|| StoreError::failed("The store was opened only to be read."))
    }
}

#[async_trait]
impl Database for Postgres {
    fn now(&self) -> Micros {
        self.clock.now()
    }

    fn lease(&self) -> LeaseStatus {
        let none = LeaseStatus { term: 0, is_held: false };
        self.writer.as_ref().map_or(none, |writer| writer.lease().get())
    }

    async fn is_alive(&self, session_id: &str) -> Result<bool> {
        self.reader
            .read_value("SELECT sidecall.is_alive($1) AS value", &[Param::text(session_id)])
            .await
    }

    fn changes(&self) -> Result<watch::Receiver<()>> {
        let listen = || sys::spawn_task(listener::listen(Arc::clone(&self.reader.searches)));
        self.listener.get_or_init(|| AbortOnDropHandle::new(listen()));
        Ok(self.reader.searches.notified.subscribe())
    }

    fn version(&self) -> Option<i64> {
        None
    }

    async fn close(&self) {
        if let Some(listener) = self.listener.get() {
            listener.abort();
        }
        if let Some(writer) = &self.writer {
            writer.close().await;
        }
        self.reader.close().await;
    }

    async fn append(&self, record: Record) -> Result<()> {
        self.writer()?.submit(PostgresWrite::new(None, Some(record))).await.map(drop)
    }

    async fn apply(&self, change: Change, record: Option<Record>) -> Result<Applied> {
        let is_news = change.is_news();
        let applied = self.writer()?.submit(PostgresWrite::new(Some(change), record)).await;
        if is_news {
            self.reader.searches.notified.send_replace(());
        }
        applied
    }

    fn apply_soon(&self, change: Change) {
        let write = PostgresWrite::new(Some(change), None);
        if let Err(error) = self.writer().and_then(|writer| writer.enqueue(write)) {
            tracing::warn!("what a call did not use could not be given back: {error}");
        }
    }

    async fn page(&self, search: LedgerSearch) -> Result<EntryPage> {
        let page =
            |socket: Arc<Socket>| async move { query::page(&socket, &search, self.now()).await };
        self.reader.search(LONG_TIMEOUT, page).await
    }

    async fn histories(&self, numbers: Vec<i64>) -> Result<Vec<CallHistory>> {
        let load = |socket: Arc<Socket>| async move {
            query::histories(&socket, &numbers, self.now()).await
        };
        self.reader.search(LONG_TIMEOUT, load).await
    }

    async fn history_of(&self, invocation: &str) -> Result<Option<CallHistory>> {
        let select = query::select_histories(
            "entry = (SELECT entry FROM sidecall.records WHERE place = 0 AND invocation = $1 LIMIT 1)",
        );
        let rows =
            self.reader.read(&select, &[Param::text(invocation)], |row| Ok(row.clone())).await?;
        let histories = query::histories_in(&rows, self.now());
        Ok(histories.map_err(|error| error.explain(&self.reader.searches.address))?.pop())
    }

    async fn last_entry(&self) -> Result<i64> {
        self.reader
            .search(LONG_TIMEOUT, |socket| async move { query::last_entry(&socket).await })
            .await
    }

    async fn run_tools(&self, run: i64) -> Result<Vec<RunTool>> {
        let select = "SELECT * FROM sidecall.run_tools WHERE run = $1 ORDER BY time";
        self.reader.read(select, &[Param::Integer(run)], rows::run_tool).await
    }

    async fn approvals(&self, selection: ApprovalSelection) -> Result<Vec<FoundApproval>> {
        approvals::find(&self.reader, selection).await
    }

    async fn approval_ids(&self, part: &str, limit: u32) -> Result<Vec<String>> {
        approvals::ids(&self.reader, part, limit).await
    }

    async fn own_open_approvals(&self) -> Result<HashSet<String>> {
        approvals::open_in_session(&self.reader, &self.session_id).await
    }

    async fn open_count(&self) -> Result<OpenCount> {
        approvals::open_count(&self.reader).await
    }

    async fn next_expiry(&self) -> Result<Option<Micros>> {
        approvals::next_expiry(&self.reader).await
    }

    async fn last_decision(&self) -> Result<i64> {
        approvals::last_decision(&self.reader).await
    }

    async fn decisions(&self, after: i64, began_at: i64, limit: u32) -> Result<Vec<DecisionRow>> {
        approvals::decisions(&self.reader, after, began_at, limit).await
    }

    async fn cached(&self, key: &str, ttl: Micros) -> Result<Option<KeptResult>> {
        // A result from the future is of unknown age: the clock has been set back.
        let select = "SELECT value, content, bytes FROM sidecall.cache, sidecall.micros(clock_timestamp()) time
                      WHERE key = $1 AND stored_at <= time AND time < expires_at AND time - stored_at < $2";
        Ok(self
            .reader
            .read(select, &[Param::text(key), Param::Integer(ttl)], rows::result)
            .await?
            .pop())
    }

    async fn kept_result(&self, invocation: &str) -> Result<Option<KeptResult>> {
        let select = "SELECT value, content, bytes FROM sidecall.results WHERE invocation = $1";
        Ok(self.reader.search_rows(select, &[Param::text(invocation)], rows::result).await?.pop())
    }

    async fn count(&self, key: &str) -> Result<u32> {
        let select = "SELECT calls AS value FROM sidecall.counts WHERE key = $1";
        let calls: i64 = self.reader.read_value(select, &[Param::text(key)]).await?;
        Ok(calls.try_into().unwrap_or(u32::MAX))
    }

    async fn key_holders(&self, keys: &[String]) -> Result<Vec<KeyHolder>> {
        let select = "SELECT * FROM sidecall.call_keys WHERE key = ANY ($1)";
        self.reader.read(select, &[Param::texts(keys)], rows::key_holder).await
    }

    async fn conversation_steps(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let select =
            "SELECT sealed FROM sidecall.conversation_steps WHERE conversation = $1 ORDER BY place";
        self.reader.search_rows(select, &[Param::text(name)], |row| get(row, "sealed")).await
    }

    async fn accounts(&self, wanted: AccountSelection) -> Result<Vec<Account>> {
        budgets::accounts(&self.reader, wanted).await
    }

    async fn credentials(&self, wanted: CredentialSelection) -> Result<Vec<Credential>> {
        let (condition, value) = match &wanted {
            CredentialSelection::WithDigest(digest) => ("digest = $1", digest.as_str()),
            CredentialSelection::LinkOf(name) => ("NOT is_session AND name = $1", name.as_str()),
            CredentialSelection::Links => {
                (r#"NOT is_session AND name > $1 ORDER BY name COLLATE "C""#, "")
            }
        };
        let select = format!(
            "SELECT * FROM sidecall.credentials WHERE expires_at > sidecall.micros(now()) AND {condition}"
        );
        self.reader.read(&select, &[Param::text(value)], rows::credential).await
    }

    async fn ui_url(&self) -> Result<Option<String>> {
        self.reader.read_value("SELECT url AS value FROM sidecall.ui_address", &[]).await
    }

    async fn positions_unless_needed(
        &self,
        entries: Vec<i64>,
    ) -> Result<Vec<Option<Vec<ChainPosition>>>> {
        prune::positions_unless_needed(&self.reader, entries, self.now()).await
    }

    async fn checkpoints(&self, sessions: Vec<i64>) -> Result<Checkpoints> {
        prune::checkpoints(&self.reader, sessions).await
    }

    async fn emptied_sessions(&self) -> Result<Vec<SessionChain>> {
        prune::emptied_sessions(&self.reader).await
    }

    async fn is_signed(&self) -> Result<bool> {
        let select =
            "SELECT EXISTS (SELECT FROM sidecall.sessions WHERE key_id IS NOT NULL) AS value";
        self.reader.read_value(select, &[]).await
    }

    /// Uses a connection of its own, because an audit is one long transaction.
    async fn verify(&self, audit: Audit) -> Result<AuditReport> {
        let connection = PostgresConnection::new(&self.reader.searches.address);
        let run = |socket: Arc<Socket>| async move { verify::run(&socket, audit).await };
        let report = connection.within(WHOLE_LEDGER_TIMEOUT, run).await;
        connection.close().await;
        report.map_err(|error| error.explain(&connection.address))
    }

    async fn compact(&self) -> Result<()> {
        let compact = |socket: Arc<Socket>| async move {
            socket.execute("VACUUM FULL sidecall.records").await
        };
        self.reader.search(WHOLE_LEDGER_TIMEOUT, compact).await
    }
}
