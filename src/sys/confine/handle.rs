//! The sidecar's handle on a warden: starting it, giving it orders, and reading its report.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::plan::{FAILED, STARTED, SandboxExit, SandboxPlan, TERMINATE, WardenFailure};
use crate::sys::descriptors::{inherit, receive_descriptor};

/// The first argument that makes our binary a warden. The second is its socket's number.
pub const WARDEN_COMMAND: &str = "__sandbox";
const LONGEST_REPORT: u64 = 16 << 10;

/// A running warden. Dropping this handle kills the program and all of its descendants.
pub struct Warden {
    pub child: Child,
    control: UnixStream,
    report: Vec<u8>,
}

/// A command for [`Warden::start`]. The program gets its stdin, stdout and stderr.
pub fn warden_command() -> Command {
    // Unlike the binary's real path, this one still works after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    // The warden gets its own process group, so that Ctrl-C does not reach it.
    command.arg0("sidecall").arg(WARDEN_COMMAND).process_group(0);
    command
}

impl Warden {
    /// Resolves when the program runs. Gives the socket of its proxy, if it has one.
    pub async fn start(
        mut command: Command,
        plan: &SandboxPlan,
    ) -> io::Result<(Self, Option<OwnedFd>)> {
        let mut line = serde_json::to_vec(plan)?;
        line.push(b'\n');
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        command.arg(theirs.as_raw_fd().to_string());
        inherit(&mut command, theirs.into());
        let child = command.spawn()?;
        drop(command);

        let mut warden = Self { child, control: UnixStream::from_std(ours)?, report: Vec::new() };
        warden.control.write_all(&line).await?;
        let control = &warden.control;
        match control.async_io(Interest::READABLE, || receive_descriptor(control)).await? {
            Some((STARTED, proxy)) => Ok((warden, proxy)),
            Some((FAILED, _)) => {
                Err(serde_json::from_slice::<WardenFailure>(warden.read_report().await)?.into())
            }
            _ => Err(io::Error::new(io::ErrorKind::BrokenPipe, "its sandbox ended as it started")),
        }
    }

    /// Has the warden send SIGTERM to every process in the sandbox.
    pub async fn terminate(&mut self) {
        _ = self.control.write_all(&[TERMINATE]).await;
    }

    /// Has the warden send SIGKILL to every process in the sandbox.
    pub async fn kill(&mut self) {
        _ = self.control.shutdown().await;
    }

    /// Waits for the program's exit. `None` if the warden itself was killed. Safe to cancel and
    /// call again.
    pub async fn wait_for_exit(&mut self) -> Option<SandboxExit> {
        serde_json::from_slice(self.read_report().await).ok()
    }

    async fn read_report(&mut self) -> &[u8] {
        _ = (&mut self.control).take(LONGEST_REPORT).read_to_end(&mut self.report).await;
        &self.report
    }
}
