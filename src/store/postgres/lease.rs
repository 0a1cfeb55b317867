//! What this process knows of the database's clock, and of its own lease.
//!
//! The database renews a lease no earlier than the commit was sent. A process counts its lease from
//! that moment, so it gives the lease up before any other process can take it for dead.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use crate::store::database::LeaseStatus;
use crate::store::model::clock::{self, Micros};

/// When a statement was sent, by two clocks: the monotonic clock stands still while the machine
/// sleeps, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub struct SentAt {
    monotonic: Instant,
    wall: SystemTime,
}

impl SentAt {
    pub fn now() -> Self {
        Self { monotonic: Instant::now(), wall: SystemTime::now() }
    }

    fn elapsed(self) -> Duration {
        self.monotonic.elapsed().max(self.wall.elapsed().unwrap_or_default())
    }
}

/// The database's time, as this machine's plus an offset.
#[derive(Default)]
pub struct DatabaseClock(AtomicI64);

impl DatabaseClock {
    pub fn now(&self) -> Micros {
        clock::now().saturating_add(self.0.load(Ordering::Relaxed))
    }

    /// Notes that the database's clock showed `time` at some moment since `sent`. The offset moves
    /// only as far as that proves it wrong, so that times do not jump back and forth.
    pub fn observe(&self, time: Micros, sent: SentAt) {
        let estimate = self.now();
        let latest = time.saturating_add(clock::micros(sent.elapsed()));
        self.0.fetch_add(estimate.clamp(time, latest) - estimate, Ordering::Relaxed);
    }
}

pub struct OwnLease {
    length: Duration,
    renewed: Mutex<Renewal>,
}

#[derive(Clone, Copy)]
struct Renewal {
    term: u64,
    /// When the commit that renewed the lease was sent.
    sent: SentAt,
}

impl OwnLease {
    pub fn new(length: Duration, sent: SentAt) -> Self {
        Self { length, renewed: Mutex::new(Renewal { term: 0, sent }) }
    }

    /// Once the lease has run out, the term that is given is the one that its renewal will begin.
    pub fn get(&self) -> LeaseStatus {
        let Renewal { term, sent } = *self.renewed.lock();
        let is_held = sent.elapsed() < self.length;
        LeaseStatus { term: term + u64::from(!is_held), is_held }
    }

    /// Notes that the answer to a commit has come.
    pub fn renew(&self, sent: SentAt) {
        let term = self.get().term;
        *self.renewed.lock() = Renewal { term, sent };
    }

    /// The time until an idle process must renew the lease. Renewing after a third leaves time for
    /// two attempts to fail.
    pub fn due_in(&self) -> Duration {
        (self.length / 3).saturating_sub(self.renewed.lock().sent.elapsed())
    }
}
