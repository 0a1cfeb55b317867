//! The warden, on Linux.

mod caller;
mod failure;
mod files;
mod filter;
mod landlock_version;
mod mediator;
mod network;
mod program;
mod ruleset;
mod tree;
mod warden;

pub use landlock_version::landlock_version;
pub use warden::run_warden;
