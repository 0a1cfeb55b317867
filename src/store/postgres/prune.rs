//! The reads that pruning plans from.

use std::collections::HashMap;

use tokio_postgres::Row;

use super::connection::get;
use super::encoding::Param;
use super::reader::ReadConnections;
use super::rows;
use crate::store::model::chain::SessionChain;
use crate::store::model::clock::Micros;
use crate::store::model::error::Result;
use crate::store::model::pruning::{ChainPosition, Checkpoints};

pub async fn positions_unless_needed(
    reader: &ReadConnections,
    entries: Vec<i64>,
    now: Micros,
) -> Result<Vec<Option<Vec<ChainPosition>>>> {
    let select = "SELECT entry, session, seq, hash FROM sidecall.records r WHERE entry = ANY ($1)
                  AND NOT EXISTS (SELECT FROM sidecall.call_keys
                                  WHERE invocation = r.invocation AND needed_until > $2)
                  AND NOT EXISTS (SELECT FROM sidecall.conversation_waits
                                  WHERE invocation = r.invocation AND needed_until > $2)";
    let position = |row: &Row| {
        let position = ChainPosition {
            session: get(row, "session")?,
            seq: get(row, "seq")?,
            hash: get(row, "hash")?,
        };
        Ok((get::<i64>(row, "entry")?, position))
    };
    let params = [Param::Integers(entries.clone()), Param::Integer(now)];
    let mut by_entry = HashMap::<_, Vec<_>>::new();
    for (entry, position) in reader.search_rows(select, &params, position).await? {
        by_entry.entry(entry).or_default().push(position);
    }
    Ok(entries.iter().map(|entry| by_entry.remove(entry)).collect())
}

pub async fn checkpoints(reader: &ReadConnections, sessions: Vec<i64>) -> Result<Checkpoints> {
    let prunings =
        reader.read_value("SELECT value FROM sidecall.totals WHERE name = 'prunings'", &[]).await?;
    let select = "SELECT * FROM sidecall.checkpoints WHERE session = ANY ($1)";
    let found = reader.search_rows(select, &[Param::Integers(sessions)], rows::checkpoint).await?;
    Ok(Checkpoints { prunings, found })
}

/// The sessions that can write no more and have no records left. A session whose lease has
/// merely expired may come back, so its lease's row must be gone. Only a search of the whole
/// ledger tells whether a killed session wrote more after its last seal.
pub async fn emptied_sessions(reader: &ReadConnections) -> Result<Vec<SessionChain>> {
    let select = "SELECT * FROM sidecall.sessions
                  WHERE EXISTS (SELECT FROM sidecall.checkpoints
                                WHERE session = number AND first = 1 AND last >= records)
                    AND NOT EXISTS (SELECT FROM sidecall.leases WHERE session_id = id)
                    AND CASE WHEN closed THEN true
                             ELSE number NOT IN (SELECT session FROM sidecall.records GROUP BY 1) END";
    reader.search_rows(select, &[], rows::session).await
}
