//! Which tools each run had used when a recorded call was made. This is worked out as the ledger is
//! read.

use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexMap;

use crate::protocol::{LedgerEntry, Time};
use crate::store::{CallHistory, Event, key_of_run};

/// The most pairs of a run and a tool that are remembered. Past it, the older half of the runs is
/// forgotten.
const MOST_USES: usize = 200_000;
/// Forgotten runs are hashed into this many slots. Any run whose slot is marked may have been
/// forgotten.
const FORGOTTEN_SLOTS: usize = 1 << 23;

#[derive(Default)]
pub struct PastRuns {
    /// For the hash of each run: its tools, with the time when each was first used.
    runs: IndexMap<u64, IndexMap<String, Time>>,
    /// The number of pairs in `runs`.
    uses: usize,
    forgotten: Vec<bool>,
}

impl PastRuns {
    /// The tools that the call's run had used when the call was made. `None` if the run may have
    /// been forgotten.
    pub fn tools_before(&self, entry: &LedgerEntry) -> Option<Vec<&str>> {
        let run = hash_of_run(entry);
        if self.forgotten.get(slot_of(run)) == Some(&true) {
            return None;
        }
        let uses = self.runs.get(&run).into_iter().flatten();
        Some(uses.filter(|(_, at)| **at <= entry.received_at).map(|(tool, _)| &**tool).collect())
    }

    pub fn add(&mut self, CallHistory { entry, events, .. }: &CallHistory) {
        let is_use = |event: &Event| match event {
            Event::Finished { cached, .. } => *cached,
            event => matches!(event, Event::Started { .. } | Event::Repeats { .. }),
        };
        let Some(used) = events.iter().find(|recorded| is_use(&recorded.event)) else { return };
        let tools = self.runs.entry(hash_of_run(entry)).or_default();
        if !tools.contains_key(&entry.tool) {
            self.uses += 1;
        }
        let first = tools.entry(entry.tool.clone()).or_insert(used.at);
        *first = used.at.min(*first);
        if self.uses > MOST_USES {
            self.forget_older_half();
        }
    }

    fn forget_older_half(&mut self) {
        self.forgotten.resize(FORGOTTEN_SLOTS, false);
        for (run, tools) in self.runs.drain(..self.runs.len().div_ceil(2)) {
            self.forgotten[slot_of(run)] = true;
            self.uses -= tools.len();
        }
    }
}

/// A hash of the entry's run. Without a `runId` or a `threadId`, the run was the sidecar's life.
fn hash_of_run(entry: &LedgerEntry) -> u64 {
    let mut hasher = DefaultHasher::new();
    key_of_run(&entry.context).ok_or(&entry.session_id).hash(&mut hasher);
    hasher.finish()
}

fn slot_of(run: u64) -> usize {
    run as usize % FORGOTTEN_SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::RecordedEvent;

    #[test]
    fn a_forgotten_run_is_not_taken_for_a_new_one() {
        let history_in = |session: &str| {
            let mut history = CallHistory::begin(0, String::new(), 0, session);
            let (at, event) = (history.entry.received_at, Event::Started { attempt: 1 });
            history.events.push(RecordedEvent { at, session_id: session.into(), event });
            history.entry.tool = "fetch".to_owned();
            history
        };
        let (mut runs, [old, recent, new]) = (PastRuns::default(), ["a", "b", "c"].map(history_in));
        runs.add(&old);
        runs.add(&recent);
        runs.forget_older_half();
        assert_eq!(runs.tools_before(&old.entry), None);
        assert_eq!(runs.tools_before(&recent.entry), Some(vec!["fetch"]));
        assert_eq!(runs.tools_before(&new.entry), Some(vec![]));
    }
}
