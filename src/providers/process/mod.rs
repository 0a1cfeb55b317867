//! Starting processes, by exec or by fork, and ending each with its process group.

mod child;
mod forks;
mod stderr;
mod supervisor;

pub use child::{Exit, Process};
pub use forks::ForkChannel;
pub use supervisor::{DRAIN_WAIT, Supervisor};
