//! Taking an audit through one snapshot of the store.

use tokio_postgres::Row;

use super::connection::{Socket, get};
use super::fault::Fault;
use super::rows::{self, Keys};
use crate::store::model::audit::{Audit, Verdict};
use crate::store::model::chain::{Link, PLACE_BITS};
use crate::store::model::event;

/// Hashes do not cover the number of a record's entry, nor the list of unfinished entries. Each of
/// these finds calls that a change to them would tear apart, or hide from a filter.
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

/// After a failure, drop the socket.
pub async fn run(socket: &Socket, mut audit: Audit) -> Result<Verdict, Fault> {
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
        records.iter().try_for_each(|row| check_record(row, &mut audit))?;
    }
    for (trouble, select) in MISFILED {
        for row in socket.query(&format!("{select} LIMIT 1000"), &[]).await? {
            audit.problem(format!("a call is misfiled: {trouble}"), get(&row, "invocation")?);
        }
    }
    socket.execute("COMMIT").await?;
    Ok(audit.finish())
}

fn check_record(row: &Row, audit: &mut Audit) -> Result<(), Fault> {
    let text = |column| rows::text(row, column);
    let (tool, call_id, invocation) = (text("tool")?, text("call_id")?, text("invocation")?);
    let (outcome, run_id, events) = (text("outcome")?, text("run_id")?, text("events")?);
    let (entry, place): (i64, i64) = (get(row, "entry")?, get(row, "place")?);
    let link = Link {
        id: if get(row, "copied")? { entry << PLACE_BITS | place } else { place },
        session: get(row, "session")?,
        seq: get(row, "seq")?,
        time: get(row, "time")?,
        texts: [&outcome, &tool, &run_id, &call_id, &invocation, &events]
            .map(|text| text.as_deref().map(str::as_bytes)),
    };
    audit.record(&link, get(row, "hash")?);
    let context =
        tool.as_ref().and(events.as_ref()).and_then(|it| event::context_in(it.as_bytes()));
    let keys = Keys::of(tool.as_deref(), call_id.as_deref(), context.as_deref());
    if keys != Keys::in_row(row)? || place >> PLACE_BITS != 0 {
        let Link { session, seq, .. } = link;
        let message = format!("session {session}: the labels of record {seq} do not fit it");
        audit.problem(message, invocation.clone());
    }
    Ok(())
}
