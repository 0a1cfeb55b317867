//! Taking stdin and stdout for the protocol, and noticing that the host has gone.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::process::{Pid, getppid};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::signals::CtrlC;

pub type ProtocolInput = Box<dyn AsyncRead + Send + Unpin>;
pub type ProtocolOutput = Box<dyn AsyncWrite + Send + Unpin>;

/// The process's stdin and stdout, moved to private descriptors. Descriptor 1 then leads to stderr
/// and 0 to the null device, so no print, library or child can touch the protocol.
pub struct ProtocolStdio {
    /// Ctrl-C is meant for the sidecar only if a person is typing its input.
    pub ctrl_c: CtrlC,
    /// Cancelled when nobody is left to read the output, or the parent process has ended.
    pub host_gone: CancellationToken,
    /// Restored on drop. Polling needs non-blocking mode, and a shell that shares the descriptors
    /// must not be left with that.
    original_flags: [(File, OFlags); 2],
}

impl ProtocolStdio {
    pub fn take() -> io::Result<(Self, ProtocolInput, ProtocolOutput)> {
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        rustix::stdio::dup2_stdout(io::stderr())?;

        let remember = |file: &File| io::Result::Ok((file.try_clone()?, fcntl_getfl(file)?));
        let stdio = Self {
            ctrl_c: if input.is_terminal() { CtrlC::Ends } else { CtrlC::Ignored },
            host_gone: CancellationToken::new(),
            original_flags: [remember(&input)?, remember(&output)?],
        };
        let watched = output.try_clone()?;
        let parent = getppid();
        let gone = stdio.host_gone.clone();
        std::thread::Builder::new().name("host-watch".into()).spawn(move || {
            wait_until_gone(&watched, parent);
            gone.cancel();
        })?;
        Ok((stdio, reader(input)?, writer(output)?))
    }
}

impl Drop for ProtocolStdio {
    fn drop(&mut self) {
        for (file, flags) in &self.original_flags {
            _ = fcntl_setfl(file, *flags);
        }
    }
}

/// Pipes and sockets are polled directly. Files and terminals cannot be, and are read on a thread.
fn reader(file: File) -> io::Result<ProtocolInput> {
    let metadata = file.metadata()?;
    // macOS's kqueue does not report that the last writer of a named pipe has closed it. Only an
    // unnamed pipe is on no device there.
    let reports_its_end = cfg!(target_os = "linux") || metadata.dev() == 0;
    Ok(match metadata.file_type() {
        kind if kind.is_fifo() && reports_its_end => Box::new(pipe::Receiver::from_file(file)?),
        kind if kind.is_socket() => Box::new(socket(file)?),
        _ => Box::new(tokio::fs::File::from_std(file)),
    })
}

fn writer(file: File) -> io::Result<ProtocolOutput> {
    Ok(match file.metadata()?.file_type() {
        kind if kind.is_fifo() => Box::new(pipe::Sender::from_file(file)?),
        kind if kind.is_socket() => Box::new(socket(file)?),
        _ => Box::new(tokio::fs::File::from_std(file)),
    })
}

fn socket(file: File) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// Blocks until nobody can read `output` any more, or the parent process has ended.
///
/// Linux wakes the wait for either. On macOS, a `poll` that asks for no events watches nothing and
/// only sleeps, so both are checked after each pause.
fn wait_until_gone(output: &File, parent: Option<Pid>) {
    const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
    let parent_exit = parent.and_then(exit_descriptor);
    let mut watched = vec![PollFd::new(output, PollFlags::empty())];
    let mut pause = Some(&PAUSE);
    if let Some(parent_exit) = &parent_exit {
        watched.push(PollFd::new(parent_exit, PollFlags::IN));
        pause = None;
    }
    while getppid() == parent && !has_lost_its_reader(output) {
        _ = poll(&mut watched, pause);
        if watched.iter().any(|descriptor| !descriptor.revents().is_empty()) {
            return;
        }
    }
}

/// Does not wait. It asks for `OUT`, because macOS reports a hang-up only for a direction that is
/// asked about. Asking for `HUP` would watch the reading direction there, which on a socket also
/// ends when the host has merely finished sending.
fn has_lost_its_reader(output: &File) -> bool {
    let mut watched = [PollFd::new(output, PollFlags::OUT)];
    _ = poll(&mut watched, Some(&Timespec::default()));
    watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
}

/// A descriptor that turns readable when the process ends. Unlike the parent-death signal, it does
/// not fire when only the thread that spawned us has ended.
#[cfg(target_os = "linux")]
fn exit_descriptor(pid: Pid) -> Option<OwnedFd> {
    rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
fn exit_descriptor(_: Pid) -> Option<OwnedFd> {
    None
}

#[cfg(test)]
mod tests {
    use std::net::Shutdown;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn an_output_has_lost_its_reader_only_once_the_other_end_is_closed() {
        let (reading, writing) = io::pipe().unwrap();
        let (host, ours) = UnixStream::pair().unwrap();
        host.shutdown(Shutdown::Write).unwrap();
        let ends: [(OwnedFd, OwnedFd); 2] =
            [(reading.into(), writing.into()), (host.into(), ours.into())];
        for (other_end, output) in ends {
            let output = File::from(output);
            assert!(!has_lost_its_reader(&output));
            drop(other_end);
            // A child that another test is starting may hold the other end for a moment.
            wait_until_gone(&output, getppid());
            assert!(has_lost_its_reader(&output));
        }
        assert!(!has_lost_its_reader(&File::create("/dev/null").unwrap()));
    }
}
