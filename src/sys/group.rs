//! Process groups: making them, signalling them, and making sure that none outlives us.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, getpid, kill_process_group, setsid, test_kill_process_group};
use tokio::process::{Child, Command};

use super::lineage::Lineage;

/// Keeps the list of live groups, and kills them when its input ends, which happens however we die.
/// `+` adds a group and `-` removes one. `!` goes back to the last `?`, after a failed start.
const REAPER_SCRIPT: &str = r#"
trap '' HUP INT TERM
groups=' '
while read -r verb id; do
  case $verb in
    '?') before=$groups ;;
    '!') groups=$before ;;
    +) groups="$groups$id " ;;
    -) case $groups in *" $id "*) groups="${groups%% $id *} ${groups#* $id }" ;; esac ;;
  esac
done
for id in $groups; do kill -s KILL -- "-$id"; done
"#;

/// Starts programs in groups of their own, which end even if this process gets SIGKILL.
#[derive(Default)]
pub struct Reaper {
    /// The shell is started with the first group, so a sidecar without children has none.
    shell: Mutex<Option<Shell>>,
}

struct Shell {
    process: std::process::Child,
    input: Arc<PipeWriter>,
}

impl Shell {
    fn start() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let process = std::process::Command::new("/bin/sh")
            .args(["-c", REAPER_SCRIPT, "sidecall-reaper"])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, input: Arc::new(writer) })
    }
}

impl Reaper {
    /// The child leads a new session, so it has no terminal to read, and Ctrl-C does not reach it.
    #[expect(unsafe_code)]
    pub fn spawn(&self, command: &mut Command) -> io::Result<(Child, Group)> {
        let to_shell = self.input()?;
        let (input, lineage) = (Arc::clone(&to_shell), Lineage::random());
        // The child enlists itself, so that there is no moment in which our death would miss it.
        let enlist = move || {
            setsid()?;
            lineage.mark(0);
            let mut line = io::Cursor::new([0; 16]);
            writeln!(line, "+ {}", getpid().as_raw_nonzero())?;
            (&*input).write_all(&line.get_ref()[..line.position() as usize])
        };
        // SAFETY: the closure makes a few system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(enlist) };

        (&*to_shell).write_all(b"?\n")?;
        let child = command.spawn().inspect_err(|_| _ = (&*to_shell).write_all(b"!\n"))?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or_else(|| io::Error::other("the child has no process id"))?;
        Ok((child, Group { id, lineage }))
    }

    /// Takes on a process that leads a session, and that another process has started. Until it
    /// has been adopted, it must do nothing but wait for input that ends when we do.
    pub fn adopt(&self, leader: i32) -> io::Result<Group> {
        // Signalling the group 1 would reach every process.
        let id = Some(leader).filter(|id| *id > 1).and_then(Pid::from_raw);
        let id = id.ok_or_else(|| io::Error::other("the child has no process id"))?;
        (&*self.input()?).write_all(format!("+ {leader}\n").as_bytes())?;
        let lineage = Lineage::random();
        lineage.mark(leader);
        Ok(Group { id, lineage })
    }

    /// The input of the shell, which is started if need be.
    fn input(&self) -> io::Result<Arc<PipeWriter>> {
        let mut shell = self.shell.lock();
        shell.take_if(|shell| !matches!(shell.process.try_wait(), Ok(None)));
        let shell = match &mut *shell {
            Some(shell) => shell,
            none => none.insert(Shell::start()?),
        };
        Ok(Arc::clone(&shell.input))
    }

    /// Call once a group is gone: its id may then be given to a stranger.
    pub fn forget(&self, group: Group) {
        if let Some(shell) = &*self.shell.lock() {
            _ = (&*shell.input).write_all(format!("- {}\n", group.id.as_raw_nonzero()).as_bytes());
        }
    }

    /// Ends the shell, and with it any group that is left.
    pub fn finish(&self) {
        if let Some(Shell { mut process, input }) = self.shell.lock().take() {
            drop(input);
            _ = process.wait();
        }
    }
}

/// A child, and the processes that it started.
#[derive(Debug, Clone, Copy)]
pub struct Group {
    id: Pid,
    lineage: Lineage,
}

impl Group {
    pub fn terminate(self) {
        _ = kill_process_group(self.id, Signal::TERM);
    }

    pub fn kill(self) {
        _ = kill_process_group(self.id, Signal::KILL);
    }

    /// Signals the descendants that have left the group, or with no signal only looks for them.
    /// True if there are any. It finds none outside Linux.
    pub fn signal_strays(self, signal: Option<Signal>) -> bool {
        let mut strays = self.lineage.members();
        strays.retain(|(_, group)| *group != self.id.as_raw_pid());
        if let Some(signal) = signal {
            for (id, _) in &strays {
                send_signal(id.cast_unsigned(), signal);
            }
        }
        !strays.is_empty()
    }

    /// No member is left, not even a zombie.
    pub fn is_empty(self) -> bool {
        test_kill_process_group(self.id) == Err(rustix::io::Errno::SRCH)
    }

    /// No member can run. In a container whose first process reaps nobody, zombies stay for good.
    #[cfg(target_os = "linux")]
    pub fn is_dead(self) -> bool {
        let mut all = super::process_table::all().peekable();
        all.peek().is_some()
            && !all.any(|entry| entry.group == self.id.as_raw_pid() && !entry.has_ended)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn is_dead(self) -> bool {
        self.is_empty()
    }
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

/// One of the signals by which a process is told to end.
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
