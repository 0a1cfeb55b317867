//! Reading entries.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;

use super::candidates::{Candidates, candidates};
use super::connection::{Socket, get};
use super::encoding::Param;
use super::error::PostgresError;
use crate::store::model::clock::Micros;
use crate::store::model::filter::{EntryPage, LedgerSearch, Order};
use crate::store::model::history::CallHistory;

/// How many entries one query loads.
const CHUNK: usize = 128;

/// How often [`last_entry`] checks whether the open transactions have ended.
const OPEN_COMMITS_POLL: Duration = Duration::from_millis(2);

/// The query for the records of the entries that meet `condition`. It reads whether each session is
/// alive in the same snapshot, so a call that has ended in order is never taken for one whose
/// sidecar died.
pub fn select_histories(condition: &str) -> String {
    format!(
        "SELECT entry, time, invocation, events, coalesce(id, '') AS session_id,
                sidecall.is_alive(id) AS is_alive
         FROM sidecall.records, LATERAL (SELECT (SELECT id FROM sidecall.sessions WHERE number = session)) writer
         WHERE {condition} ORDER BY entry, place, time, session, seq"
    )
}

/// Joins the rows of [`select_histories`] into entries, in rising order.
pub fn histories_in(rows: &[Row], now: Micros) -> Result<Vec<CallHistory>, PostgresError> {
    let mut histories: Vec<CallHistory> = Vec::new();
    let mut alive = HashSet::new();
    for row in rows {
        let number = get(row, "entry")?;
        let time = get(row, "time")?;
        let session_id: &str = get(row, "session_id")?;
        if get(row, "is_alive")? {
            alive.insert(session_id);
        }
        let mut history = match histories.pop_if(|history| history.number == number) {
            Some(history) => history,
            None => CallHistory::begin(number, get(row, "invocation")?, time, session_id),
        };
        history.add_record(&Arc::from(session_id), time, get::<&str>(row, "events")?.as_bytes());
        histories.push(history);
    }
    for history in &mut histories {
        history.fill_entry(now, |id| alive.contains(id));
    }
    Ok(histories)
}

pub async fn histories(
    socket: &Socket,
    numbers: &[i64],
    now: Micros,
) -> Result<Vec<CallHistory>, PostgresError> {
    let select = select_histories("entry = ANY ($1)");
    let mut histories = Vec::new();
    for chunk in numbers.chunks(CHUNK) {
        let rows = socket.query(&select, &[Param::Integers(chunk.to_vec())]).await?;
        histories.extend(histories_in(&rows, now)?);
    }
    Ok(histories)
}

pub async fn page(
    socket: &Socket,
    search: &LedgerSearch,
    now: Micros,
) -> Result<EntryPage, PostgresError> {
    let (mut start, direction) = match search.order {
        Order::NewestFirst => (search.start.unwrap_or(i64::MAX), -1),
        Order::OldestFirst => (search.start.unwrap_or(0), 1),
    };
    let mut page = EntryPage::default();
    // One entry more than the page holds tells where the next page starts.
    let mut limit = search.limit.saturating_add(1).min(CHUNK);
    loop {
        let Candidates { numbers, last_seen } = candidates(socket, search, start, limit).await?;
        let mut found = histories(socket, &numbers, now).await?;
        if search.order == Order::NewestFirst {
            found.reverse();
        }
        for history in found {
            if page.add_if_matching(history, search).is_break() {
                return Ok(page);
            }
        }
        let Some(last) = last_seen else { return Ok(page) };
        start = last + direction;
        limit = CHUNK;
        if search.is_overdue() {
            page.next = Some(start);
            return Ok(page);
        }
    }
}

/// The newest entry's number, once the transactions that could still commit a lower number have
/// ended. Each such transaction has drawn its number already, and so holds a lock on the sequence
/// until it ends.
pub async fn last_entry(socket: &Socket) -> Result<i64, PostgresError> {
    let last = "SELECT coalesce(max(entry), 0) AS entry FROM sidecall.records";
    let last = get(&socket.query_one(last, &[]).await?, "entry")?;
    let writers = "SELECT ARRAY(
                       SELECT virtualtransaction FROM pg_locks
                       WHERE relation = 'sidecall.entries'::regclass AND mode = 'RowExclusiveLock'
                         AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                   ) AS writers";
    let mut awaited: Vec<String> = get(&socket.query_one(writers, &[]).await?, "writers")?;
    while !awaited.is_empty() {
        tokio::time::sleep(OPEN_COMMITS_POLL).await;
        let current: Vec<String> = get(&socket.query_one(writers, &[]).await?, "writers")?;
        awaited.retain(|writer| current.contains(writer));
    }
    Ok(last)
}
