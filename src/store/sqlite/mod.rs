//! The state in a folder, or in memory: SQLite.

mod approvals;
mod budgets;
mod call_keys;
mod changes;
mod connections;
mod conversations;
mod error;
mod export;
mod folder;
mod format;
mod identity;
mod ids;
mod labels;
mod liveness;
mod maintenance;
mod notices;
mod prune;
mod query;
mod queue;
mod runs;
mod sign_in;
mod signal;
mod summary;
#[cfg(test)]
mod tests;
mod values;
mod verify;
mod write_connection;
mod writer;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::connections::Connections;
use self::error::unusable_folder;
pub use self::export::Export;
pub use self::folder::create_private;
use self::liveness::{Liveness, SessionLock};
use self::query::EntryReader;
use self::queue::WriteOperation;
use self::signal::ChangeSignal;
use self::writer::SqliteWriter;
use super::database::{AccessMode, Database, LeaseStatus};
use super::model::approval::{ApprovalSelection, DecisionRow, FoundApproval, OpenCount};
use super::model::audit::{Audit, AuditReport};
use super::model::budget::{Account, AccountSelection};
use super::model::chain::{SessionChain, Signer};
use super::model::change::{Applied, Change, KeptResult, KeyHolder};
use super::model::clock::{self, Micros};
use super::model::credential::{Credential, CredentialSelection};
use super::model::error::Result;
use super::model::filter::{EntryPage, LedgerSearch};
use super::model::history::CallHistory;
use super::model::pruning::{ChainPosition, Checkpoints};
use super::model::record::{Record, RunTool};
use crate::config::Durability;

pub struct Sqlite {
    connections: Arc<Connections>,
    writer: Arc<SqliteWriter>,
    signal: ChangeSignal,
    session_id: String,
    /// `None` unless the session may write to a folder.
    session_lock: Mutex<Option<SessionLock>>,
}

pub fn has_store(folder: &Path) -> Result<bool> {
    folder::has_store(folder).map_err(|error| unusable_folder(folder, &error))
}

impl Sqlite {
    /// Opens the store in `folder`, or in memory without one. Nothing is added to an existing store
    /// until the first write.
    pub fn open(
        folder: Option<&Path>,
        durability: Durability,
        access: AccessMode,
        session_id: &str,
        signer: &Signer,
    ) -> Result<Self> {
        let connections = Connections::open(folder, durability, access, session_id, signer)?;
        let mut session_lock = None;
        let mut signal = ChangeSignal::default();
        if let (Some(folder), AccessMode::Write) = (folder, access) {
            let unusable = |error| unusable_folder(folder, &error);
            session_lock = Some(SessionLock::claim(folder, session_id).map_err(unusable)?);
            signal = ChangeSignal::in_folder(folder).map_err(unusable)?;
            // This check comes after the session is locked, so that a move either sees this session
            // or is seen by it.
            let unmoved = export::ensure_unmoved(&connections.write_connection.lock().sql);
            unmoved.map_err(|error| connections.explain(&error))?;
        }
        let connections = Arc::new(connections);
        Ok(Self {
            writer: SqliteWriter::start(Arc::clone(&connections), durability)?,
            connections,
            signal,
            session_id: session_id.to_owned(),
            session_lock: Mutex::new(session_lock),
        })
    }

    fn liveness(&self) -> Liveness {
        Liveness::in_folder(self.connections.folder.as_deref())
    }

    fn operation(&self, change: Change, record: Option<Record>) -> WriteOperation {
        WriteOperation::Apply { change: Box::new(change), record, liveness: self.liveness() }
    }
}

impl Drop for Sqlite {
    /// Stops the threads. They hold the writer themselves, so they would not notice that the store
    /// is gone.
    fn drop(&mut self) {
        self.writer.stop();
    }
}

#[async_trait]
impl Database for Sqlite {
    fn now(&self) -> Micros {
        clock::now()
    }

    /// A lock on a file shows that a session is alive, and lasts as long as its process.
    fn lease(&self) -> LeaseStatus {
        LeaseStatus { term: 0, is_held: true }
    }

    async fn is_alive(&self, session_id: &str) -> Result<bool> {
        Ok(self.liveness().is_alive(session_id))
    }

    fn changes(&self) -> Result<watch::Receiver<()>> {
        self.signal.subscribe()
    }

    fn version(&self) -> Option<i64> {
        let write_connection = self.connections.write_connection.try_lock()?;
        let mut ask = write_connection.sql.prepare_cached("PRAGMA data_version").ok()?;
        ask.query_row([], |row| row.get(0)).ok()
    }

    async fn close(&self) {
        if self.session_lock.lock().is_some() {
            self.writer.close().await;
        }
        self.session_lock.lock().take();
        self.writer.stop();
    }

    async fn append(&self, record: Record) -> Result<()> {
        self.writer.append(record).await
    }

    async fn apply(&self, change: Change, record: Option<Record>) -> Result<Applied> {
        let is_news = change.is_news();
        let remainder = change.remainder();
        let applied = self.writer.submit(self.operation(change, record)).await;
        if is_news {
            self.signal.send();
        }
        if applied.is_err()
            && let Some(remainder) = remainder
        {
            self.apply_soon(remainder);
        }
        applied
    }

    fn apply_soon(&self, change: Change) {
        if let Err(error) = self.writer.submit_soon(self.operation(change, None)) {
            tracing::warn!("what a call did not use could not be given back: {error}");
        }
    }

    async fn page(&self, search: LedgerSearch) -> Result<EntryPage> {
        let liveness = self.liveness();
        self.writer.read(move |sql| EntryReader::new(sql, liveness).page(&search)).await
    }

    async fn histories(&self, numbers: Vec<i64>) -> Result<Vec<CallHistory>> {
        let liveness = self.liveness();
        self.writer.read(move |sql| EntryReader::new(sql, liveness).histories(&numbers)).await
    }

    async fn history_of(&self, invocation: &str) -> Result<Option<CallHistory>> {
        let liveness = self.liveness();
        let id = invocation.to_owned();
        self.writer.read(move |sql| EntryReader::new(sql, liveness).history_of(&id)).await
    }

    async fn last_entry(&self) -> Result<i64> {
        self.writer.read(ids::last_entry).await
    }

    async fn run_tools(&self, run: i64) -> Result<Vec<RunTool>> {
        self.writer.flush_memory();
        self.connections.look_up(move |sql| runs::tools(sql, run)).await
    }

    async fn approvals(&self, selection: ApprovalSelection) -> Result<Vec<FoundApproval>> {
        let is_by_key = matches!(
            selection,
            ApprovalSelection::Id(_) | ApprovalSelection::LiveWithFingerprint(_)
        );
        let liveness = self.liveness();
        let find = move |sql: &_| approvals::find(sql, &selection, liveness.clone());
        if is_by_key {
            self.connections.look_up(find).await
        } else {
            self.connections.read(find).await
        }
    }

    async fn approval_ids(&self, part: &str, limit: u32) -> Result<Vec<String>> {
        let part = part.to_owned();
        self.connections.read(move |sql| approvals::ids(sql, &part, limit)).await
    }

    async fn own_open_approvals(&self) -> Result<HashSet<String>> {
        let session_id = self.session_id.clone();
        self.connections.read(move |sql| approvals::open_in_session(sql, &session_id)).await
    }

    async fn open_count(&self) -> Result<OpenCount> {
        self.connections.read(approvals::open_count).await
    }

    async fn next_expiry(&self) -> Result<Option<Micros>> {
        self.connections.read(approvals::next_expiry).await
    }

    async fn last_decision(&self) -> Result<i64> {
        self.connections.look_up(approvals::last_decision).await
    }

    async fn decisions(&self, after: i64, began_at: i64, limit: u32) -> Result<Vec<DecisionRow>> {
        self.connections.read(move |sql| approvals::decisions(sql, after, began_at, limit)).await
    }

    async fn cached(&self, key: &str, ttl: Micros) -> Result<Option<KeptResult>> {
        let key = key.to_owned();
        self.connections.look_up(move |sql| values::cached(sql, &key, ttl)).await
    }

    async fn kept_result(&self, invocation: &str) -> Result<Option<KeptResult>> {
        let id = invocation.to_owned();
        self.connections.read(move |sql| values::kept_result(sql, &id)).await
    }

    async fn count(&self, key: &str) -> Result<u32> {
        let key = key.to_owned();
        self.connections.look_up(move |sql| values::count_of(sql, &key)).await
    }

    async fn key_holders(&self, keys: &[String]) -> Result<Vec<KeyHolder>> {
        let keys = keys.to_vec();
        self.connections.look_up(move |sql| call_keys::holders(sql, &keys)).await
    }

    async fn conversation_steps(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let name = name.to_owned();
        self.connections.read(move |sql| conversations::steps(sql, &name)).await
    }

    async fn accounts(&self, wanted: AccountSelection) -> Result<Vec<Account>> {
        self.connections.read(move |sql| budgets::accounts(sql, &wanted)).await
    }

    async fn credentials(&self, wanted: CredentialSelection) -> Result<Vec<Credential>> {
        self.connections.look_up(move |sql| sign_in::credentials(sql, &wanted)).await
    }

    async fn ui_url(&self) -> Result<Option<String>> {
        self.connections.look_up(sign_in::url).await
    }

    async fn positions_unless_needed(
        &self,
        entries: Vec<i64>,
    ) -> Result<Vec<Option<Vec<ChainPosition>>>> {
        let each =
            move |sql: &_| entries.iter().map(|&entry| prune::positions(sql, entry)).collect();
        self.writer.read(each).await
    }

    async fn checkpoints(&self, sessions: Vec<i64>) -> Result<Checkpoints> {
        self.connections.read(move |sql| prune::checkpoints(sql, &sessions)).await
    }

    async fn emptied_sessions(&self) -> Result<Vec<SessionChain>> {
        let liveness = self.liveness();
        self.writer.read(move |sql| prune::emptied_sessions(sql, liveness)).await
    }

    async fn is_signed(&self) -> Result<bool> {
        self.writer.read(verify::is_signed).await
    }

    async fn verify(&self, audit: Audit) -> Result<AuditReport> {
        self.writer.read(move |sql| verify::run(sql, audit)).await
    }

    async fn compact(&self) -> Result<()> {
        let compact = "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        self.writer.read(|sql| Ok(sql.execute_batch(compact)?)).await
    }
}
