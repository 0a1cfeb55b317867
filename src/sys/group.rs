//! Process groups: making them, signalling them, and making sure that none outlives us.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, getpid, kill_process_group, setsid, test_kill_process_group};
use tokio::process::{Child, Command};

use super::descendant_mark::DescendantMark;
use super::signals::send_signal;

/// A shell script that keeps the list of live groups, and kills them when its input ends, which
/// happens however the sidecar dies. `+` adds a group and `-` removes one. `?` saves the list
/// before a start, and `!` restores it if the start has failed.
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
    /// Started with the first group, so that a sidecar without children runs no shell.
    shell: Mutex<Option<ReaperShell>>,
}

struct ReaperShell {
    process: std::process::Child,
    input: Arc<PipeWriter>,
}

impl ReaperShell {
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
    pub fn spawn(&self, command: &mut Command) -> io::Result<(Child, ProcessGroup)> {
        let to_shell = self.input()?;
        let input = Arc::clone(&to_shell);
        let mark = DescendantMark::random();
        // The child adds itself to the list, so that the shell knows of it even if the sidecar dies
        // right after the fork.
        let register = move || {
            setsid()?;
            mark.apply(0);
            let mut line = io::Cursor::new([0; 16]);
            writeln!(line, "+ {}", getpid().as_raw_nonzero())?;
            (&*input).write_all(&line.get_ref()[..line.position() as usize])
        };
        // SAFETY: the closure makes a few system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(register) };

        (&*to_shell).write_all(b"?\n")?;
        let child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                _ = (&*to_shell).write_all(b"!\n");
                return Err(error);
            }
        };
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or_else(|| io::Error::other("the child has no process id"))?;
        Ok((child, ProcessGroup { id, mark }))
    }

    /// Adds a session leader that another process has started. Until then, the leader must only
    /// wait for input that ends when the sidecar does, because nothing else would end it.
    pub fn adopt(&self, leader: i32) -> io::Result<ProcessGroup> {
        // Signalling the group 1 would reach every process.
        let id = Some(leader).filter(|id| *id > 1).and_then(Pid::from_raw);
        let id = id.ok_or_else(|| io::Error::other("the child has no process id"))?;
        (&*self.input()?).write_all(format!("+ {leader}\n").as_bytes())?;
        let mark = DescendantMark::random();
        mark.apply(leader);
        Ok(ProcessGroup { id, mark })
    }

    /// The input of the shell, which is started if need be.
    fn input(&self) -> io::Result<Arc<PipeWriter>> {
        let mut shell = self.shell.lock();
        shell.take_if(|shell| !matches!(shell.process.try_wait(), Ok(None)));
        let shell = match &mut *shell {
            Some(shell) => shell,
            none => none.insert(ReaperShell::start()?),
        };
        Ok(Arc::clone(&shell.input))
    }

    /// Removes a group that has ended, because its id may now be given to an unrelated process.
    pub fn forget(&self, group: ProcessGroup) {
        if let Some(shell) = &*self.shell.lock() {
            _ = (&*shell.input).write_all(format!("- {}\n", group.id.as_raw_nonzero()).as_bytes());
        }
    }

    /// Ends the shell, and with it any group that is left.
    pub fn finish(&self) {
        if let Some(ReaperShell { mut process, input }) = self.shell.lock().take() {
            drop(input);
            _ = process.wait();
        }
    }
}

/// A child, and the processes that it started.
#[derive(Debug, Clone, Copy)]
pub struct ProcessGroup {
    id: Pid,
    mark: DescendantMark,
}

impl ProcessGroup {
    pub fn terminate(self) {
        _ = kill_process_group(self.id, Signal::TERM);
    }

    pub fn kill(self) {
        _ = kill_process_group(self.id, Signal::KILL);
    }

    /// Signals the descendants that have left the group. True if there are any. It finds none
    /// outside Linux.
    pub fn signal_escaped(self, signal: Signal) -> bool {
        let escaped = self.escaped();
        for id in &escaped {
            send_signal(id.cast_unsigned(), signal);
        }
        !escaped.is_empty()
    }

    /// Whether a descendant that has left the group is alive. Always false outside Linux.
    pub fn has_escaped(self) -> bool {
        !self.escaped().is_empty()
    }

    fn escaped(self) -> Vec<i32> {
        let marked = self.mark.members().into_iter();
        marked.filter(|(_, group)| *group != self.id.as_raw_pid()).map(|(id, _)| id).collect()
    }

    /// Whether the group has no member left, not even a zombie.
    pub fn is_empty(self) -> bool {
        test_kill_process_group(self.id) == Err(rustix::io::Errno::SRCH)
    }

    /// Whether no member can run any more. Zombies do not count, because they stay for good in a
    /// container whose first process reaps nobody.
    #[cfg(target_os = "linux")]
    pub fn is_dead(self) -> bool {
        let mut all = super::process_table::all().peekable();
        all.peek().is_some()
            && !all.any(|process| process.group == self.id.as_raw_pid() && !process.has_ended)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn is_dead(self) -> bool {
        self.is_empty()
    }
}
