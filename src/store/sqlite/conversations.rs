//! The tables of paused conversations.

use rusqlite::{Connection, OptionalExtension, params};

use super::error::SqliteError;
use super::liveness::Liveness;
use crate::store::model::change::{Applied, Hold, Refusal};
use crate::store::model::clock::{self, Micros};

/// Who holds a conversation. Both fields are `None` while nobody does.
struct CurrentHolder {
    holder: Option<String>,
    session_id: Option<String>,
}

pub fn add(
    sql: &Connection,
    name: &str,
    bytes: i64,
    most_bytes: i64,
    liveness: &mut Liveness,
) -> Result<Applied, SqliteError> {
    if current_holder(sql, name)?.is_some() {
        return Ok(Ok(()));
    }
    if !take_room(sql, bytes, most_bytes, liveness)? {
        return Ok(Err(Refusal::Full));
    }
    sql.prepare_cached("INSERT INTO conversations VALUES (?, ?, ?, NULL, NULL)")?
        .execute(params![name, clock::now(), bytes])?;
    Ok(Ok(()))
}

pub fn hold(
    sql: &Connection,
    hold: &Hold,
    session_id: &str,
    liveness: &mut Liveness,
) -> Result<Applied, SqliteError> {
    match current_holder(sql, &hold.name)? {
        None => Ok(Err(Refusal::Unknown)),
        Some(CurrentHolder { holder: Some(holder), session_id: Some(session_id) })
            if holder != hold.holder && liveness.is_alive(&session_id) =>
        {
            Ok(Err(Refusal::Conflict))
        }
        Some(_) => touch(sql, hold, session_id, 0).map(Ok),
    }
}

pub fn steps(sql: &Connection, name: &str) -> Result<Vec<Vec<u8>>, SqliteError> {
    let mut find = sql.prepare_cached(
        "SELECT sealed FROM conversation_steps WHERE conversation = ? ORDER BY place",
    )?;
    Ok(find.query_map([name], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub fn add_step(
    sql: &Connection,
    hold: &Hold,
    session_id: &str,
    sealed: &[u8],
    most_bytes: i64,
    liveness: &mut Liveness,
) -> Result<Applied, SqliteError> {
    let Some(CurrentHolder { holder, .. }) = current_holder(sql, &hold.name)? else {
        return Ok(Err(Refusal::Unknown));
    };
    if holder.as_ref() != Some(&hold.holder) {
        return Ok(Err(Refusal::Conflict));
    }
    // This comes first, so that a live session holds the conversation and `take_room` cannot remove
    // it.
    touch(sql, hold, session_id, 0)?;
    let bytes = sealed.len() as i64;
    if !take_room(sql, bytes, most_bytes, liveness)? {
        return Ok(Err(Refusal::Full));
    }
    sql.prepare_cached("INSERT INTO conversation_steps VALUES (NULL, ?, ?)")?
        .execute(params![hold.name, sealed])?;
    touch(sql, hold, session_id, bytes).map(Ok)
}

pub fn release(
    sql: &Connection,
    hold: &Hold,
    waits_for: Option<&[String]>,
) -> Result<(), SqliteError> {
    let released = sql.execute(
        "UPDATE conversations SET holder = NULL, session_id = NULL, touched_at = ?
         WHERE name = ? AND holder = ?",
        params![clock::now(), hold.name, hold.holder],
    )?;
    if released == 0 {
        return Ok(());
    }
    let Some(ids) = waits_for else { return Ok(()) };
    sql.execute("DELETE FROM conversation_waits WHERE conversation = ?", [&hold.name])?;
    let mut add = sql.prepare_cached(
        "INSERT INTO conversation_waits SELECT ?, invocation, expires_at FROM approvals WHERE id = ?",
    )?;
    for id in ids {
        add.execute([&hold.name, id])?;
    }
    Ok(())
}

/// `None` if there is no such conversation.
fn current_holder(sql: &Connection, name: &str) -> Result<Option<CurrentHolder>, SqliteError> {
    let mut find =
        sql.prepare_cached("SELECT holder, session_id FROM conversations WHERE name = ?")?;
    let found = find.query_row([name], |row| {
        Ok(CurrentHolder { holder: row.get(0)?, session_id: row.get(1)? })
    });
    Ok(found.optional()?)
}

/// Makes `hold` the holder, notes the time, and adds to the conversation's size.
fn touch(
    sql: &Connection,
    hold: &Hold,
    session_id: &str,
    more_bytes: i64,
) -> Result<(), SqliteError> {
    let mut update = sql.prepare_cached(
        "UPDATE conversations SET holder = ?, session_id = ?, touched_at = ?, bytes = bytes + ?
         WHERE name = ?",
    )?;
    update.execute(params![hold.holder, session_id, clock::now(), more_bytes, hold.name])?;
    Ok(())
}

/// Adds `bytes` to the total of all conversations, and removes the longest idle ones if that is
/// needed to stay within `most_bytes`. False if there is still no room.
fn take_room(
    sql: &Connection,
    bytes: i64,
    most_bytes: i64,
    liveness: &mut Liveness,
) -> Result<bool, SqliteError> {
    if bytes > most_bytes {
        return Ok(false);
    }
    let mut count = sql.prepare_cached(
        "UPDATE totals SET conversation_bytes = conversation_bytes + ? WHERE conversation_bytes <= ?",
    )?;
    while count.execute([bytes, most_bytes - bytes])? == 0 {
        if !remove_oldest_idle(sql, Micros::MAX, liveness)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Removes one conversation that nobody holds, that waits for nothing, and that was last touched
/// before `before`. False if there is none.
pub fn remove_oldest_idle(
    sql: &Connection,
    before: Micros,
    liveness: &mut Liveness,
) -> Result<bool, SqliteError> {
    let mut find = sql.prepare_cached(
        "SELECT name, session_id FROM conversations WHERE touched_at < ? AND NOT EXISTS
         (SELECT 1 FROM conversation_waits WHERE conversation = name AND needed_until > ?)
         ORDER BY touched_at",
    )?;
    let mut rows = find.query([before, clock::now()])?;
    while let Some(row) = rows.next()? {
        let (name, session_id): (String, Option<String>) = (row.get(0)?, row.get(1)?);
        if !session_id.is_some_and(|id| liveness.is_alive(&id)) {
            drop(rows);
            return Ok(sql.execute("DELETE FROM conversations WHERE name = ?", [name])? > 0);
        }
    }
    Ok(false)
}
