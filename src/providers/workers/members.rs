//! The workers of one pool, in the order of their last use.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::worker::Worker;

pub struct PoolMember {
    pub worker: Arc<Worker>,
    /// How many calls the worker is running now.
    pub calls: usize,
    /// How many calls the worker has been given in its life.
    pub served: usize,
    /// The worker takes no more calls, and is stopped when it has none.
    pub is_retired: bool,
    idle_since: Instant,
}

impl PoolMember {
    fn idle_since(&self, now: Instant) -> Instant {
        if self.calls == 0 { self.idle_since } else { now }
    }
}

/// The member at the end was used last. It is also used next, because it is warm and has the latest
/// call's state.
#[derive(Default)]
pub struct PoolMembers(Vec<PoolMember>);

impl PoolMembers {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn active(&self) -> impl Iterator<Item = &PoolMember> {
        self.0.iter().filter(|member| !member.is_retired)
    }

    pub fn add(&mut self, worker: Arc<Worker>) {
        let idle_since = Instant::now();
        self.0.insert(0, PoolMember { worker, calls: 0, served: 0, is_retired: false, idle_since });
    }

    /// The most recently used member that has fewer than `most_calls` calls.
    pub fn next_free(&mut self, most_calls: usize) -> Option<&mut PoolMember> {
        self.0.iter_mut().rfind(|member| !member.is_retired && member.calls < most_calls)
    }

    pub fn find(&mut self, worker: &Arc<Worker>) -> Option<&mut PoolMember> {
        self.0.iter_mut().rfind(|member| Arc::ptr_eq(&member.worker, worker))
    }

    /// Ends one of the worker's calls.
    pub fn release(&mut self, worker: &Arc<Worker>) -> Option<&mut PoolMember> {
        let at = self.0.iter().rposition(|member| Arc::ptr_eq(&member.worker, worker))?;
        self.0[at..].rotate_left(1);
        let member = self.0.last_mut()?;
        member.calls -= 1;
        member.idle_since = Instant::now();
        Some(member)
    }

    pub fn retire_where(&mut self, should_retire: impl Fn(&PoolMember) -> bool) {
        for member in self.0.iter_mut().filter(|member| should_retire(member)) {
            member.is_retired = true;
        }
    }

    /// Retires the members that have been idle for `limit`, except for one, which stays as a spare.
    /// Gives the time at which the next one could be due, if any can be.
    pub fn retire_idle(&mut self, limit: Duration) -> Option<Instant> {
        let now = Instant::now();
        let is_due =
            |member: &&mut PoolMember| !member.is_retired && member.idle_since(now) + limit <= now;
        for member in self.0.iter_mut().rev().filter(is_due).skip(1) {
            member.is_retired = true;
        }
        let mut idle_since: Vec<_> = self.active().map(|member| member.idle_since(now)).collect();
        idle_since.sort_unstable();
        Some(*idle_since.get(1)? + limit)
    }

    /// Removes the members that are retired and have no call.
    pub fn take_retired(&mut self) -> Vec<PoolMember> {
        self.0.extract_if(.., |member| member.is_retired && member.calls == 0).collect()
    }
}
