//! Removing old entries, on request or by `retention`.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::handle::Store;
use super::model::chain::{Checkpoint, KEY_VARIABLE};
use super::model::change::Change;
use super::model::clock;
use super::model::error::{Result, StoreError};
use super::model::filter::{Filter, Order};
use super::model::pruning::{Place, Pruning, is_wholly_pruned};
use super::model::story::Story;
use crate::protocol::Time;

/// Entries to a transaction: few enough that calls wait only a few milliseconds.
const CHUNK: usize = 500;

/// `retention` is applied only if one of so many of the oldest entries is due.
const OLDEST: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Pruned {
    pub removed: u64,
    /// Entries that began before the cut-off, and are under way, needed or changed since.
    pub kept: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    DryRun,
    Thorough,
    /// It leaves the work to another process that is found to be at it, since a whole fleet tries.
    Yielding,
}

impl Store {
    /// Removes the entries in which nothing has happened since `before`, and nothing will.
    pub async fn prune(&self, before: Time) -> Result<Pruned> {
        self.prune_as(before, Mode::Thorough).await
    }

    /// What [`Self::prune`] would do.
    pub async fn count_prunable(&self, before: Time) -> Result<Pruned> {
        self.prune_as(before, Mode::DryRun).await
    }

    /// Gives free pages back to the file system. Writers may have to wait until it is done.
    pub async fn compact(&self) -> Result<()> {
        self.database().compact().await
    }

    /// Call it at the start and after each call. It prunes in the background, at most hourly. No
    /// timer does, so that an idle sidecar is not woken.
    pub fn apply_retention_if_due(&self) {
        let handle = self.handle();
        let Some(retention) = handle.retention else { return };
        let (now, mut next) = (Instant::now(), handle.next_retention.lock());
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
        let (filter, order) = (Filter::default(), Order::OldestFirst);
        let oldest = self.page(filter, order, None, OLDEST);
        if oldest.await?.stories.iter().any(|story| story.entry.received_at < before) {
            self.prune_as(before, Mode::Yielding).await?;
        }
        Ok(())
    }

    async fn prune_as(&self, before: Time, mode: Mode) -> Result<Pruned> {
        if mode != Mode::DryRun && self.lacks_key().await? {
            return Err(StoreError::failed(format!(
                "This ledger is signed, so its checkpoints must be too. Set {KEY_VARIABLE} to \
                 prune it."
            )));
        }
        let filter = Filter { before: Some(before), ..Filter::default() };
        let (mut pruned, mut start) = (Pruned::default(), Some(0));
        while start.is_some() {
            let page = self.page(filter.clone(), Order::OldestFirst, start, CHUNK).await?;
            let (entries, places) = self.removable(&page.stories, before).await?;
            let removed = entries.len() as u64;
            if mode != Mode::DryRun && removed > 0 && !self.remove_entries(entries, places).await? {
                if mode == Mode::Yielding {
                    return Ok(pruned);
                }
                continue;
            }
            pruned.removed += removed;
            pruned.kept += page.stories.len() as u64 - removed;
            start = page.next;
        }
        if mode != Mode::DryRun {
            self.remove_emptied_sessions().await?;
            let before = before.0.as_microsecond();
            while self.database().apply(Change::RemoveUnused { before }, None).await?.is_err() {}
        }
        Ok(pruned)
    }

    /// The numbers of the entries that may go, and the places of their records.
    async fn removable(&self, stories: &[Story], before: Time) -> Result<(Vec<i64>, Vec<Place>)> {
        let is_old = |story: &&Story| {
            !story.is_under_way() && story.steps.iter().all(|step| step.at < before)
        };
        let old: Vec<_> = stories.iter().filter(is_old).collect();
        let numbers = old.iter().map(|story| story.number).collect();
        let found = self.database().places_unless_needed(numbers).await?;
        let (mut entries, mut places) = (Vec::new(), Vec::new());
        for (story, found) in old.into_iter().zip(found) {
            // With more records, it has grown since it was read.
            if let Some(found) = found.filter(|found| found.len() == story.records) {
                entries.push(story.number);
                places.extend(found);
            }
        }
        Ok((entries, places))
    }

    /// False, with nothing removed, if another process has changed what the plan rests on.
    async fn remove_entries(&self, entries: Vec<i64>, places: Vec<Place>) -> Result<bool> {
        let mut sessions: Vec<_> = places.iter().map(|place| place.session).collect();
        sessions.sort_unstable();
        sessions.dedup();
        let (existing, records) =
            (self.database().checkpoints(sessions).await?, places.len() as i64);
        let covering = Pruning::covering(places, existing, &self.handle().signer);
        let plan = Pruning { entries, records, ..covering };
        Ok(self.database().apply(Change::Prune(plan), None).await?.is_ok())
    }

    /// Those that another process's pruning gets in the way of are left for the next time.
    async fn remove_emptied_sessions(&self) -> Result<()> {
        let signer = &self.handle().signer;
        for candidates in self.database().emptied_sessions().await?.chunks(CHUNK) {
            let numbers = candidates.iter().map(|session| session.number);
            let numbers = numbers.chain([Checkpoint::OF_SESSIONS]).collect();
            let existing = self.database().checkpoints(numbers).await?;
            let emptied =
                candidates.iter().filter(|it| is_wholly_pruned(it, &existing.found, signer));
            let sessions: Vec<_> = emptied.map(|session| session.number).collect();
            let place = |&seq| Place { session: Checkpoint::OF_SESSIONS, seq, hash: Vec::new() };
            let covering =
                Pruning::covering(sessions.iter().map(place).collect(), existing, signer);
            _ = self
                .database()
                .apply(Change::Prune(Pruning { sessions, ..covering }), None)
                .await?;
        }
        Ok(())
    }
}
