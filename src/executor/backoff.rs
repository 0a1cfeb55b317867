//! Pausing between polls of something that another process holds. These waits must poll, because
//! that process may die, and no write announces that.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::protocol::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const USUAL_PAUSE: Duration = Duration::from_millis(100);
/// A pause is at least this many times as long as the poll before it took, so that many waiters do
/// not overload the store.
const PAUSE_PER_POLL: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Backoff<'a> {
    cancel: &'a CancellationToken,
    host_leaving: &'a CancellationToken,
    pause: Duration,
    poll_began: Instant,
}

impl<'a> Backoff<'a> {
    pub fn new(cancel: &'a CancellationToken, host_leaving: &'a CancellationToken) -> Self {
        Self { cancel, host_leaving, pause: FIRST_PAUSE, poll_began: Instant::now() }
    }

    /// Pauses until the next poll. Fails if the request is cancelled, or the host leaves.
    pub async fn pause(&mut self) -> Result<(), Error> {
        let host_leaving = self.host_leaving;
        let paused = host_leaving.run_until_cancelled(self.pause_for_running_call()).await;
        paused.unwrap_or_else(|| Err(cancelled()))
    }

    /// Like [`Self::pause`], but it goes on when the host leaves. A running call may finish then,
    /// and so may one that waits for it.
    pub async fn pause_for_running_call(&mut self) -> Result<(), Error> {
        let pause = (self.poll_began.elapsed() * PAUSE_PER_POLL).clamp(self.pause, LONGEST_PAUSE);
        self.cancel.run_until_cancelled(sleep(pause)).await.ok_or_else(cancelled)?;
        self.pause = USUAL_PAUSE.min(self.pause * 2);
        self.poll_began = Instant::now();
        Ok(())
    }
}

fn cancelled() -> Error {
    ErrorKind::Cancelled { stopped: true }
        .error("The request was cancelled while it waited for an earlier one.")
}
