//! The rows of approval requests, and the steps that change them within a transaction.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::{Connection, Params, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::approvals::{Answer, Approval, NewApproval};
use super::error::Fault;
use super::journal::{Record, Transaction};
use super::{Event, Result, StateDir, clock, event, liveness};
use crate::protocol::{
    ApprovalMode, ApprovalRequest, ApprovalState, Call, Context, EarlierCall, Json, ListedApproval,
    Sandbox, Time,
};

/// The column `call`. Unlike the wire's type, this is a stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredCall {
    tool: String,
    tool_id: String,
    call_id: String,
    request_id: Json,
    arguments: Json,
    #[serde(deserialize_with = "event::context")]
    context: Arc<Context>,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier: Option<EarlierCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<Sandbox>,
}

pub const LIVE: &str = "state IN ('open', 'approved')";

pub struct Stored {
    pub approval: Approval,
    entry: i64,
    /// Whether the session that asked has a key.
    keyed: bool,
}

#[derive(Default)]
pub struct Page {
    pub live: Vec<Approval>,
    /// The ids of the requests that only seem live.
    pub lapsed: Vec<String>,
    pub continues_after: Option<i64>,
}

/// The table of approvals, with what changing it takes besides the database.
pub struct Table {
    pub state: StateDir,
    pub max_value_bytes: usize,
}

impl Table {
    /// `None` if `max` requests are live.
    pub fn open(
        &self,
        transaction: &mut Transaction,
        new: &NewApproval,
        max: usize,
    ) -> Result<Option<ListedApproval>, Fault> {
        let sql = transaction.sql;
        let invocation = &new.request.call.invocation_id;
        for mut equal in select(sql, &format!("fingerprint = ? AND {LIVE}"), [&new.fingerprint])? {
            if !self.close_if_lapsed(transaction, &mut equal)? {
                let Approval { request, state, .. } = equal.approval;
                transaction.append(&self.asked(invocation, &request))?;
                return Ok(Some(ListedApproval { request, state }));
            }
        }
        if count_live(sql)? >= max {
            self.close_some_lapsed(transaction)?;
            if count_live(sql)? >= max {
                return Ok(None);
            }
        }
        let entry = transaction.append(&self.asked(invocation, &new.request))?;
        insert(transaction, entry, new)?;
        Ok(Some(ListedApproval { request: new.request.clone(), state: ApprovalState::Open }))
    }

    fn asked(&self, invocation: &str, request: &ApprovalRequest) -> Record {
        let event = Event::Asked {
            approval_id: request.approval_id.clone(),
            mode: request.mode,
            expires_at: request.expires_at,
            reason: request.reason.clone(),
            repeats: Some(request.call.invocation_id.clone()).filter(|first| first != invocation),
        };
        Record::new(invocation, vec![event], self.max_value_bytes)
    }

    pub fn current(
        &self,
        transaction: &mut Transaction,
        id: &str,
    ) -> Result<Option<Stored>, Fault> {
        let Some(mut stored) = by_id(transaction.sql, id)? else { return Ok(None) };
        self.close_if_lapsed(transaction, &mut stored)?;
        Ok(Some(stored))
    }

    fn close_if_lapsed(
        &self,
        transaction: &mut Transaction,
        stored: &mut Stored,
    ) -> Result<bool, Fault> {
        let Some(state) = self.lapse(stored, &mut HashMap::new()) else { return Ok(false) };
        // A mere look without the key must not put an unsigned record in a signed ledger.
        // Readers work out both kinds of lapse for themselves.
        if !stored.keyed || transaction.signer.key_id().is_some() {
            self.note(transaction, stored, state, Answer::default())?;
        }
        set_state(transaction, stored, state, None)?;
        Ok(true)
    }

    /// The state that a live request has fallen into without anybody's doing.
    pub fn lapse(
        &self,
        stored: &Stored,
        alive: &mut HashMap<String, bool>,
    ) -> Option<ApprovalState> {
        let Approval { request, state, session_id, .. } = &stored.approval;
        if !matches!(state, ApprovalState::Open | ApprovalState::Approved) {
            return None;
        }
        lapse(request.mode, request.expires_at, || self.is_alive(session_id, alive))
    }

    fn is_alive(&self, session_id: &str, known: &mut HashMap<String, bool>) -> bool {
        let look = || liveness::is_alive(&self.state, session_id);
        *known.entry(session_id.to_owned()).or_insert_with(look)
    }

    pub fn page(&self, sql: &Connection, after: i64, limit: u32) -> Result<Page, Fault> {
        // The inner query keeps the arguments of other pages out of the sort.
        let condition = format!(
            "rowid IN (SELECT rowid FROM approvals INDEXED BY approvals_live
                       WHERE {LIVE} AND entry > ?1 ORDER BY entry LIMIT ?2 + 1)"
        );
        let mut rows = select(sql, &condition, params![after, limit])?;
        rows.sort_by_key(|stored| stored.entry);
        let (mut page, mut alive) = (Page::default(), HashMap::new());
        if rows.len() > limit as usize {
            rows.pop();
            page.continues_after = rows.last().map(|stored| stored.entry);
        }
        for stored in rows {
            match self.lapse(&stored, &mut alive) {
                None => page.live.push(stored.approval),
                Some(_) => page.lapsed.push(stored.approval.request.approval_id),
            }
        }
        Ok(page)
    }

    pub fn close_some_lapsed(&self, transaction: &mut Transaction) -> Result<(), Fault> {
        let ids = self.lapsed_ids(transaction.sql)?;
        ids.iter().try_for_each(|id| self.current(transaction, id).map(drop))
    }

    /// Some of the requests that have lapsed. No arguments are read to find them.
    fn lapsed_ids(&self, sql: &Connection) -> Result<Vec<String>, Fault> {
        let mut find = sql.prepare_cached(&format!(
            "SELECT id, mode, expires_at, session_id FROM approvals WHERE {LIVE}"
        ))?;
        let (mut rows, mut ids, mut alive) = (find.query([])?, Vec::new(), HashMap::new());
        while ids.len() < 64
            && let Some(row) = rows.next()?
        {
            let (mode, session_id): (_, String) = (from_name(row.get(1)?)?, row.get(3)?);
            let is_alive = || self.is_alive(&session_id, &mut alive);
            if lapse(mode, clock::time(row.get(2)?), is_alive).is_some() {
                ids.push(row.get(0)?);
            }
        }
        Ok(ids)
    }

    /// Adds a change of state to the request's entry in the ledger.
    pub fn note(
        &self,
        transaction: &mut Transaction,
        stored: &Stored,
        state: ApprovalState,
        Answer { by, reason, arguments }: Answer,
    ) -> Result<(), Fault> {
        let events = vec![Event::Approval { state, by, reason, arguments }];
        let invocation = &stored.approval.request.call.invocation_id;
        let record = Record::new(invocation, events, self.max_value_bytes);
        transaction.append_to(Some(stored.entry), &record).map(drop)
    }
}

/// Without an `answer`, the stored one stays.
pub fn set_state(
    transaction: &Transaction,
    Stored { approval, .. }: &mut Stored,
    state: ApprovalState,
    answer: Option<Answer>,
) -> Result<(), Fault> {
    approval.state = state;
    approval.answer = answer.or(approval.answer.take());
    let answer = approval.answer.as_ref().map(serde_json::to_string).transpose()?;
    transaction
        .sql
        .prepare_cached("UPDATE approvals SET state = ?, answer = ? WHERE id = ?")?
        .execute(params![name(state), answer, approval.request.approval_id])?;
    Ok(())
}

/// What has become of a request that was last seen open, or approved and unused.
pub fn lapse(
    mode: ApprovalMode,
    expires_at: Time,
    asker_is_alive: impl FnOnce() -> bool,
) -> Option<ApprovalState> {
    if mode != ApprovalMode::Defer && !asker_is_alive() {
        Some(ApprovalState::Cancelled)
    } else {
        (expires_at.0.as_microsecond() <= clock::now()).then_some(ApprovalState::Expired)
    }
}

fn insert(transaction: &Transaction, entry: i64, new: &NewApproval) -> Result<(), Fault> {
    let NewApproval { request, definition, check, fingerprint } = new;
    let Call { tool, tool_id, arguments, invocation_id, call_id, request_id, context } =
        request.call.clone();
    let request_id = Json::of(&request_id);
    let (earlier, sandbox) = (request.earlier.clone(), request.sandbox.clone());
    let call =
        StoredCall { tool, tool_id, call_id, request_id, arguments, context, earlier, sandbox };
    transaction
        .sql
        .prepare_cached("INSERT INTO approvals VALUES (?,?,?,?,?,?,'open',?,?,?,?,?,NULL,?,?)")?
        .execute(params![
            entry,
            request.approval_id,
            invocation_id,
            transaction.session_id,
            transaction.signer.key_id().is_some(),
            name(request.mode),
            request.requested_at.0.as_microsecond(),
            request.expires_at.0.as_microsecond(),
            fingerprint,
            definition,
            request.reason,
            serde_json::to_string(&call)?,
            check.text(),
        ])?;
    Ok(())
}

fn count_live(sql: &Connection) -> Result<usize, Fault> {
    let mut count = sql.prepare_cached(&format!("SELECT count(*) FROM approvals WHERE {LIVE}"))?;
    Ok(count.query_row([], |row| row.get::<_, u32>(0))? as usize)
}

pub fn by_id(sql: &Connection, id: &str) -> Result<Option<Stored>, Fault> {
    Ok(select(sql, "id = ?", [id])?.pop())
}

fn select(sql: &Connection, condition: &str, params: impl Params) -> Result<Vec<Stored>, Fault> {
    let mut find = sql.prepare_cached(&format!("SELECT * FROM approvals WHERE {condition}"))?;
    find.query_and_then(params, from_row)?.collect()
}

fn from_row(row: &Row) -> Result<Stored, Fault> {
    let text = |column| row.get::<_, String>(column);
    let StoredCall { tool, tool_id, call_id, request_id, arguments, context, earlier, sandbox } =
        serde_json::from_str(&text("call")?)?;
    let request_id = serde_json::from_str(request_id.text()).unwrap_or_default();
    let invocation_id = text("invocation")?;
    let answer: Option<String> = row.get("answer")?;
    let request = ApprovalRequest {
        call: Call { tool, tool_id, arguments, invocation_id, call_id, request_id, context },
        approval_id: text("id")?,
        reason: row.get("reason")?,
        mode: from_name(text("mode")?)?,
        requested_at: clock::time(row.get("requested_at")?),
        expires_at: clock::time(row.get("expires_at")?),
        earlier,
        sandbox,
    };
    let approval = Approval {
        request,
        state: from_name(text("state")?)?,
        session_id: text("session_id")?,
        definition: text("definition")?,
        check: serde_json::from_str(&text("guards")?)?,
        answer: answer.as_deref().map(serde_json::from_str).transpose()?,
    };
    Ok(Stored { approval, entry: row.get("entry")?, keyed: row.get("keyed")? })
}

/// A variant's name, as the wire spells it.
pub fn name(variant: impl Serialize) -> String {
    Json::of(&variant).text().trim_matches('"').to_owned()
}

pub fn from_name<T: DeserializeOwned>(name: String) -> Result<T, Fault> {
    Ok(serde_json::from_value(Value::String(name))?)
}
