//! Adding to the ledger, and reading it.

use std::time::{Duration, Instant};

use super::handle::Store;
use super::model::audit::{Audit, Verdict};
use super::model::error::{Result, StoreError};
use super::model::event::Event;
use super::model::filter::{Filter, Order, Page, Search};
use super::model::record::Record;
use super::model::story::Story;
use super::runs::ToolUse;
use crate::protocol::{ErrorKind, LedgerQueryParams, LedgerQueryResult};
use crate::sys;

impl Store {
    /// Adds events to a call's entry, and resolves once they are committed. Once they are queued,
    /// they are written even if the future is dropped.
    pub async fn record(&self, invocation_id: &str, events: Vec<Event>) -> Result<()> {
        self.record_aged(invocation_id, Duration::ZERO, events, None).await
    }

    /// As [`Self::record`], for a call that was received `age` ago. If `Received` is among the
    /// events, the entry starts at that moment, and the other events are of now.
    pub async fn record_aged(
        &self,
        invocation_id: &str,
        age: Duration,
        events: Vec<Event>,
        used: Option<ToolUse>,
    ) -> Result<()> {
        let (id, now) = (invocation_id.to_owned(), self.database().now());
        let max = self.handle().limits.stored_value_bytes;
        let bytes = events.iter().map(Event::value_bytes).sum();
        let record = sys::compute(bytes, move || Record::new(&id, now, events, max)).await;
        let run_tool = used.as_ref().and_then(ToolUse::row);
        self.database().append(Record { run_tool, ..record.received_ago(age) }).await?;
        used.into_iter().for_each(|used| self.add_to_own_run(used));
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
            limit => limit.unwrap_or(100) as usize,
        };
        let page = self.page(filter, Order::NewestFirst, cursor, limit).await?;
        Ok(LedgerQueryResult {
            entries: page.stories.into_iter().map(|story| story.entry).collect(),
            next_cursor: page.next.map(|number| number.to_string()),
        })
    }

    /// Up to `limit` matching entries, from the one numbered `start` on. It may give fewer.
    pub async fn page(
        &self,
        filter: Filter,
        order: Order,
        start: Option<i64>,
        limit: usize,
    ) -> Result<Page> {
        self.search(Search { filter, order, start, limit, deadline: None }).await
    }

    pub async fn search(&self, search: Search) -> Result<Page> {
        self.database().page(search).await
    }

    /// A few of the entries that `id` may mean: by an approval's id, an invocation's or a part of
    /// that, or a call's. Each search that passes the `deadline` is given up.
    pub async fn find_by_id(&self, id: &str, deadline: Option<Instant>) -> Result<Vec<Story>> {
        if let Some(entry) = self.entry_of_request(id).await? {
            return self.stories(vec![entry]).await;
        }
        // A short id could be both a model's call id and a chance part of an invocation's.
        let by_call = Filter { call_id: Some(id.to_owned()), ..Filter::default() };
        let by_part = Filter { id_part: Some(id.to_owned()), ..Filter::default() };
        for filter in if looks_like_our_id(id) { [by_part, by_call] } else { [by_call, by_part] } {
            let (order, limit) = (Order::NewestFirst, 5);
            let page = self.search(Search { filter, order, start: None, limit, deadline }).await?;
            if !page.stories.is_empty() {
                return Ok(page.stories);
            }
        }
        Ok(Vec::new())
    }

    /// The entries with these numbers, as they stand. Those that were pruned are left out.
    pub async fn stories(&self, numbers: Vec<i64>) -> Result<Vec<Story>> {
        self.database().stories(numbers).await
    }

    /// `None` if the call is not in the ledger, or no longer.
    pub async fn story_of(&self, invocation_id: &str) -> Result<Option<Story>> {
        self.database().story_of(invocation_id).await
    }

    /// Where the ledger ends for now. Entries are not committed in the order of their numbers, but
    /// none can still appear up to this one.
    pub async fn last_entry(&self) -> Result<i64> {
        self.database().last_entry().await
    }

    /// With a key, whatever is unsigned is a problem unless `allow_unsigned` is set: anybody could
    /// have written it.
    pub async fn verify(&self, allow_unsigned: bool) -> Result<Verdict> {
        self.database().verify(Audit::new(self.handle().signer.clone(), allow_unsigned)).await
    }

    /// Whether the ledger is signed, and this process has no key to sign with.
    pub async fn lacks_key(&self) -> Result<bool> {
        Ok(self.handle().signer.key_id().is_none() && self.database().is_signed().await?)
    }
}

/// Whether it could be a UUID, or enough of one.
pub fn looks_like_our_id(id: &str) -> bool {
    id.len() >= 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}
