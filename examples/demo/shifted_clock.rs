//! `sidecall` with a clock that can be set back, so that `make demo-ui` can play a day in seconds.
//! The program itself has no such setting: a ledger's times should not be anybody's to choose.
//!
//! The size of the file that `SECONDS_AGO_FILE` names is how far back the clock is.

#![expect(unsafe_code, reason = "it stands in for a function of the C library")]

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use libc::{clockid_t, timespec};

type ClockGettime = unsafe extern "C" fn(clockid_t, *mut timespec) -> c_int;

static SYSTEM_CLOCK: LazyLock<ClockGettime> = LazyLock::new(|| {
    // SAFETY: the C library has this function, with this signature.
    unsafe {
        std::mem::transmute::<*mut c_void, ClockGettime>(libc::dlsym(
            libc::RTLD_NEXT,
            c"clock_gettime".as_ptr(),
        ))
    }
});

fn seconds_ago() -> libc::time_t {
    let file = std::env::var_os("SECONDS_AGO_FILE").and_then(|path| std::fs::metadata(path).ok());
    file.map_or(0, |file| file.len() as libc::time_t)
}

/// # Safety
///
/// `time` must be valid for writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    // SAFETY: the caller has promised that.
    unsafe {
        let status = SYSTEM_CLOCK(clock, time);
        if status == 0 && clock == libc::CLOCK_REALTIME {
            (*time).tv_sec -= seconds_ago();
        }
        status
    }
}

fn main() -> std::process::ExitCode {
    sidecall::run([])
}
