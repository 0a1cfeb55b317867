//! `max_concurrency`, and which calls are made from within which.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::executor::invocation::Invocation;
use crate::protocol::{Error, ErrorKind};

/// By invocation id. An entry lives as long as the value that it was made for.
type Table = Arc<Mutex<HashMap<String, String>>>;

pub struct Slots {
    /// By name and size. A semaphore lives while a call holds it or waits for it.
    semaphores: Mutex<HashMap<(String, u32), Weak<Semaphore>>>,
    /// The parent of each nested call in flight.
    parents: Table,
    /// The tool of each call that holds a slot.
    holders: Table,
    deepest: usize,
}

/// Removes a call from a table when it is dropped.
pub struct Listed {
    table: Table,
    invocation_id: String,
}

/// One of a tool's `max_concurrency` slots. Dropping it frees the slot.
pub struct Slot {
    _permit: Option<OwnedSemaphorePermit>,
    _holder: Listed,
}

impl Slots {
    pub fn new(deepest: usize) -> Self {
        Self {
            semaphores: Mutex::default(),
            parents: Table::default(),
            holders: Table::default(),
            deepest,
        }
    }

    /// Notes a nested call for as long as the result is kept, or refuses one that is too deep.
    pub fn nest(&self, invocation: &Invocation) -> Result<Option<Listed>, Error> {
        let Some(parent) = &invocation.parent else { return Ok(None) };
        let max = self.deepest;
        if self.ancestors(invocation).len() > max {
            return Err(ErrorKind::limit("call_depth", max).error(format!(
                "Tool '{}' did not run: calls are nested more than {max} deep (limits.call_depth). \
                 A hook that calls a tool must skip its own call.",
                invocation.name()
            )));
        }
        Ok(Some(Listed::new(&self.parents, invocation, parent)))
    }

    /// Waits for a slot, if the tool has a limit.
    pub async fn acquire(&self, invocation: &Invocation) -> Result<Option<Slot>, Error> {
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
        Ok(Some(Slot { _permit: permit, _holder: Listed::new(&self.holders, invocation, tool) }))
    }

    /// The call's parent, that one's parent, and so on, up to one more than may be.
    fn ancestors(&self, invocation: &Invocation) -> Vec<String> {
        let parents = self.parents.lock();
        let line = std::iter::successors(invocation.parent.as_ref(), |id| parents.get(*id));
        line.take(self.deepest.saturating_add(1)).cloned().collect()
    }

    fn held_by_ancestors(&self, invocation: &Invocation) -> usize {
        let ancestors = self.ancestors(invocation);
        let holders = self.holders.lock();
        ancestors
            .iter()
            .filter(|id| holders.get(*id).is_some_and(|tool| tool == invocation.name()))
            .count()
    }

    fn semaphore(&self, tool: &str, max: u32) -> Arc<Semaphore> {
        let (mut semaphores, key) = (self.semaphores.lock(), (tool.to_owned(), max));
        semaphores.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            semaphores.retain(|_, semaphore| semaphore.strong_count() > 0);
            let semaphore = Arc::new(Semaphore::new(max as usize));
            semaphores.insert(key, Arc::downgrade(&semaphore));
            semaphore
        })
    }
}

impl Listed {
    fn new(table: &Table, invocation: &Invocation, value: &str) -> Self {
        table.lock().insert(invocation.id.clone(), value.to_owned());
        Self { table: Arc::clone(table), invocation_id: invocation.id.clone() }
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.table.lock().remove(&self.invocation_id);
    }
}
