//! Reading entries.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;

use super::candidates::{Candidates, candidates};
use super::connection::{Socket, get};
use super::encoding::Param;
use super::fault::Fault;
use crate::store::model::clock::Micros;
use crate::store::model::filter::{Order, Page, Search};
use crate::store::model::story::Story;

/// So many entries are loaded at a time.
const CHUNK: usize = 128;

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
