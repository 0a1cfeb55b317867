//! Reading the model's types from PostgreSQL's rows.

use serde::Serialize;
use tokio_postgres::Row;

use super::connection::get;
use super::encoding::unescape;
use super::error::PostgresError;
use crate::protocol::Context;
use crate::rules::Amount;
use crate::store::model::approval::ApprovalRow;
use crate::store::model::budget::{BudgetSlot, Terms};
use crate::store::model::chain::{Checkpoint, SessionChain};
use crate::store::model::change::{KeptResult, KeyHolder};
use crate::store::model::credential::Credential;
use crate::store::model::label::Label;
use crate::store::model::record::RunTool;

/// The columns by which a record that opens an entry is found.
#[derive(Debug, PartialEq, Serialize)]
pub struct LabelKeys {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_key: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_key: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_key: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_key: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_key: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_key: Option<i64>,
}

impl LabelKeys {
    pub fn of(tool: Option<&str>, call_id: Option<&str>, context: Option<&Context>) -> Self {
        let in_context = |label: Label| label.key_in(context?);
        Self {
            tool_key: tool.map(|tool| Label::Tool.key(tool)),
            call_key: call_id.map(|id| Label::Call.key(id)),
            run_key: in_context(Label::Run),
            thread_key: in_context(Label::Thread),
            user_key: in_context(Label::User),
            agent_key: in_context(Label::Agent),
        }
    }

    pub fn in_row(row: &Row) -> Result<Self, PostgresError> {
        let key = |label| get(row, Self::column(label));
        Ok(Self {
            tool_key: key(Label::Tool)?,
            call_key: key(Label::Call)?,
            run_key: key(Label::Run)?,
            thread_key: key(Label::Thread)?,
            user_key: key(Label::User)?,
            agent_key: key(Label::Agent)?,
        })
    }

    pub fn column(label: Label) -> &'static str {
        match label {
            Label::Tool => "tool_key",
            Label::Call => "call_key",
            Label::Run => "run_key",
            Label::Thread => "thread_key",
            Label::User => "user_key",
            Label::Agent => "agent_key",
        }
    }
}

/// Reads a column that holds what a user or a model has written, and so may have escapes.
pub fn text(row: &Row, column: &str) -> Result<Option<String>, PostgresError> {
    Ok(get::<Option<&str>>(row, column)?.map(|stored| unescape(stored).into_owned()))
}

fn amount(row: &Row, column: &str) -> Result<Amount, PostgresError> {
    Amount::parse(get(row, column)?)
        .ok_or_else(|| PostgresError::Damaged(format!("a budget's {column} is no amount")))
}

pub fn approval(row: &Row) -> Result<ApprovalRow, PostgresError> {
    Ok(ApprovalRow {
        entry: get(row, "entry")?,
        id: get(row, "id")?,
        invocation: get(row, "invocation")?,
        session_id: get(row, "session_id")?,
        keyed: get(row, "keyed")?,
        mode: get(row, "mode")?,
        state: get(row, "state")?,
        requested_at: get(row, "requested_at")?,
        expires_at: get(row, "expires_at")?,
        fingerprint: get(row, "fingerprint")?,
        definition: get(row, "definition")?,
        reason: text(row, "reason")?,
        answer: get(row, "answer")?,
        call: get(row, "call")?,
        guards: get(row, "guards")?,
        closed_at: get(row, "closed_at")?,
    })
}

pub fn credential(row: &Row) -> Result<Credential, PostgresError> {
    Ok(Credential {
        digest: get(row, "digest")?,
        name: text(row, "name")?.unwrap_or_default(),
        is_session: get(row, "is_session")?,
        sees_ledger: get(row, "sees_ledger")?,
        created_at: get(row, "created_at")?,
        expires_at: get(row, "expires_at")?,
    })
}

pub fn session(row: &Row) -> Result<SessionChain, PostgresError> {
    Ok(SessionChain {
        number: get(row, "number")?,
        id: get(row, "id")?,
        started: get(row, "started")?,
        key_id: get(row, "key_id")?,
        records: get(row, "records")?,
        head: get(row, "head")?,
        closed: get(row, "closed")?,
        seal: get(row, "seal")?,
    })
}

pub fn checkpoint(row: &Row) -> Result<Checkpoint, PostgresError> {
    Ok(Checkpoint {
        session: get(row, "session")?,
        first: get(row, "first")?,
        last: get(row, "last")?,
        head: get(row, "head")?,
        key_id: get(row, "key_id")?,
        seal: get(row, "seal")?,
    })
}

pub fn result(row: &Row) -> Result<KeptResult, PostgresError> {
    Ok(KeptResult {
        value: get(row, "value")?,
        content: get(row, "content")?,
        bytes: get(row, "bytes")?,
    })
}

pub fn key_holder(row: &Row) -> Result<KeyHolder, PostgresError> {
    Ok(KeyHolder {
        place: get(row, "place")?,
        invocation_id: get(row, "invocation")?,
        definition: get(row, "definition")?,
        idempotency_key: get(row, "idempotency_key")?,
    })
}

pub fn run_tool(row: &Row) -> Result<RunTool, PostgresError> {
    let tool = text(row, "tool")?.unwrap_or_default();
    Ok(RunTool { run: get(row, "run")?, tool, tags: get(row, "tags")? })
}

pub fn terms(row: &Row) -> Result<Terms, PostgresError> {
    Ok(Terms {
        account: get(row, "account")?,
        budget: text(row, "budget")?.unwrap_or_default(),
        per: text(row, "per")?,
        max: amount(row, "max")?,
        window: get(row, "window")?,
    })
}

/// `None` in the one row of an account that has no slot left.
pub fn slot(row: &Row) -> Result<Option<BudgetSlot>, PostgresError> {
    let Some(slot) = get(row, "slot")? else { return Ok(None) };
    Ok(Some(BudgetSlot { slot, frees_at: get(row, "frees_at")?, amount: amount(row, "amount")? }))
}
