//! The quota `max_concurrency`, and tracking which calls are made from within which.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::executor::invocation::Invocation;
use crate::protocol::{Error, ErrorKind};

/// A string for each call, by invocation id. Dropping its [`TrackedCall`] removes a call.
type ByInvocation = Arc<Mutex<HashMap<String, String>>>;

pub struct Slots {
    /// The semaphores by tool name and size. Each lives while a call holds it or waits for it.
    semaphores: Mutex<HashMap<(String, u32), Weak<Semaphore>>>,
    /// The parent of each nested call in flight.
    parents: ByInvocation,
    /// The tool of each call that holds a slot.
    holders: ByInvocation,
    deepest: usize,
}

/// Removes a call from a table when it is dropped.
pub struct TrackedCall {
    table: ByInvocation,
    invocation_id: String,
}

/// One of a tool's `max_concurrency` slots. Dropping it frees the slot.
pub struct ConcurrencySlot {
    _permit: Option<OwnedSemaphorePermit>,
    _holder: TrackedCall,
}

impl Slots {
    pub fn new(deepest: usize) -> Self {
        Self {
            semaphores: Mutex::default(),
            parents: ByInvocation::default(),
            holders: ByInvocation::default(),
            deepest,
        }
    }

    /// Notes a nested call's parent until the returned value is dropped, or refuses a call that is
    /// nested too deep.
    pub fn nest(&self, invocation: &Invocation) -> Result<Option<TrackedCall>, Error> {
        let Some(parent) = &invocation.parent else { return Ok(None) };
        let max = self.deepest;
        if self.ancestors(invocation).len() > max {
            return Err(ErrorKind::limit("call_depth", max).error(format!(
                "Tool '{}' did not run: calls are nested more than {max} deep (limits.call_depth). \
                 A hook that calls a tool must skip its own call.",
                invocation.name()
            )));
        }
        Ok(Some(TrackedCall::new(&self.parents, invocation, parent)))
    }

    /// Waits for a slot, if the tool has a limit.
    pub async fn acquire(&self, invocation: &Invocation) -> Result<Option<ConcurrencySlot>, Error> {
        let Some(max) = invocation.tool.options().max_concurrency.map(u32::from) else {
            return Ok(None);
        };
        let tool = invocation.name();
        if self.held_by_ancestors(invocation) >= max as usize {
            return Err(ErrorKind::limit("max_concurrency", max as usize).error(format!(
                "Tool '{tool}' did not run: it is called from within itself, and would wait for ever \
                 for a slot (max_concurrency)."
            )));
        }
        let permit = self.semaphore(tool, max).acquire_owned().await.ok();
        Ok(Some(ConcurrencySlot {
            _permit: permit,
            _holder: TrackedCall::new(&self.holders, invocation, tool),
        }))
    }

    /// The ids of the call's parent, its grandparent, and so on, up to one more than the limit
    /// allows.
    fn ancestors(&self, invocation: &Invocation) -> Vec<String> {
        let parents = self.parents.lock();
        let line = std::iter::successors(invocation.parent.as_ref(), |id| parents.get(*id));
        line.take(self.deepest.saturating_add(1)).cloned().collect()
    }

    fn held_by_ancestors(&self, invocation: &Invocation) -> usize {
        let ancestors = self.ancestors(invocation);
        let holders = self.holders.lock();
        let holds_slot =
            |id: &&String| holders.get(*id).is_some_and(|tool| tool == invocation.name());
        ancestors.iter().filter(holds_slot).count()
    }

    fn semaphore(&self, tool: &str, max: u32) -> Arc<Semaphore> {
        let key = (tool.to_owned(), max);
        let mut semaphores = self.semaphores.lock();
        if let Some(semaphore) = semaphores.get(&key).and_then(Weak::upgrade) {
            return semaphore;
        }
        semaphores.retain(|_, semaphore| semaphore.strong_count() > 0);
        let semaphore = Arc::new(Semaphore::new(max as usize));
        semaphores.insert(key, Arc::downgrade(&semaphore));
        semaphore
    }
}

impl TrackedCall {
    fn new(table: &ByInvocation, invocation: &Invocation, value: &str) -> Self {
        table.lock().insert(invocation.id.clone(), value.to_owned());
        Self { table: Arc::clone(table), invocation_id: invocation.id.clone() }
    }
}

impl Drop for TrackedCall {
    fn drop(&mut self) {
        self.table.lock().remove(&self.invocation_id);
    }
}
