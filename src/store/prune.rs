//! Removing old entries, on request or by `retention`.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::handle::Store;
use super::model::chain::{Checkpoint, KEY_VARIABLE};
use super::model::change::{Applied, Change};
use super::model::clock;
use super::model::error::{Result, StoreError};
use super::model::filter::{Filter, Order};
use super::model::history::CallHistory;
use super::model::pruning::{ChainPosition, PruningPlan, is_wholly_pruned};
use crate::protocol::Time;

/// How many entries one transaction removes: few enough that calls wait only a few milliseconds.
const CHUNK: usize = 500;

/// `retention` reads this many of the oldest entries, and prunes only if one of them is due.
const RETENTION_SAMPLE: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Pruned {
    pub removed: u64,
    /// Entries that began before the cut-off, and are under way, needed or changed since.
    pub kept: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PruneMode {
    DryRun,
    /// Plans again whenever another process gets in the way.
    Thorough,
    /// Stops as soon as another process turns out to be pruning too. Every sidecar of a fleet
    /// applies `retention`, and one of them is enough.
    Yielding,
}

impl Store {
    /// Removes the entries in which nothing has happened since `before`, and nothing will.
    pub async fn prune(&self, before: Time) -> Result<Pruned> {
        self.prune_as(before, PruneMode::Thorough).await
    }

    /// Counts what [`Self::prune`] would remove, and removes nothing.
    pub async fn count_prunable(&self, before: Time) -> Result<Pruned> {
        self.prune_as(before, PruneMode::DryRun).await
    }

    /// Gives free pages back to the file system. Writers may have to wait until that is done.
    pub async fn compact(&self) -> Result<()> {
        self.database().compact().await
    }

    /// Starts pruning in the background, at most once an hour. Callers invoke this at the start and
    /// after each call, because a timer would wake an idle sidecar.
    pub fn apply_retention_if_due(&self) {
        let handle = self.handle();
        let Some(retention) = handle.retention else { return };
        let now = Instant::now();
        let mut next = handle.next_retention.lock();
        if now < *next || !handle.retention_tasks.is_empty() {
            return;
        }
        *next = now + retention.clamp(Duration::from_secs(1), Duration::from_secs(3600));
        let store = self.clone();
        handle.retention_tasks.spawn(async move {
            if let Err(error) = store.apply_retention(retention).await {
                tracing::warn!("could not apply `retention`: {error}");
            }
        });
    }

    async fn apply_retention(&self, retention: Duration) -> Result<()> {
        let before = clock::time(self.database().now().saturating_sub(clock::micros(retention)));
        let oldest =
            self.page(Filter::default(), Order::OldestFirst, None, RETENTION_SAMPLE).await?;
        if oldest.histories.iter().any(|history| history.entry.received_at < before) {
            self.prune_as(before, PruneMode::Yielding).await?;
        }
        Ok(())
    }

    async fn prune_as(&self, before: Time, mode: PruneMode) -> Result<Pruned> {
        if mode != PruneMode::DryRun && self.lacks_key().await? {
            return Err(StoreError::failed(format!(
                "This ledger is signed, so its checkpoints must be too. Set {KEY_VARIABLE} to \
                 prune it."
            )));
        }
        let filter = Filter { before: Some(before), ..Filter::default() };
        let mut pruned = Pruned::default();
        let mut start = Some(0);
        while start.is_some() {
            let page = self.page(filter.clone(), Order::OldestFirst, start, CHUNK).await?;
            let (entries, positions) = self.removable(&page.histories, before).await?;
            let removed = entries.len() as u64;
            if mode != PruneMode::DryRun && removed > 0 {
                match self.remove_entries(entries, positions).await? {
                    Ok(()) => {}
                    Err(_) if mode == PruneMode::Yielding => return Ok(pruned),
                    Err(_) => continue,
                }
            }
            pruned.removed += removed;
            pruned.kept += page.histories.len() as u64 - removed;
            start = page.next;
        }
        if mode != PruneMode::DryRun {
            self.remove_emptied_sessions().await?;
            self.remove_unused(before).await?;
        }
        Ok(pruned)
    }

    /// The numbers of the entries that may go, and the places of their records.
    async fn removable(
        &self,
        histories: &[CallHistory],
        before: Time,
    ) -> Result<(Vec<i64>, Vec<ChainPosition>)> {
        let is_old = |history: &&CallHistory| {
            !history.is_under_way() && history.events.iter().all(|recorded| recorded.at < before)
        };
        let old: Vec<_> = histories.iter().filter(is_old).collect();
        let numbers = old.iter().map(|history| history.number).collect();
        let found = self.database().positions_unless_needed(numbers).await?;
        let mut entries = Vec::new();
        let mut positions = Vec::new();
        for (history, found) in old.into_iter().zip(found) {
            // An entry with more records than were read has grown meanwhile, so it is not old.
            if let Some(found) = found.filter(|found| found.len() == history.records) {
                entries.push(history.number);
                positions.extend(found);
            }
        }
        Ok((entries, positions))
    }

    /// Refused, with nothing removed, if another process has changed what the plan rests on.
    async fn remove_entries(
        &self,
        entries: Vec<i64>,
        positions: Vec<ChainPosition>,
    ) -> Result<Applied> {
        let mut sessions: Vec<_> = positions.iter().map(|position| position.session).collect();
        sessions.sort_unstable();
        sessions.dedup();
        let existing = self.database().checkpoints(sessions).await?;
        let records = positions.len() as i64;
        let covering = PruningPlan::covering(positions, existing, &self.handle().signer);
        let plan = PruningPlan { entries, records, ..covering };
        self.database().apply(Change::Prune(plan), None).await
    }

    async fn remove_unused(&self, before: Time) -> Result<()> {
        let before = before.0.as_microsecond();
        loop {
            // A database may remove only a part at a time, and then refuses with `Full`.
            if self.database().apply(Change::RemoveUnused { before }, None).await?.is_ok() {
                return Ok(());
            }
        }
    }

    /// Removes the sessions that have no records left. If another process's pruning gets in the
    /// way, they stay until the next time.
    async fn remove_emptied_sessions(&self) -> Result<()> {
        let signer = &self.handle().signer;
        for candidates in self.database().emptied_sessions().await?.chunks(CHUNK) {
            let numbers = candidates.iter().map(|session| session.number);
            let numbers = numbers.chain([Checkpoint::OF_SESSIONS]).collect();
            let existing = self.database().checkpoints(numbers).await?;
            let emptied = candidates
                .iter()
                .filter(|session| is_wholly_pruned(session, &existing.found, signer));
            let sessions: Vec<_> = emptied.map(|session| session.number).collect();
            let position =
                |&seq| ChainPosition { session: Checkpoint::OF_SESSIONS, seq, hash: Vec::new() };
            let covering =
                PruningPlan::covering(sessions.iter().map(position).collect(), existing, signer);
            let plan = PruningPlan { sessions, ..covering };
            _ = self.database().apply(Change::Prune(plan), None).await?;
        }
        Ok(())
    }
}
