//! The quotas `max_calls`, `max_calls_per_minute` and `max_concurrency`, and the depth of nested
//! calls. Quotas are kept by a tool's name, so registering the tool again does not reset them.

mod rates;
mod slots;

use serde_json::{Value, json};

pub use self::rates::RatePermit;
use self::rates::Rates;
pub use self::slots::ConcurrencySlot;
use self::slots::Slots;
use super::invocation::Invocation;
use crate::json;
use crate::protocol::{Error, ErrorKind};
use crate::store::Store;

pub struct Quotas {
    pub rates: Rates,
    pub slots: Slots,
    /// The counts of `max_calls` are in the store, so that sidecars share them.
    store: Store,
}

impl Quotas {
    pub fn new(store: Store, deepest_nesting: usize) -> Self {
        Self { rates: Rates::default(), slots: Slots::new(deepest_nesting), store }
    }

    /// Refuses a call that `max_calls` is sure to refuse later, without counting it.
    pub async fn check_calls_left(&self, invocation: &Invocation) -> Result<(), Error> {
        let Some((key, max)) = self.counter(invocation) else { return Ok(()) };
        if self.store.calls_made(&key).await? >= max {
            return Err(used_up(invocation, max));
        }
        Ok(())
    }

    /// Counts a call towards `max_calls`, or refuses it.
    pub async fn count_call(&self, invocation: &Invocation) -> Result<(), Error> {
        let Some((key, max)) = self.counter(invocation) else { return Ok(()) };
        if !self.store.count_call(&key, max).await? {
            return Err(used_up(invocation, max));
        }
        Ok(())
    }

    /// Takes back the count of a call that never ran, so that the model can correct the call and
    /// make it again.
    pub fn uncount_call(&self, invocation: &Invocation) {
        if let Some((key, _)) = self.counter(invocation) {
            self.store.uncount_call(key);
        }
    }

    /// The store's key for the call's count, and the tool's `max_calls`, if it has that.
    fn counter(&self, invocation: &Invocation) -> Option<(String, u32)> {
        let max = invocation.tool.options().max_calls?;
        Some((json::digest(&json!([invocation.name(), run_scope(invocation, &self.store)])), max))
    }
}

/// The call's run, as an ingredient of a key. Without a `runId`, the run is the sidecar's life.
pub fn run_scope(invocation: &Invocation, store: &Store) -> Value {
    match invocation.context.get("runId") {
        Some(run) => json!({ "run": run }),
        None => json!({ "run": store.session_id() }),
    }
}

fn used_up(invocation: &Invocation, max: u32) -> Error {
    ErrorKind::limit("max_calls", max as usize).error(format!(
        "Tool '{}' did not run: this run has used its {max} calls (max_calls). Do not call it again.",
        invocation.name()
    ))
}
