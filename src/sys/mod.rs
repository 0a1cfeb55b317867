//! What is specific to the operating system. Linux and macOS are the platforms.

pub mod confine;
mod descriptors;
mod group;
mod lineage;
#[cfg(target_os = "linux")]
mod process_table;
mod stdio;
mod threads;

pub use descriptors::{inherit, is_exhaustion, send_with_descriptors};
pub use group::{Group, Reaper, send_signal, signal_name, signal_named};
use rustix::fs::OFlags;
pub use stdio::Stdio;
pub use threads::{compute, is_large, reserve_threads, runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Whether a worker can tell that a fork is safe. On macOS, system libraries may forbid it.
pub const CHECKS_FORKS: bool = cfg!(target_os = "linux");

/// Opens a folder only to reach what is in it. On Linux, that needs no right to list it.
#[cfg(target_os = "linux")]
pub const ENTER_FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
pub const ENTER_FOLDER: OFlags = OFlags::DIRECTORY;

/// Resolves when the process is told to end: on SIGTERM or SIGHUP, and on Ctrl-C if that is ours
/// to act on. From this call on, none of the three ends the process by itself.
pub fn termination(on_interrupt: bool) -> std::io::Result<impl Future<Output = ()>> {
    let (terminated, mut hangups) = (termination_without_hangup(on_interrupt)?, hangups()?);
    Ok(async move {
        tokio::select! {
            () = terminated => {}
            _ = hangups.recv() => {}
        }
    })
}

pub fn hangups() -> std::io::Result<Signal> {
    signal(SignalKind::hangup())
}

/// As [`termination`], for a process that decides for itself what SIGHUP means.
pub fn termination_without_hangup(on_interrupt: bool) -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv(), if on_interrupt => {}
        }
    })
}

/// Makes a write past the limit on a file's size fail, instead of ending the process.
pub fn survive_file_size_limit() -> std::io::Result<()> {
    signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop)
}

/// Has large blocks go back to the system when they are freed. By default, glibc stops doing so
/// after the first, and one big call would leave the sidecar big for good.
#[cfg_attr(all(target_os = "linux", target_env = "gnu"), expect(unsafe_code))]
pub fn return_freed_memory() {
    // SAFETY: mallopt takes no pointers, and may be called at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        // Without fast bins, the allocation of a call's future has none to consolidate first.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}
