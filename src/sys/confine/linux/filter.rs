//! The seccomp filter: the system calls that Landlock does not cover. Each is refused, or put to
//! the warden's `Mediator`.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::*;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use super::landlock_version::{COVERS_SIGNALS, COVERS_TRUNCATION, COVERS_UNIX_SOCKETS};
use crate::sys::confine::plan::{NetworkAccess, SandboxPlan};

/// This call and all later ones are unknown to the filter, so the program is told that they do not
/// exist. The numbers of the x32 calling convention lie above it too.
const FIRST_UNKNOWN_CALL: u32 = 452;
/// seccompiler cannot ask a listener, so this action stands in for that until the filter is
/// compiled.
const ASK_WARDEN: SeccompAction = SeccompAction::Trace(0);
const SOCKET_TYPE_BITS: c_int = 0xf;
const IOPRIO_WHO_PROCESS: c_int = 1;
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;
const FS_IOC_FSSETXATTR: c_int = 0x401c_5820;

/// The calls that open a file, each with the index of its flags argument. The mode is the next
/// argument.
const OPENING: &[(c_long, u8)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];

pub fn compile(plan: &SandboxPlan) -> Result<BpfProgram, BackendError> {
    let refuse = |errno: c_int| SeccompAction::Errno(errno as u32);
    let mut program = refusal_of_unknown_calls();
    // The filter is a series of parts, and the first part that matches a call decides.
    for (calls, action) in [
        (absent(plan), refuse(ENOSYS)),
        (forbidden(plan), refuse(EPERM)),
        (extended_attributes(), refuse(EOPNOTSUPP)),
        (internet_sockets(plan), refuse(ENETUNREACH)),
        (other_sockets(plan), refuse(EPERM)),
        (mediated(plan), ASK_WARDEN),
    ] {
        program.extend(falling_through(calls.compile(action)?));
    }
    program.push(instruction(BPF_RET, SECCOMP_RET_ALLOW));
    Ok(program)
}

/// Confines the calling process. Gives the descriptor on which its mediated calls arrive.
#[expect(unsafe_code)]
pub fn install(program: &BpfProgram) -> io::Result<OwnedFd> {
    let program =
        sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // With the second flag, a signal cannot interrupt a call that the warden has begun to answer.
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the program, which outlives the call.
    match unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &raw const program) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the call has made this descriptor for us.
        listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as c_int) }),
    }
}

/// The calls that fail as if the kernel lacked them, mostly because a filter cannot see their
/// arguments. Libraries then fall back on older calls.
fn absent(plan: &SandboxPlan) -> SyscallSet {
    let mut calls = SyscallSet::default();
    calls.always(&[SYS_clone3, SYS_openat2, SYS_io_uring_setup]);
    if plan.landlock < COVERS_SIGNALS {
        calls.always(&[SYS_pidfd_send_signal]);
    }
    // A memory file holds memory that no process is charged for.
    if plan.memory.is_some() {
        calls.always(&[SYS_memfd_create, SYS_memfd_secret]);
    }
    calls
}

fn forbidden(plan: &SandboxPlan) -> SyscallSet {
    let mut calls = SyscallSet::default();
    // Keyrings, message queues and System V IPC, which a user's processes share apart from files.
    calls.always(&[SYS_add_key, SYS_request_key, SYS_keyctl, SYS_mq_open, SYS_mq_unlink]);
    calls.always(&[SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop]);
    calls.always(&[SYS_semctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl]);
    // Calls that reach deep into the kernel, and that no tool needs.
    calls.always(&[SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog, SYS_setns]);
    calls.when(SYS_clone, &[has(0, CLONE_NEWUSER)]);
    calls.when(SYS_unshare, &[has(0, CLONE_NEWUSER)]);
    // With a seccomp listener of its own, the program could answer in the warden's place.
    calls.when(SYS_seccomp, &[has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int)]);
    calls.when(SYS_ioctl, &[is(1, FS_IOC_SETFLAGS as c_int)]);
    calls.when(SYS_ioctl, &[is(1, FS_IOC_FSSETXATTR)]);
    calls.when(SYS_setpriority, &[is_not(0, PRIO_PROCESS as c_int)]);
    calls.when(SYS_ioprio_set, &[is_not(0, IOPRIO_WHO_PROCESS)]);
    #[cfg(target_arch = "x86_64")]
    calls.always(&[SYS_utime, SYS_utimes, SYS_futimesat]);

    // A file with one of these bits would lend our user's rights to whoever runs it.
    for bit in [S_ISUID as c_int, S_ISGID as c_int] {
        for &(call, flags) in OPENING {
            calls.when(call, &[has(flags, O_CREAT), has(flags + 1, bit)]);
            calls.when(call, &[has(flags, O_TMPFILE), has(flags + 1, bit)]);
        }
        calls.when(SYS_mknodat, &[has(2, bit)]);
        #[cfg(target_arch = "x86_64")]
        for call in [SYS_creat, SYS_mknod] {
            calls.when(call, &[has(1, bit)]);
        }
    }
    if plan.landlock < COVERS_TRUNCATION {
        calls.always(&[SYS_truncate]);
        for &(call, flags) in OPENING {
            // Neither of these modes needs the right to write.
            for mode in [O_RDONLY, O_ACCMODE] {
                calls.when(call, &[masked(flags, O_ACCMODE | O_TRUNC, mode | O_TRUNC)]);
            }
        }
    }
    // The owner of a descriptor is sent SIGIO.
    if plan.landlock < COVERS_SIGNALS {
        calls.when(SYS_fcntl, &[is(1, F_SETOWN_EX)]);
        calls.when(SYS_ioctl, &[is(1, FIOSETOWN)]);
        calls.when(SYS_ioctl, &[is(1, SIOCSPGRP)]);
    }
    calls
}

/// Extended attributes hold a file's access list, so they may not be changed. Programs that copy
/// files carry on when told that the attributes are not supported.
fn extended_attributes() -> SyscallSet {
    let mut calls = SyscallSet::default();
    calls.always(&[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr]);
    calls.always(&[SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr]);
    calls
}

fn internet_sockets(plan: &SandboxPlan) -> SyscallSet {
    let mut calls = SyscallSet::default();
    if plan.network == NetworkAccess::Nothing {
        for family in [AF_INET, AF_INET6, AF_NETLINK] {
            calls.when(SYS_socket, &[is(0, family)]);
        }
    }
    calls
}

fn other_sockets(plan: &SandboxPlan) -> SyscallSet {
    let mut calls = SyscallSet::default();
    calls.when(SYS_socket, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|it| is_not(0, it)));
    calls.when(SYS_socket, &[is(0, AF_NETLINK), is_not(2, NETLINK_ROUTE)]);
    calls.when(SYS_socketpair, &[is_not(0, AF_UNIX)]);
    if plan.landlock < COVERS_UNIX_SOCKETS {
        // A datagram can be sent to any address, without `connect`.
        for kind in [SOCK_DGRAM, SOCK_RAW] {
            calls.when(SYS_socketpair, &[masked(1, SOCKET_TYPE_BITS, kind)]);
            calls.when(SYS_socket, &[is(0, AF_UNIX), masked(1, SOCKET_TYPE_BITS, kind)]);
        }
        // The warden can only check `connect` if it need never let the kernel go on with one.
        if plan.network != NetworkAccess::Nothing {
            calls.when(SYS_socket, &[is(0, AF_UNIX)]);
        }
    }
    calls
}

/// The calls that are passed to the warden, because the decision depends on a path or a process
/// id.
fn mediated(plan: &SandboxPlan) -> SyscallSet {
    let mut calls = SyscallSet::default();
    calls.always(&[SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat]);
    #[cfg(target_arch = "x86_64")]
    calls.always(&[SYS_chmod, SYS_chown, SYS_lchown]);

    // The calls that the C library makes in /dev/shm.
    for &(call, flags) in OPENING {
        calls.when(call, &[has(flags, O_NOFOLLOW)]);
        calls.when(call, &[has(flags, O_RDWR | O_CREAT | O_EXCL)]);
        if !plan.list.is_empty() {
            calls.when(call, &[has(flags, O_DIRECTORY)]);
        }
    }
    #[cfg(target_arch = "x86_64")]
    calls.always(&[SYS_link, SYS_unlink]);
    #[cfg(target_arch = "aarch64")]
    calls.always(&[SYS_linkat, SYS_unlinkat]);

    // With a process id of 0, these calls act on the caller, which needs no check.
    for call in [SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam] {
        calls.when(call, &[is_not(0, 0)]);
    }
    calls.when(SYS_sched_setattr, &[is_not(0, 0)]);
    calls.when(SYS_prlimit64, &[is_not(0, 0)]);
    calls.when(SYS_setpriority, &[is_not(1, 0)]);
    calls.when(SYS_ioprio_set, &[is_not(1, 0)]);

    if plan.landlock < COVERS_SIGNALS {
        calls.always(&[SYS_kill, SYS_tkill, SYS_tgkill]);
        calls.always(&[SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo]);
        calls.when(SYS_fcntl, &[is(1, F_SETOWN)]);
    }
    if plan.landlock < COVERS_UNIX_SOCKETS && plan.network == NetworkAccess::Nothing {
        calls.always(&[SYS_connect]);
    }
    calls
}

/// A test of the low 32 bits of one argument. The kernel reads no more of the arguments that are
/// tested.
#[derive(Clone)]
struct ArgumentTest {
    argument: u8,
    comparison: SeccompCmpOp,
    value: c_int,
}

fn is(argument: u8, value: c_int) -> ArgumentTest {
    ArgumentTest { argument, comparison: Eq, value }
}

fn is_not(argument: u8, value: c_int) -> ArgumentTest {
    ArgumentTest { argument, comparison: Ne, value }
}

fn masked(argument: u8, mask: c_int, value: c_int) -> ArgumentTest {
    ArgumentTest { argument, comparison: MaskedEq((mask as u32).into()), value }
}

fn has(argument: u8, bits: c_int) -> ArgumentTest {
    masked(argument, bits, bits)
}

/// System calls by number. A call matches if it has no list of tests, or if all the tests of one of
/// its lists hold.
#[derive(Default)]
struct SyscallSet(BTreeMap<c_long, Vec<Vec<ArgumentTest>>>);

impl SyscallSet {
    fn always(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|call| (*call, Vec::new())));
    }

    fn when(&mut self, call: c_long, tests: &[ArgumentTest]) {
        self.0.entry(call).or_default().push(tests.to_vec());
    }

    fn compile(self, action: SeccompAction) -> Result<BpfProgram, BackendError> {
        let condition = |ArgumentTest { argument, comparison, value }| {
            let value = (value as u32).into();
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
        };
        let rule = |tests: Vec<ArgumentTest>| {
            SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?)
        };
        let mut rules = BTreeMap::new();
        for (call, lists) in self.0 {
            rules.insert(call, lists.into_iter().map(rule).collect::<Result<_, _>>()?);
        }
        let arch = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(rules, SeccompAction::Allow, action, arch)?.try_into()
    }
}

/// Makes one part of the filter jump to the next part where it would allow a call, so that the
/// kernel has only one filter to compile.
fn falling_through(mut part: BpfProgram) -> BpfProgram {
    for (instructions_after, step) in part.iter_mut().rev().enumerate() {
        if *step == instruction(BPF_RET, SECCOMP_RET_ALLOW) {
            *step = instruction(BPF_JMP | BPF_JA, instructions_after as u32);
        } else if *step == instruction(BPF_RET, ASK_WARDEN.into()) {
            step.k = SECCOMP_RET_USER_NOTIF;
        }
    }
    part
}

fn refusal_of_unknown_calls() -> BpfProgram {
    vec![
        instruction(BPF_LD | BPF_W | BPF_ABS, std::mem::offset_of!(seccomp_data, nr) as u32),
        sock_filter { jf: 1, ..instruction(BPF_JMP | BPF_JGE, FIRST_UNKNOWN_CALL) },
        instruction(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS as u32),
    ]
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
