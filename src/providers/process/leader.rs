//! Seeing a process to its end, and with it all that it has started.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::Signal;
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};

use super::child::{Exit, Stop};
use super::forks::ExitReport;
use crate::sys::Group;
use crate::sys::confine::Warden;

/// How long the parent of a process that has ended may take to reap it.
const REAPING_TIME: Duration = Duration::from_millis(50);
/// A killed process that is still there after this long is stuck in the kernel.
pub const KILL_WAIT: Duration = Duration::from_secs(5);

/// The first process of a group.
pub enum Leader {
    Child(Child),
    /// A template's child, whose end only the template hears of.
    Forked(ExitReport),
}

impl Leader {
    /// However the leader ends, the rest of its group ends with it.
    pub async fn supervise(mut self, group: Group, stop: &Stop, grace: impl Future) -> Exit {
        if !stop.is_spared(self.ended()).await {
            // The strays come first, while their parents are still there to lead to them.
            let has_strays = stop.reaches_strays() && group.signal_strays(Some(Signal::TERM));
            group.terminate();
            let gone = async {
                self.until_gone(group).await;
                poll_while(|| has_strays && group.signal_strays(None)).await;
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
            poll_while(|| stop.reaches_strays() && group.signal_strays(Some(Signal::KILL))).await;
            self.until_gone(group).await;
        };
        let gone = timeout(KILL_WAIT, gone).await.is_ok();
        Exit { status: self.status(), gone, ..Exit::default() }
    }

    /// Never resolves for a forked process that has outlived its template.
    async fn ended(&mut self) {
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
    async fn until_gone(&mut self, group: Group) {
        match self {
            Self::Child(_) => self.ended().await,
            // Its template may be busy, paused or dead.
            Self::Forked(_) => _ = timeout(REAPING_TIME, self.ended()).await,
        }
        let since = Instant::now();
        poll_while(|| !(group.is_empty() || since.elapsed() > REAPING_TIME && group.is_dead()))
            .await;
    }
}

/// As [`Leader::supervise`], for a program in a sandbox. Its warden finds every process.
pub async fn supervise_sandboxed(warden: &mut Warden, stop: &Stop, grace: impl Future) -> Exit {
    if !stop.is_spared(warden.ended()).await {
        warden.terminate().await;
        tokio::select! {
            _ = warden.ended() => {}
            _ = grace => warden.kill().await,
        }
    }
    match timeout(KILL_WAIT, warden.ended()).await {
        Ok(Some(ended)) => {
            let status = Some(ExitStatus::from_raw(ended.status));
            Exit { status, gone: true, exceeded: ended.exceeded, ..Exit::default() }
        }
        Ok(None) | Err(_) => Exit::default(),
    }
}

async fn poll_while(mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while holds() {
        sleep((since.elapsed() / 4).min(REAPING_TIME)).await;
    }
}
