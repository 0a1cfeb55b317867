//! Where tools come from, and how each kind is run and stopped. One file or folder a kind.

mod code;
mod command;
mod function;
mod host;
mod mcp;
mod process;
mod remote;
mod source;
mod sources;
mod telemetry;
mod workers;

pub use function::Tool;
pub use host::Host;
pub use mcp::{
    Client, Feature, Forwarded, LIST_ROOTS, List, McpClient, McpServer, is_of_one_connection, takes,
};
pub use process::Supervisor;
pub use sources::Sources;
pub use workers::{Launcher, bootstrap, interpreter};
