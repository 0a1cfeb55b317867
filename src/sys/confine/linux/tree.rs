//! The warden's descendants: finding, signalling and measuring them. The warden adopts orphans, so
//! no process can leave the tree.

use std::fs;

use rustix::process::{Pid, Signal, getpgid, getpid, kill_process, kill_process_group};

use crate::sys::confine::plan::{Bound, SandboxPlan};
use crate::sys::process_table::{self, ProcessInfo, children};

/// This file exists if the kernel can list a process's children.
pub const OWN_CHILDREN: &str = "/proc/thread-self/children";

/// The id of every descendant. A process's children are listed before it is yielded, so the caller
/// may kill it at once.
fn descendants() -> impl Iterator<Item = i32> {
    let mut waiting = children(getpid().as_raw_pid());
    std::iter::from_fn(move || {
        let id = waiting.pop()?;
        waiting.extend(children(id));
        Some(id)
    })
}

pub fn terminate() {
    for id in descendants().filter_map(Pid::from_raw) {
        _ = kill_process(id, Signal::TERM);
    }
}

/// A signal to a group reaches its members at once, so forking cannot outrun it. The program leads
/// a session, so no group has members outside.
pub fn kill() {
    for id in descendants().filter_map(Pid::from_raw) {
        if let Ok(group) = getpgid(Some(id)) {
            _ = kill_process_group(group, Signal::KILL);
        }
        _ = kill_process(id, Signal::KILL);
    }
}

/// Whether a process or thread is a descendant. `None` if no process has that id.
pub fn contains(id: i32) -> Option<bool> {
    let mut parent = process_table::info(id)?.parent;
    while parent > 1 && parent != getpid().as_raw_pid() {
        parent = process_table::info(parent).map_or(0, |process| process.parent);
    }
    Some(parent == getpid().as_raw_pid())
}

/// Whether a process group is made of descendants. `None` if no group has that id.
pub fn has_group(group: i32) -> Option<bool> {
    contains(process_table::all().find(|process| process.group == group)?.id)
}

/// The bound that the descendants are past, if any.
pub fn exceeded(plan: &SandboxPlan) -> Option<Bound> {
    // Counting ends at the bound, as processes can be made faster than they are counted.
    let enough = plan.processes.map_or(usize::MAX, |most| most as usize + 1);
    let processes = descendants().filter_map(process_table::info);
    let living: Vec<_> = processes.filter(|process| !process.has_ended).take(enough).collect();
    if let Some(most) = plan.processes.filter(|most| living.len() > *most as usize) {
        return Some(Bound::Processes(most));
    }
    let most = plan.memory?;
    let quick = |process: &ProcessInfo| {
        memory_bytes(process.id, "status", ["RssAnon:", "RssShmem:", "VmSwap:"])
    };
    let exact = |process: &ProcessInfo| {
        // A process can hide `smaps_rollup`, but not `status`.
        memory_bytes(process.id, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"])
            .or_else(|| quick(process))
    };
    // The quick sum counts a shared page once for each process. The exact sum is slow, because the
    // kernel reads page tables for it.
    let is_over = living.iter().filter_map(quick).sum::<u64>() > most
        && living.iter().filter_map(exact).sum::<u64>() > most;
    is_over.then_some(Bound::Memory(most))
}

/// The sum of some fields of a file in a process's /proc folder.
fn memory_bytes(id: i32, file: &str, fields: [&str; 3]) -> Option<u64> {
    // The main thread may have ended, and then only the other threads' files have the figures.
    fs::read_dir(format!("/proc/{id}/task")).ok()?.flatten().find_map(|thread| {
        let text = fs::read(thread.path().join(file)).ok()?;
        let text = String::from_utf8_lossy(&text);
        let lines = text.lines().filter(|line| fields.iter().any(|field| line.starts_with(field)));
        let kilobytes =
            lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok());
        Some(kilobytes.reduce(u64::saturating_add)? * 1024)
    })
}
