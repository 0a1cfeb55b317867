//! Approval requests. Each change of state is a compare-and-set, and is committed together with
//! its event in the ledger.

use std::collections::{HashMap, HashSet};

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::approval_table::{LIVE, Table, by_id, set_state};
use super::journal::Transaction;
use super::{Result, Store, StoreError};
use crate::protocol::{ApprovalRequest, ApprovalState, ErrorKind, Json, ListedApproval};

#[derive(Debug, Clone)]
pub struct Approval {
    pub request: ApprovalRequest,
    pub state: ApprovalState,
    /// The session that asked.
    pub session_id: String,
    pub definition: String,
    /// What the executor needs to check an edit and to resume. The store does not look inside.
    pub check: Json,
    pub answer: Option<Answer>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Answer {
    pub by: Option<String>,
    pub reason: Option<String>,
    /// An edit, masked. It is never cut.
    pub arguments: Option<Json>,
}

#[derive(Debug, Clone)]
pub struct NewApproval {
    pub request: ApprovalRequest,
    pub definition: String,
    pub check: Json,
    /// Equal for deferred requests that are to be one.
    pub fingerprint: Option<String>,
}

impl Store {
    /// Stores a request, or gives the live one with the same fingerprint.
    pub async fn open_approval(&self, new: NewApproval) -> Result<ListedApproval> {
        let (table, max) = (self.table(), self.database().limits.open_approvals);
        let bytes = new.request.call.arguments.text().len() + new.check.text().len();
        let opened =
            self.database().write(bytes, move |transaction| table.open(transaction, &new, max));
        self.database().signal.after(opened).await?.ok_or_else(|| {
            let message = format!(
                "{max} approval requests are open, which is the limit `open_approvals`. Some must \
                 be answered or expire first."
            );
            StoreError::new(ErrorKind::limit("open_approvals", max), message)
        })
    }

    /// A request as it stands, after storing what time or a sidecar's death has decided.
    pub async fn approval(&self, id: &str) -> Result<Option<Approval>> {
        let (table, id) = (self.table(), id.to_owned());
        let wanted = id.clone();
        let found = self.database().look_up(move |sql| by_id(sql, &wanted)).await?;
        match found {
            Some(stored) if table.lapse(&stored, &mut HashMap::new()).is_some() => {
                let current = self.database().write(0, move |t| table.current(t, &id)).await?;
                Ok(current.map(|stored| stored.approval))
            }
            found => Ok(found.map(|stored| stored.approval)),
        }
    }

    /// The live requests among the `limit` that follow the place `after`, oldest first, likewise.
    /// With them comes the place of the last, unless no more follow.
    pub async fn live_approvals(
        &self,
        after: i64,
        limit: u32,
    ) -> Result<(Vec<Approval>, Option<i64>)> {
        let table = self.table();
        let page = self.database().read(move |sql| table.page(sql, after, limit)).await?;
        for ids in page.lapsed.chunks(64) {
            let (table, ids) = (self.table(), ids.to_vec());
            let close = move |transaction: &mut Transaction| {
                ids.iter().try_for_each(|id| table.current(transaction, id).map(drop))
            };
            self.database().write(0, close).await?;
        }
        Ok((page.live, page.continues_after))
    }

    /// Stores what time or a sidecar's death has decided, for some of the requests.
    pub async fn close_lapsed_approvals(&self) -> Result<()> {
        let table = self.table();
        self.database().write(0, move |transaction| table.close_some_lapsed(transaction)).await
    }

    /// The ids of this session's requests that are open.
    pub async fn own_open_approvals(&self) -> Result<HashSet<String>> {
        let session_id = self.session_id().to_owned();
        self.database()
            .read(move |sql| {
                let mut find = sql.prepare_cached(&format!(
                    "SELECT id FROM approvals INDEXED BY approvals_live
                     WHERE {LIVE} AND state = 'open' AND session_id = ?"
                ))?;
                let ids = find.query_map([session_id], |row| row.get(0))?;
                Ok(ids.collect::<Result<_, _>>()?)
            })
            .await
    }

    /// A number that changes when another process writes to the store. `None` if that cannot be
    /// told without waiting.
    pub fn version(&self) -> Option<i64> {
        let journal = self.database().journal.try_lock()?;
        let mut ask = journal.sql.prepare_cached("PRAGMA data_version").ok()?;
        ask.query_row([], |row| row.get(0)).ok()
    }

    /// Uses a request up if it is approved with just this `edit`, and else gives it as it is. The
    /// ledger notes what the edit was `settled` to.
    pub async fn use_approval(
        &self,
        id: &str,
        edit: Option<Json>,
        settled: Option<Json>,
    ) -> Result<Result<(), Option<Approval>>> {
        let (table, id) = (self.table(), id.to_owned());
        let settled =
            settled.filter(|settled| edit.as_ref().map(Json::text) != Some(settled.text()));
        self.database()
            .write(0, move |transaction| {
                let Some(mut stored) = table.current(transaction, &id)? else {
                    return Ok(Err(None));
                };
                let answer = stored.approval.answer.as_ref();
                let stored_edit = answer.and_then(|answer| answer.arguments.as_ref());
                let is_as_reviewed = stored_edit.map(Json::text) == edit.as_ref().map(Json::text);
                if stored.approval.state != ApprovalState::Approved || !is_as_reviewed {
                    return Ok(Err(Some(stored.approval)));
                }
                let note = Answer { arguments: settled.clone(), ..Answer::default() };
                table.note(transaction, &stored, ApprovalState::Used, note)?;
                set_state(transaction, &mut stored, ApprovalState::Used, None).map(Ok)
            })
            .await
    }

    /// Up to `limit` ids that start or end with `part`, in any state; live requests first.
    pub async fn approval_ids(&self, part: &str, limit: u32) -> Result<Vec<String>> {
        let part = part.to_owned();
        self.database()
            .read(move |sql| {
                let mut find = sql.prepare(&format!(
                    "SELECT id FROM approvals
                     WHERE substr(id, 1, length(?1)) = ?1 OR substr(id, -length(?1)) = ?1
                     ORDER BY {LIVE} DESC, entry DESC LIMIT ?2"
                ))?;
                let ids = find.query_map(params![part, limit], |row| row.get(0))?;
                Ok(ids.collect::<Result<_, _>>()?)
            })
            .await
    }

    /// The invocation that made a request, by the request's whole id or the end that lists show.
    pub async fn invocation_of(&self, approval_id: &str) -> Result<Option<String>> {
        let id = approval_id.to_owned();
        self.database()
            .read(move |sql| {
                let mut find = sql.prepare(
                    "SELECT invocation FROM approvals WHERE id IN
                     (SELECT id FROM approvals WHERE ?1 IN (id, substr(id, -8))) LIMIT 2",
                )?;
                let mut found: Vec<_> =
                    find.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
                Ok(found.pop().filter(|_| found.is_empty()))
            })
            .await
    }

    /// Moves a request on if it is in the state `from`, and else gives it as it is (`None`: never
    /// issued). Nothing leaves a final state. Without an `answer`, the stored one stays.
    pub async fn transition(
        &self,
        id: &str,
        from: ApprovalState,
        to: ApprovalState,
        answer: Option<Answer>,
    ) -> Result<Result<Approval, Option<Approval>>> {
        let (table, id) = (self.table(), id.to_owned());
        let edit = answer.as_ref().and_then(|answer| answer.arguments.as_ref());
        let changed =
            self.database().write(edit.map_or(0, |edit| edit.text().len()), move |transaction| {
                match table.current(transaction, &id)? {
                    Some(mut stored) if stored.approval.state == from && may_follow(from, to) => {
                        table.note(transaction, &stored, to, answer.clone().unwrap_or_default())?;
                        set_state(transaction, &mut stored, to, answer.clone())?;
                        Ok(Ok(stored.approval))
                    }
                    other => Ok(Err(other.map(|stored| stored.approval))),
                }
            });
        self.database().signal.after(changed).await
    }

    fn table(&self) -> Table {
        let database = self.database();
        Table { state: database.state.clone(), max_value_bytes: database.limits.stored_value_bytes }
    }
}

fn may_follow(from: ApprovalState, to: ApprovalState) -> bool {
    use ApprovalState::{Approved, Open, Used};
    match from {
        Open => !matches!(to, Open | Used),
        Approved => to != Approved,
        _ => false,
    }
}
