//! Waiting for a process to end or stopping it, together with all of its descendants.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::Signal;
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};

use super::child::{ProcessExit, StopRequest};
use super::forks::ExitReport;
use crate::sys::ProcessGroup;
use crate::sys::confine::Warden;

/// How long the parent of a process that has ended may take to reap it.
const REAPING_TIME: Duration = Duration::from_millis(50);
/// A killed process that is still there after this long is stuck in the kernel.
pub const KILL_WAIT: Duration = Duration::from_secs(5);

/// The first process of a group.
pub enum Leader {
    Child(Child),
    /// A template's child. Only the template can wait for it, and reports its end.
    Forked(ExitReport),
}

impl Leader {
    /// Resolves when the leader and its group have ended. However the leader ends, the rest of its
    /// group is killed.
    pub async fn supervise(
        mut self,
        group: ProcessGroup,
        stop: &StopRequest,
        grace: impl Future,
    ) -> ProcessExit {
        if !stop.ends_unsignalled(self.wait_for_exit()).await {
            // The descendants that have left the group are signalled first, while they can still be
            // found through their parents.
            let has_escaped = stop.includes_escaped() && group.signal_escaped(Signal::TERM);
            group.terminate();
            let gone = async {
                self.until_gone(group).await;
                poll_while(|| has_escaped && group.has_escaped()).await;
            };
            tokio::select! {
                () = gone => {}
                _ = grace => {}
            }
        }
        if !group.is_empty() {
            group.kill();
        }
        let gone = async {
            if stop.includes_escaped() {
                // The escaped descendants are killed at each check, because they may fork.
                poll_while(|| group.signal_escaped(Signal::KILL)).await;
            }
            self.until_gone(group).await;
        };
        let gone = timeout(KILL_WAIT, gone).await.is_ok();
        ProcessExit { status: self.status(), gone, ..ProcessExit::default() }
    }

    /// Never resolves for a forked process that has outlived its template.
    async fn wait_for_exit(&mut self) {
        match self {
            Self::Child(child) => _ = child.wait().await,
            Self::Forked(report) => report.received().await,
        }
    }

    fn status(&mut self) -> Option<ExitStatus> {
        match self {
            Self::Child(child) => child.try_wait().ok().flatten(),
            Self::Forked(report) => report.status(),
        }
    }

    /// Only the leader can be waited for. The rest of its group has to be polled.
    async fn until_gone(&mut self, group: ProcessGroup) {
        match self {
            Self::Child(_) => self.wait_for_exit().await,
            // The report may never come, because the template may be busy, paused or dead.
            Self::Forked(_) => _ = timeout(REAPING_TIME, self.wait_for_exit()).await,
        }
        let since = Instant::now();
        // Zombies are given some time to be reaped before they count as gone.
        let is_gone = || group.is_empty() || (since.elapsed() > REAPING_TIME && group.is_dead());
        poll_while(|| !is_gone()).await;
    }
}

/// As [`Leader::supervise`], for a program in a sandbox. Its warden finds every process.
pub async fn supervise_sandboxed(
    warden: &mut Warden,
    stop: &StopRequest,
    grace: impl Future,
) -> ProcessExit {
    if !stop.ends_unsignalled(warden.wait_for_exit()).await {
        warden.terminate().await;
        tokio::select! {
            _ = warden.wait_for_exit() => {}
            _ = grace => warden.kill().await,
        }
    }
    match timeout(KILL_WAIT, warden.wait_for_exit()).await {
        Ok(Some(exit)) => {
            let status = Some(ExitStatus::from_raw(exit.status));
            ProcessExit { status, gone: true, exceeded: exit.exceeded, ..ProcessExit::default() }
        }
        Ok(None) | Err(_) => ProcessExit::default(),
    }
}

/// Waits while `holds` is true, with pauses that grow.
async fn poll_while(mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while holds() {
        sleep((since.elapsed() / 4).min(REAPING_TIME)).await;
    }
}
