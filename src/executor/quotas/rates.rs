//! The quota `max_calls_per_minute`. A call reserves its start before approval is asked for, and
//! gives it back if it does not run.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::protocol::{Error, ErrorKind};
use crate::tools::{Clock, Tool};

const MINUTE: Duration = Duration::from_secs(60);

/// The window of each tool, by its name. A window is dropped once it is empty and no permit holds
/// it.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<String, Arc<Mutex<Window>>>>);

/// The starts and the reservations of the last minute, oldest first.
#[derive(Default)]
struct Window(VecDeque<Instant>);

/// The right to start a tool once. Dropping a permit that is not spent gives the start back.
pub struct RatePermit(Option<ReservedStart>);

struct ReservedStart {
    window: Arc<Mutex<Window>>,
    max: usize,
    /// When the start was reserved. `None` while the call waits for room.
    since: Option<Instant>,
}

impl Rates {
    pub fn reserve(&self, tool: &Tool) -> Result<RatePermit, Error> {
        let Some(max) = tool.options().max_calls_per_minute else { return Ok(RatePermit(None)) };
        let (window, max) = (self.window_of(tool.name()), max as usize);
        let since = window.lock().add(max).map_err(|wait| {
            ErrorKind::limit("max_calls_per_minute", max).error(format!(
                "Tool '{}' did not run: it takes {max} calls a minute (max_calls_per_minute). Try \
                 again in {} s.",
                tool.name(),
                wait.as_secs_f64().ceil()
            ))
        })?;
        Ok(RatePermit(Some(ReservedStart { window, max, since: Some(since) })))
    }

    fn window_of(&self, tool: &str) -> Arc<Mutex<Window>> {
        let mut windows = self.0.lock();
        if let Some(window) = windows.get(tool) {
            return Arc::clone(window);
        }
        windows.retain(|_, window| Arc::strong_count(window) > 1 || window.lock().count() > 0);
        Arc::clone(windows.entry(tool.to_owned()).or_default())
    }
}

impl Window {
    fn count(&mut self) -> usize {
        self.0.drain(..self.0.partition_point(|start| start.elapsed() >= MINUTE));
        self.0.len()
    }

    /// Adds a start now. If the window is full, the error is the time until there is room.
    fn add(&mut self, max: usize) -> Result<Instant, Duration> {
        if self.count() >= max {
            let oldest_age = self.0.front().map(Instant::elapsed).unwrap_or_default();
            return Err(MINUTE.saturating_sub(oldest_age));
        }
        let now = Instant::now();
        self.0.push_back(now);
        Ok(now)
    }

    fn remove(&mut self, since: Instant) {
        if let Ok(at) = self.0.binary_search(&since) {
            self.0.remove(at);
        }
    }
}

impl RatePermit {
    /// Moves the reservation to now. A reservation over a minute old has lapsed, and the call then
    /// waits for room. That wait does not count towards its timeout, so that an approval is not
    /// wasted.
    pub async fn start(&mut self, clock: &Clock) {
        let Some(reservation) = &mut self.0 else { return };
        while let Err(wait) = reservation.renew() {
            let _pause = clock.pause();
            sleep(wait).await;
        }
    }

    /// Keeps the start in the window for a minute, because the tool has started.
    pub fn spend(&mut self) {
        self.0 = None;
    }

    pub fn release(&mut self) {
        if let Some(ReservedStart { window, since: Some(since), .. }) = self.0.take() {
            window.lock().remove(since);
        }
    }
}

impl Drop for RatePermit {
    fn drop(&mut self) {
        self.release();
    }
}

impl ReservedStart {
    fn renew(&mut self) -> Result<(), Duration> {
        let mut window = self.window.lock();
        if let Some(since) = self.since.take() {
            window.remove(since);
        }
        self.since = Some(window.add(self.max)?);
        Ok(())
    }
}
