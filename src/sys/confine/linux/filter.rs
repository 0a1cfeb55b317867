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

use super::{GUARDS_SIGNALS, GUARDS_TRUNCATION, GUARDS_UNIX_SOCKETS};
use crate::sys::confine::plan::{Plan, Reach};

/// This call and all later ones are unknown to the filter, so the program is told that they do not
/// exist. The numbers of the x32 calling convention lie above it too.
const FIRST_UNKNOWN_CALL: u32 = 452;
/// seccompiler cannot ask a listener, so this action stands in for that until the filter is compiled.
const ASK_WARDEN: SeccompAction = SeccompAction::Trace(0);
const SOCKET_TYPE_BITS: c_int = 0xf;
const IOPRIO_WHO_PROCESS: c_int = 1;
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;
const FS_IOC_FSSETXATTR: c_int = 0x401c_5820;

/// The calls that open a file, each with the place of its flags. The mode comes next.
const OPENING: &[(c_long, u8)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];

pub fn compile(plan: &Plan) -> Result<BpfProgram, BackendError> {
    let refuse = |errno: c_int| SeccompAction::Errno(errno as u32);
    let mut program = refusal_of_unknown_calls();
    // The first part that matches decides.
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

/// Calls whose arguments a filter cannot see. Libraries fall back on older ones.
fn absent(plan: &Plan) -> Calls {
    let mut calls = Calls::default();
    calls.always(&[SYS_clone3, SYS_openat2, SYS_io_uring_setup]);
    if plan.landlock < GUARDS_SIGNALS {
        calls.always(&[SYS_pidfd_send_signal]);
    }
    // Such a file holds memory that no process is charged for.
    if plan.memory.is_some() {
        calls.always(&[SYS_memfd_create, SYS_memfd_secret]);
    }
    calls
}

fn forbidden(plan: &Plan) -> Calls {
    let mut calls = Calls::default();
    // What a user's processes share apart from files.
    calls.always(&[SYS_add_key, SYS_request_key, SYS_keyctl, SYS_mq_open, SYS_mq_unlink]);
    calls.always(&[SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop]);
    calls.always(&[SYS_semctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl]);
    // Ways deep into the kernel, which no tool needs.
    calls.always(&[SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog, SYS_setns]);
    calls.when(SYS_clone, &[has(0, CLONE_NEWUSER)]);
    calls.when(SYS_unshare, &[has(0, CLONE_NEWUSER)]);
    // A listener of its own could answer in the warden's place.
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
    if plan.landlock < GUARDS_TRUNCATION {
        calls.always(&[SYS_truncate]);
        for &(call, flags) in OPENING {
            // Neither of these modes needs the right to write.
            for mode in [O_RDONLY, O_ACCMODE] {
                calls.when(call, &[masked(flags, O_ACCMODE | O_TRUNC, mode | O_TRUNC)]);
            }
        }
    }
    // The owner of a descriptor is sent SIGIO.
    if plan.landlock < GUARDS_SIGNALS {
        calls.when(SYS_fcntl, &[is(1, F_SETOWN_EX)]);
        calls.when(SYS_ioctl, &[is(1, FIOSETOWN)]);
        calls.when(SYS_ioctl, &[is(1, SIOCSPGRP)]);
    }
    calls
}

/// They hold a file's access list. Whatever copies files carries on if there are none.
fn extended_attributes() -> Calls {
    let mut calls = Calls::default();
    calls.always(&[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr]);
    calls.always(&[SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr]);
    calls
}

fn internet_sockets(plan: &Plan) -> Calls {
    let mut calls = Calls::default();
    if plan.network == Reach::Nothing {
        for family in [AF_INET, AF_INET6, AF_NETLINK] {
            calls.when(SYS_socket, &[is(0, family)]);
        }
    }
    calls
}

fn other_sockets(plan: &Plan) -> Calls {
    let mut calls = Calls::default();
    calls.when(SYS_socket, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|it| is_not(0, it)));
    calls.when(SYS_socket, &[is(0, AF_NETLINK), is_not(2, NETLINK_ROUTE)]);
    calls.when(SYS_socketpair, &[is_not(0, AF_UNIX)]);
    if plan.landlock < GUARDS_UNIX_SOCKETS {
        // A datagram can be sent to any address, without `connect`.
        for kind in [SOCK_DGRAM, SOCK_RAW] {
            calls.when(SYS_socketpair, &[masked(1, SOCKET_TYPE_BITS, kind)]);
            calls.when(SYS_socket, &[is(0, AF_UNIX), masked(1, SOCKET_TYPE_BITS, kind)]);
        }
        // The warden can only guard `connect` if it need never let the kernel go on with one.
        if plan.network != Reach::Nothing {
            calls.when(SYS_socket, &[is(0, AF_UNIX)]);
        }
    }
    calls
}

fn mediated(plan: &Plan) -> Calls {
    let mut calls = Calls::default();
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

    // With an id of 0, these act on the caller.
    for call in [SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam] {
        calls.when(call, &[is_not(0, 0)]);
    }
    calls.when(SYS_sched_setattr, &[is_not(0, 0)]);
    calls.when(SYS_prlimit64, &[is_not(0, 0)]);
    calls.when(SYS_setpriority, &[is_not(1, 0)]);
    calls.when(SYS_ioprio_set, &[is_not(1, 0)]);

    if plan.landlock < GUARDS_SIGNALS {
        calls.always(&[SYS_kill, SYS_tkill, SYS_tgkill]);
        calls.always(&[SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo]);
        calls.when(SYS_fcntl, &[is(1, F_SETOWN)]);
    }
    if plan.landlock < GUARDS_UNIX_SOCKETS && plan.network == Reach::Nothing {
        calls.always(&[SYS_connect]);
    }
    calls
}

/// A test of the low 32 bits of one argument, which are all that the kernel reads of these.
#[derive(Clone)]
struct Test {
    argument: u8,
    comparison: SeccompCmpOp,
    value: c_int,
}

fn is(argument: u8, value: c_int) -> Test {
    Test { argument, comparison: Eq, value }
}

fn is_not(argument: u8, value: c_int) -> Test {
    Test { argument, comparison: Ne, value }
}

fn masked(argument: u8, mask: c_int, value: c_int) -> Test {
    Test { argument, comparison: MaskedEq((mask as u32).into()), value }
}

fn has(argument: u8, bits: c_int) -> Test {
    masked(argument, bits, bits)
}

/// System calls by number. One matches if all the tests of any of its lists hold, or it has no list.
#[derive(Default)]
struct Calls(BTreeMap<c_long, Vec<Vec<Test>>>);

impl Calls {
    fn always(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|call| (*call, Vec::new())));
    }

    fn when(&mut self, call: c_long, tests: &[Test]) {
        self.0.entry(call).or_default().push(tests.to_vec());
    }

    fn compile(self, action: SeccompAction) -> Result<BpfProgram, BackendError> {
        let condition = |Test { argument, comparison, value }| {
            let value = (value as u32).into();
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
        };
        let rule = |tests: Vec<Test>| {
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

/// Makes a filter go on to the next where it would allow, so that the kernel compiles only one.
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
