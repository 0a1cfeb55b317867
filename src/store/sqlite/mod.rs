//! The state in a folder, or in memory: SQLite.

mod anchor;
mod approvals;
mod budgets;
mod call_keys;
mod changes;
mod connections;
mod conversations;
mod export;
mod fault;
mod folder;
mod format;
mod ids;
mod journal;
mod labels;
mod liveness;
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
mod upkeep;
mod values;
mod verify;
mod writer;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::connections::Connections;
pub use self::export::Export;
pub use self::folder::create_private;
use self::journal::Transaction;
use self::liveness::{Liveness, Presence};
use self::query::Reader;
use self::queue::Job;
use self::signal::ChangeSignal;
use self::writer::Writer;
use super::database::{Access, Database, Lease};
use super::model::approval::{DecisionRow, FoundApproval, OpenCount, Selection};
use super::model::audit::{Audit, Verdict};
use super::model::budget::{Account, Accounts};
use super::model::chain::{Session, Signer};
use super::model::change::{Applied, Change, KeptResult, KeyHolder};
use super::model::clock::{self, Micros};
use super::model::credential::{Credential, Credentials};
use super::model::error::Result;
use super::model::filter::{Page, Search};
use super::model::pruning::{Checkpoints, Place};
use super::model::record::{Record, RunTool};
use super::model::story::Story;
use crate::config::Durability;

pub struct Sqlite {
    connections: Arc<Connections>,
    writer: Arc<Writer>,
    signal: ChangeSignal,
    session_id: String,
    /// Only a session that may write to a folder has one.
    presence: Mutex<Option<Presence>>,
}

pub fn has_store(folder: &Path) -> Result<bool> {
    folder::has_store(folder).map_err(|error| fault::unusable_folder(folder, &error))
}

impl Sqlite {
    /// In memory without a `folder`. Nothing is added to an existing store until the first write.
    pub fn open(
        folder: Option<&Path>,
        durability: Durability,
        access: Access,
        session_id: &str,
        signer: &Signer,
    ) -> Result<Self> {
        let connections = Connections::open(folder, durability, access, session_id, signer)?;
        let (mut presence, mut signal) = (None, ChangeSignal::default());
        if let (Some(folder), Access::Write) = (folder, access) {
            let unusable = |error| fault::unusable_folder(folder, &error);
            presence = Some(Presence::claim(folder, session_id).map_err(unusable)?);
            signal = ChangeSignal::in_folder(folder).map_err(unusable)?;
            // After the claim, so that a move either sees this session or is seen by it.
            let unmoved = export::ensure_unmoved(&connections.journal.lock().sql);
            unmoved.map_err(|fault| connections.explain(&fault))?;
        }
        let connections = Arc::new(connections);
        Ok(Self {
            writer: Writer::start(Arc::clone(&connections), durability)?,
            connections,
            signal,
            session_id: session_id.to_owned(),
            presence: Mutex::new(presence),
        })
    }

    fn liveness(&self) -> Liveness {
        Liveness::in_folder(self.connections.folder.as_deref())
    }

    fn job(&self, change: Change, record: Option<Record>) -> (Job, queue::Reply<Applied>) {
        let liveness = self.liveness();
        let bytes = change.bytes() + record.as_ref().map_or(0, Record::bytes);
        Job::change(bytes, move |transaction: &mut Transaction| {
            changes::apply(transaction, &change, record.as_ref(), &mut liveness.clone())
        })
    }
}

impl Drop for Sqlite {
    /// Ends the threads, which could not notice it themselves.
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
    fn lease(&self) -> Lease {
        Lease { term: 0, is_held: true }
    }

    async fn is_alive(&self, session_id: &str) -> Result<bool> {
        Ok(self.liveness().is_alive(session_id))
    }

    fn changes(&self) -> Result<watch::Receiver<()>> {
        self.signal.subscribe()
    }

    fn version(&self) -> Option<i64> {
        let journal = self.connections.journal.try_lock()?;
        let mut ask = journal.sql.prepare_cached("PRAGMA data_version").ok()?;
        ask.query_row([], |row| row.get(0)).ok()
    }

    async fn close(&self) {
        if self.presence.lock().is_some() {
            self.writer.close().await;
        }
        self.presence.lock().take();
        self.writer.stop();
    }

    async fn append(&self, record: Record) -> Result<()> {
        self.writer.append(record).await
    }

    async fn apply(&self, change: Change, record: Option<Record>) -> Result<Applied> {
        let (is_news, remainder) = (change.is_news(), change.remainder());
        let (job, reply) = self.job(change, record);
        let applied = self.writer.submit(job, reply).await;
        if is_news {
            self.signal.send();
        }
        if let (Err(_), Some(remainder)) = (&applied, remainder) {
            self.apply_soon(remainder);
        }
        applied
    }

    fn apply_soon(&self, change: Change) {
        if let Err(error) = self.writer.submit_soon(self.job(change, None).0) {
            tracing::warn!("what a call did not use could not be given back: {error}");
        }
    }

    async fn page(&self, search: Search) -> Result<Page> {
        let liveness = self.liveness();
        self.writer.read(move |sql| Reader::new(sql, liveness).page(&search)).await
    }

    async fn stories(&self, numbers: Vec<i64>) -> Result<Vec<Story>> {
        let liveness = self.liveness();
        self.writer.read(move |sql| Reader::new(sql, liveness).stories(&numbers)).await
    }

    async fn story_of(&self, invocation: &str) -> Result<Option<Story>> {
        let (liveness, id) = (self.liveness(), invocation.to_owned());
        self.writer.read(move |sql| Reader::new(sql, liveness).story_of(&id)).await
    }

    async fn last_entry(&self) -> Result<i64> {
        self.writer.read(ids::last_entry).await
    }

    async fn run_tools(&self, run: i64) -> Result<Vec<RunTool>> {
        self.writer.flush_memory();
        self.connections.look_up(move |sql| runs::tools(sql, run)).await
    }

    async fn approvals(&self, selection: Selection) -> Result<Vec<FoundApproval>> {
        let is_by_key = matches!(selection, Selection::Id(_) | Selection::LiveWithFingerprint(_));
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

    async fn accounts(&self, wanted: Accounts) -> Result<Vec<Account>> {
        self.connections.read(move |sql| budgets::accounts(sql, &wanted)).await
    }

    async fn credentials(&self, wanted: Credentials) -> Result<Vec<Credential>> {
        self.connections.look_up(move |sql| sign_in::credentials(sql, &wanted)).await
    }

    async fn ui_url(&self) -> Result<Option<String>> {
        self.connections.look_up(sign_in::url).await
    }

    async fn places_unless_needed(&self, entries: Vec<i64>) -> Result<Vec<Option<Vec<Place>>>> {
        let each = move |sql: &_| entries.iter().map(|&it| prune::places(sql, it)).collect();
        self.writer.read(each).await
    }

    async fn checkpoints(&self, sessions: Vec<i64>) -> Result<Checkpoints> {
        self.connections.read(move |sql| prune::checkpoints(sql, &sessions)).await
    }

    async fn emptied_sessions(&self) -> Result<Vec<Session>> {
        let liveness = self.liveness();
        self.writer.read(move |sql| prune::emptied_sessions(sql, liveness)).await
    }

    async fn is_signed(&self) -> Result<bool> {
        self.writer.read(verify::is_signed).await
    }

    async fn verify(&self, audit: Audit) -> Result<Verdict> {
        self.writer.read(move |sql| verify::run(sql, audit)).await
    }

    async fn compact(&self) -> Result<()> {
        let compact = "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        self.writer.read(|sql| Ok(sql.execute_batch(compact)?)).await
    }
}
