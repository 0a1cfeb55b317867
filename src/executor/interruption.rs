//! Cancels and timeouts, and the errors that they end a call with.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::errors::cancelled_unstarted;
use super::invocation::Invocation;
use crate::protocol::{Error, ErrorKind, Ran};
use crate::tools::Clock;

/// Ends a job early, when its call is cancelled or its timeout is reached.
pub struct Interrupter {
    cancel: CancellationToken,
    timeout: Option<Duration>,
    clock: Clock,
}

#[derive(Clone, Copy)]
pub enum Interruption {
    Cancel,
    Timeout(Duration),
}

impl Interrupter {
    /// Starts the timeout, of which `used` has passed already.
    pub fn start_at(invocation: &Invocation, used: Duration) -> Self {
        let timeout = invocation.time_limit();
        Self { cancel: invocation.origin.cancel.clone(), timeout, clock: Clock::start_at(used) }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    async fn interruption(&self) -> Interruption {
        let Some(timeout) = self.timeout else {
            self.cancel.cancelled().await;
            return Interruption::Cancel;
        };
        match self.cancel.run_until_cancelled(self.clock.reaches(timeout)).await {
            Some(()) => Interruption::Timeout(timeout),
            None => Interruption::Cancel,
        }
    }

    /// Fails if the call is already cancelled or out of time, so that nothing is started for it.
    pub fn check(&self, tool: &str) -> Result<(), Error> {
        if self.cancel.is_cancelled() {
            return Err(Interruption::Cancel.error(tool, Ran::No));
        }
        match self.timeout {
            Some(timeout) if self.clock.elapsed() >= timeout => {
                Err(Interruption::Timeout(timeout).error(tool, Ran::No))
            }
            _ => Ok(()),
        }
    }

    pub async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Interruption> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            interruption = self.interruption() => Err(interruption),
        }
    }
}

impl Interruption {
    /// The error of a call whose tool has ended, or never started.
    pub fn error(self, tool: &str, ran: Ran) -> Error {
        let kind = match self {
            Self::Cancel if ran == Ran::No => return cancelled_unstarted(tool),
            Self::Cancel => ErrorKind::Cancelled { stopped: true },
            Self::Timeout(_) => ErrorKind::Timeout { stopped: true },
        };
        let state = match ran {
            Ran::No => "It had not started.",
            Ran::Yes | Ran::Unknown => "It was stopped, and may have done part of its work.",
        };
        kind.error(self.describe(tool)).adding(state).ran(ran)
    }

    /// The error of a call whose tool could not be stopped.
    pub fn error_while_still_running(self, tool: &str) -> Error {
        let kind = match self {
            Self::Cancel => ErrorKind::Cancelled { stopped: false },
            Self::Timeout(_) => ErrorKind::Timeout { stopped: false },
        };
        let state = "It could not be stopped, and may still finish its work.";
        kind.error(self.describe(tool)).adding(state).ran(Ran::Yes)
    }

    fn describe(self, tool: &str) -> String {
        match self {
            Self::Cancel => format!("The call to '{tool}' was cancelled."),
            Self::Timeout(limit) => format!("Tool '{tool}' exceeded {:?}s.", limit.as_secs_f64()),
        }
    }

    /// The error of a call that was still waiting for its turn. `advice` is added only for a
    /// timeout.
    pub fn error_while_waiting(self, tool: &str, advice: &str) -> Error {
        let error = self.error(tool, Ran::No);
        match self {
            Self::Cancel => error,
            Self::Timeout(_) => error.adding(advice),
        }
    }
}
