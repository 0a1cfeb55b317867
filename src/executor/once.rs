//! Stage 4: the option `once`, under which an equal call does not run again. This also finds the
//! equal call that an approval request mentions.
//!
//! A call takes its keys before approval is asked for, so that equal calls wait for it and nobody
//! is asked twice. It takes them again once it is approved, because it may have been edited, and
//! because a deferred call does not make others wait.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backoff::Backoff;
use super::early_end::EarlyEnd;
use super::entry::Entry;
use super::errors::denied;
use super::interruption::Interruption;
use super::invocation::Invocation;
use super::past_call::{CallStatus, PastCall};
use super::settle::Settled;
use crate::json;
use crate::protocol::{EarlierCall, Error, ErrorKind, Json};
use crate::store::outcome;
use crate::store::{KeyClaim, KeyHolder, Store, clock};
use crate::tools::ToolSpec;

pub const IN_DOUBT: &str = "An equal call may have run already, and has no result.";

#[derive(Clone)]
pub struct Once {
    store: Store,
    host_leaving: CancellationToken,
}

/// Why a call may go on. If an equal call has a result, it ends early with that instead.
pub enum Admission {
    /// No equal call has run within the `once` window.
    First,
    /// The equal call with this invocation id may have run. The new call runs only if a person who
    /// is told so approves it.
    InDoubt(String),
}

/// What the person who approved a call was asked about.
pub struct AskedAbout {
    pub settled: Settled,
    pub at: Timestamp,
    /// The invocation id of the equal call that the request mentioned.
    pub earlier_id: Option<String>,
}

impl Once {
    pub fn new(store: Store, host_leaving: CancellationToken) -> Self {
        Self { store, host_leaving }
    }

    /// Waits for the equal calls that are under way, and then takes the call's keys.
    pub async fn admit(
        &self,
        invocation: &Invocation,
        settled: &Settled,
        entry: &mut Entry,
    ) -> Result<Admission, EarlyEnd> {
        let Some(window) = invocation.tool.once() else { return Ok(Admission::First) };
        let keys = self.keys(invocation, &[settled]).await;
        entry.commit().await?;
        Box::pin(self.take(invocation, keys, window, self.store.now(), entry)).await
    }

    /// Like [`Self::admit`], for a call that has claimed its approval.
    pub async fn admit_approved(
        &self,
        invocation: &Invocation,
        asked: &AskedAbout,
        settled: &Settled,
        entry: &mut Entry,
    ) -> Result<(), EarlyEnd> {
        let keys = self.keys(invocation, &[&asked.settled, settled]).await;
        let Some(window) = invocation.tool.once() else {
            // Without `once`, the keys only let a later request mention this call.
            let equals = self.equals(invocation, &keys).await?;
            let claim = KeyClaim { known: None, ..claim_of(invocation, keys, &equals) };
            self.store.take_keys(claim).await?;
            return Ok(());
        };
        match self.take(invocation, keys, window, asked.at, entry).await? {
            Admission::InDoubt(id) if asked.earlier_id.as_ref() != Some(&id) => {
                let reason = "an equal call may have run already, and the approver was not told";
                Err(denied(invocation.name(), reason).into())
            }
            Admission::First | Admission::InDoubt(_) => Ok(()),
        }
    }

    /// The newest equal call that has run, or may have.
    pub async fn latest_run(
        &self,
        invocation: &Invocation,
        settled: &Settled,
    ) -> Result<Option<EarlierCall>, Error> {
        let equals = self.equals(invocation, &self.keys(invocation, &[settled]).await).await?;
        let latest = equals.into_iter().map(|equal| equal.call).find(PastCall::may_have_run);
        let Some(PastCall { entry, status, .. }) = latest else { return Ok(None) };
        // A late result counts, although the entry's outcome is the error that the call was
        // answered with.
        let outcome = match status {
            CallStatus::Returned(_) => outcome::OK.to_owned(),
            _ => entry.outcome,
        };
        Ok(Some(EarlierCall {
            invocation_id: entry.invocation_id,
            received_at: entry.received_at,
            outcome,
        }))
    }

    /// Takes the keys by compare-and-set, and starts over if their holders have changed meanwhile.
    async fn take(
        &self,
        invocation: &Invocation,
        keys: Vec<String>,
        window: Duration,
        made_at: Timestamp,
        entry: &mut Entry,
    ) -> Result<Admission, EarlyEnd> {
        loop {
            let equals = self.equals_at_rest(invocation, &keys).await?;
            let now = self.store.now();
            let recent = || equals.iter().filter(|equal| equal.is_recent(window, made_at, now));
            for EqualCall { holder, call } in recent() {
                // A tool with another definition may act on another account, so its result is not
                // reused.
                if matches!(call.status, CallStatus::Returned(_))
                    && holder.definition == invocation.tool.definition()
                    && let Ok(output) = call.outcome(&self.store).await
                {
                    self.store.release_keys(&keys, &invocation.id).await?;
                    entry.note_repeat_of(invocation, &holder.invocation_id);
                    return Err(EarlyEnd::Answered(output));
                }
            }
            let in_doubt = recent().next().map(|equal| &equal.holder);
            let idempotency_key = match in_doubt {
                Some(holder) => holder.idempotency_key.clone(),
                None => invocation.id.clone(),
            };
            invocation.set_idempotency_key(idempotency_key.clone());
            let needed_for = window.saturating_add(invocation.time_limit().unwrap_or_default());
            let claim = KeyClaim {
                idempotency_key,
                needed_for: clock::micros(needed_for),
                ..claim_of(invocation, keys.clone(), &equals)
            };
            if self.store.take_keys(claim).await? {
                return Ok(match in_doubt {
                    Some(holder) => Admission::InDoubt(holder.invocation_id.clone()),
                    None => Admission::First,
                });
            }
        }
    }

    /// The equal calls, once none of them is under way. The wait for one that runs is bounded by
    /// this call's time limit.
    async fn equals_at_rest(
        &self,
        invocation: &Invocation,
        keys: &[String],
    ) -> Result<Vec<EqualCall>, Error> {
        let mut backoff = Backoff::new(&invocation.origin.cancel, &self.host_leaving);
        let mut waiting_since = Instant::now();
        let mut has_released = false;
        loop {
            let equals = self.equals(invocation, keys).await?;
            let statuses = || equals.iter().map(|equal| &equal.call.status);
            let one_is_held = statuses().any(|status| matches!(status, CallStatus::Held));
            let one_is_running = statuses().any(|status| matches!(status, CallStatus::Running));
            let one_is_abandoned =
                statuses().any(|status| matches!(status, CallStatus::Abandoned(_)));
            let exceeded_limit =
                invocation.time_limit().filter(|limit| waiting_since.elapsed() >= *limit);
            if one_is_held {
                // Waiting for an approver does not count towards the time limit.
                waiting_since = Instant::now();
            } else if one_is_running {
                if let Some(limit) = exceeded_limit {
                    let advice = "An equal call is still running. Ask again later for its result.";
                    return Err(
                        Interruption::Timeout(limit).error_while_waiting(invocation.name(), advice)
                    );
                }
            } else if !one_is_abandoned || exceeded_limit.is_some() {
                return Ok(equals);
            }
            // A waiting call holds no keys. Otherwise two calls that were each edited into the
            // other would wait for each other.
            if !has_released {
                has_released = true;
                self.store.release_keys(keys, &invocation.id).await?;
            }
            if one_is_running {
                backoff.pause_for_running_call().await?;
            } else {
                backoff.pause().await?;
            }
        }
    }

    async fn equals(
        &self,
        invocation: &Invocation,
        keys: &[String],
    ) -> Result<Vec<EqualCall>, Error> {
        let mut equals = Vec::new();
        for holder in self.store.key_holders(keys, &invocation.id).await? {
            let Some(call) = PastCall::find(&self.store, &holder.invocation_id).await? else {
                // An entry is pruned together with its keys. So if the keys are gone too, that has
                // just happened.
                if self.still_holds(invocation, keys, &holder).await? {
                    let message = "The ledger has lost the entry of an equal call.";
                    return Err(ErrorKind::StoreFailed.error(message));
                }
                continue;
            };
            equals.push(EqualCall { holder, call });
        }
        Ok(equals)
    }

    async fn still_holds(
        &self,
        invocation: &Invocation,
        keys: &[String],
        holder: &KeyHolder,
    ) -> Result<bool, Error> {
        let holders = self.store.key_holders(keys, &invocation.id).await?;
        Ok(holders.iter().any(|each| each.invocation_id == holder.invocation_id))
    }

    /// The keys under which equal calls find each other. Calls are equal if their settled values
    /// are, and also if they were sent alike, since a default may be new each time. The keys'
    /// ingredients are part of the store's format.
    async fn keys(&self, invocation: &Invocation, forms: &[&Settled]) -> Vec<String> {
        let tool = &invocation.tool;
        let mut keys = Vec::new();
        let sidecar = invocation.deferred_by.as_deref().unwrap_or(self.store.session_id());
        let scope = thread_or_run(invocation).unwrap_or_else(|| json!({ "runId": sidecar }));
        let common =
            json!([tool.name(), tool.options().identity, invocation.context.get("userId"), scope]);
        for settled in forms {
            for (form, arguments) in [("seen", settled.seen()), ("sent", settled.sent())] {
                let common = common.clone();
                let digest = move |_: &ToolSpec, arguments: &Json| {
                    json::digest(&json!([common, form, json::digest_of_meaning(arguments.text())]))
                };
                keys.push(invocation.with_spec(arguments, digest).await);
            }
        }
        keys.sort();
        keys.dedup();
        keys
    }
}

/// The scope within which calls can be equal: their thread, or else their run.
pub fn thread_or_run(invocation: &Invocation) -> Option<Value> {
    let named = |key| invocation.context.get(key).map(|id| json!({ key: id }));
    named("threadId").or_else(|| named("runId"))
}

struct EqualCall {
    holder: KeyHolder,
    call: PastCall,
}

impl EqualCall {
    /// Whether the call may have run within `window` of now, or of `made_at`, when the new call was
    /// made. An abandoned call may still be running, so it always counts.
    fn is_recent(&self, window: Duration, made_at: Timestamp, now: Timestamp) -> bool {
        if let CallStatus::Abandoned(_) = self.call.status {
            return true;
        }
        let last = self.call.last_event_at;
        let is_near = |time: Timestamp| time.duration_since(last).unsigned_abs() < window;
        // The last event is in the future if the clock has been set back.
        self.call.may_have_run() && (now < last || is_near(now) || is_near(made_at))
    }
}

/// The claim on `keys`. It makes the equal calls obsolete, except the newest that may have run.
fn claim_of(invocation: &Invocation, keys: Vec<String>, equals: &[EqualCall]) -> KeyClaim {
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
            .filter(|id| latest_run.is_none_or(|latest| latest.holder.invocation_id != *id))
            .collect(),
    }
}
