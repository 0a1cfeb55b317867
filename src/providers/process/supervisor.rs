//! Starting children and supervising their process groups. Every provider's processes go through
//! here.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncRead;
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::child::{DRAIN_WAIT, Process, ProcessExit, Spawned, StopRequest};
use super::forks::ForkChannel;
use super::leader::{KILL_WAIT, Leader, supervise_sandboxed};
use super::sandboxed::ProcessSandbox;
use crate::config::{Config, Launch, Limits};
use crate::sandbox::{Confinement, Proxy, Sandboxes, limit_inherited, withhold_our_variables};
use crate::sys::confine::{Warden, warden_command};
use crate::sys::{self, ProcessGroup, Reaper};
use crate::tools::Secrets;

/// Tells a template the number of the descriptor on which it is asked for forks.
const FORK_VARIABLE: &str = "SIDECALL_FORK_FD";
/// However long `grace` is, the sidecar's own ending waits no longer than this for a tool.
const FINAL_GRACE: Duration = Duration::from_secs(1);
/// How many programs run at once that each serve one call. Other calls wait, under their timeout.
const MOST_FOR_ONE_CALL: usize = 64;

pub struct Supervisor {
    pub limits: Limits,
    pub sandboxes: Arc<Sandboxes>,
    /// [`Config::credentials`], in the form that masks text.
    credentials: Mutex<Arc<Secrets>>,
    /// One permit for each running program that serves a single call.
    pub(super) one_call_permits: Semaphore,
    grace: Duration,
    reaper: Reaper,
    ending: CancellationToken,
    /// Cancelled, together with `ending`, when children must be gone within two seconds.
    hurried: CancellationToken,
    children: TaskTracker,
    host_is_behind: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
}

impl Supervisor {
    pub fn new(config: &Config, sandboxes: Arc<Sandboxes>) -> Arc<Self> {
        let supervisor = Arc::new(Self {
            credentials: Mutex::default(),
            limits: config.limits,
            sandboxes,
            one_call_permits: Semaphore::new(MOST_FOR_ONE_CALL),
            grace: config.grace,
            reaper: Reaper::default(),
            ending: CancellationToken::new(),
            hurried: CancellationToken::new(),
            children: TaskTracker::new(),
            host_is_behind: OnceLock::new(),
        });
        supervisor.mask_credentials_of(config);
        supervisor
    }

    /// The values that the configuration has taken from the environment.
    pub fn credentials(&self) -> Arc<Secrets> {
        Arc::clone(&self.credentials.lock())
    }

    /// Masks the credentials of `config` from now on. The configuration has the one list of them,
    /// and carries it over from one reload to the next.
    pub fn mask_credentials_of(&self, config: &Config) {
        let mut secrets = Secrets::default();
        for credential in &config.credentials {
            secrets.add(&credential.as_str().into());
        }
        *self.credentials.lock() = Arc::new(secrets);
    }

    /// While `is_behind` holds, no child is given a call, so that unread results cannot pile up.
    pub fn hold_calls_while(&self, is_behind: impl Fn() -> bool + Send + Sync + 'static) {
        _ = self.host_is_behind.set(Box::new(is_behind));
    }

    /// Resolves when the host has read enough of its output. This polls, so only a call that is
    /// next in line should wait here.
    pub async fn host_has_room(&self) {
        while self.host_is_behind.get().is_some_and(|is_behind| is_behind()) {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Resolves at the end of the grace period of a tool that was just told to stop.
    pub async fn grace(&self) {
        let cut_short = async {
            self.ending().await;
            sleep(FINAL_GRACE).await;
        };
        _ = timeout(self.grace, cut_short).await;
    }

    /// Stops every child within two seconds, and starts no more.
    pub fn begin_ending(&self) {
        self.hurried.cancel();
        self.ending.cancel();
    }

    pub async fn ending(&self) {
        self.ending.cancelled().await;
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_cancelled()
    }

    /// Runs a task that [`Self::end`] waits for. It must end soon after [`Self::ending`].
    pub fn track(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.children.spawn(task);
    }

    /// Stops every child, and resolves when none is left.
    pub async fn end(&self) {
        self.ending.cancel();
        self.children.close();
        self.children.wait().await;
        self.reaper.finish();
    }

    pub async fn spawn(
        self: &Arc<Self>,
        launch: &Launch,
        confinement: Option<&Confinement>,
    ) -> io::Result<Spawned> {
        match confinement {
            Some(confinement) => Box::pin(self.execute_sandboxed(launch, confinement)).await,
            None => self.execute(command(launch)?),
        }
    }

    /// As [`Self::spawn`], for a program that can be asked to fork.
    pub fn spawn_template(self: &Arc<Self>, launch: &Launch) -> io::Result<(Spawned, ForkChannel)> {
        let (channel, other_end) = ForkChannel::new()?;
        let mut command = command(launch)?;
        command.env(FORK_VARIABLE, other_end.as_raw_fd().to_string());
        sys::inherit(&mut command, other_end);
        Ok((self.execute(command)?, channel))
    }

    /// As [`Self::spawn`], for a fork of a template. The fork can outlive the template.
    pub async fn fork(
        self: &Arc<Self>,
        template: &ForkChannel,
    ) -> io::Result<(Process, pipe::Sender, pipe::Receiver)> {
        self.refuse_if_ending()?;
        let (child_stdin, stdin) = io::pipe()?;
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let stdin = pipe::Sender::from_owned_fd(stdin.into())?;
        let stdout = pipe::Receiver::from_owned_fd(stdout.into())?;
        let stderr = pipe::Receiver::from_owned_fd(stderr.into())?;
        let child_ends: [OwnedFd; 3] =
            [child_stdin.into(), child_stdout.into(), child_stderr.into()];

        let (pid, exit) = template.fork(child_ends).await?;
        self.refuse_if_ending()?;
        let group = self.reaper.adopt(pid)?;
        tracing::debug!(pid, "forked a process");
        Ok((self.watch_group(Leader::Forked(exit), group, stderr), stdin, stdout))
    }

    fn refuse_if_ending(&self) -> io::Result<()> {
        if self.is_ending() { Err(io::Error::other("the sidecar is ending")) } else { Ok(()) }
    }

    fn execute(self: &Arc<Self>, mut command: Command) -> io::Result<Spawned> {
        self.refuse_if_ending()?;
        let (mut child, group) = self.reaper.spawn(&mut command)?;
        let (stdin, stdout, stderr) = take_pipes(&mut child)?;
        let program = command.as_std().get_program();
        tracing::debug!(?program, pid = child.id(), "started a process");
        Ok((self.watch_group(Leader::Child(child), group, stderr), stdin, stdout))
    }

    /// The reaper is not told of a warden. A warden notices the sidecar's end by itself, and has to
    /// clean up after it.
    async fn execute_sandboxed(
        self: &Arc<Self>,
        launch: &Launch,
        confinement: &Confinement,
    ) -> io::Result<Spawned> {
        let grants = Arc::clone(confinement.grants().await.map_err(io::Error::other)?);
        let (plan, granted) = grants.plan(launch).await?;
        self.refuse_if_ending()?;
        let (mut warden, socket) = Warden::start(piped(warden_command()), &plan).await?;
        let (stdin, stdout, stderr) = take_pipes(&mut warden.child)?;
        tracing::debug!(
            program = launch.argv.first(),
            pid = warden.child.id(),
            "started a sandbox"
        );

        let proxy = Proxy::new(&grants);
        let mut serving = None;
        if let Some(socket) = socket {
            serving =
                Some(AbortOnDropHandle::new(sys::spawn_task(Arc::clone(&proxy).serve(socket))));
        }
        let supervisor = Arc::clone(self);
        let mut process = self.watch(stderr, |stop| async move {
            let exit = supervise_sandboxed(&mut warden, &stop, supervisor.grace()).await;
            drop(serving);
            // No call waits while the warden removes the temporary folder.
            supervisor
                .children
                .spawn(async move { _ = timeout(KILL_WAIT, warden.child.wait()).await });
            exit
        });
        process.sandboxed =
            Some(ProcessSandbox { grants, granted, proxy, folder: launch.cwd.clone() });
        Ok((process, stdin, stdout))
    }

    fn watch_group(
        self: &Arc<Self>,
        leader: Leader,
        group: ProcessGroup,
        stderr_pipe: impl AsyncRead + Send + Unpin + 'static,
    ) -> Process {
        let supervisor = Arc::clone(self);
        self.watch(stderr_pipe, |stop| async move {
            let exit = leader.supervise(group, &stop, supervisor.grace()).await;
            if exit.gone {
                supervisor.reaper.forget(group);
            }
            exit
        })
    }

    fn watch<F: Future<Output = ProcessExit> + Send + 'static>(
        &self,
        stderr_pipe: impl AsyncRead + Send + Unpin + 'static,
        supervise: impl FnOnce(Arc<StopRequest>) -> F,
    ) -> Process {
        let stop = Arc::new(StopRequest::new(self.ending.child_token(), self.hurried.clone()));
        let supervising = supervise(Arc::clone(&stop));
        let process =
            Process { stop, exit: Arc::default(), sandboxed: None, stderr: Arc::default() };
        process.stderr.mask(&self.credentials());
        let exit = Arc::clone(&process.exit);
        let stderr = Arc::clone(&process.stderr);
        self.children.spawn(async move {
            let drain = sys::spawn_task(Arc::clone(&stderr).drain(stderr_pipe));
            let ended = supervising.await;
            _ = timeout(DRAIN_WAIT, drain).await;
            _ = exit.set(ProcessExit { stderr: stderr.tail(), ..ended });
        });
        process
    }
}

fn command(launch: &Launch) -> io::Result<Command> {
    let (program, arguments) =
        launch.argv.split_first().ok_or_else(|| io::Error::other("no program is named"))?;
    let mut command = Command::new(program);
    limit_inherited(command.as_std_mut(), launch);
    command.args(arguments).envs(&launch.env);
    if !launch.cwd.as_os_str().is_empty() {
        command.current_dir(&launch.cwd);
    }
    Ok(piped(command))
}

/// Gives a command pipes for its standard streams, and removes the variables that are meant for the
/// sidecar alone.
fn piped(mut command: Command) -> Command {
    withhold_our_variables(command.as_std_mut());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn take_pipes(child: &mut Child) -> io::Result<(ChildStdin, ChildStdout, ChildStderr)> {
    match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
        (Some(stdin), Some(stdout), Some(stderr)) => Ok((stdin, stdout, stderr)),
        _ => Err(io::Error::other("the child has no pipes")),
    }
}
