//! Starting the program. It is confined between the fork and the exec, so none of its code runs
//! unconfined.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use landlock::{RulesetCreated, RulesetStatus};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;

use super::failure::cannot;
use super::filter;
use crate::sys::confine::plan::{FAILED, STARTED, WardenFailure};
use crate::sys::descriptors::{receive_descriptor, send_with_descriptors};

pub struct Restrictions {
    pub ruleset: RulesetCreated,
    pub filter: BpfProgram,
    pub file_size: Option<u64>,
}

/// Gives the program's id, and the descriptor on which its mediated calls arrive.
#[expect(unsafe_code)]
pub fn start(
    mut command: Command,
    restrictions: Restrictions,
) -> Result<(Pid, OwnedFd), WardenFailure> {
    let (mut ours, mut theirs) = UnixStream::pair().map_err(cannot("make a socket"))?;
    let mut restrictions = Some(restrictions);
    // An error from `pre_exec` reaches the warden only as a number, so its text is sent over the
    // socket.
    let before_exec = move || match restrictions.take().map(restrict) {
        Some(Ok(listener)) => send_with_descriptors(&theirs, &[STARTED], &[listener.as_fd()]),
        Some(Err(failure)) => {
            theirs.write_all(&[FAILED])?;
            serde_json::to_writer(&theirs, &failure)?;
            Err(io::ErrorKind::Other.into())
        }
        None => Err(io::ErrorKind::Other.into()),
    };
    // SAFETY: the warden has one thread, so its fork can allocate and lock.
    let child = unsafe { command.pre_exec(before_exec) }.spawn();
    drop(command);

    match (child, receive_descriptor(&ours).map_err(cannot("hear from its process"))?) {
        (Ok(child), Some((STARTED, Some(listener)))) => Ok((Pid::from_child(&child), listener)),
        (_, Some((FAILED, _))) => {
            let mut report = Vec::new();
            ours.read_to_end(&mut report).map_err(cannot("hear from its process"))?;
            Err(serde_json::from_slice(&report).map_err(cannot("hear from its process"))?)
        }
        (Err(error), _) => {
            Err(WardenFailure::Program(error.raw_os_error().unwrap_or(libc::EINVAL)))
        }
        (Ok(_), _) => Err(cannot("hear from its process")("it ended as it started")),
    }
}

fn restrict(restrictions: Restrictions) -> Result<OwnedFd, WardenFailure> {
    start_session().map_err(cannot("make a session"))?;
    set_limit(Resource::Core, 0)?;
    if let Some(bytes) = restrictions.file_size {
        set_limit(Resource::Fsize, bytes)?;
    }
    drop_capabilities().map_err(cannot("drop its capabilities"))?;
    let status = restrictions.ruleset.restrict_self().map_err(cannot("use Landlock"))?;
    if status.ruleset != RulesetStatus::FullyEnforced || !status.no_new_privs {
        return Err(cannot("use Landlock")("the kernel enforces only a part of it"));
    }
    filter::install(&restrictions.filter).map_err(cannot("install its seccomp filter"))
}

#[expect(unsafe_code)]
fn start_session() -> io::Result<()> {
    process::setsid()?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // SAFETY: all zeros is the empty set of signals, and the call only reads it.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut()) };
    Ok(())
}

fn set_limit(resource: Resource, most: u64) -> Result<(), WardenFailure> {
    let most = Some(process::getrlimit(resource).maximum.map_or(most, |hard| hard.min(most)));
    process::setrlimit(resource, Rlimit { current: most, maximum: most })
        .map_err(cannot("set a limit"))
}

/// Root keeps only the capability to ignore file permissions, so that it can still use every path
/// that is granted.
fn drop_capabilities() -> rustix::io::Result<()> {
    let mut kept = CapabilitySet::empty();
    if process::geteuid().is_root() {
        kept = thread::capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE;
    }
    let inheritable = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })
}
