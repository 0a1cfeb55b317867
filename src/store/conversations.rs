//! Paused conversations: who is resuming each, and the steps that it has taken since its pause.
//! The store does not look inside a step.

use rusqlite::{Connection, OptionalExtension, params};

use super::clock::{self, Micros};
use super::error::Fault;
use super::journal::Transaction;
use super::{Result, StateDir, Store, liveness};

/// What a conversation counts for without its steps, so that their number has a bound too.
const LEAST_BYTES: usize = 512;

/// A conversation, and one attempt to go on with it.
#[derive(Debug, Clone)]
pub struct Hold {
    pub name: String,
    pub holder: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HoldRefusal {
    Unknown,
    HeldByAnother,
    /// `limits.conversation_bytes` is used up by conversations that wait or are held.
    NoRoom,
}

type Held<T> = Result<Result<T, HoldRefusal>>;

impl Store {
    /// Adds a conversation, unless it is there.
    pub async fn add_conversation(&self, name: &str) -> Held<()> {
        let (name, room) = (name.to_owned(), self.room());
        self.database()
            .write(0, move |transaction| {
                let sql = transaction.sql;
                if holder_of(sql, &name)?.is_some() {
                    return Ok(Ok(()));
                }
                if !room.take(sql, LEAST_BYTES)? {
                    return Ok(Err(HoldRefusal::NoRoom));
                }
                sql.prepare_cached("INSERT INTO conversations VALUES (?, ?, ?, NULL, NULL)")?
                    .execute(params![name, clock::now(), LEAST_BYTES as i64])?;
                Ok(Ok(()))
            })
            .await
    }

    /// Takes the conversation, unless a live sidecar holds it for another, and gives its steps.
    pub async fn hold_conversation(&self, hold: &Hold) -> Held<Vec<Vec<u8>>> {
        let (wanted, state) = (hold.clone(), self.state_dir().clone());
        let take = move |transaction: &mut Transaction| {
            Ok(match holder_of(transaction.sql, &wanted.name)? {
                None => Err(HoldRefusal::Unknown),
                Some(Some((holder, session_id)))
                    if holder != wanted.holder && liveness::is_alive(&state, &session_id) =>
                {
                    Err(HoldRefusal::HeldByAnother)
                }
                Some(_) => Ok(touch(transaction, &wanted, 0)?),
            })
        };
        if let Err(refusal) = self.database().write(0, take).await? {
            return Ok(Err(refusal));
        }
        let name = hold.name.clone();
        self.database()
            .read(move |sql| {
                let mut find = sql.prepare_cached(
                    "SELECT sealed FROM conversation_steps WHERE conversation = ? ORDER BY place",
                )?;
                Ok(Ok(find.query_map([name], |row| row.get(0))?.collect::<Result<_, _>>()?))
            })
            .await
    }

    /// A holder whose sidecar has died may go on from a new one, unless another has taken over.
    pub async fn add_step(&self, hold: &Hold, sealed: Vec<u8>) -> Held<()> {
        let (hold, room) = (hold.clone(), self.room());
        self.database()
            .write(sealed.len(), move |transaction| {
                let sql = transaction.sql;
                match holder_of(sql, &hold.name)? {
                    None => return Ok(Err(HoldRefusal::Unknown)),
                    Some(Some((holder, _))) if holder == hold.holder => {}
                    Some(_) => return Ok(Err(HoldRefusal::HeldByAnother)),
                }
                touch(transaction, &hold, 0)?;
                if !room.take(sql, sealed.len())? {
                    return Ok(Err(HoldRefusal::NoRoom));
                }
                sql.prepare_cached("INSERT INTO conversation_steps VALUES (NULL, ?, ?)")?
                    .execute(params![hold.name, sealed])?;
                touch(transaction, &hold, sealed.len()).map(Ok)
            })
            .await
    }

    /// Does nothing if `hold` does not hold it. `waits_for` replaces the requests that it waits for.
    pub async fn release_conversation(
        &self,
        hold: &Hold,
        waits_for: Option<Vec<String>>,
    ) -> Result<()> {
        let hold = hold.clone();
        self.database()
            .write(0, move |transaction| {
                let sql = transaction.sql;
                let released = sql.execute(
                    "UPDATE conversations SET holder = NULL, session_id = NULL, touched_at = ?
                     WHERE name = ? AND holder = ?",
                    params![clock::now(), hold.name, hold.holder],
                )?;
                let Some(ids) = waits_for.as_ref().filter(|_| released > 0) else { return Ok(()) };
                sql.execute("DELETE FROM conversation_waits WHERE conversation = ?", [&hold.name])?;
                let mut add = sql.prepare_cached(
                    "INSERT INTO conversation_waits
                     SELECT ?, invocation, expires_at FROM approvals WHERE id = ?",
                )?;
                ids.iter().try_for_each(|id| Ok(add.execute([&hold.name, id]).map(drop)?))
            })
            .await
    }

    fn room(&self) -> Room {
        let most_bytes = self.database().limits.conversation_bytes;
        Room { state: self.state_dir().clone(), most_bytes }
    }
}

/// `None` if there is no such conversation. Otherwise its holder and that one's session, if any.
fn holder_of(sql: &Connection, name: &str) -> Result<Option<Option<(String, String)>>, Fault> {
    let mut find =
        sql.prepare_cached("SELECT holder, session_id FROM conversations WHERE name = ?")?;
    let pair = |row: &rusqlite::Row| Ok(row.get::<_, Option<String>>(0)?.zip(row.get(1)?));
    Ok(find.query_row([name], pair).optional()?)
}

fn touch(transaction: &Transaction, hold: &Hold, more_bytes: usize) -> Result<(), Fault> {
    let mut update = transaction.sql.prepare_cached(
        "UPDATE conversations SET holder = ?, session_id = ?, touched_at = ?, bytes = bytes + ?
         WHERE name = ?",
    )?;
    let (session_id, bytes) = (transaction.session_id, more_bytes as i64);
    update.execute(params![hold.holder, session_id, clock::now(), bytes, hold.name])?;
    Ok(())
}

struct Room {
    state: StateDir,
    most_bytes: usize,
}

impl Room {
    /// Counts `bytes` in, if need be at the cost of the conversations that have been idle longest.
    fn take(&self, sql: &Connection, bytes: usize) -> Result<bool, Fault> {
        let Some(most) = self.most_bytes.checked_sub(bytes) else { return Ok(false) };
        let mut count = sql.prepare_cached(
            "UPDATE totals SET conversation_bytes = conversation_bytes + ?
             WHERE conversation_bytes <= ?",
        )?;
        while count.execute([bytes as i64, i64::try_from(most).unwrap_or(i64::MAX)])? == 0 {
            if !remove_oldest_idle(sql, &self.state, Micros::MAX)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Removes one conversation that nobody holds, that waits for nothing, and that was last touched
/// before `before`. False if there is none.
pub fn remove_oldest_idle(
    sql: &Connection,
    state: &StateDir,
    before: Micros,
) -> Result<bool, Fault> {
    let mut find = sql.prepare_cached(
        "SELECT name, session_id FROM conversations WHERE touched_at < ? AND NOT EXISTS
         (SELECT 1 FROM conversation_waits WHERE conversation = name AND needed_until > ?)
         ORDER BY touched_at",
    )?;
    let mut rows = find.query([before, clock::now()])?;
    while let Some(row) = rows.next()? {
        let (name, session_id): (String, Option<String>) = (row.get(0)?, row.get(1)?);
        if !session_id.is_some_and(|id| liveness::is_alive(state, &id)) {
            drop(rows);
            return Ok(sql.execute("DELETE FROM conversations WHERE name = ?", [name])? > 0);
        }
    }
    Ok(false)
}
