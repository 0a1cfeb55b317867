//! The decisions on deferred requests, in their order, and which of them a host has heard.

use rusqlite::{Connection, params};
use tokio::sync::watch;

use super::approval_table::{LIVE, by_id, from_name};
use super::error::Fault;
use super::{Approval, Result, Store, clock};
use crate::protocol::{ApprovalState, Time};

/// A decision is due to a listener if it is past `?1`, and either came since the listener began at
/// `?2`, or still waits for somebody.
const DUE: &str = "number > ?1 AND (number > ?2 OR NOT heard OR state = 'approved')";

#[derive(Debug, Clone)]
pub struct Decided {
    pub number: i64,
    /// The state that the decision led to. The request may have been used since.
    pub outcome: ApprovalState,
    pub approval: Approval,
}

impl Store {
    /// Marked as changed whenever any process opens or answers a request.
    pub fn approval_changes(&self) -> Result<watch::Receiver<()>> {
        self.database().signal.subscribe()
    }

    /// The number of the newest decision; 0 before the first.
    pub async fn last_decision(&self) -> Result<i64> {
        let last = "SELECT ifnull(max(number), 0) FROM decisions";
        self.database().look_up(move |sql| Ok(sql.query_row(last, [], |row| row.get(0))?)).await
    }

    /// The next decisions past `after`, for a listener that began when `began_at` was the newest.
    pub async fn decisions(&self, after: i64, began_at: i64, limit: u32) -> Result<Vec<Decided>> {
        self.database().read(move |sql| page(sql, after, began_at, limit)).await
    }

    pub async fn mark_heard_up_to(&self, number: i64) -> Result<()> {
        let mark = "UPDATE decisions SET heard = 1 WHERE number <= ? AND NOT heard";
        self.database().write(0, move |t| Ok(t.sql.execute(mark, [number]).map(drop)?)).await
    }

    pub async fn mark_heard(&self, approval_id: &str) -> Result<()> {
        let id = approval_id.to_owned();
        let mark = "UPDATE decisions SET heard = 1 WHERE approval = ? AND NOT heard";
        self.database().write(0, move |t| Ok(t.sql.execute(mark, [&id]).map(drop)?)).await
    }

    /// When the next live deferred request expires.
    pub async fn next_expiry(&self) -> Result<Option<Time>> {
        let next = format!(
            "SELECT min(expires_at) FROM approvals INDEXED BY approvals_live
             WHERE {LIVE} AND mode = 'defer'"
        );
        let read = move |sql: &Connection| Ok(sql.query_row(&next, [], |row| row.get(0))?);
        let next: Option<i64> = self.database().read(read).await?;
        Ok(next.map(clock::time))
    }
}

fn page(sql: &Connection, after: i64, began_at: i64, limit: u32) -> Result<Vec<Decided>, Fault> {
    let mut find = sql.prepare_cached(&format!(
        "SELECT number, outcome, id FROM decisions JOIN approvals ON id = approval
         WHERE {DUE} ORDER BY number LIMIT ?3"
    ))?;
    let (mut rows, mut page) = (find.query(params![after, began_at, limit])?, Vec::new());
    while let Some(row) = rows.next()? {
        if let Some(stored) = by_id(sql, &row.get::<_, String>(2)?)? {
            let (number, outcome) = (row.get(0)?, from_name(row.get(1)?)?);
            page.push(Decided { number, outcome, approval: stored.approval });
        }
    }
    Ok(page)
}
