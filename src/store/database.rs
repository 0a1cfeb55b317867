//! What a database must do to hold the state. `contract` tests it.

use std::collections::HashSet;

use async_trait::async_trait;
use tokio::sync::watch;

use super::model::approval::{DecisionRow, FoundApproval, OpenCount, Selection};
use super::model::audit::{Audit, Verdict};
use super::model::budget::{Account, Accounts};
use super::model::chain::Session;
use super::model::change::{Applied, Change, KeptResult, KeyHolder};
use super::model::clock::Micros;
use super::model::credential::{Credential, Credentials};
use super::model::error::Result;
use super::model::filter::{Page, Search};
use super::model::pruning::{Checkpoints, Place};
use super::model::record::{Record, RunTool};
use super::model::story::Story;

/// Whether a process may change the state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// How other processes have seen this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lease {
    /// Rises each time that they may have taken it for dead.
    pub term: u64,
    /// False until it has shown that it is not.
    pub is_held: bool,
}

/// One session's use of a database. Its writes are committed in the order in which they are made,
/// and once one has been polled, it is made even if its future is dropped.
#[async_trait]
pub trait Database: Send + Sync {
    /// The time that all who share the database agree on.
    fn now(&self) -> Micros;
    fn lease(&self) -> Lease;
    async fn is_alive(&self, session_id: &str) -> Result<bool>;
    /// Marked as changed whenever any process may have opened or answered a request.
    fn changes(&self) -> Result<watch::Receiver<()>>;
    /// A number that changes when another process has changed a request, whether or not that one
    /// has said so. `None` if there is no news to be had without waiting.
    fn version(&self) -> Option<i64>;
    /// Writes what is queued and seals this session's chain. It waits only briefly.
    async fn close(&self);

    async fn append(&self, record: Record) -> Result<()>;
    /// The record is appended in the same transaction, unless the change is refused.
    async fn apply(&self, change: Change, record: Option<Record>) -> Result<Applied>;
    /// For a change that nobody waits for.
    fn apply_soon(&self, change: Change);

    async fn page(&self, search: Search) -> Result<Page>;
    /// Those that were pruned are left out.
    async fn stories(&self, numbers: Vec<i64>) -> Result<Vec<Story>>;
    async fn story_of(&self, invocation: &str) -> Result<Option<Story>>;
    /// A number no lower than that of any committed entry, up to which no more entries can appear.
    async fn last_entry(&self) -> Result<i64>;
    async fn run_tools(&self, run: i64) -> Result<Vec<RunTool>>;

    async fn approvals(&self, selection: Selection) -> Result<Vec<FoundApproval>>;
    /// Ids that start or end with `part`, live requests first, and then the newest.
    async fn approval_ids(&self, part: &str, limit: u32) -> Result<Vec<String>>;
    async fn own_open_approvals(&self) -> Result<HashSet<String>>;
    async fn open_count(&self) -> Result<OpenCount>;
    /// When the next live deferred request expires.
    async fn next_expiry(&self) -> Result<Option<Micros>>;
    async fn last_decision(&self) -> Result<i64>;
    /// The decisions past `after` that are past `began_at` too, or unheard, or an unused yes. Their
    /// numbers rise in the order of their commits.
    async fn decisions(&self, after: i64, began_at: i64, limit: u32) -> Result<Vec<DecisionRow>>;

    /// A result that is younger than `ttl`, and than the one that it was kept for.
    async fn cached(&self, key: &str, ttl: Micros) -> Result<Option<KeptResult>>;
    async fn kept_result(&self, invocation: &str) -> Result<Option<KeptResult>>;
    async fn count(&self, key: &str) -> Result<u32>;
    /// One for each key that a call holds.
    async fn key_holders(&self, keys: &[String]) -> Result<Vec<KeyHolder>>;
    async fn conversation_steps(&self, name: &str) -> Result<Vec<Vec<u8>>>;
    async fn accounts(&self, wanted: Accounts) -> Result<Vec<Account>>;

    async fn credentials(&self, wanted: Credentials) -> Result<Vec<Credential>>;
    async fn ui_url(&self) -> Result<Option<String>>;

    /// Where an entry's records stand in their chains. `None` while a key or a conversation needs it.
    async fn places_unless_needed(&self, entries: Vec<i64>) -> Result<Vec<Option<Vec<Place>>>>;
    async fn checkpoints(&self, sessions: Vec<i64>) -> Result<Checkpoints>;
    /// Sessions that can write no more, and whose records have been pruned from the first on.
    async fn emptied_sessions(&self) -> Result<Vec<Session>>;
    /// Whether any session has a key.
    async fn is_signed(&self) -> Result<bool>;
    /// Takes the audit through one snapshot of the ledger, and checks what searches rely on.
    async fn verify(&self, audit: Audit) -> Result<Verdict>;
    /// Gives free pages back to the file system.
    async fn compact(&self) -> Result<()>;
}
