//! Running an audit over one snapshot of the store.

use tokio_postgres::Row;

use super::connection::{Socket, get};
use super::error::PostgresError;
use super::rows::{self, LabelKeys};
use crate::store::model::audit::{Audit, AuditReport};
use crate::store::model::chain::{HashedRecord, PLACE_BITS};
use crate::store::model::event;

/// The hashes cover neither a record's entry number nor the table `unfinished`. These queries find
/// the calls that a change to either would split up, or hide from a filter.
const MISFILED: [(&str, &str); 3] = [
    (
        "its records are in more than one entry",
        "SELECT invocation FROM sidecall.records GROUP BY invocation
         HAVING min(entry) <> max(entry) AND bool_or(tool IS NOT NULL)",
    ),
    (
        "its entry has the records of another call",
        "SELECT min(invocation) AS invocation FROM sidecall.records GROUP BY entry
         HAVING min(invocation) <> max(invocation)",
    ),
    (
        "it has no outcome, and is not listed as unfinished",
        "SELECT min(invocation) AS invocation FROM sidecall.records r
         WHERE NOT EXISTS (SELECT FROM sidecall.unfinished WHERE entry = r.entry)
         GROUP BY entry HAVING bool_or(place = 0) AND NOT bool_or(sidecall.is_final(outcome))",
    ),
];

/// After a failure the transaction is still open, so the caller must drop the socket.
pub async fn run(socket: &Socket, mut audit: Audit) -> Result<AuditReport, PostgresError> {
    socket.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let checkpoints = socket.query("SELECT * FROM sidecall.checkpoints", &[]).await?;
    let sessions = socket.query("SELECT * FROM sidecall.sessions ORDER BY number", &[]).await?;
    audit.begin(
        checkpoints.iter().map(rows::checkpoint).collect::<Result<_, _>>()?,
        sessions.iter().map(rows::session).collect::<Result<_, _>>()?,
    );
    socket
        .execute("DECLARE chains CURSOR FOR SELECT * FROM sidecall.records ORDER BY session, seq")
        .await?;
    loop {
        let records = socket.query("FETCH 500 FROM chains", &[]).await?;
        if records.is_empty() {
            break;
        }
        for row in &records {
            check_record(row, &mut audit)?;
        }
    }
    for (trouble, select) in MISFILED {
        for row in socket.query(&format!("{select} LIMIT 1000"), &[]).await? {
            audit.problem(format!("a call is misfiled: {trouble}"), get(&row, "invocation")?);
        }
    }
    socket.execute("COMMIT").await?;
    Ok(audit.finish())
}

fn check_record(row: &Row, audit: &mut Audit) -> Result<(), PostgresError> {
    let text = |column| rows::text(row, column);
    let tool = text("tool")?;
    let call_id = text("call_id")?;
    let invocation = text("invocation")?;
    let outcome = text("outcome")?;
    let run_id = text("run_id")?;
    let events = text("events")?;
    let (entry, place): (i64, i64) = (get(row, "entry")?, get(row, "place")?);
    let record = HashedRecord {
        id: if get(row, "copied")? { entry << PLACE_BITS | place } else { place },
        session: get(row, "session")?,
        seq: get(row, "seq")?,
        time: get(row, "time")?,
        texts: [&outcome, &tool, &run_id, &call_id, &invocation, &events]
            .map(|text| text.as_deref().map(str::as_bytes)),
    };
    audit.check_record(&record, get(row, "hash")?);
    let context = match (&tool, &events) {
        (Some(_), Some(events)) => event::context_in(events.as_bytes()),
        _ => None,
    };
    let keys = LabelKeys::of(tool.as_deref(), call_id.as_deref(), context.as_deref());
    if keys != LabelKeys::in_row(row)? || place >> PLACE_BITS != 0 {
        let HashedRecord { session, seq, .. } = record;
        let message = format!("session {session}: the labels of record {seq} do not fit it");
        audit.problem(message, invocation.clone());
    }
    Ok(())
}
