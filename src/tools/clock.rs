//! The time that counts towards a call's timeout.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// A stopwatch that can be paused.
pub struct Clock {
    state: Mutex<ClockState>,
    resumed: Notify,
}

struct ClockState {
    /// The time that was counted before the last pause.
    counted: Duration,
    /// `None` during a pause.
    running_since: Option<Instant>,
}

impl Clock {
    /// Starts a clock on which `counted` has already passed.
    pub fn start_at(counted: Duration) -> Self {
        let state = ClockState { counted, running_since: Some(Instant::now()) };
        Self { state: Mutex::new(state), resumed: Notify::new() }
    }

    pub fn elapsed(&self) -> Duration {
        let state = self.state.lock();
        state.counted + state.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Resolves when the clock has counted `limit`.
    pub async fn reaches(&self, limit: Duration) {
        loop {
            let left = limit.saturating_sub(self.elapsed());
            if left.is_zero() {
                return;
            }
            let resumed = self.resumed.notified();
            if self.state.lock().running_since.is_some() {
                sleep(left).await;
            } else {
                resumed.await;
            }
        }
    }

    /// Stops the clock until the returned value is dropped. Pauses do not nest.
    pub fn pause(&self) -> Pause<'_> {
        let counted = self.elapsed();
        *self.state.lock() = ClockState { counted, running_since: None };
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
        let clock = Clock::start_at(Duration::ZERO);
        let (began, second) = (Instant::now(), Duration::from_secs(1));
        let load = async {
            sleep(second).await;
            let _pause = clock.pause();
            sleep(30 * second).await;
        };
        tokio::join!(clock.reaches(3 * second), load);
        assert_eq!((clock.elapsed(), began.elapsed()), (3 * second, 33 * second));
    }
}
