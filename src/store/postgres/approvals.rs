//! Reading approval requests and decisions.

use std::collections::HashSet;

use tokio_postgres::Row;

use super::connection::get;
use super::encoding::Param;
use super::reader::ReadConnections;
use super::rows;
use crate::store::model::approval::{ApprovalSelection, DecisionRow, FoundApproval, OpenCount};
use crate::store::model::clock::Micros;
use crate::store::model::error::Result;

const LIVE: &str = "state IN ('open', 'approved')";
const OPEN_TO_OTHERS: &str = "state = 'open' AND mode <> 'wait'";
const ASKER_IS_DEAD: &str = "(mode <> 'defer' AND NOT sidecall.is_alive(session_id))";

pub async fn find(
    reader: &ReadConnections,
    selection: ApprovalSelection,
) -> Result<Vec<FoundApproval>> {
    let (rest, params) = match selection {
        ApprovalSelection::Id(id) => ("id = $1".to_owned(), vec![Param::text(&id)]),
        ApprovalSelection::LiveWithFingerprint(fingerprint) => {
            (format!("{LIVE} AND fingerprint = $1"), vec![Param::text(&fingerprint)])
        }
        ApprovalSelection::LiveAfter { entry, limit } => (
            format!("{LIVE} AND entry > $1 ORDER BY entry LIMIT {limit}"),
            vec![Param::Integer(entry)],
        ),
        ApprovalSelection::OpenBefore { entry, limit } => (
            format!("{OPEN_TO_OTHERS} AND entry < $1 ORDER BY entry DESC LIMIT {limit}"),
            vec![Param::Integer(entry)],
        ),
        ApprovalSelection::ClosedBefore { place: (time, entry), limit } => (
            format!(
                "closed_at IS NOT NULL AND (closed_at, entry) < ($1, $2)
                 ORDER BY closed_at DESC, entry DESC LIMIT {limit}"
            ),
            vec![Param::Integer(time), Param::Integer(entry)],
        ),
        ApprovalSelection::Lapsed { now, limit } => (
            format!("{LIVE} AND (expires_at <= $1 OR {ASKER_IS_DEAD}) LIMIT {limit}"),
            vec![Param::Integer(now)],
        ),
    };
    let select =
        format!("SELECT *, {ASKER_IS_DEAD} AS asker_is_dead FROM sidecall.approvals WHERE {rest}");
    let found = |row: &Row| {
        Ok(FoundApproval { row: rows::approval(row)?, asker_is_dead: get(row, "asker_is_dead")? })
    };
    reader.read(&select, &params, found).await
}

pub async fn ids(reader: &ReadConnections, part: &str, limit: u32) -> Result<Vec<String>> {
    let select = format!(
        "SELECT id FROM sidecall.approvals WHERE starts_with(id, $1) OR right(id, length($1)) = $1
         ORDER BY {LIVE} DESC, entry DESC LIMIT {limit}"
    );
    reader.search_rows(&select, &[Param::text(part)], |row| get(row, "id")).await
}

pub async fn open_in_session(
    reader: &ReadConnections,
    session_id: &str,
) -> Result<HashSet<String>> {
    let select = "SELECT id FROM sidecall.approvals WHERE state = 'open' AND session_id = $1";
    let ids = reader.read(select, &[Param::text(session_id)], |row| get(row, "id")).await?;
    Ok(ids.into_iter().collect())
}

pub async fn open_count(reader: &ReadConnections) -> Result<OpenCount> {
    let select = format!(
        "SELECT count(*), coalesce(sum(entry), 0)::bigint AS sum FROM sidecall.approvals
         WHERE {OPEN_TO_OTHERS}"
    );
    let count =
        |row: &Row| Ok(OpenCount { requests: get(row, "count")?, checksum: get(row, "sum")? });
    Ok(reader.read(&select, &[], count).await?.pop().unwrap_or_default())
}

pub async fn next_expiry(reader: &ReadConnections) -> Result<Option<Micros>> {
    let next = format!(
        "SELECT min(expires_at) AS value FROM sidecall.approvals WHERE {LIVE} AND mode = 'defer'"
    );
    reader.read_value(&next, &[]).await
}

pub async fn last_decision(reader: &ReadConnections) -> Result<i64> {
    reader
        .read_value("SELECT coalesce(max(decision), 0) AS value FROM sidecall.approvals", &[])
        .await
}

pub async fn decisions(
    reader: &ReadConnections,
    after: i64,
    began_at: i64,
    limit: u32,
) -> Result<Vec<DecisionRow>> {
    let select = format!(
        "SELECT * FROM sidecall.approvals
         WHERE decision > $1 AND (decision > $2 OR (decision IS NOT NULL AND NOT heard) OR state = 'approved')
         ORDER BY decision LIMIT {limit}"
    );
    let decision = |row: &Row| {
        let number = get(row, "decision")?;
        let outcome = get(row, "decided")?;
        Ok(DecisionRow { number, outcome, approval: rows::approval(row)? })
    };
    reader.read(&select, &[Param::Integer(after), Param::Integer(began_at)], decision).await
}
