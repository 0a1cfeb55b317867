//! `max_calls`, `max_calls_per_minute`, `max_concurrency` and the depth of nested calls. They go by
//! a tool's name, so registering a tool again does not reset them.

mod rates;
mod slots;

use serde_json::{Value, json};

pub use self::rates::RatePermit;
use self::rates::Rates;
pub use self::slots::Slot;
use self::slots::Slots;
use super::invocation::Invocation;
use crate::json;
use crate::protocol::{Error, ErrorKind};
use crate::store::Store;

pub struct Quotas {
    pub rates: Rates,
    pub slots: Slots,
    /// It holds the counts of `max_calls`, which sidecars share.
    store: Store,
}

impl Quotas {
    pub fn new(store: Store, deepest_nesting: usize) -> Self {
        Self { rates: Rates::default(), slots: Slots::new(deepest_nesting), store }
    }

    /// Refuses a call that `max_calls` is sure to refuse later, without counting it.
    pub async fn check_calls_left(&self, invocation: &Invocation) -> Result<(), Error> {
        match self.counter(invocation) {
            Some((key, max)) if self.store.calls_made(&key).await? >= max => {
                Err(used_up(invocation, max))
            }
            _ => Ok(()),
        }
    }

    pub async fn count_call(&self, invocation: &Invocation) -> Result<(), Error> {
        match self.counter(invocation) {
            Some((key, max)) if !self.store.count_call(&key, max).await? => {
                Err(used_up(invocation, max))
            }
            _ => Ok(()),
        }
    }

    /// A call that never ran uses up nothing, so the model can correct it.
    pub fn uncount_call(&self, invocation: &Invocation) {
        if let Some((key, _)) = self.counter(invocation) {
            self.store.uncount_call(key);
        }
    }

    fn counter(&self, invocation: &Invocation) -> Option<(String, u32)> {
        let max = invocation.tool.options().max_calls?;
        Some((json::digest(&json!([invocation.name(), run_of(invocation, &self.store)])), max))
    }
}

/// Without a `runId`, the sidecar's life is the run.
pub fn run_of(invocation: &Invocation, store: &Store) -> Value {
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
