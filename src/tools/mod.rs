//! Tools: their schemas, and the registry that holds them.

mod alias;
mod clock;
pub mod media;
mod registry;
mod runner;
mod schema;
mod secrets;
mod signature;
mod tool;

pub use alias::alias;
pub use clock::Clock;
pub use registry::{Naming, Offer, Registry};
pub use runner::{
    Ending, Job, ProgressSink, Runner, STATE_LOST, Task, invalid_arguments, tool_failed,
};
pub use schema::ToolSchema;
pub use secrets::{MASK, Secrets};
pub use signature::signature;
pub use tool::{Guard, Tool, placeholder_description};
