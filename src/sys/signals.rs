//! Signals: waiting for those that end the sidecar, naming them, and sending them.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Pid, Signal};
use tokio::signal::unix::{self, SignalKind};

/// What Ctrl-C means to this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CtrlC {
    Ends,
    /// It was typed in the host's terminal, and is meant for the host.
    Ignored,
}

/// Resolves when the process is told to end: on SIGTERM or SIGHUP, and on Ctrl-C if that is ours
/// to act on. From this call on, none of the three ends the process by itself.
pub fn termination(ctrl_c: CtrlC) -> io::Result<impl Future<Output = ()>> {
    let terminated = termination_without_hangup(ctrl_c)?;
    let mut hangups = hangups()?;
    Ok(async move {
        tokio::select! {
            () = terminated => {}
            _ = hangups.recv() => {}
        }
    })
}

/// As [`termination`], for a process that decides for itself what SIGHUP means.
pub fn termination_without_hangup(ctrl_c: CtrlC) -> io::Result<impl Future<Output = ()>> {
    let mut terminate = unix::signal(SignalKind::terminate())?;
    let mut interrupt = unix::signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv(), if ctrl_c == CtrlC::Ends => {}
        }
    })
}

pub fn hangups() -> io::Result<unix::Signal> {
    unix::signal(SignalKind::hangup())
}

/// Makes a write past the limit on a file's size fail, instead of ending the process.
pub fn survive_file_size_limit() -> io::Result<()> {
    unix::signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop)
}

/// The name of the signal that ended a process, if one did.
pub fn signal_name(status: ExitStatus) -> Option<String> {
    let name = match status.signal()? {
        libc::SIGABRT => "SIGABRT",
        libc::SIGALRM => "SIGALRM",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGHUP => "SIGHUP",
        libc::SIGILL => "SIGILL",
        libc::SIGINT => "SIGINT",
        libc::SIGKILL => "SIGKILL",
        libc::SIGPIPE => "SIGPIPE",
        libc::SIGQUIT => "SIGQUIT",
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGTERM => "SIGTERM",
        libc::SIGTRAP => "SIGTRAP",
        libc::SIGXCPU => "SIGXCPU",
        libc::SIGXFSZ => "SIGXFSZ",
        other => return Some(format!("SIG{other}")),
    };
    Some(name.to_owned())
}

/// The signal with this name, if it is one by which a process is told to end.
pub fn signal_named(name: &str) -> Option<Signal> {
    match name {
        "SIGHUP" => Some(Signal::HUP),
        "SIGINT" => Some(Signal::INT),
        "SIGKILL" => Some(Signal::KILL),
        "SIGTERM" => Some(Signal::TERM),
        _ => None,
    }
}

/// Signals one child, and not its group.
pub fn send_signal(child: u32, signal: Signal) {
    if let Some(id) = child.try_into().ok().and_then(Pid::from_raw) {
        _ = rustix::process::kill_process(id, signal);
    }
}
