//! Adding to the ledger, and reading it.

use std::time::{Duration, Instant};

use super::approvals::SHORT_ID_LEN;
use super::handle::Store;
use super::model::audit::{Audit, AuditReport, UnsignedRecords};
use super::model::error::{Result, StoreError};
use super::model::event::Event;
use super::model::filter::{EntryPage, Filter, LedgerSearch, Order};
use super::model::history::CallHistory;
use super::model::record::Record;
use super::runs::ToolUse;
use crate::protocol::{ErrorKind, LedgerQueryParams, LedgerQueryResult};
use crate::sys;

/// How many entries `ledger/query` gives without a `limit`.
const DEFAULT_QUERY_LIMIT: usize = 100;

/// The most entries that a search by id gives.
const MOST_ID_MATCHES: usize = 5;

impl Store {
    /// Adds events to a call's entry, and resolves once they are committed. Events that have been
    /// queued are written even if the future is dropped.
    pub async fn record(&self, invocation_id: &str, events: Vec<Event>) -> Result<()> {
        self.record_aged(invocation_id, Duration::ZERO, events, None).await
    }

    /// Like [`Self::record`], for a call that was received `age` ago. If `Received` is among the
    /// events, the entry starts at that moment, and the other events are dated now. `used` is added
    /// to the call's run in the same transaction.
    pub async fn record_aged(
        &self,
        invocation_id: &str,
        age: Duration,
        events: Vec<Event>,
        used: Option<ToolUse>,
    ) -> Result<()> {
        let id = invocation_id.to_owned();
        let now = self.database().now();
        let max = self.handle().limits.stored_value_bytes;
        let bytes = events.iter().map(Event::value_bytes).sum();
        let record = sys::compute(bytes, move || Record::new(&id, now, events, max)).await;
        let run_tool = used.as_ref().and_then(ToolUse::row);
        self.database().append(Record { run_tool, ..record.received_ago(age) }).await?;
        if let Some(used) = used {
            self.add_to_own_run(used);
        }
        Ok(())
    }

    pub async fn query(&self, params: LedgerQueryParams) -> Result<LedgerQueryResult> {
        let filter = Filter {
            tool: params.tool,
            outcome: params.outcome,
            run_id: params.run_id,
            thread_id: params.thread_id,
            user_id: params.user_id,
            agent: params.agent,
            call_id: params.call_id,
            invocation_id: params.invocation_id,
            since: params.since.map(|since| since.as_of(self.now())),
            ..Filter::default()
        };
        let invalid = |message| StoreError::new(ErrorKind::InvalidParams, message);
        let cursor = params.cursor.map(|cursor| cursor.parse()).transpose();
        let cursor = cursor.map_err(|_| invalid("`cursor` must be a page's `nextCursor`."))?;
        let limit = match params.limit {
            Some(0) => return Err(invalid("`limit` must be 1 or more.")),
            Some(limit) => limit as usize,
            None => DEFAULT_QUERY_LIMIT,
        };
        let page = self.page(filter, Order::NewestFirst, cursor, limit).await?;
        Ok(LedgerQueryResult {
            entries: page.histories.into_iter().map(|history| history.entry).collect(),
            next_cursor: page.next.map(|number| number.to_string()),
        })
    }

    /// Up to `limit` matching entries, from the entry numbered `start` on. A page may be shorter
    /// even though more entries follow.
    pub async fn page(
        &self,
        filter: Filter,
        order: Order,
        start: Option<i64>,
        limit: usize,
    ) -> Result<EntryPage> {
        self.search(LedgerSearch { filter, order, start, limit, deadline: None }).await
    }

    pub async fn search(&self, search: LedgerSearch) -> Result<EntryPage> {
        self.database().page(search).await
    }

    /// The entries that `id` may mean, as the id of an approval, of a call, or of an invocation
    /// (whole or in part). A search that passes the `deadline` is given up.
    pub async fn find_by_id(
        &self,
        id: &str,
        deadline: Option<Instant>,
    ) -> Result<Vec<CallHistory>> {
        if let Some(entry) = self.entry_of_request(id).await? {
            return self.histories(vec![entry]).await;
        }
        // A short id could be both a model's call id and a chance part of an invocation's.
        let by_call = Filter { call_id: Some(id.to_owned()), ..Filter::default() };
        let by_part = Filter { id_part: Some(id.to_owned()), ..Filter::default() };
        let filters = if looks_like_our_id(id) { [by_part, by_call] } else { [by_call, by_part] };
        for filter in filters {
            let order = Order::NewestFirst;
            let search =
                LedgerSearch { filter, order, start: None, limit: MOST_ID_MATCHES, deadline };
            let page = self.search(search).await?;
            if !page.histories.is_empty() {
                return Ok(page.histories);
            }
        }
        Ok(Vec::new())
    }

    /// The entries with these numbers. Pruned entries are left out.
    pub async fn histories(&self, numbers: Vec<i64>) -> Result<Vec<CallHistory>> {
        self.database().histories(numbers).await
    }

    /// One call's entry. `None` if the call was never recorded, or has been pruned.
    pub async fn history_of(&self, invocation_id: &str) -> Result<Option<CallHistory>> {
        self.database().history_of(invocation_id).await
    }

    /// The number of the newest entry. Entries are not committed in the order of their numbers, but
    /// no entry below this number can still appear.
    pub async fn last_entry(&self) -> Result<i64> {
        self.database().last_entry().await
    }

    /// Checks that the ledger is as it was written. If this process has a key, every unsigned
    /// record is a problem, because anybody could have written it.
    pub async fn verify(&self) -> Result<AuditReport> {
        self.audit(UnsignedRecords::AreProblems).await
    }

    /// Like [`Self::verify`], for a ledger that was begun before it had a key.
    pub async fn verify_allowing_unsigned(&self) -> Result<AuditReport> {
        self.audit(UnsignedRecords::AreAllowed).await
    }

    async fn audit(&self, unsigned: UnsignedRecords) -> Result<AuditReport> {
        self.database().verify(Audit::new(self.handle().signer.clone(), unsigned)).await
    }

    /// Whether the ledger is signed, and this process has no key to sign with.
    pub async fn lacks_key(&self) -> Result<bool> {
        Ok(self.handle().signer.key_id().is_none() && self.database().is_signed().await?)
    }
}

/// Whether `id` could be a UUID, or a long enough part of one.
pub fn looks_like_our_id(id: &str) -> bool {
    id.len() >= SHORT_ID_LEN && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}
