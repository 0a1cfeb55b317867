//! Tools: their schemas, and the registry that holds them.

mod alias;
mod clock;
pub mod content;
mod errors;
mod listing;
pub mod media;
mod options;
mod registry;
mod runner;
mod schema;
mod secrets;
mod signature;
mod spec;
mod spellings;
mod tool;

pub use clock::Clock;
pub use errors::{invalid_argument, invalid_arguments, tool_failed};
pub use listing::{Revision, placeholder_description};
pub use registry::{Naming, Offer, Registry, SourceNotes, SourceTools};
pub use runner::{Ending, Job, JobKind, LateOutcome, ProgressSink, Runner, STATE_LOST};
pub use schema::{OutputSchema, SchemaView, Structure, WithDefaults, remove_null_keywords};
pub use secrets::{MASK, Secrets};
pub use signature::signature;
pub use spec::ToolSpec;
pub use tool::{Tool, source_digest};
