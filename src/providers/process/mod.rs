//! Starting processes, by exec, by fork or in a sandbox, and ending each with its process group.

mod child;
mod forks;
mod leader;
mod one_call;
mod sandboxed;
mod stderr;
mod supervisor;

pub use child::{Process, ProcessExit, Spawned};
pub use forks::ForkChannel;
pub use one_call::OneCallProcess;
pub use supervisor::Supervisor;
