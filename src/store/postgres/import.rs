//! Filling an empty store with the state of a folder, in one transaction.

use std::sync::Arc;

use serde::Serialize;

use super::address::Address;
use super::connection::{PostgresConnection, Socket, get};
use super::encoding::Param;
use super::error::PostgresError;
use super::format;
use super::rows::LabelKeys;
use crate::store::model::dump::{DumpRow, DumpValue};
use crate::store::model::error::Result;
use crate::store::model::event;

/// Fills the tables that SQLite has no equivalent of, from the rows that were copied.
const DERIVE: &str = r#"
    INSERT INTO sidecall.unfinished SELECT entry FROM (
        SELECT DISTINCT ON (entry) entry, outcome FROM sidecall.records
        WHERE place = 0 OR NOT starts_with(events, '[{"late":') ORDER BY entry, place DESC) last
    WHERE NOT sidecall.is_final(outcome);
    UPDATE sidecall.totals SET value = coalesce(CASE name
        WHEN 'sessions' THEN greatest((SELECT max(number) FROM sidecall.sessions),
                                      (SELECT max(last) FROM sidecall.checkpoints WHERE session = 0))
        WHEN 'cache_entries' THEN (SELECT count(*) FROM sidecall.cache)
        WHEN 'cache_bytes' THEN (SELECT sum(bytes) FROM sidecall.cache)
        WHEN 'counts' THEN (SELECT count(*) FROM sidecall.counts)
        WHEN 'result_bytes' THEN (SELECT sum(bytes) FROM sidecall.results)
        WHEN 'conversation_bytes' THEN (SELECT sum(bytes) FROM sidecall.conversations)
    END, 0);
    ANALYZE sidecall.records"#;

/// Makes the sequences go on from the highest numbers that the folder has ever used.
const CONTINUE_SEQUENCES: &str = "
    SELECT setval('sidecall.entries', greatest(1, entry, (SELECT max(entry) FROM sidecall.records))),
           setval('sidecall.places', greatest(nextval('sidecall.places'), decision,
               (SELECT max(place) FROM sidecall.cache), (SELECT max(place) FROM sidecall.counts),
               (SELECT max(place) FROM sidecall.call_keys), (SELECT max(place) FROM sidecall.results),
               (SELECT max(place) FROM sidecall.conversation_steps)))
    FROM jsonb_to_recordset($1::jsonb) AS last (entry bigint, decision bigint)";

/// An open transaction, during which no sidecar can begin to record. Dropping it rolls the
/// transaction back.
pub struct Import {
    address: Arc<Address>,
    socket: Arc<Socket>,
    pub store_id: String,
    /// The id of the move that has filled this store, if one has.
    pub move_id: Option<String>,
    pub is_empty: bool,
}

#[derive(Serialize)]
struct CopiedRecord<'a> {
    #[serde(flatten)]
    row: &'a DumpRow,
    #[serde(flatten)]
    keys: LabelKeys,
    copied: bool,
}

impl Import {
    pub async fn begin(address: &Arc<Address>) -> Result<Self> {
        let begin = async {
            let socket = PostgresConnection::new(address).socket().await?;
            format::bring_up_to_date(&socket).await?;
            let longer_timeout = "SET LOCAL idle_in_transaction_session_timeout = '60s'";
            socket.execute(&format!("{}; {longer_timeout}", format::BEGIN)).await?;
            let lock = "SELECT value = 0 AS is_empty FROM sidecall.totals WHERE name = 'sessions' FOR UPDATE";
            let is_empty = get(&socket.query_one(lock, &[]).await?, "is_empty")?;
            let found = socket.query_one("SELECT * FROM sidecall.format", &[]).await?;
            let store_id = get(&found, "store_id")?;
            let move_id = get(&found, "move_id")?;
            Ok(Self { address: Arc::clone(address), socket, store_id, move_id, is_empty })
        };
        begin.await.map_err(|error: PostgresError| error.explain(address))
    }

    pub async fn add(&self, table: &'static str, rows: &[DumpRow]) -> Result<()> {
        let insert = format!(
            "INSERT INTO sidecall.{table}
             SELECT * FROM jsonb_populate_recordset(NULL::sidecall.{table}, $1::jsonb)"
        );
        let (statement, rows) = match table {
            "last_numbers" => (CONTINUE_SEQUENCES, Param::json(&rows)),
            "records" => (&*insert, Param::json(&rows.iter().map(with_keys).collect::<Vec<_>>())),
            _ => (&*insert, Param::json(&rows)),
        };
        self.socket
            .query(statement, &[rows])
            .await
            .map(drop)
            .map_err(|error| error.explain(&self.address))
    }

    /// Does everything that is left except the commit.
    pub async fn complete(&self, move_id: &str) -> Result<()> {
        let complete = async {
            self.socket.execute(DERIVE).await?;
            self.socket
                .query("UPDATE sidecall.format SET move_id = $1", &[Param::text(move_id)])
                .await
        };
        complete.await.map(drop).map_err(|error| error.explain(&self.address))
    }

    pub async fn commit(self) -> Result<()> {
        // The commit must reach the disk whatever the server's setting is, because the folder stays
        // closed from here on.
        let commit = "SET LOCAL synchronous_commit = on; COMMIT";
        self.socket.execute(commit).await.map_err(|error| error.explain(&self.address))
    }
}

fn with_keys(row: &DumpRow) -> CopiedRecord<'_> {
    let text = |column| match row.get(column) {
        Some(DumpValue::Text(text)) => Some(text.as_str()),
        _ => None,
    };
    let context = match (text("tool"), text("events")) {
        (Some(_), Some(events)) => event::context_in(events.as_bytes()),
        _ => None,
    };
    CopiedRecord {
        row,
        keys: LabelKeys::of(text("tool"), text("call_id"), context.as_deref()),
        copied: true,
    }
}
