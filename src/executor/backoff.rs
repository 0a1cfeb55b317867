//! Pausing between looks at something that another process holds. That process may die, which no
//! write announces, so these waits poll.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::protocol::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const USUAL_PAUSE: Duration = Duration::from_millis(100);
/// A pause is this many times as long as the look before it, so that a crowd of waiters thins out.
const PAUSE_PER_LOOK: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Backoff<'a> {
    cancel: &'a CancellationToken,
    host_leaving: &'a CancellationToken,
    pause: Duration,
    look_began: Instant,
}

impl<'a> Backoff<'a> {
    pub fn new(cancel: &'a CancellationToken, host_leaving: &'a CancellationToken) -> Self {
        Self { cancel, host_leaving, pause: FIRST_PAUSE, look_began: Instant::now() }
    }

    /// For a wait that a host's leaving ends.
    pub async fn pause(&mut self) -> Result<(), Error> {
        let host_leaving = self.host_leaving;
        host_leaving
            .run_until_cancelled(self.pause_for_running_call())
            .await
            .ok_or_else(cancelled)?
    }

    /// A call that runs is let run to its end when the host leaves, and so is one that waits for it.
    pub async fn pause_for_running_call(&mut self) -> Result<(), Error> {
        let pause = (self.look_began.elapsed() * PAUSE_PER_LOOK).clamp(self.pause, LONGEST_PAUSE);
        self.cancel.run_until_cancelled(sleep(pause)).await.ok_or_else(cancelled)?;
        (self.pause, self.look_began) = (USUAL_PAUSE.min(self.pause * 2), Instant::now());
        Ok(())
    }
}

fn cancelled() -> Error {
    ErrorKind::Cancelled { stopped: true }
        .error("The request was cancelled while it waited for an earlier one.")
}
