//! Reading entries. Summaries and the labels on records narrow a search; the joined entry decides.
//!
//! No statement stays open between two entries, so a slow reader never holds the log back.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rusqlite::types::Value as Sql;
use rusqlite::{Connection, OptionalExtension, params_from_iter};
use serde_json::value::RawValue;

use super::entry::{self, Step, Story};
use super::error::Fault;
use super::event::{self, Event, outcome};
use super::journal::{self, LAST_ENTRY, PLACE_BITS, ids_of};
use super::summary::{self, BLOCK, Summary};
use super::{Result, StateDir, Store, StoreError, clock, liveness};
use crate::protocol::{ErrorKind, LedgerEntry, LedgerQueryParams, LedgerQueryResult, Time};

const PAGE_ENTRIES: usize = 1000;
const PAGE_BYTES: usize = 16 << 20;

/// What an entry must match, all of it.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub tool: Option<String>,
    pub outcome: Option<String>,
    pub run_id: Option<String>,
    pub call_id: Option<String>,
    pub invocation_id: Option<String>,
    /// The start or the end of an invocation's id.
    pub id_part: Option<String>,
    pub since: Option<Time>,
    pub before: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

pub struct Page {
    pub stories: Vec<Story>,
    /// Where the next page starts, if there is one.
    pub next: Option<i64>,
}

impl Store {
    pub async fn query(&self, params: LedgerQueryParams) -> Result<LedgerQueryResult> {
        let LedgerQueryParams { tool, outcome, run_id, call_id, invocation_id, since, .. } = params;
        let filter =
            Filter { tool, outcome, run_id, call_id, invocation_id, since, ..Filter::default() };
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
        let state = self.state_dir().clone();
        let read = move |sql: &_| Reader::new(sql, &state).page(&filter, order, start, limit);
        self.database().read(read).await
    }

    /// The entries with these numbers, as they stand. Those that were pruned are left out.
    pub async fn stories(&self, numbers: Vec<i64>) -> Result<Vec<Story>> {
        let state = self.state_dir().clone();
        self.database()
            .read(move |sql| {
                let mut reader = Reader::new(sql, &state);
                numbers.iter().filter_map(|&number| reader.story(number).transpose()).collect()
            })
            .await
    }

    /// `None` if the call is not in the ledger, or no longer.
    pub async fn story_of(&self, invocation_id: &str) -> Result<Option<Story>> {
        let (state, id) = (self.state_dir().clone(), invocation_id.to_owned());
        self.database()
            .read(move |sql| match find(sql, &id)? {
                Some(number) => Reader::new(sql, &state).story(number),
                None => Ok(None),
            })
            .await
    }

    /// The number of the newest entry; 0 before the first.
    pub async fn last_entry(&self) -> Result<i64> {
        self.database().read(journal::last_entry).await
    }
}

impl Filter {
    pub fn matches(&self, entry: &LedgerEntry) -> bool {
        let is = |wanted: &Option<String>, found: &str| wanted.as_ref().is_none_or(|w| w == found);
        let id = &entry.invocation_id;
        is(&self.tool, &entry.tool)
            && is(&self.outcome, &entry.outcome)
            && is(&self.call_id, &entry.call_id)
            && is(&self.invocation_id, id)
            && (self.run_id.is_none() || self.run_id == event::run_id(&entry.context))
            && self.id_part.as_ref().is_none_or(|part| id.starts_with(part) || id.ends_with(part))
            && self.since.is_none_or(|since| entry.received_at >= since)
            && self.before.is_none_or(|before| entry.received_at < before)
    }

    /// A condition that some record of each matching entry meets, and its parameters.
    fn condition(&self) -> (String, Vec<Sql>) {
        let text = |text: &Option<String>| text.clone().map(Sql::Text);
        let time = |time: Option<Time>| time.map(|time| Sql::Integer(time.0.as_microsecond()));
        let labels = [
            ("tool = ?", text(&self.tool)),
            ("run_id = ?", text(&self.run_id)),
            ("ifnull(call_id, invocation) = ?", text(&self.call_id)),
            ("invocation = ?", text(&self.invocation_id)),
            ("instr(invocation, ?)", text(&self.id_part)),
            ("time >= ?", time(self.since)),
            ("time <= ?", time(self.before)),
        ];
        let (mut terms, mut values): (Vec<_>, Vec<_>) =
            labels.into_iter().filter_map(|(term, value)| Some((term, value?))).unzip();
        match self.outcome.as_deref() {
            // No record says these.
            None | Some(outcome::RUNNING | outcome::UNKNOWN) => terms.push("1"),
            // The outcome is on a later record than the labels. After `approval_pending` it can
            // change with nothing written.
            Some(wanted) => {
                terms.push(if terms.is_empty() {
                    "outcome IN (?, 'approval_pending')"
                } else {
                    "EXISTS (SELECT 1 FROM records WHERE id BETWEEN r.id AND r.id | 0xfffff
                             AND outcome IN (?, 'approval_pending'))"
                });
                values.push(Sql::Text(wanted.to_owned()));
            }
        }
        (terms.join(" AND "), values)
    }
}

/// The number of an invocation's entry.
pub fn find(sql: &Connection, invocation: &str) -> Result<Option<i64>, Fault> {
    let filter = Filter { invocation_id: Some(invocation.to_owned()), ..Filter::default() };
    let (reader, mut rest) = (Reader::new(sql, &StateDir::Memory), 0..=LAST_ENTRY);
    while let Some(block) = reader.next_block(&mut rest, Order::NewestFirst)? {
        if let Some(&number) = reader.candidates(&filter, block)?.first() {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

pub struct Reader<'a> {
    sql: &'a Connection,
    state: &'a StateDir,
    session_ids: HashMap<i64, Arc<str>>,
    alive: HashMap<String, bool>,
}

impl<'a> Reader<'a> {
    pub fn new(sql: &'a Connection, state: &'a StateDir) -> Self {
        Self { sql, state, session_ids: HashMap::new(), alive: HashMap::new() }
    }

    pub fn page(
        &mut self,
        filter: &Filter,
        order: Order,
        start: Option<i64>,
        limit: usize,
    ) -> Result<Page, Fault> {
        let limit = limit.min(PAGE_ENTRIES);
        let (mut stories, mut bytes) = (Vec::new(), 0);
        let start = start.map(|start| start.clamp(0, LAST_ENTRY));
        let mut rest = match order {
            Order::NewestFirst => 0..=start.unwrap_or(LAST_ENTRY),
            Order::OldestFirst => start.unwrap_or(0)..=LAST_ENTRY,
        };
        while let Some(block) = self.next_block(&mut rest, order)? {
            let mut candidates = self.candidates(filter, block)?;
            if order == Order::NewestFirst {
                candidates.reverse();
            }
            for number in candidates {
                let Some(story) = self.story(number)?.filter(|s| filter.matches(&s.entry)) else {
                    continue;
                };
                if stories.len() == limit || bytes >= PAGE_BYTES {
                    return Ok(Page { stories, next: Some(number) });
                }
                bytes += story.bytes;
                stories.push(story);
            }
        }
        Ok(Page { stories, next: None })
    }

    /// Takes from one end of `rest` the entries of the nearest block that has any.
    fn next_block(
        &self,
        rest: &mut RangeInclusive<i64>,
        order: Order,
    ) -> Result<Option<RangeInclusive<i64>>, Fault> {
        let (low, high) = rest.clone().into_inner();
        if low > high {
            return Ok(None);
        }
        let mut find = self.sql.prepare_cached(match order {
            Order::NewestFirst => "SELECT max(id) FROM records WHERE id BETWEEN ? AND ?",
            Order::OldestFirst => "SELECT min(id) FROM records WHERE id BETWEEN ? AND ?",
        })?;
        let nearest: Option<i64> =
            find.query_row([ids_of(low)[0], ids_of(high)[1]], |row| row.get(0))?;
        let Some(id) = nearest else { return Ok(None) };
        let (first, last) = summary::entries_of((id >> PLACE_BITS) / BLOCK).into_inner();
        *rest = if order == Order::NewestFirst { low..=first - 1 } else { last + 1..=high };
        Ok(Some(first.max(low)..=last.min(high)))
    }

    /// The entries in part of one block that may match, in rising order.
    fn candidates(&self, filter: &Filter, within: RangeInclusive<i64>) -> Result<Vec<i64>, Fault> {
        let ranges = match Summary::load(self.sql, within.start() / BLOCK)? {
            Some(summary) => summary.narrow(filter),
            None => vec![within.clone()],
        };
        let mut numbers = Vec::new();
        for range in ranges {
            let (condition, mut values) = filter.condition();
            values.extend([ids_of(*range.start())[0], ids_of(*range.end())[1]].map(Sql::Integer));
            let mut find = self.sql.prepare_cached(&format!(
                "SELECT id FROM records r WHERE {condition} AND id BETWEEN ? AND ? ORDER BY id"
            ))?;
            for id in find.query_map(params_from_iter(values), |row| row.get::<_, i64>(0))? {
                numbers.push(id? >> PLACE_BITS);
            }
        }
        numbers.dedup();
        numbers.retain(|number| within.contains(number));
        Ok(numbers)
    }

    fn story(&mut self, number: i64) -> Result<Option<Story>, Fault> {
        loop {
            let Some(mut story) = self.load(number)? else { return Ok(None) };
            let mut found_dead = false;
            entry::join(&mut story.entry, &story.steps, |session_id| {
                *self.alive.entry(session_id.to_owned()).or_insert_with(|| {
                    let alive = liveness::is_alive(self.state, session_id);
                    found_dead |= !alive;
                    alive
                })
            });
            // The session may have finished the call, and ended, since the entry was read.
            if !found_dead {
                return Ok(Some(story));
            }
        }
    }

    fn load(&mut self, number: i64) -> Result<Option<Story>, Fault> {
        let mut find = self.sql.prepare_cached(
            "SELECT id, session, time, invocation, events FROM records
             WHERE id BETWEEN ? AND ? ORDER BY id",
        )?;
        let (mut rows, mut story) = (find.query(ids_of(number))?, None);
        while let Some(row) = rows.next()? {
            let (session_id, time) = (self.session_id(row.get(1)?)?, row.get(2)?);
            let at = clock::time(time);
            let story = match &mut story {
                Some(story) => story,
                None => story.insert(Story {
                    number,
                    entry: entry::blank(row.get(3)?, at, &session_id),
                    steps: Vec::new(),
                    bytes: 0,
                    last_record: 0,
                }),
            };
            let events = row.get_ref(4)?.as_bytes().unwrap_or_default();
            story.last_record = row.get(0)?;
            story.bytes += events.len();
            let (events, delay) = match event::split_delay(events) {
                Some((events, delay)) => (decode(&events), delay),
                None => (decode(events), 0),
            };
            let written = clock::time(time.saturating_add(delay));
            story.steps.extend(events.into_iter().map(|event| {
                let at = if matches!(event, Event::Received { .. }) { at } else { written };
                Step { at, session_id: Arc::clone(&session_id), event }
            }));
        }
        Ok(story)
    }

    fn session_id(&mut self, number: i64) -> Result<Arc<str>, Fault> {
        if let Some(id) = self.session_ids.get(&number) {
            return Ok(Arc::clone(id));
        }
        let mut find = self.sql.prepare_cached("SELECT id FROM sessions WHERE number = ?")?;
        let id: Option<Arc<str>> = find.query_row([number], |row| row.get(0)).optional()?;
        Ok(Arc::clone(self.session_ids.entry(number).or_insert(id.unwrap_or_default())))
    }
}

/// Leaves out events that it cannot read, such as those of a later version. One damaged record
/// is for `verify` to report, and must not hide the rest of the ledger.
fn decode(events: &[u8]) -> Vec<Event> {
    serde_json::from_slice(events).unwrap_or_else(|_| {
        let events: Vec<&RawValue> = serde_json::from_slice(events).unwrap_or_default();
        events.iter().filter_map(|event| serde_json::from_str(event.get()).ok()).collect()
    })
}
