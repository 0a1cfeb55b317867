//! `once`: an equal call does not run again. Also finds the equal call that an approver is told of.
//!
//! A call takes its keys before anybody is asked about it, so that its equals wait and nobody is
//! asked twice. It takes them again once it is approved, because it may have been edited, and a
//! deferred call holds up no other meanwhile.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backoff::Backoff;
use super::earlier::{Earlier, Fate};
use super::entry::Entry;
use super::errors::denied;
use super::invocation::Invocation;
use super::settle::Settled;
use super::watch::Interruption;
use crate::json;
use crate::protocol::{EarlierCall, Error, ErrorKind, Json, Output};
use crate::store::{KeyClaim, KeyHolder, Store, clock};
use crate::tools::Guard;

pub const IN_DOUBT: &str = "An equal call may have run already, and has no result.";

#[derive(Clone)]
pub struct Once {
    store: Store,
    host_leaving: CancellationToken,
}

pub enum Admission {
    /// No equal call has run within the time.
    First,
    /// The call with this id may have, so the new call runs only if a person who knows of it agrees.
    InDoubt(String),
    /// An equal call has given this result.
    Repeat(Output),
}

/// What the person who approved a call was asked.
pub struct Asked {
    pub settled: Settled,
    pub at: Timestamp,
    /// The equal call that the request told of.
    pub earlier_id: Option<String>,
}

impl Once {
    pub fn new(store: Store, host_leaving: CancellationToken) -> Self {
        Self { store, host_leaving }
    }

    /// Waits for the equal calls that are under way.
    pub async fn admit(
        &self,
        invocation: &Invocation,
        settled: &Settled,
        entry: &mut Entry,
    ) -> Result<Admission, Error> {
        let Some(window) = invocation.tool.once() else { return Ok(Admission::First) };
        let keys = self.keys(invocation, &[settled]).await;
        entry.commit().await?;
        Box::pin(self.take(invocation, keys, window, self.store.now(), entry)).await
    }

    /// For a call that has claimed its approval. Gives the result of an equal call, if there is one.
    pub async fn admit_approved(
        &self,
        invocation: &Invocation,
        asked: &Asked,
        settled: &Settled,
        entry: &mut Entry,
    ) -> Result<Option<Output>, Error> {
        let keys = self.keys(invocation, &[&asked.settled, settled]).await;
        let Some(window) = invocation.tool.once() else {
            let equals = self.equals(invocation, &keys).await?;
            let claim = KeyClaim { known: None, ..claim_of(invocation, keys, &equals) };
            return self.store.take_keys(claim).await.map(|_| None).map_err(Error::from);
        };
        match self.take(invocation, keys, window, asked.at, entry).await? {
            Admission::Repeat(output) => Ok(Some(output)),
            Admission::InDoubt(id) if asked.earlier_id.as_ref() != Some(&id) => {
                let reason = "an equal call may have run already, and the approver was not told";
                Err(denied(invocation.name(), reason))
            }
            Admission::First | Admission::InDoubt(_) => Ok(None),
        }
    }

    /// The newest equal call that has run, or may have.
    pub async fn latest_run(
        &self,
        invocation: &Invocation,
        settled: &Settled,
    ) -> Result<Option<EarlierCall>, Error> {
        let equals = self.equals(invocation, &self.keys(invocation, &[settled]).await).await?;
        let latest = equals.into_iter().map(|equal| equal.call).find(Earlier::may_have_run);
        Ok(latest.map(|Earlier { entry, fate, .. }| EarlierCall {
            invocation_id: entry.invocation_id,
            received_at: entry.received_at,
            outcome: if let Fate::Returned(_) = fate { "ok".to_owned() } else { entry.outcome },
        }))
    }

    async fn take(
        &self,
        invocation: &Invocation,
        keys: Vec<String>,
        window: Duration,
        made_at: Timestamp,
        entry: &mut Entry,
    ) -> Result<Admission, Error> {
        loop {
            let equals = self.equals_at_rest(invocation, &keys).await?;
            let now = self.store.now();
            let recent = || equals.iter().filter(|equal| equal.is_recent(window, made_at, now));
            for Equal { holder, call } in recent() {
                // Another definition may be another account's tool, whose result is not this one's.
                if matches!(call.fate, Fate::Returned(_))
                    && holder.definition == invocation.tool.definition()
                    && let Ok(output) = call.outcome(&self.store).await
                {
                    self.store.release_keys(&keys, &invocation.id).await?;
                    entry.note_repeat_of(invocation, &holder.invocation_id);
                    return Ok(Admission::Repeat(output));
                }
            }
            let in_doubt = recent().next().map(|equal| &equal.holder);
            let idempotency_key = in_doubt.map_or(&invocation.id, |it| &it.idempotency_key).clone();
            invocation.set_idempotency_key(idempotency_key.clone());
            let needed_for = window.saturating_add(invocation.time_limit().unwrap_or_default());
            let claim = KeyClaim {
                idempotency_key,
                needed_for: clock::micros(needed_for),
                ..claim_of(invocation, keys.clone(), &equals)
            };
            if self.store.take_keys(claim).await? {
                return Ok(in_doubt.map_or(Admission::First, |holder| {
                    Admission::InDoubt(holder.invocation_id.clone())
                }));
            }
        }
    }

    /// The equal calls, once none is under way. The wait for one that runs has this call's time limit.
    async fn equals_at_rest(
        &self,
        invocation: &Invocation,
        keys: &[String],
    ) -> Result<Vec<Equal>, Error> {
        let mut backoff = Backoff::new(&invocation.origin.cancel, &self.host_leaving);
        let (mut since, mut has_released) = (Instant::now(), false);
        loop {
            let equals = self.equals(invocation, keys).await?;
            let any = |is: fn(&Fate) -> bool| equals.iter().any(|equal| is(&equal.call.fate));
            let overdue = invocation.time_limit().filter(|limit| since.elapsed() >= *limit);
            if any(|fate| matches!(fate, Fate::Held)) {
                since = Instant::now();
            } else if any(|fate| matches!(fate, Fate::Running)) {
                if let Some(limit) = overdue {
                    let advice = "An equal call is still running. Ask again later for its result.";
                    return Err(
                        Interruption::Timeout(limit).error_while_waiting(invocation.name(), advice)
                    );
                }
            } else if overdue.is_some() || !any(|fate| matches!(fate, Fate::Abandoned(_))) {
                return Ok(equals);
            }
            // Two calls that were edited into each other would otherwise wait for each other.
            if !std::mem::replace(&mut has_released, true) {
                self.store.release_keys(keys, &invocation.id).await?;
            }
            if any(|fate| matches!(fate, Fate::Running)) {
                backoff.pause_for_running_call().await?;
            } else {
                backoff.pause().await?;
            }
        }
    }

    async fn equals(&self, invocation: &Invocation, keys: &[String]) -> Result<Vec<Equal>, Error> {
        let mut equals = Vec::new();
        for holder in self.store.key_holders(keys, &invocation.id).await? {
            let Some(call) = Earlier::find(&self.store, &holder.invocation_id).await? else {
                // Its entry goes only together with its keys, so it has been pruned just now.
                if self.holds_still(invocation, keys, &holder).await? {
                    let message = "The ledger has lost the entry of an equal call.";
                    return Err(ErrorKind::StoreFailed.error(message));
                }
                continue;
            };
            equals.push(Equal { holder, call });
        }
        Ok(equals)
    }

    async fn holds_still(
        &self,
        invocation: &Invocation,
        keys: &[String],
        holder: &KeyHolder,
    ) -> Result<bool, Error> {
        let holders = self.store.key_holders(keys, &invocation.id).await?;
        Ok(holders.iter().any(|each| each.invocation_id == holder.invocation_id))
    }

    /// Calls are equal if their settled values are, and also if they were sent alike, since a
    /// default may be new each time. The keys' ingredients are part of the store's format.
    async fn keys(&self, invocation: &Invocation, forms: &[&Settled]) -> Vec<String> {
        let (tool, mut keys) = (&invocation.tool, Vec::new());
        let sidecar = invocation.deferred_by.as_deref().unwrap_or(self.store.session_id());
        let scope = conversation_of(invocation).unwrap_or_else(|| json!({ "runId": sidecar }));
        let common =
            json!([tool.name(), tool.options().identity, invocation.context.get("userId"), scope]);
        for settled in forms {
            for (form, arguments) in [("seen", settled.seen()), ("sent", settled.sent())] {
                let common = common.clone();
                let digest = move |_: &Guard, arguments: &Json| {
                    json::digest(&json!([common, form, json::digest_of_meaning(arguments.text())]))
                };
                keys.push(invocation.with_guard(arguments, digest).await);
            }
        }
        keys.sort();
        keys.dedup();
        keys
    }
}

/// The thread, or else the run, within which calls can be equal.
pub fn conversation_of(invocation: &Invocation) -> Option<Value> {
    let named = |key| invocation.context.get(key).map(|id| json!({ key: id }));
    named("threadId").or_else(|| named("runId"))
}

struct Equal {
    holder: KeyHolder,
    call: Earlier,
}

impl Equal {
    /// Whether it may have run within `window` of now, or of when the new call was made.
    fn is_recent(&self, window: Duration, made_at: Timestamp, now: Timestamp) -> bool {
        let apart = |time: Timestamp| time.duration_since(self.call.last_event_at);
        let now = apart(now);
        let is_near = now.is_negative()
            || now.unsigned_abs() < window
            || apart(made_at).unsigned_abs() < window;
        matches!(self.call.fate, Fate::Abandoned(_)) || (is_near && self.call.may_have_run())
    }
}

/// Of the equal calls, only the newest that may have run is worth finding again.
fn claim_of(invocation: &Invocation, keys: Vec<String>, equals: &[Equal]) -> KeyClaim {
    let latest_run = equals.iter().find(|equal| equal.call.may_have_run());
    let ids = equals.iter().map(|equal| equal.holder.invocation_id.clone());
    KeyClaim {
        keys,
        invocation_id: invocation.id.clone(),
        definition: invocation.tool.definition().to_owned(),
        idempotency_key: invocation.id.clone(),
        needed_for: 0,
        known: Some(equals.iter().map(|equal| equal.holder.clone()).collect()),
        obsolete: ids
            .filter(|id| latest_run.is_none_or(|it| it.holder.invocation_id != *id))
            .collect(),
    }
}
