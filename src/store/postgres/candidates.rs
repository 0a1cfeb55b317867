//! Narrowing a search to the entries that may match, by indexes where there are any.

use tokio_postgres::Row;

use super::connection::{Socket, get};
use super::encoding::Param;
use super::fault::Fault;
use super::rows::Keys;
use crate::store::model::event::outcome;
use crate::store::model::filter::{Filter, Order, Search};
use crate::store::model::label::Label;

/// No index has times in the order of entries, so a search by time may pass over any number of them. One
/// with a deadline passes over so many at a time.
const STRIDE: i64 = 16_384;

/// So many entries are scanned at a time, for what no index holds.
const SCANNED: usize = 4096;

/// An invocation is found by this many characters from the end of its id.
const ID_END: usize = 8;

pub struct Candidates {
    /// The next entries that may match.
    pub numbers: Vec<i64>,
    /// The last that was considered, unless no more follow.
    pub last_seen: Option<i64>,
}

pub async fn candidates(
    socket: &Socket,
    search: &Search,
    start: i64,
    limit: usize,
) -> Result<Candidates, Fault> {
    let (pattern, only_errors) = (search.filter.text_pattern(), search.filter.only_errors);
    let must_scan = pattern.is_some() || only_errors;
    let indexed = if must_scan { SCANNED } else { limit };
    let end = end_of_stride(socket, search, start).await?;
    let (select, params) = select_candidates(search, start, end, indexed);
    let mut numbers = numbers_in(&socket.query(&select, &params).await?)?;
    let mut last_seen = numbers.last().copied().filter(|_| numbers.len() == indexed).or(end);
    if must_scan {
        let direction = if search.order == Order::NewestFirst { "DESC" } else { "" };
        let ends_well =
            if only_errors { "bool_or(outcome IS NOT DISTINCT FROM 'ok')" } else { "false" };
        let has_text =
            if pattern.is_some() { r#"lower(events COLLATE "C") LIKE $2"# } else { "true" };
        let scan = format!(
            "SELECT entry FROM sidecall.records WHERE entry = ANY ($1) GROUP BY entry
             HAVING bool_or({has_text}) AND NOT {ends_well} ORDER BY entry {direction} LIMIT {limit}"
        );
        let mut params = vec![Param::Integers(numbers)];
        params.extend(pattern.map(|pattern| Param::text(&pattern.to_lowercase())));
        numbers = numbers_in(&socket.query(&scan, &params).await?)?;
        if numbers.len() == limit {
            last_seen = numbers.last().copied();
        }
    }
    Ok(Candidates { numbers, last_seen })
}

/// The last entry to consider this time, unless that is the ledger's.
async fn end_of_stride(socket: &Socket, search: &Search, start: i64) -> Result<Option<i64>, Fault> {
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

fn numbers_in(rows: &[Row]) -> Result<Vec<i64>, Fault> {
    rows.iter().map(|row| get(row, "entry")).collect()
}

/// The next entries that the indexes do not rule out.
fn select_candidates(
    search: &Search,
    start: i64,
    end: Option<i64>,
    limit: usize,
) -> (String, Vec<Param>) {
    let (from, to, order) = match search.order {
        Order::NewestFirst => ("<=", ">=", format!("ORDER BY entry DESC LIMIT {limit}")),
        Order::OldestFirst => (">=", "<=", format!("ORDER BY entry LIMIT {limit}")),
    };
    let to = end.map_or(String::new(), |end| format!("AND entry {to} {end}"));
    let (from, mut params) = (format!("entry {from} $1 {to}"), vec![Param::Integer(start)]);
    let opening = opening_condition(&search.filter, &mut params);
    let Filter { call_id, id_part, .. } = &search.filter;
    let is_by_id = call_id.is_some() || id_part.as_ref().is_some_and(|part| part.len() >= ID_END);
    // The planner would expect many matches, and walk all entries in their order to find the first few.
    let fence = if is_by_id { "OFFSET 0" } else { "" };
    let Some(wanted) = &search.filter.outcome else {
        let opening = opening.as_deref().unwrap_or("true");
        let select = format!(
            "SELECT DISTINCT entry FROM (SELECT entry FROM sidecall.records WHERE {opening} {fence}) opened
             WHERE {from} {order}"
        );
        return (select, params);
    };
    let opens_so = opening.map_or(String::new(), |opening| {
        format!("AND entry IN (SELECT entry FROM sidecall.records WHERE {opening} {fence})")
    });
    // The outcome of an entry that is unfinished can change with nothing written.
    let unfinished =
        format!("SELECT entry FROM sidecall.unfinished WHERE {from} {opens_so} {order}");
    if [outcome::RUNNING, outcome::UNKNOWN, outcome::PENDING].contains(&wanted.as_str()) {
        return (unfinished, params);
    }
    params.push(Param::text(wanted));
    let finished = format!(
        "SELECT DISTINCT entry FROM sidecall.records WHERE outcome = ${} AND {from} {opens_so} {order}",
        params.len()
    );
    (format!("({finished}) UNION ({unfinished}) {order}"), params)
}

/// What the first record of each matching entry meets, if the filter asks anything of it.
fn opening_condition(filter: &Filter, params: &mut Vec<Param>) -> Option<String> {
    let mut name = |param| {
        params.push(param);
        format!("${}", params.len())
    };
    let mut terms = Vec::new();
    let tool = filter.tool.as_deref().map(|tool| (Label::Tool, tool));
    for (label, value) in filter.context_labels().chain(tool) {
        terms.push(format!("{} = {}", Keys::column(label), name(Param::Integer(label.key(value)))));
    }
    if let Some(id) = &filter.call_id {
        let (key, id) = (name(Param::Integer(Label::Call.key(id))), name(Param::text(id)));
        terms.push(format!("(call_key = {key} OR invocation = {id})"));
    }
    if let Some(id) = &filter.invocation_id {
        terms.push(format!("invocation = {}", name(Param::text(id))));
    }
    if let Some(part) = &filter.id_part {
        let (is_short, part) = (part.len() < ID_END, name(Param::text(part)));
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
                name(Param::Integer(time.0.as_microsecond()))
            ));
        }
    }
    (!terms.is_empty()).then(|| format!("place = 0 AND {}", terms.join(" AND ")))
}
