//! Where tools come from, and how each kind is run and stopped. One file or folder a kind.

mod code;
mod command;
mod errors;
mod function;
mod host;
mod mcp;
mod owner;
mod process;
mod source;
mod sources;
mod telemetry;
mod workers;

pub use function::Tool;
pub use host::HostTools;
pub use mcp::{
    Client, Feature, ForwardedRequest, LIST_ROOTS, ListKind, McpClient, McpServer, can_answer,
};
pub use process::Supervisor;
pub use sources::Sources;
pub use workers::{Launcher, bootstrap, interpreter};
