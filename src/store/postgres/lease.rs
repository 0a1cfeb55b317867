//! What this process knows of the database's clock, and of its own lease.
//!
//! The database renews a lease no earlier than the commit was sent. So by counting from then, a
//! process gives its lease up before any other can take it for dead.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use crate::store::database::Lease;
use crate::store::model::clock::{self, Micros};

/// A moment by both clocks: the monotonic one stands still while the machine sleeps, and the other
/// can be set back.
#[derive(Clone, Copy)]
pub struct SentAt(Instant, SystemTime);

impl SentAt {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

/// The database's time, as this machine's plus an offset.
#[derive(Default)]
pub struct DatabaseClock(AtomicI64);

impl DatabaseClock {
    pub fn now(&self) -> Micros {
        clock::now().saturating_add(self.0.load(Ordering::Relaxed))
    }

    /// The database has read `time` since `sent`. The offset moves only as far as that proves it
    /// wrong, so that times do not jump back and forth.
    pub fn observe(&self, time: Micros, sent: SentAt) {
        let estimate = self.now();
        let latest = time.saturating_add(clock::micros(sent.elapsed()));
        self.0.fetch_add(estimate.clamp(time, latest) - estimate, Ordering::Relaxed);
    }
}

pub struct OwnLease {
    pub length: Duration,
    /// The term, and when the commit that last renewed it was sent.
    renewed: Mutex<(u64, SentAt)>,
}

impl OwnLease {
    pub fn new(length: Duration, sent: SentAt) -> Self {
        Self { length, renewed: Mutex::new((0, sent)) }
    }

    /// Once it has run out, the term is the one that its renewal will begin.
    pub fn get(&self) -> Lease {
        let (term, sent) = *self.renewed.lock();
        let is_held = sent.elapsed() < self.length;
        Lease { term: term + u64::from(!is_held), is_held }
    }

    /// Call it when the answer to a commit has come.
    pub fn renew(&self, sent: SentAt) {
        let term = self.get().term;
        *self.renewed.lock() = (term, sent);
    }

    /// How long it is until an idle process renews it. That leaves time for two attempts to fail.
    pub fn due_in(&self) -> Duration {
        (self.length / 3).saturating_sub(self.renewed.lock().1.elapsed())
    }
}
