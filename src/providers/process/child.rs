//! A supervised process, and how it ended.

use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::sandboxed::Sandboxed;
use super::stderr::Stderr;
use crate::protocol::{Error, ErrorKind, Ran};
use crate::sandbox;
use crate::sys::confine::Bound;
use crate::sys::signal_name;
use crate::tools::{Ending, Job};

/// How long a process may take to end by itself once its input is closed, as in MCP's own SDKs.
const LEAVING_TIME: Duration = Duration::from_secs(2);
/// The same when the sidecar must be gone within two seconds, of which the grace takes one.
const HURRIED_LEAVING_TIME: Duration = Duration::from_millis(800);

/// A running child. Dropping it stops the child.
pub struct Process {
    pub(super) stop: Arc<Stop>,
    pub(super) exit: Arc<SetOnce<Exit>>,
    pub(super) sandboxed: Option<Sandboxed>,
    pub stderr: Arc<Stderr>,
}

pub struct Stop {
    pub asked: CancellationToken,
    /// It is stopped in the middle of a call.
    is_interruption: AtomicBool,
    hurried: CancellationToken,
    close_input: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Stop {
    pub fn new(asked: CancellationToken, hurried: CancellationToken) -> Self {
        Self { asked, hurried, is_interruption: false.into(), close_input: OnceLock::new() }
    }

    /// Resolves when the process is to be signalled.
    async fn signal_is_due(&self) {
        self.asked.cancelled().await;
        if let Some(close_input) = self.close_input.get().filter(|_| !self.reaches_strays()) {
            close_input();
            let cut_short = async {
                self.hurried.cancelled().await;
                sleep(HURRIED_LEAVING_TIME).await;
            };
            _ = timeout(LEAVING_TIME, cut_short).await;
        }
    }

    /// Whether the process has `ended` before it had to be signalled.
    pub async fn is_spared(&self, ended: impl Future) -> bool {
        tokio::select! {
            biased;
            () = self.signal_is_due() => false,
            _ = ended => true,
        }
    }

    /// A call that ends by itself may leave a server running on purpose. One that is cut short may not.
    pub fn reaches_strays(&self) -> bool {
        self.is_interruption.load(Ordering::Relaxed)
    }
}

impl Process {
    /// SIGTERM to the group, the grace period, then SIGKILL. See also [`Self::stop_by_closing`].
    pub fn begin_stop(&self) {
        self.stop.asked.cancel();
    }

    /// From now on a stop begins with `close_input`, and gives the process time to end by itself.
    pub fn stop_by_closing(&self, close_input: impl Fn() + Send + Sync + 'static) {
        _ = self.stop.close_input.set(Box::new(close_input));
    }

    pub fn was_stopped(&self) -> bool {
        self.stop.asked.is_cancelled()
    }

    pub async fn stop(&self) -> &Exit {
        self.begin_stop();
        self.exited().await
    }

    /// As [`Self::stop`], and it also ends the descendants that have left the group.
    pub async fn interrupt(&self) -> &Exit {
        self.stop.is_interruption.store(true, Ordering::Relaxed);
        self.stop().await
    }

    /// Awaits a call that this process serves, and adds what its sandbox knows.
    pub async fn attend(&self, job: Job<'_>, call: impl Future<Output = Ending>) -> Ending {
        match &self.sandboxed {
            Some(sandboxed) => sandboxed.attend(job, call).await,
            None => call.await,
        }
    }

    /// Whether it lives, in a sandbox that grants what a new one would.
    pub fn has_current_grants(&self) -> bool {
        let is_current = |sandboxed: &Sandboxed| sandboxed.granted.is_current();
        !self.exit.initialized() && self.sandboxed.as_ref().is_some_and(is_current)
    }

    /// Whether it started before `moment`, and a file that its sandbox names has been replaced.
    pub fn has_lost_a_grant(&self, moment: Instant) -> bool {
        let granted = self.sandboxed.as_ref().map(|sandboxed| &sandboxed.granted);
        granted.is_some_and(|it| it.noted_at < moment && it.replaced().next().is_some())
    }

    /// A sentence about what its sandbox refused, if `failure` tells of that.
    pub fn explain(&self, failure: &str) -> Option<String> {
        self.sandboxed.as_ref()?.explain(failure)
    }

    /// Why the process could not start, with a line about what its sandbox refused.
    pub fn explained(&self, failure: String) -> String {
        let exceeded = self.exit.get().and_then(|exit| exit.exceeded);
        match exceeded.map(|bound| sandbox::exceeded(bound).1).or_else(|| self.explain(&failure)) {
            Some(explanation) => format!("{}\n{explanation}", failure.trim_end()),
            None => failure,
        }
    }

    /// Resolves when the child and its group have ended.
    pub async fn exited(&self) -> &Exit {
        self.exit.wait().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.begin_stop();
    }
}

#[derive(Debug, Clone, Default)]
pub struct Exit {
    pub status: Option<ExitStatus>,
    /// False if a process of the group outlived SIGKILL.
    pub gone: bool,
    /// The bound of its sandbox for which it was killed.
    pub exceeded: Option<Bound>,
    /// The end of its stderr.
    pub stderr: String,
}

impl Exit {
    /// How a call ends when its process was stopped.
    pub fn stopped(&self) -> Ending {
        if self.gone { Ending::Stopped } else { Ending::lost() }
    }

    /// Such as "was killed by SIGSEGV".
    pub fn cause(&self) -> String {
        match (self.status.and_then(signal_name), self.status.and_then(|status| status.code())) {
            (Some(signal), _) => format!("was killed by {signal}"),
            (_, Some(code)) => format!("exited with status {code}"),
            _ => "stopped answering".to_owned(),
        }
    }

    /// The error of a call whose process ended under it.
    pub fn crashed(&self, tool: &str) -> Error {
        if let Some((kind, explanation)) = self.exceeded.map(sandbox::exceeded) {
            return kind
                .error(format!("Tool '{tool}' was stopped. {explanation}"))
                .ran(Ran::Unknown);
        }
        let cause = self.cause();
        ErrorKind::Crashed {
            signal: self.status.and_then(signal_name),
            exit_status: self.status.and_then(|status| status.code()),
            stderr: self.stderr.clone(),
        }
        .error(format!(
            "Tool '{tool}' crashed: its process {cause}. It may have done part of its work, so \
             check before you call it again."
        ))
        .ran(Ran::Unknown)
    }
}
