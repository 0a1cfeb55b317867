//! The workers of one pool, in the order of their last use.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::worker::Worker;

pub struct Member {
    pub worker: Arc<Worker>,
    /// The calls that it has now.
    pub calls: usize,
    /// The calls that it has been given in its life.
    pub served: usize,
    /// It takes no more calls, and leaves when it has none.
    pub is_retired: bool,
    idle_since: Instant,
}

impl Member {
    fn idle_since(&self, now: Instant) -> Instant {
        if self.calls == 0 { self.idle_since } else { now }
    }
}

/// The last was used last, and is used next: it is warm, and has the latest call's state.
#[derive(Default)]
pub struct Members(Vec<Member>);

impl Members {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn active(&self) -> impl Iterator<Item = &Member> {
        self.0.iter().filter(|member| !member.is_retired)
    }

    pub fn add(&mut self, worker: Arc<Worker>) {
        let idle_since = Instant::now();
        self.0.insert(0, Member { worker, calls: 0, served: 0, is_retired: false, idle_since });
    }

    /// The next that has fewer than `most_calls` calls.
    pub fn next_free(&mut self, most_calls: usize) -> Option<&mut Member> {
        self.0.iter_mut().rfind(|member| !member.is_retired && member.calls < most_calls)
    }

    pub fn find(&mut self, worker: &Arc<Worker>) -> Option<&mut Member> {
        self.0.iter_mut().rfind(|member| Arc::ptr_eq(&member.worker, worker))
    }

    /// Ends one of the worker's calls.
    pub fn release(&mut self, worker: &Arc<Worker>) -> Option<&mut Member> {
        let at = self.0.iter().rposition(|member| Arc::ptr_eq(&member.worker, worker))?;
        self.0[at..].rotate_left(1);
        let member = self.0.last_mut()?;
        (member.calls, member.idle_since) = (member.calls - 1, Instant::now());
        Some(member)
    }

    pub fn retire_where(&mut self, should_retire: impl Fn(&Member) -> bool) {
        for member in self.0.iter_mut().filter(|member| should_retire(member)) {
            member.is_retired = true;
        }
    }

    /// Retires all that have been idle for `limit`, but one, which is the spare. Gives the time at
    /// which another could be due, if any can be.
    pub fn retire_idle(&mut self, limit: Duration) -> Option<Instant> {
        let now = Instant::now();
        let is_due =
            |member: &&mut Member| !member.is_retired && member.idle_since(now) + limit <= now;
        for member in self.0.iter_mut().rev().filter(is_due).skip(1) {
            member.is_retired = true;
        }
        let mut idle_since: Vec<_> = self.active().map(|member| member.idle_since(now)).collect();
        idle_since.sort_unstable();
        Some(*idle_since.get(1)? + limit)
    }

    /// Takes out those that are retired and have no call.
    pub fn take_retired(&mut self) -> Vec<Member> {
        self.0.extract_if(.., |member| member.is_retired && member.calls == 0).collect()
    }
}
