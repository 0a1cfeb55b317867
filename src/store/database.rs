//! What a database must do to hold the state. `contract` tests it.

use std::collections::HashSet;

use async_trait::async_trait;
use tokio::sync::watch;

use super::model::approval::{ApprovalSelection, DecisionRow, FoundApproval, OpenCount};
use super::model::audit::{Audit, AuditReport};
use super::model::budget::{Account, AccountSelection};
use super::model::chain::SessionChain;
use super::model::change::{Applied, Change, KeptResult, KeyHolder};
use super::model::clock::Micros;
use super::model::credential::{Credential, CredentialSelection};
use super::model::error::Result;
use super::model::filter::{EntryPage, LedgerSearch};
use super::model::history::CallHistory;
use super::model::pruning::{ChainPosition, Checkpoints};
use super::model::record::{Record, RunTool};

/// Whether a process may change the state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessMode {
    Read,
    Write,
}

/// Whether other processes can still take this one to be alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LeaseStatus {
    /// Rises each time that other processes may have taken this one for dead.
    pub term: u64,
    /// False from when the lease runs out until it is renewed.
    pub is_held: bool,
}

/// One session's use of a database. Writes are committed in the order in which they are made. Once
/// a write's future has been polled, the write is made even if the future is dropped.
#[async_trait]
pub trait Database: Send + Sync {
    /// The time that all who share the database agree on.
    fn now(&self) -> Micros;
    fn lease(&self) -> LeaseStatus;
    async fn is_alive(&self, session_id: &str) -> Result<bool>;
    /// A channel that is marked as changed whenever any process may have opened or answered a
    /// request.
    fn changes(&self) -> Result<watch::Receiver<()>>;
    /// A number that changes when another process has committed anything, whether or not that
    /// process signalled it. `None` if the number cannot be had without waiting.
    fn version(&self) -> Option<i64>;
    /// Writes what is queued and seals this session's chain, within a short time limit.
    async fn close(&self);

    async fn append(&self, record: Record) -> Result<()>;
    /// Makes a change. The record is appended in the same transaction, unless the change is
    /// refused.
    async fn apply(&self, change: Change, record: Option<Record>) -> Result<Applied>;
    /// Queues a change that nobody waits for.
    fn apply_soon(&self, change: Change);

    async fn page(&self, search: LedgerSearch) -> Result<EntryPage>;
    /// The entries with these numbers. Pruned entries are left out.
    async fn histories(&self, numbers: Vec<i64>) -> Result<Vec<CallHistory>>;
    async fn history_of(&self, invocation: &str) -> Result<Option<CallHistory>>;
    /// A number no lower than that of any committed entry, up to which no more entries can appear.
    async fn last_entry(&self) -> Result<i64>;
    async fn run_tools(&self, run: i64) -> Result<Vec<RunTool>>;

    async fn approvals(&self, selection: ApprovalSelection) -> Result<Vec<FoundApproval>>;
    /// The ids that start or end with `part`: live requests first, and within that the newest
    /// first.
    async fn approval_ids(&self, part: &str, limit: u32) -> Result<Vec<String>>;
    async fn own_open_approvals(&self) -> Result<HashSet<String>>;
    async fn open_count(&self) -> Result<OpenCount>;
    /// When the next live deferred request expires.
    async fn next_expiry(&self) -> Result<Option<Micros>>;
    async fn last_decision(&self) -> Result<i64>;
    /// The decisions numbered above `after`. Of those up to `began_at`, only the ones that no host
    /// has heard of, or whose approval is still unused, are given.
    async fn decisions(&self, after: i64, began_at: i64, limit: u32) -> Result<Vec<DecisionRow>>;

    /// The cached result, if it is younger than both `ttl` and the TTL that it was stored with.
    async fn cached(&self, key: &str, ttl: Micros) -> Result<Option<KeptResult>>;
    async fn kept_result(&self, invocation: &str) -> Result<Option<KeptResult>>;
    async fn count(&self, key: &str) -> Result<u32>;
    /// The holders of the keys. A call is listed once for each of the keys that it holds.
    async fn key_holders(&self, keys: &[String]) -> Result<Vec<KeyHolder>>;
    async fn conversation_steps(&self, name: &str) -> Result<Vec<Vec<u8>>>;
    async fn accounts(&self, wanted: AccountSelection) -> Result<Vec<Account>>;

    async fn credentials(&self, wanted: CredentialSelection) -> Result<Vec<Credential>>;
    async fn ui_url(&self) -> Result<Option<String>>;

    /// For each entry, the positions of its records in their chains. `None` for an entry that a key
    /// or a conversation still needs.
    async fn positions_unless_needed(
        &self,
        entries: Vec<i64>,
    ) -> Result<Vec<Option<Vec<ChainPosition>>>>;
    async fn checkpoints(&self, sessions: Vec<i64>) -> Result<Checkpoints>;
    /// Sessions that can write no more, and whose records have been pruned from the first on.
    async fn emptied_sessions(&self) -> Result<Vec<SessionChain>>;
    /// Whether any session has a key.
    async fn is_signed(&self) -> Result<bool>;
    /// Takes the audit through one snapshot of the ledger, and checks what searches rely on.
    async fn verify(&self, audit: Audit) -> Result<AuditReport>;
    /// Gives free pages back to the file system.
    async fn compact(&self) -> Result<()>;
}
