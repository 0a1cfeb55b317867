//! The errors that several kinds of tool give.

use crate::protocol::{Error, ErrorKind, Ran};
use crate::tools::tool_failed;

/// The tool's process could not be started.
pub fn spawn_failed(tool: &str, message: &str) -> Error {
    tool_failed(tool, "SpawnError", message, None).ran(Ran::No)
}

/// The tool gave up although nobody had told it to.
pub fn cancelled_itself(tool: &str) -> Error {
    tool_failed(tool, "Cancelled", "it was cancelled from within", None)
}

/// The tool's result is past `limit`. `cause` is a whole sentence.
pub fn result_lost(tool: &str, limit: &ErrorKind, cause: &str) -> Error {
    let message = format!("Tool '{tool}' ran, but its result was lost. {cause} Ask for less.");
    limit.clone().error(message).ran(Ran::Yes)
}
