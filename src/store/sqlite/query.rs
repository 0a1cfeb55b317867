//! Reading entries. Labels, summaries and the columns of records narrow a search.
//!
//! No statement stays open between two entries, so a slow reader never keeps the WAL from being
//! checkpointed.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rusqlite::types::Value as Sql;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::error::SqliteError;
use super::ids::{BLOCK, LAST_ENTRY, entries_of, ids_of, ids_within};
use super::labels;
use super::liveness::Liveness;
use super::summary::BlockSummary;
use crate::protocol::{Json, Time};
use crate::store::model::chain::PLACE_BITS;
use crate::store::model::clock;
use crate::store::model::event::outcome;
use crate::store::model::filter::{EntryPage, Filter, LedgerSearch, Order};
use crate::store::model::history::CallHistory;

/// A condition that some record of each matching entry meets, and its parameters.
fn condition(filter: &Filter) -> (String, Vec<Sql>) {
    let text = |text: &Option<String>| text.clone().map(Sql::Text);
    let time = |time: Option<Time>| time.map(|time| Sql::Integer(time.0.as_microsecond()));
    let columns = [
        ("tool = ?", text(&filter.tool)),
        ("run_id = ?", text(&filter.run_id)),
        ("ifnull(call_id, invocation) = ?", text(&filter.call_id)),
        ("invocation = ?", text(&filter.invocation_id)),
        ("instr(invocation, ?)", text(&filter.id_part)),
        ("time >= ?", time(filter.since)),
        ("time <= ?", time(filter.before)),
    ];
    let (mut terms, mut values): (Vec<_>, Vec<_>) =
        columns.into_iter().filter_map(|(term, value)| Some((term, value?))).unzip();
    for (label, value) in filter.context_labels() {
        // In the stored context, the label's value is either a string or some other JSON value.
        terms.push("tool IS NOT NULL AND (instr(events, ?) OR instr(events, ?))");
        let spellings =
            [Json::of(&value).text(), value].map(|json| format!("\"{}\":{json}", label.name()));
        values.extend(spellings.map(Sql::Text));
    }
    if filter.only_errors {
        terms.push(
            "tool IS NOT NULL AND NOT EXISTS (
                 SELECT 1 FROM records WHERE id BETWEEN r.id AND r.id | 0xfffff AND outcome = 'ok')",
        );
    }
    if let Some(pattern) = filter.text_pattern() {
        terms.push(if terms.is_empty() && filter.outcome.is_none() {
            "events LIKE ?"
        } else {
            "EXISTS (SELECT 1 FROM records WHERE id BETWEEN r.id AND r.id | 0xfffff AND events LIKE ?)"
        });
        values.push(Sql::Text(pattern));
    }
    match filter.outcome.as_deref() {
        // No record stores these outcomes: readers work them out.
        None | Some(outcome::RUNNING | outcome::UNKNOWN) => terms.push("1"),
        // The outcome may be on a later record than the labels. An entry that is `approval_pending`
        // can get another outcome with nothing written, so it is a candidate too.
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

/// The number of an invocation's entry.
pub fn find(sql: &Connection, invocation: &str) -> Result<Option<i64>, SqliteError> {
    let filter = Filter { invocation_id: Some(invocation.to_owned()), ..Filter::default() };
    let mut rest = 0..=LAST_ENTRY;
    while let Some(block) = next_block(sql, &mut rest, Order::NewestFirst, &[])? {
        if let Some(&number) = candidates(sql, &filter, block)?.first() {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

/// Finds the nearest block in `rest` that has entries and may have the labels with these `keys`.
/// Gives that block's part of `rest`, and shrinks `rest` to what lies beyond the block.
fn next_block(
    sql: &Connection,
    rest: &mut RangeInclusive<i64>,
    order: Order,
    keys: &[i64],
) -> Result<Option<RangeInclusive<i64>>, SqliteError> {
    let mut find = sql.prepare_cached(match order {
        Order::NewestFirst => "SELECT max(id) FROM records WHERE id BETWEEN ? AND ?",
        Order::OldestFirst => "SELECT min(id) FROM records WHERE id BETWEEN ? AND ?",
    })?;
    if rest.is_empty() {
        return Ok(None);
    }
    let nearest: Option<i64> = find.query_row(ids_within(rest), |row| row.get(0))?;
    let Some(block) = nearest.map(|id| (id >> PLACE_BITS) / BLOCK) else { return Ok(None) };
    let Some(block) = labels::nearest_block(sql, keys, block, order)? else { return Ok(None) };
    let (low, high) = rest.clone().into_inner();
    let (first, last) = entries_of(block.clamp(0, LAST_ENTRY / BLOCK)).into_inner();
    *rest = if order == Order::NewestFirst { low..=first - 1 } else { last + 1..=high };
    Ok(Some(first.max(low)..=last.min(high)).filter(|entries| !entries.is_empty()))
}

/// The entries in part of one block that may match, in rising order.
fn candidates(
    sql: &Connection,
    filter: &Filter,
    within: RangeInclusive<i64>,
) -> Result<Vec<i64>, SqliteError> {
    let ranges = match BlockSummary::load(sql, within.start() / BLOCK)? {
        Some(summary) => summary.narrow(filter),
        None => vec![within.clone()],
    };
    let mut numbers = Vec::new();
    for range in ranges {
        let (condition, mut values) = condition(filter);
        values.extend(ids_within(&range).map(Sql::Integer));
        let mut find = sql.prepare_cached(&format!(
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

pub struct EntryReader<'a> {
    sql: &'a Connection,
    liveness: Liveness,
    session_ids: HashMap<i64, Arc<str>>,
}

impl<'a> EntryReader<'a> {
    pub fn new(sql: &'a Connection, liveness: Liveness) -> Self {
        Self { sql, liveness, session_ids: HashMap::new() }
    }

    pub fn page(&mut self, search: &LedgerSearch) -> Result<EntryPage, SqliteError> {
        let LedgerSearch { filter, order, start, .. } = search;
        let start = start.map(|start| start.clamp(0, LAST_ENTRY));
        let mut rest = match order {
            Order::NewestFirst => 0..=start.unwrap_or(LAST_ENTRY),
            Order::OldestFirst => start.unwrap_or(0)..=LAST_ENTRY,
        };
        let keys: Vec<_> = filter.context_labels().map(|(label, value)| label.key(value)).collect();
        let mut page = EntryPage::default();
        while let Some(block) = next_block(self.sql, &mut rest, *order, &keys)? {
            let mut candidates = candidates(self.sql, filter, block)?;
            if *order == Order::NewestFirst {
                candidates.reverse();
            }
            for number in candidates {
                if let Some(history) = self.history(number)?
                    && page.add_if_matching(history, search).is_break()
                {
                    return Ok(page);
                }
            }
            if search.is_overdue() && !rest.is_empty() {
                page.next = Some(match order {
                    Order::NewestFirst => *rest.end(),
                    Order::OldestFirst => *rest.start(),
                });
                break;
            }
        }
        Ok(page)
    }

    pub fn histories(&mut self, numbers: &[i64]) -> Result<Vec<CallHistory>, SqliteError> {
        numbers.iter().filter_map(|&number| self.history(number).transpose()).collect()
    }

    pub fn history_of(&mut self, invocation: &str) -> Result<Option<CallHistory>, SqliteError> {
        let Some(number) = find(self.sql, invocation)? else { return Ok(None) };
        self.history(number)
    }

    fn history(&mut self, number: i64) -> Result<Option<CallHistory>, SqliteError> {
        loop {
            let Some(mut history) = self.load(number)? else { return Ok(None) };
            let mut found_dead = false;
            history.fill_entry(clock::now(), |session_id| {
                let was_known = self.liveness.is_known(session_id);
                let is_alive = self.liveness.is_alive(session_id);
                found_dead |= !is_alive && !was_known;
                is_alive
            });
            // A session that has just been found dead may have finished the call in order, after
            // the entry was read. The entry is then read again.
            if !found_dead {
                return Ok(Some(history));
            }
        }
    }

    fn load(&mut self, number: i64) -> Result<Option<CallHistory>, SqliteError> {
        let mut find = self.sql.prepare_cached(
            "SELECT session, time, invocation, events FROM records
             WHERE id BETWEEN ? AND ? ORDER BY id",
        )?;
        let mut rows = find.query(ids_of(number))?;
        let mut history = None;
        while let Some(row) = rows.next()? {
            let session_id = self.session_id(row.get(0)?)?;
            let time = row.get(1)?;
            let history = match &mut history {
                Some(history) => history,
                None => history.insert(CallHistory::begin(number, row.get(2)?, time, &session_id)),
            };
            history.add_record(&session_id, time, row.get_ref(3)?.as_bytes().unwrap_or_default());
        }
        Ok(history)
    }

    fn session_id(&mut self, number: i64) -> Result<Arc<str>, SqliteError> {
        if let Some(id) = self.session_ids.get(&number) {
            return Ok(Arc::clone(id));
        }
        let mut find = self.sql.prepare_cached("SELECT id FROM sessions WHERE number = ?")?;
        let id: Option<Arc<str>> = find.query_row([number], |row| row.get(0)).optional()?;
        Ok(Arc::clone(self.session_ids.entry(number).or_insert(id.unwrap_or_default())))
    }
}
