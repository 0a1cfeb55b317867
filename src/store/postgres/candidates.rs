//! Narrowing a search to the entries that may match, by indexes where there are any.

use tokio_postgres::Row;

use super::connection::{Socket, get};
use super::encoding::Param;
use super::error::PostgresError;
use super::rows::LabelKeys;
use crate::store::model::event::outcome;
use crate::store::model::filter::{Filter, LedgerSearch, Order};
use crate::store::model::label::Label;

/// No index has times in the order of entries, so a search by time may have to pass over any number
/// of entries. A search with a deadline passes over at most this many with one query.
const STRIDE: i64 = 16_384;

/// How many entries one query scans for a condition that no index covers.
const SCANNED: usize = 4096;

/// An invocation is found by this many characters from the end of its id.
const ID_END: usize = 8;

pub struct Candidates {
    /// The next entries that may match.
    pub numbers: Vec<i64>,
    /// The last entry that was considered. `None` if no more follow.
    pub last_seen: Option<i64>,
}

/// Up to `limit` entries that may match, from the entry numbered `start` on.
pub async fn candidates(
    socket: &Socket,
    search: &LedgerSearch,
    start: i64,
    limit: usize,
) -> Result<Candidates, PostgresError> {
    let must_scan = search.filter.only_errors || search.filter.text_pattern().is_some();
    if !must_scan {
        return indexed_candidates(socket, search, start, limit).await;
    }
    let indexed = indexed_candidates(socket, search, start, SCANNED).await?;
    let numbers = scan(socket, search, indexed.numbers, limit).await?;
    let last_seen =
        if numbers.len() == limit { numbers.last().copied() } else { indexed.last_seen };
    Ok(Candidates { numbers, last_seen })
}

async fn indexed_candidates(
    socket: &Socket,
    search: &LedgerSearch,
    start: i64,
    limit: usize,
) -> Result<Candidates, PostgresError> {
    let end = end_of_stride(socket, search, start).await?;
    let (select, params) = select_candidates(search, start, end, limit);
    let numbers = numbers_in(&socket.query(&select, &params).await?)?;
    let last_seen = if numbers.len() == limit { numbers.last().copied() } else { end };
    Ok(Candidates { numbers, last_seen })
}

/// Up to `limit` of the entries in `numbers` whose records meet the filter's conditions on text and
/// on errors.
async fn scan(
    socket: &Socket,
    LedgerSearch { filter, order, .. }: &LedgerSearch,
    numbers: Vec<i64>,
    limit: usize,
) -> Result<Vec<i64>, PostgresError> {
    let mut params = vec![Param::Integers(numbers)];
    let mut has_text = "true";
    if let Some(pattern) = filter.text_pattern() {
        params.push(Param::text(&pattern.to_lowercase()));
        has_text = r#"lower(events COLLATE "C") LIKE $2"#;
    }
    let is_excluded =
        if filter.only_errors { "bool_or(outcome IS NOT DISTINCT FROM 'ok')" } else { "false" };
    let direction = if *order == Order::NewestFirst { "DESC" } else { "" };
    let scan = format!(
        "SELECT entry FROM sidecall.records WHERE entry = ANY ($1) GROUP BY entry
         HAVING bool_or({has_text}) AND NOT {is_excluded} ORDER BY entry {direction} LIMIT {limit}"
    );
    numbers_in(&socket.query(&scan, &params).await?)
}

/// The last entry that this query is to consider. `None` if it may go on to the ledger's end.
async fn end_of_stride(
    socket: &Socket,
    search: &LedgerSearch,
    start: i64,
) -> Result<Option<i64>, PostgresError> {
    let filter = &search.filter;
    let is_by_time = filter.since.is_some() || filter.before.is_some();
    if search.deadline.is_none()
        || !is_by_time
        || filter.run_id.is_some()
        || filter.thread_id.is_some()
    {
        return Ok(None);
    }
    let ends = "SELECT coalesce(min(entry), 0) AS first, coalesce(max(entry), 0) AS last FROM sidecall.records";
    let ends = socket.query_one(ends, &[]).await?;
    let (first, last): (i64, i64) = (get(&ends, "first")?, get(&ends, "last")?);
    Ok(match search.order {
        Order::NewestFirst => {
            Some(start.min(last).saturating_sub(STRIDE)).filter(|end| *end > first)
        }
        Order::OldestFirst => {
            Some(start.max(first).saturating_add(STRIDE)).filter(|end| *end < last)
        }
    })
}

fn numbers_in(rows: &[Row]) -> Result<Vec<i64>, PostgresError> {
    rows.iter().map(|row| get(row, "entry")).collect()
}

/// The query for the next entries that the indexes do not rule out, and its parameters.
fn select_candidates(
    search: &LedgerSearch,
    start: i64,
    end: Option<i64>,
    limit: usize,
) -> (String, Vec<Param>) {
    let (from, to, order) = match search.order {
        Order::NewestFirst => ("<=", ">=", format!("ORDER BY entry DESC LIMIT {limit}")),
        Order::OldestFirst => (">=", "<=", format!("ORDER BY entry LIMIT {limit}")),
    };
    let to = end.map_or(String::new(), |end| format!("AND entry {to} {end}"));
    let from = format!("entry {from} $1 {to}");
    let mut params = vec![Param::Integer(start)];
    let opening = opening_condition(&search.filter, &mut params);
    let Filter { call_id, id_part, .. } = &search.filter;
    let is_by_id = call_id.is_some() || id_part.as_ref().is_some_and(|part| part.len() >= ID_END);
    // `OFFSET 0` makes the planner use the index on the id. Otherwise it would expect many matches,
    // and walk all entries in their order to find the first few.
    let fence = if is_by_id { "OFFSET 0" } else { "" };
    let Some(wanted) = &search.filter.outcome else {
        let opening = opening.as_deref().unwrap_or("true");
        let select = format!(
            "SELECT DISTINCT entry FROM (SELECT entry FROM sidecall.records WHERE {opening} {fence}) opened
             WHERE {from} {order}"
        );
        return (select, params);
    };
    let and_opening = opening.map_or(String::new(), |opening| {
        format!("AND entry IN (SELECT entry FROM sidecall.records WHERE {opening} {fence})")
    });
    // The outcome of an unfinished entry can change with nothing written, so each one is a
    // candidate.
    let unfinished =
        format!("SELECT entry FROM sidecall.unfinished WHERE {from} {and_opening} {order}");
    if [outcome::RUNNING, outcome::UNKNOWN, outcome::PENDING].contains(&wanted.as_str()) {
        return (unfinished, params);
    }
    params.push(Param::text(wanted));
    let finished = format!(
        "SELECT DISTINCT entry FROM sidecall.records WHERE outcome = ${} AND {from} {and_opening} {order}",
        params.len()
    );
    (format!("({finished}) UNION ({unfinished}) {order}"), params)
}

/// The condition that the first record of each matching entry meets. `None` if the filter asks
/// nothing of that record.
fn opening_condition(filter: &Filter, params: &mut Vec<Param>) -> Option<String> {
    let mut placeholder = |param| {
        params.push(param);
        format!("${}", params.len())
    };
    let mut terms = Vec::new();
    let tool = filter.tool.as_deref().map(|tool| (Label::Tool, tool));
    for (label, value) in filter.context_labels().chain(tool) {
        terms.push(format!(
            "{} = {}",
            LabelKeys::column(label),
            placeholder(Param::Integer(label.key(value)))
        ));
    }
    if let Some(id) = &filter.call_id {
        let key = placeholder(Param::Integer(Label::Call.key(id)));
        let id = placeholder(Param::text(id));
        terms.push(format!("(call_key = {key} OR invocation = {id})"));
    }
    if let Some(id) = &filter.invocation_id {
        terms.push(format!("invocation = {}", placeholder(Param::text(id))));
    }
    if let Some(part) = &filter.id_part {
        let is_short = part.len() < ID_END;
        let part = placeholder(Param::text(part));
        terms.push(if is_short {
            format!("strpos(invocation, {part}) > 0")
        } else {
            format!(
                "(invocation BETWEEN {part} AND {part} || '~'
                  OR right(invocation, {ID_END}) = right({part}, {ID_END}))"
            )
        });
    }
    for (comparison, time) in [(">=", filter.since), ("<=", filter.before)] {
        if let Some(time) = time {
            terms.push(format!(
                "time {comparison} {}",
                placeholder(Param::Integer(time.0.as_microsecond()))
            ));
        }
    }
    (!terms.is_empty()).then(|| format!("place = 0 AND {}", terms.join(" AND ")))
}
