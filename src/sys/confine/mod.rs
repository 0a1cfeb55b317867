//! Running a program with less than our own rights.
//!
//! The sidecar starts a copy of its own binary, the warden, and sends it a [`SandboxPlan`]. The
//! warden starts the program under Landlock and seccomp, stays outside as the parent of all that
//! the program starts, and ends it all when the program ends or the sidecar goes.

mod handle;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
mod plan;

pub use handle::{WARDEN_COMMAND, Warden, warden_command};
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use linux::{landlock_version, run_warden};
pub use plan::{Bound, NetworkAccess, SandboxPlan};
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use unsupported::{landlock_version, run_warden};

/// Where there is no warden, every sandbox is refused.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod unsupported {
    use std::env::consts::{ARCH, OS};
    use std::process::ExitCode;

    pub fn landlock_version() -> Result<i32, String> {
        Err(format!("a sandbox needs Linux on x86_64 or aarch64, and this is {OS} on {ARCH}"))
    }

    pub fn run_warden() -> ExitCode {
        ExitCode::FAILURE
    }
}
