//! A supervised process, and how it ended.

use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::sandboxed::ProcessSandbox;
use super::stderr::Stderr;
use crate::protocol::{Error, ErrorKind, Ran};
use crate::sandbox;
use crate::sys::confine::Bound;
use crate::sys::signal_name;
use crate::tools::{Ending, Job};

/// How long a process may take to end by itself once its input is closed, as in MCP's own SDKs.
const EXIT_WAIT: Duration = Duration::from_secs(2);
/// Takes the place of [`EXIT_WAIT`] when the sidecar must be gone within two seconds, of which the
/// grace period takes one.
const HURRIED_EXIT_WAIT: Duration = Duration::from_millis(800);

/// How long to go on reading a pipe after its process has ended. A process that has left the group
/// may hold the pipe open for ever.
pub(super) const DRAIN_WAIT: Duration = Duration::from_millis(200);

/// A child that has just started, with its stdin and stdout.
pub type Spawned = (Process, ChildStdin, ChildStdout);

/// A running child. Dropping it stops the child.
pub struct Process {
    pub(super) stop: Arc<StopRequest>,
    pub(super) exit: Arc<SetOnce<ProcessExit>>,
    pub(super) sandboxed: Option<ProcessSandbox>,
    pub stderr: Arc<Stderr>,
}

/// Whether and how a process is to be stopped. Its handle shares this with the task that supervises
/// it.
pub struct StopRequest {
    pub asked: CancellationToken,
    /// The process is stopped in the middle of a call.
    is_interruption: AtomicBool,
    /// Cancelled when the whole sidecar must end quickly.
    hurried: CancellationToken,
    close_input: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl StopRequest {
    pub fn new(asked: CancellationToken, hurried: CancellationToken) -> Self {
        Self { asked, hurried, is_interruption: false.into(), close_input: OnceLock::new() }
    }

    /// Resolves when the process is to be signalled.
    async fn signal_is_due(&self) {
        self.asked.cancelled().await;
        if !self.includes_escaped()
            && let Some(close_input) = self.close_input.get()
        {
            close_input();
            let cut_short = async {
                self.hurried.cancelled().await;
                sleep(HURRIED_EXIT_WAIT).await;
            };
            _ = timeout(EXIT_WAIT, cut_short).await;
        }
    }

    /// Waits until the process has `ended`, which gives true, or until it is to be signalled.
    pub async fn ends_unsignalled(&self, ended: impl Future) -> bool {
        tokio::select! {
            biased;
            () = self.signal_is_due() => false,
            _ = ended => true,
        }
    }

    /// Whether the stop also ends the descendants that have left the group. A call that ends by
    /// itself may leave a server running on purpose, but one that is cut short may not.
    pub fn includes_escaped(&self) -> bool {
        self.is_interruption.load(Ordering::Relaxed)
    }
}

impl Process {
    /// Sends SIGTERM to the group, and SIGKILL after the grace period, without waiting for either.
    /// See also [`Self::stop_by_closing`].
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

    pub async fn stop(&self) -> &ProcessExit {
        self.begin_stop();
        self.exited().await
    }

    /// As [`Self::stop`], and it also ends the descendants that have left the group.
    pub async fn interrupt(&self) -> &ProcessExit {
        self.stop.is_interruption.store(true, Ordering::Relaxed);
        self.stop().await
    }

    /// Awaits a call that this process serves, and adds to its ending what the sandbox has refused.
    pub async fn watch_call(&self, job: Job<'_>, call: impl Future<Output = Ending>) -> Ending {
        match &self.sandboxed {
            Some(sandboxed) => sandboxed.watch_call(job, call).await,
            None => call.await,
        }
    }

    /// Whether the process is alive, in a sandbox that grants what a new one would.
    pub fn has_current_grants(&self) -> bool {
        let is_current = |sandboxed: &ProcessSandbox| sandboxed.granted.is_current();
        !self.exit.initialized() && self.sandboxed.as_ref().is_some_and(is_current)
    }

    /// Whether the process started before `moment`, and a file that its sandbox names has been
    /// replaced.
    pub fn has_lost_a_grant(&self, moment: Instant) -> bool {
        let granted = self.sandboxed.as_ref().map(|sandboxed| &sandboxed.granted);
        granted.is_some_and(|it| it.recorded_at < moment && it.replaced().next().is_some())
    }

    /// A sentence about what the sandbox refused, if the text of `failure` shows a refusal.
    pub fn explain(&self, failure: &str) -> Option<String> {
        self.sandboxed.as_ref()?.explain(failure)
    }

    /// The text of a failure to start, followed by a line about what the sandbox refused, if it
    /// refused anything.
    pub fn with_explanation(&self, failure: String) -> String {
        let exceeded = self.exit.get().and_then(|exit| exit.exceeded);
        match exceeded.map(sandbox::explain_bound).or_else(|| self.explain(&failure)) {
            Some(explanation) => format!("{}\n{explanation}", failure.trim_end()),
            None => failure,
        }
    }

    /// Resolves when the child and its group have ended.
    pub async fn exited(&self) -> &ProcessExit {
        self.exit.wait().await
    }

    /// Resolves when the child has ended, and its last output has had time to be read.
    pub async fn output_drained(&self) {
        self.exited().await;
        sleep(DRAIN_WAIT).await;
    }

    /// For a child that has closed its output: gives it a moment to exit by itself, and then stops
    /// it, because it can no longer answer.
    pub async fn stop_after_closed_output(&self) -> &ProcessExit {
        _ = timeout(DRAIN_WAIT, self.exited()).await;
        self.stop().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.begin_stop();
    }
}

#[derive(Debug, Clone, Default)]
pub struct ProcessExit {
    pub status: Option<ExitStatus>,
    /// False if a process of the group outlived SIGKILL.
    pub gone: bool,
    /// The bound of the sandbox for which the process was killed.
    pub exceeded: Option<Bound>,
    /// The end of the process's stderr.
    pub stderr: String,
}

impl ProcessExit {
    /// The status, unless the process was killed for exceeding a bound of its sandbox.
    pub fn status_within_bounds(&self) -> Option<ExitStatus> {
        if self.exceeded.is_some() { None } else { self.status }
    }

    /// How a call ends when its process was stopped.
    pub fn stopped(&self) -> Ending {
        if self.gone { Ending::Stopped } else { Ending::lost() }
    }

    /// How the process ended, such as "was killed by SIGSEGV".
    pub fn cause(&self) -> String {
        match (self.status.and_then(signal_name), self.status.and_then(|status| status.code())) {
            (Some(signal), _) => format!("was killed by {signal}"),
            (_, Some(code)) => format!("exited with status {code}"),
            _ => "stopped answering".to_owned(),
        }
    }

    /// The error of a call whose process ended while it ran.
    pub fn crashed(&self, tool: &str) -> Error {
        if let Some(bound) = self.exceeded {
            let explanation = sandbox::explain_bound(bound);
            return sandbox::kind_of_bound(bound)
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
