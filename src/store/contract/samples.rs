//! Calls and requests for the store's tests.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::protocol::{
    ApprovalMode, ApprovalRequest, ApprovalState, Call, Context, Json, LedgerEntry,
    LedgerQueryParams, Time,
};
use crate::store::{Event, NewApproval, StateChange, Store, StoreError};

pub const HOUR: Duration = Duration::from_secs(3600);

pub fn context(value: Value) -> Arc<Context> {
    Arc::new(serde_json::from_value(value).unwrap())
}

pub fn received(padding: usize) -> Event {
    let arguments = Json::of(&json!({ "text": "x".repeat(padding) }));
    received_as("t", "c", arguments, Arc::default())
}

pub fn received_as(tool: &str, call_id: &str, arguments: Json, context: Arc<Context>) -> Event {
    let (tool, call_id) = (tool.to_owned(), call_id.to_owned());
    Event::Received { tool, call_id, arguments, sent: None, context, parent: None }
}

pub fn started() -> Vec<Event> {
    vec![received(0), Event::Started { attempt: 1 }]
}

pub fn finished(outcome: &str) -> Vec<Event> {
    let (outcome, value) = (outcome.to_owned(), Some(Json::null()));
    vec![Event::Finished {
        outcome,
        value,
        text: None,
        error: None,
        cached: false,
        duration_ms: 0.25,
    }]
}

pub async fn defer(
    store: &Store,
    id: &str,
    fingerprint: &str,
) -> Result<ApprovalRequest, StoreError> {
    ask(store, id, ApprovalMode::Defer, Some(fingerprint), HOUR).await
}

/// Records a call, and opens a request for it. Both have the same id.
pub async fn ask(
    store: &Store,
    id: &str,
    mode: ApprovalMode,
    fingerprint: Option<&str>,
    life: Duration,
) -> Result<ApprovalRequest, StoreError> {
    store.record(id, vec![received(0)]).await?;
    let call = Call {
        tool: "t".into(),
        tool_id: "1".into(),
        arguments: Json::of(&json!({})),
        invocation_id: id.into(),
        call_id: "c".into(),
        request_id: None,
        context: Arc::default(),
    };
    let request = ApprovalRequest {
        call,
        approval_id: id.into(),
        reason: None,
        mode,
        requested_at: Time(store.now()),
        expires_at: Time(store.now() + life),
        earlier: None,
        sandbox: None,
        approvers: None,
    };
    let (definition, fingerprint) = (String::new(), fingerprint.map(str::to_owned));
    let new = NewApproval { request, definition, snapshot: Json::null(), fingerprint };
    Ok(store.open_approval(new).await?.request)
}

/// Changes a request's state, which must be allowed.
pub async fn set_state(store: &Store, id: &str, from: ApprovalState, to: ApprovalState) {
    let change = store.set_approval_state(id, from, to, None).await.unwrap();
    assert!(matches!(change, StateChange::Made(_)), "{change:?}");
}

pub async fn entries(store: &Store) -> Vec<LedgerEntry> {
    let all = LedgerQueryParams { limit: Some(1000), ..LedgerQueryParams::default() };
    store.query(all).await.unwrap().entries
}
