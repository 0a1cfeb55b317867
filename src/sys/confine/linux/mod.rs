//! The warden, on Linux.

mod caller;
mod files;
mod filter;
mod mediator;
mod network;
mod program;
mod ruleset;
mod tree;
mod warden;

use std::fmt::Display;

pub use ruleset::landlock_version;
pub use warden::run_warden;

use super::plan::Failure;

/// From this version on, Landlock guards the truncating of a file (Linux 6.2).
const GUARDS_TRUNCATION: i32 = 3;
/// From this version on, Landlock keeps signals inside (Linux 6.12).
const GUARDS_SIGNALS: i32 = 6;
/// From this version on, Landlock guards Unix sockets that have a path (Linux 7.1).
const GUARDS_UNIX_SOCKETS: i32 = 9;

/// For `map_err`: says what could not be done.
fn cannot<E: Display>(what: impl Display) -> impl FnOnce(E) -> Failure {
    move |error| Failure::Confinement(format!("the sandbox cannot {what}: {error}"))
}
