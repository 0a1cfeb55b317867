//! The warden's main loop: it starts the program, watches it, kills whatever is left, and cleans
//! up.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitOptions};

use super::caller::CallingThread;
use super::failure::cannot;
use super::mediator::Mediator;
use super::program::{self, Restrictions};
use super::{files, filter, network, ruleset, tree};
use crate::sys::confine::plan::{
    Bound, FAILED, NetworkAccess, STARTED, SandboxExit, SandboxPlan, TERMINATE, WardenFailure,
};
use crate::sys::descriptors::send_with_descriptors;

/// How often `memory` and `processes` are measured.
const MEASURING_PAUSE: Duration = Duration::from_millis(20);
const KILLING_PAUSE: Duration = Duration::from_millis(1);

/// The `main` of a process that was started with `WARDEN_COMMAND`.
pub fn run_warden() -> ExitCode {
    let Some(control) = control_socket() else { return ExitCode::FAILURE };
    let prepared = read_plan(&control).and_then(|plan| {
        let folder = private_folder().map_err(cannot("make a temporary folder"))?;
        Ok((plan, folder))
    });
    let (plan, folder) = match prepared {
        Ok(prepared) => prepared,
        Err(failure) => return report_failure(&control, &failure),
    };
    let code = match ConfinedProgram::start(plan, &folder, &control) {
        Ok(program) => {
            _ = report(&control, &[], &program.watch(&control));
            ExitCode::SUCCESS
        }
        Err(failure) => report_failure(&control, &failure),
    };
    files::remove_tree(&folder);
    code
}

fn report_failure(control: &UnixStream, failure: &WardenFailure) -> ExitCode {
    _ = report(control, &[FAILED], failure);
    ExitCode::FAILURE
}

/// Takes the socket to the sidecar, and keeps every inherited descriptor from reaching the program.
#[expect(unsafe_code)]
fn control_socket() -> Option<UnixStream> {
    let number: RawFd = std::env::args().nth(2)?.parse().ok()?;
    let names = fs::read_dir("/proc/self/fd").ok()?.flatten().map(|entry| entry.file_name());
    let open: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in open.iter().filter(|descriptor| **descriptor > 2) {
        // SAFETY: the call takes no pointers, and fails harmlessly for a closed descriptor.
        unsafe { libc::fcntl(*descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    // SAFETY: the sidecar has left this descriptor open for us, and nothing else here owns it.
    (number > 2 && open.contains(&number)).then(|| unsafe { UnixStream::from_raw_fd(number) })
}

fn read_plan(control: &UnixStream) -> Result<SandboxPlan, WardenFailure> {
    let mut line = Vec::new();
    BufReader::new(control).read_until(b'\n', &mut line).map_err(cannot("read its plan"))?;
    serde_json::from_slice(&line).map_err(cannot("read its plan"))
}

fn report(mut control: &UnixStream, prefix: &[u8], what: &impl serde::Serialize) -> io::Result<()> {
    control.write_all(&[prefix, &serde_json::to_vec(what)?].concat())?;
    control.shutdown(Shutdown::Write)
}

fn private_folder() -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("sidecall-").permissions(Permissions::from_mode(0o700));
    Ok(builder.tempdir_in(std::env::temp_dir().canonicalize()?)?.keep())
}

struct ConfinedProgram {
    plan: SandboxPlan,
    program: Pid,
    /// The program's wait status, once it has ended.
    status: Option<i32>,
    listener: OwnedFd,
    mediator: Mediator,
    signals: File,
}

impl ConfinedProgram {
    fn start(
        plan: SandboxPlan,
        private: &Path,
        control: &UnixStream,
    ) -> Result<Self, WardenFailure> {
        let signals = catch_signals().map_err(cannot("catch signals"))?;
        process::set_child_subreaper(Some(process::getpid())).map_err(cannot("adopt orphans"))?;
        fs::metadata(tree::OWN_CHILDREN).map_err(cannot("list children (CONFIG_PROC_CHILDREN)"))?;
        let temporary = private.join("tmp");
        let shared_memory = private.join("shm");
        for folder in [&temporary, &shared_memory] {
            fs::create_dir(folder).map_err(cannot("make a temporary folder"))?;
        }
        let shared_memory = files::open_without_links(&shared_memory)
            .map_err(cannot("open its temporary folder"))?;
        let proxy =
            if plan.network == NetworkAccess::Proxy { Some(network::enter()?) } else { None };

        let listable = plan.list.iter().filter_map(|folder| files::identity(folder)).collect();
        let writable = [&plan.write[..], std::slice::from_ref(&temporary)].concat();
        let restrictions = Restrictions {
            ruleset: ruleset::build(&plan, &writable)?,
            filter: filter::compile(&plan).map_err(cannot("make its seccomp filter"))?,
            file_size: plan.file_size,
        };
        let command = command(&plan, &temporary, proxy.as_ref()).map_err(cannot("start"))?;
        let (program, listener) = program::start(command, restrictions)?;

        // If either step fails, the sidecar has gone or will give up, and `watch` notices that.
        _ = release_standard_streams();
        let descriptors = Vec::from_iter(proxy.as_ref().map(AsFd::as_fd));
        _ = send_with_descriptors(control, &[STARTED], &descriptors);
        let mediator = Mediator { writable, temporary, shared_memory, listable };
        Ok(Self { plan, program, status: None, listener, mediator, signals })
    }

    fn watch(mut self, control: &UnixStream) -> SandboxExit {
        let mut exceeded = self.wait_for_end(control);
        while self.reap() {
            tree::kill();
            std::thread::sleep(KILLING_PAUSE);
        }
        let status = self.status.unwrap_or(libc::SIGKILL);
        if libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGXFSZ {
            exceeded = exceeded.or(self.plan.file_size.map(Bound::FileSize));
        }
        SandboxExit { status, exceeded }
    }

    /// Serves the program until its processes are to be killed. Gives the bound that they have
    /// exceeded, if that is the reason.
    fn wait_for_end(&mut self, mut control: &UnixStream) -> Option<Bound> {
        let is_bounded = self.plan.memory.is_some() || self.plan.processes.is_some();
        let mut measured_at = Instant::now();
        let mut is_terminating = false;
        loop {
            let pause = MEASURING_PAUSE.saturating_sub(measured_at.elapsed());
            let pause = if is_bounded { Timespec::try_from(pause).ok() } else { None };
            let mut sources = [control.as_fd(), self.signals.as_fd(), self.listener.as_fd()]
                .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
            if poll(&mut sources, pause.as_ref()).is_err_and(|error| error != Errno::INTR) {
                return None;
            }
            let [order, signal, call] = sources.map(|source| source.revents());

            if call.contains(PollFlags::IN)
                && let Ok(caller) = CallingThread::receive(self.listener.as_fd())
            {
                let reply = self.mediator.decide(&caller);
                caller.reply(reply);
            }
            if !order.is_empty() {
                let mut byte = [0];
                if control.read_exact(&mut byte).is_err() || byte != [TERMINATE] {
                    return None;
                }
                tree::terminate();
                is_terminating = true;
            }
            if !signal.is_empty() {
                if self.next_signal() != Some(libc::SIGCHLD) {
                    return None;
                }
                let has_children = self.reap();
                if !has_children {
                    return None;
                }
                // After SIGTERM, the program's children have the same time to end as it has.
                if self.status.is_some() && !is_terminating {
                    return None;
                }
            }
            if is_bounded && measured_at.elapsed() >= MEASURING_PAUSE {
                if let Some(bound) = tree::exceeded(&self.plan) {
                    return Some(bound);
                }
                measured_at = Instant::now();
            }
        }
    }

    fn next_signal(&mut self) -> Option<i32> {
        let mut siginfo = [0; size_of::<libc::signalfd_siginfo>()];
        self.signals.read_exact(&mut siginfo).ok()?;
        Some(i32::from_ne_bytes(*siginfo.first_chunk()?))
    }

    /// Collects the children that have ended. True if any is left.
    fn reap(&mut self) -> bool {
        // Without this flag, a child that was cloned with no signal for its end would be missed.
        let every_kind = WaitOptions::from_bits_retain(libc::__WALL as u32);
        loop {
            match process::wait(WaitOptions::NOHANG | every_kind) {
                Ok(Some((id, status))) if id == self.program => self.status = Some(status.as_raw()),
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

fn command(
    plan: &SandboxPlan,
    temporary: &Path,
    proxy: Option<&TcpListener>,
) -> io::Result<Command> {
    let (program, arguments) =
        plan.argv.split_first().ok_or_else(|| io::Error::other("no program is named"))?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("HOME", temporary).env("TMPDIR", temporary);
    command.envs(plan.env.iter().cloned());
    if let Some(proxy) = proxy {
        command.envs(network::proxy_variables(proxy)?);
    }
    if !plan.cwd.as_os_str().is_empty() {
        command.current_dir(&plan.cwd);
    }
    Ok(command)
}

/// Closes the warden's copies of the program's pipes, so that the sidecar sees their end when the
/// program closes them.
fn release_standard_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}

/// From now on, the end of a child and every request to end are read from the returned file.
#[expect(unsafe_code)]
fn catch_signals() -> io::Result<File> {
    // SAFETY: all zeros is the empty set, the calls keep no pointer to it, and `signalfd` makes a
    // descriptor that nothing else owns.
    unsafe {
        let mut signals = std::mem::zeroed();
        for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGHUP, libc::SIGINT] {
            libc::sigaddset(&raw mut signals, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &raw const signals, std::ptr::null_mut());
        match libc::signalfd(-1, &raw const signals, libc::SFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}
