//! The kernel's version of Landlock, and what each version can enforce.

use std::io;

/// From this version on, Landlock covers the truncating of a file (Linux 6.2).
pub const COVERS_TRUNCATION: i32 = 3;

/// From this version on, Landlock keeps signals inside (Linux 6.12).
pub const COVERS_SIGNALS: i32 = 6;

/// From this version on, Landlock covers Unix sockets that have a path (Linux 7.1).
pub const COVERS_UNIX_SOCKETS: i32 = 9;

/// Version 1 forbids every move of a file to another folder, which ordinary code needs.
const OLDEST_USABLE: i32 = 2;

/// The kernel's version of Landlock, or what is missing.
#[expect(unsafe_code)]
pub fn landlock_version() -> Result<i32, String> {
    const ASK_FOR_VERSION: libc::c_long = 1;
    // SAFETY: with this flag, the kernel reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_i64, 0_i64, ASK_FOR_VERSION) };
    let missing = match (version as i32, io::Error::last_os_error().raw_os_error()) {
        (version @ OLDEST_USABLE.., _) => return Ok(version),
        (1, _) => "this kernel's Landlock is too old",
        (_, Some(libc::EOPNOTSUPP)) => "it is turned off: add `landlock` to the kernel's lsm= list",
        _ => "this kernel has none, or a container's seccomp profile hides it",
    };
    Err(format!("a sandbox needs the Landlock of Linux 5.19 or later, and {missing}"))
}
