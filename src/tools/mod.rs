//! Tools: their schemas, and the registry that holds them.

mod alias;
mod clock;
pub mod content;
mod guard;
pub mod media;
mod registry;
mod runner;
mod schema;
mod secrets;
mod signature;
mod spellings;
mod tool;

pub use alias::alias;
pub use clock::Clock;
pub use guard::Guard;
pub use registry::{Naming, Offer, Registry, Remarks, SourceTools};
pub use runner::{
    Ending, Job, ProgressSink, Runner, STATE_LOST, Task, invalid_argument, invalid_arguments,
    tool_failed,
};
pub use schema::{Described, Filled, OutputSchema, Structure, remove_null_keywords};
pub use secrets::{MASK, Secrets};
pub use signature::signature;
pub use tool::{Revision, Tool, placeholder_description, source_digest};
