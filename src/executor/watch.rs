//! Cancels and timeouts, and the errors that they end a call with.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::errors::cancelled_unstarted;
use super::invocation::Invocation;
use crate::protocol::{Error, ErrorKind, Ran};
use crate::tools::Clock;

/// What ends a job early: its call's cancel, and its timeout.
pub struct Watch {
    cancel: CancellationToken,
    timeout: Option<Duration>,
    clock: Clock,
}

#[derive(Clone, Copy)]
pub enum Interruption {
    Cancel,
    Timeout(Duration),
}

impl Watch {
    /// With this much of the timeout used up already.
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

    /// Nothing is started for a call that is over already.
    pub fn check(&self, tool: &str) -> Result<(), Error> {
        let interruption = match self.timeout {
            _ if self.cancel.is_cancelled() => Interruption::Cancel,
            Some(timeout) if self.clock.elapsed() >= timeout => Interruption::Timeout(timeout),
            _ => return Ok(()),
        };
        Err(interruption.error(tool, Ran::No, true))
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
    pub fn error(self, tool: &str, ran: Ran, stopped: bool) -> Error {
        let state = match (ran, stopped) {
            (Ran::No, _) => "It had not started.",
            (_, true) => "It was stopped, and may have done part of its work.",
            (_, false) => "It could not be stopped, and may still finish its work.",
        };
        match self {
            Self::Cancel if ran == Ran::No => cancelled_unstarted(tool),
            Self::Cancel => ErrorKind::Cancelled { stopped }
                .error(format!("The call to '{tool}' was cancelled. {state}")),
            Self::Timeout(limit) => ErrorKind::Timeout { stopped }
                .error(format!("Tool '{tool}' exceeded {:?}s. {state}", limit.as_secs_f64())),
        }
        .ran(ran)
    }

    /// The error of a call whose turn never came. Only a timeout is worth `advice`.
    pub fn error_while_waiting(self, tool: &str, advice: &str) -> Error {
        let error = self.error(tool, Ran::No, true);
        match self {
            Self::Cancel => error,
            Self::Timeout(_) => error.adding(advice),
        }
    }
}
