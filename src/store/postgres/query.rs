//! Reading entries. Indexes narrow a search.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;

use super::connection::{Socket, get};
use super::encoding::Param;
use super::fault::Fault;
use super::rows::Keys;
use crate::store::model::clock::Micros;
use crate::store::model::event::outcome;
use crate::store::model::filter::{Filter, Order, Page, Search};
use crate::store::model::label::Label;
use crate::store::model::story::Story;

/// So many entries are loaded at a time.
const CHUNK: usize = 128;

/// So many entries are scanned at a time, for what no index holds.
const SCANNED: usize = 4096;

/// An invocation is found by this many characters from the end of its id.
const ID_END: usize = 8;

const HORIZON_POLL: Duration = Duration::from_millis(2);

/// Whether a session is alive is read in the same snapshot as its records, so a call that has ended
/// in order is never taken for one whose sidecar died.
pub fn select_stories(condition: &str) -> String {
    format!(
        "SELECT entry, time, invocation, events, coalesce(id, '') AS session_id,
                sidecall.is_alive(id) AS is_alive
         FROM sidecall.records, LATERAL (SELECT (SELECT id FROM sidecall.sessions WHERE number = session)) writer
         WHERE {condition} ORDER BY entry, place, time, session, seq"
    )
}

/// From the rows of [`select_stories`], in rising order.
pub fn stories_in(rows: &[Row], now: Micros) -> Result<Vec<Story>, Fault> {
    let (mut stories, mut alive): (Vec<Story>, _) = (Vec::new(), HashSet::new());
    for row in rows {
        let (number, time) = (get(row, "entry")?, get(row, "time")?);
        let session_id: &str = get(row, "session_id")?;
        if get(row, "is_alive")? {
            alive.insert(session_id);
        }
        let mut story = match stories.pop_if(|story| story.number == number) {
            Some(story) => story,
            None => Story::begin(number, get(row, "invocation")?, time, session_id),
        };
        story.add_record(&Arc::from(session_id), time, get::<&str>(row, "events")?.as_bytes());
        stories.push(story);
    }
    stories.iter_mut().for_each(|story| story.join(now, |id| alive.contains(id)));
    Ok(stories)
}

pub async fn stories(socket: &Socket, numbers: &[i64], now: Micros) -> Result<Vec<Story>, Fault> {
    let (select, mut stories) = (select_stories("entry = ANY ($1)"), Vec::new());
    for chunk in numbers.chunks(CHUNK) {
        let rows = socket.query(&select, &[Param::Integers(chunk.to_vec())]).await?;
        stories.extend(stories_in(&rows, now)?);
    }
    Ok(stories)
}

pub async fn page(socket: &Socket, search: &Search, now: Micros) -> Result<Page, Fault> {
    let (mut start, step) = match search.order {
        Order::NewestFirst => (search.start.unwrap_or(i64::MAX), -1),
        Order::OldestFirst => (search.start.unwrap_or(0), 1),
    };
    let (mut page, mut limit) = (Page::default(), search.limit.saturating_add(1).min(CHUNK));
    loop {
        let Candidates { numbers, last_seen } = candidates(socket, search, start, limit).await?;
        let mut found = stories(socket, &numbers, now).await?;
        if search.order == Order::NewestFirst {
            found.reverse();
        }
        let has_room = found.into_iter().all(|story| page.offer(story, search));
        let Some(last) = last_seen.filter(|_| has_room) else { return Ok(page) };
        (start, limit) = (last + step, CHUNK);
        if search.is_overdue() {
            page.next = Some(start);
            return Ok(page);
        }
    }
}

struct Candidates {
    /// The next entries that may match.
    numbers: Vec<i64>,
    /// The last that was considered, unless no more follow.
    last_seen: Option<i64>,
}

async fn candidates(
    socket: &Socket,
    search: &Search,
    start: i64,
    limit: usize,
) -> Result<Candidates, Fault> {
    let (pattern, only_errors) = (search.filter.text_pattern(), search.filter.only_errors);
    let must_scan = pattern.is_some() || only_errors;
    let indexed = if must_scan { SCANNED } else { limit };
    let (select, params) = select_candidates(search, start, indexed);
    let mut numbers = numbers_in(&socket.query(&select, &params).await?)?;
    let mut last_seen = numbers.last().copied().filter(|_| numbers.len() == indexed);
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

fn numbers_in(rows: &[Row]) -> Result<Vec<i64>, Fault> {
    rows.iter().map(|row| get(row, "entry")).collect()
}

/// The next entries that the indexes do not rule out.
fn select_candidates(search: &Search, start: i64, limit: usize) -> (String, Vec<Param>) {
    let (from, order) = match search.order {
        Order::NewestFirst => ("entry <= $1", format!("ORDER BY entry DESC LIMIT {limit}")),
        Order::OldestFirst => ("entry >= $1", format!("ORDER BY entry LIMIT {limit}")),
    };
    let mut params = vec![Param::Integer(start)];
    let opening = opening_condition(&search.filter, &mut params);
    let Some(wanted) = &search.filter.outcome else {
        let opening = opening.as_deref().unwrap_or("true");
        let select = format!(
            "SELECT DISTINCT entry FROM sidecall.records WHERE {from} AND {opening} {order}"
        );
        return (select, params);
    };
    let opens_so = opening.map_or(String::new(), |opening| {
        format!("AND entry IN (SELECT entry FROM sidecall.records WHERE {opening})")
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

/// The newest entry's number, once the transactions that could still commit a lower one have ended.
/// Each of those has drawn its number already, and holds a lock on the sequence until it ends.
pub async fn last_entry(socket: &Socket) -> Result<i64, Fault> {
    let last = "SELECT coalesce(max(entry), 0) AS entry FROM sidecall.records";
    let last = get(&socket.query_one(last, &[]).await?, "entry")?;
    let writers = "SELECT ARRAY(
                       SELECT virtualtransaction FROM pg_locks
                       WHERE relation = 'sidecall.entries'::regclass AND mode = 'RowExclusiveLock'
                         AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                   ) AS writers";
    let mut awaited: Vec<String> = get(&socket.query_one(writers, &[]).await?, "writers")?;
    while !awaited.is_empty() {
        tokio::time::sleep(HORIZON_POLL).await;
        let current: Vec<String> = get(&socket.query_one(writers, &[]).await?, "writers")?;
        awaited.retain(|writer| current.contains(writer));
    }
    Ok(last)
}
