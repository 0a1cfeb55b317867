//! What is specific to the operating system. Linux and macOS are the platforms.

pub mod confine;
mod descendant_mark;
mod descriptors;
mod group;
#[cfg(target_os = "linux")]
mod process_table;
mod signals;
mod stdio;
mod threads;

use std::io;
use std::path::PathBuf;

use rustix::fs::OFlags;

pub use self::descriptors::{inherit, is_exhaustion, send_with_descriptors};
pub use self::group::{ProcessGroup, Reaper};
pub use self::signals::{
    CtrlC, hangups, send_signal, signal_name, signal_named, survive_file_size_limit, termination,
    termination_without_hangup,
};
pub use self::stdio::ProtocolStdio;
pub use self::threads::{
    compute, is_large, offload, reserve_threads, runtime, spawn_task, try_offload,
};

/// Whether a worker can tell that a fork is safe. On macOS, system libraries may forbid it.
pub const CAN_CHECK_FORK_SAFETY: bool = cfg!(target_os = "linux");

/// Opens a folder only to reach what is in it. On Linux, that needs no right to list it.
#[cfg(target_os = "linux")]
pub const ENTER_FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
pub const ENTER_FOLDER: OFlags = OFlags::DIRECTORY;

/// The real path of the running binary. macOS reports the path by which it was started, and that
/// may be a symbolic link in another folder, as `pipx` and `uv tool` install it.
pub fn own_binary() -> io::Result<PathBuf> {
    let reported = std::env::current_exe()?;
    // An upgrade may have removed the file since.
    Ok(reported.canonicalize().unwrap_or(reported))
}

/// Makes the allocator return large blocks to the system when they are freed. By default, glibc
/// stops doing so after the first such block, and one large call would leave the sidecar large for
/// good.
#[cfg_attr(all(target_os = "linux", target_env = "gnu"), expect(unsafe_code))]
pub fn return_freed_memory() {
    // SAFETY: mallopt takes no pointers, and may be called at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        // Turns off fast bins, which glibc would otherwise consolidate each time that a call's
        // future is allocated.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}
