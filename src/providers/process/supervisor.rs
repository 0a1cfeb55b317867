//! Supervising a child and its process group. Every provider's processes go through here.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::io::AsyncRead;
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::child::{Exit, Process};
use super::forks::{ExitReport, ForkChannel};
use crate::config::{Config, Launch, Limits, WORKERS_VARIABLE};
use crate::store::KEY_VARIABLE;
use crate::sys::{self, Group, Reaper};

/// Tells a template the number of the descriptor on which it is asked for forks.
const FORK_VARIABLE: &str = "SIDECALL_FORK_FD";
/// How long the parent of a process that has ended may take to reap it.
const REAPING_TIME: Duration = Duration::from_millis(50);
/// However long `grace` is, the sidecar's own ending waits no longer than this for a tool.
const FINAL_GRACE: Duration = Duration::from_secs(1);
/// A killed process that is still there after this long is stuck in the kernel.
const KILL_WAIT: Duration = Duration::from_secs(5);
/// How long to go on reading a pipe that a process outside the group still holds open.
pub const DRAIN_WAIT: Duration = Duration::from_millis(200);

pub struct Supervisor {
    pub limits: Limits,
    grace: Duration,
    reaper: Reaper,
    ending: CancellationToken,
    children: TaskTracker,
    host_is_behind: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
}

impl Supervisor {
    pub fn new(config: &Config) -> Arc<Self> {
        Arc::new(Self {
            limits: config.limits,
            grace: config.grace,
            reaper: Reaper::default(),
            ending: CancellationToken::new(),
            children: TaskTracker::new(),
            host_is_behind: OnceLock::new(),
        })
    }

    /// While `is_behind` holds, no child is given a call, so that unread results cannot pile up.
    pub fn hold_calls_while(&self, is_behind: impl Fn() -> bool + Send + Sync + 'static) {
        _ = self.host_is_behind.set(Box::new(is_behind));
    }

    /// Resolves when the host is not behind. It polls, so only calls that are next in line may ask.
    pub async fn host_has_room(&self) {
        while self.host_is_behind.get().is_some_and(|is_behind| is_behind()) {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Resolves when a tool that was told to stop has had its time.
    pub async fn grace(&self) {
        let cut_short = async {
            self.ending().await;
            sleep(FINAL_GRACE).await;
        };
        _ = timeout(self.grace, cut_short).await;
    }

    /// Stops every child, and starts no more.
    pub fn begin_ending(&self) {
        self.ending.cancel();
    }

    pub async fn ending(&self) {
        self.ending.cancelled().await;
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_cancelled()
    }

    /// Resolves when no child is left.
    pub async fn end(&self) {
        self.begin_ending();
        self.children.close();
        self.children.wait().await;
        self.reaper.finish();
    }

    pub fn spawn(
        self: &Arc<Self>,
        launch: &Launch,
    ) -> io::Result<(Process, ChildStdin, ChildStdout)> {
        self.execute(command(launch)?)
    }

    /// As [`Self::spawn`], for a program that can be asked to fork.
    pub fn spawn_template(
        self: &Arc<Self>,
        launch: &Launch,
    ) -> io::Result<((Process, ChildStdin, ChildStdout), ForkChannel)> {
        let (channel, other_end) = ForkChannel::new()?;
        let mut command = command(launch)?;
        command.env(FORK_VARIABLE, other_end.as_raw_fd().to_string());
        sys::inherit(&mut command, other_end);
        Ok((self.execute(command)?, channel))
    }

    /// As [`Self::spawn`], for a copy of a template. The copy does not depend on the template.
    pub async fn fork(
        self: &Arc<Self>,
        template: &ForkChannel,
    ) -> io::Result<(Process, pipe::Sender, pipe::Receiver)> {
        self.refuse_if_ending()?;
        let ((its_input, stdin), (stdout, its_output)) = (io::pipe()?, io::pipe()?);
        let (stderr, its_errors) = io::pipe()?;
        let stdin = pipe::Sender::from_owned_fd(stdin.into())?;
        let stdout = pipe::Receiver::from_owned_fd(stdout.into())?;
        let stderr = pipe::Receiver::from_owned_fd(stderr.into())?;
        let its_ends: [OwnedFd; 3] = [its_input.into(), its_output.into(), its_errors.into()];

        let (pid, exit) = template.fork(its_ends).await?;
        self.refuse_if_ending()?;
        let group = self.reaper.adopt(pid)?;
        tracing::debug!(pid, "forked a process");
        Ok((self.watch(Leader::Forked(exit), group, stderr), stdin, stdout))
    }

    fn refuse_if_ending(&self) -> io::Result<()> {
        if self.is_ending() { Err(io::Error::other("the sidecar is ending")) } else { Ok(()) }
    }

    fn execute(
        self: &Arc<Self>,
        mut command: Command,
    ) -> io::Result<(Process, ChildStdin, ChildStdout)> {
        self.refuse_if_ending()?;
        let (mut child, group) = self.reaper.spawn(&mut command)?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("the child has no pipes"));
        };
        let program = command.as_std().get_program();
        tracing::debug!(?program, pid = child.id(), "started a process");
        Ok((self.watch(Leader::Child(child), group, stderr), stdin, stdout))
    }

    fn watch(
        self: &Arc<Self>,
        mut leader: Leader,
        group: Group,
        stderr_pipe: impl AsyncRead + Send + Unpin + 'static,
    ) -> Process {
        let process = Process {
            stop: self.ending.child_token(),
            exit: Arc::default(),
            stderr: Arc::default(),
        };
        let (stop, exit) = (process.stop.clone(), Arc::clone(&process.exit));
        let (supervisor, stderr) = (Arc::clone(self), Arc::clone(&process.stderr));
        self.children.spawn(async move {
            let drain = tokio::spawn(Arc::clone(&stderr).drain(stderr_pipe));
            let gone = supervisor.supervise(&mut leader, group, &stop).await;
            _ = timeout(DRAIN_WAIT, drain).await;
            _ = exit.set(Exit { status: leader.status(), gone, stderr: stderr.tail() });
        });
        process
    }

    /// However the leader ends, the rest of its group ends with it. False if some of it is left.
    async fn supervise(&self, leader: &mut Leader, group: Group, stop: &CancellationToken) -> bool {
        if stop.run_until_cancelled(leader.ended()).await.is_none() {
            group.terminate();
            tokio::select! {
                () = until_gone(leader, group) => {}
                () = self.grace() => {}
            }
        }
        if !group.is_empty() {
            group.kill();
        }
        let gone = timeout(KILL_WAIT, until_gone(leader, group)).await.is_ok();
        if gone {
            self.reaper.forget(group);
        }
        gone
    }
}

fn command(launch: &Launch) -> io::Result<Command> {
    let (program, arguments) =
        launch.argv.split_first().ok_or_else(|| io::Error::other("no program is named"))?;
    let mut command = Command::new(program);
    command.args(arguments).envs(&launch.env).env_remove(KEY_VARIABLE).env_remove(WORKERS_VARIABLE);
    if !launch.cwd.as_os_str().is_empty() {
        command.current_dir(&launch.cwd);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// The first process of a group.
enum Leader {
    Child(Child),
    /// A template's child, whose end only the template hears of.
    Forked(ExitReport),
}

impl Leader {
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
}

/// Only the leader can be waited for. The rest of its group has to be polled.
async fn until_gone(leader: &mut Leader, group: Group) {
    match leader {
        Leader::Child(_) => leader.ended().await,
        // Its template may be busy, paused or dead.
        Leader::Forked(_) => _ = timeout(REAPING_TIME, leader.ended()).await,
    }
    let since = Instant::now();
    while !(group.is_empty() || since.elapsed() > REAPING_TIME && group.is_dead()) {
        sleep((since.elapsed() / 4).min(REAPING_TIME)).await;
    }
}
