//! The time that counts towards a call's timeout.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// A stopwatch, which runs from when it is made.
pub struct Clock {
    state: Mutex<State>,
    resumed: Notify,
}

struct State {
    /// The time that was counted before the last pause.
    counted: Duration,
    /// `None` during a pause.
    running_since: Option<Instant>,
}

impl Clock {
    pub fn start_at(counted: Duration) -> Self {
        let state = State { counted, running_since: Some(Instant::now()) };
        Self { state: Mutex::new(state), resumed: Notify::new() }
    }

    pub fn elapsed(&self) -> Duration {
        let state = self.state.lock();
        state.counted + state.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Resolves when `limit` has been counted.
    pub async fn reaches(&self, limit: Duration) {
        while let Some(left) = limit.checked_sub(self.elapsed()).filter(|left| !left.is_zero()) {
            let resumed = self.resumed.notified();
            if self.state.lock().running_since.is_some() {
                sleep(left).await;
            } else {
                resumed.await;
            }
        }
    }

    /// The clock stands still until the pause is dropped. Pauses do not nest.
    pub fn pause(&self) -> Pause<'_> {
        let counted = self.elapsed();
        *self.state.lock() = State { counted, running_since: None };
        Pause(self)
    }
}

pub struct Pause<'a>(&'a Clock);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.state.lock().running_since = Some(Instant::now());
        self.0.resumed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pause_is_not_counted() {
        let (clock, began, second) =
            (Clock::start_at(Duration::ZERO), Instant::now(), Duration::from_secs(1));
        let load = async {
            sleep(second).await;
            let _pause = clock.pause();
            sleep(30 * second).await;
        };
        tokio::join!(clock.reaches(3 * second), load);
        assert_eq!((clock.elapsed(), began.elapsed()), (3 * second, 33 * second));
    }
}
