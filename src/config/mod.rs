//! sidecall.toml, checked and ready to use: paths are absolute, and rules are compiled.

mod credentials;
mod diagnostics;
mod document;
mod file;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hosts;
mod load;
mod lock;
mod mcp;
mod mcp_file;
mod notify;
pub mod outline;
mod paths;
mod references;
mod resolve;
mod sandbox;
mod settings;
mod shape;
mod sources;
mod template;
#[cfg(test)]
mod tests;
mod warnings;

pub use self::file::{ConfigFile, Durability, Limits};
pub use self::hosts::{HostPattern, NetworkHost, host_and_port};
pub use self::lock::{LOCK_FILE, Lock, Pin, Pins};
pub use self::mcp::{McpEndpoint, McpOptions, McpSource, RemoteServer};
#[cfg(any(test, fuzzing))]
pub use self::mcp_file::fuzzing as mcp_file_fuzzing;
pub use self::notify::NotifyTarget;
pub use self::paths::{PathValue, missing_paths};
pub use self::sandbox::sandbox_problems;
pub use self::settings::{CONFIG_FILE, Config, SANDBOX_VARIABLE, WORKERS_VARIABLE};
pub use self::sources::{
    CommandSource, Launch, PythonSource, PythonTarget, START_TIMEOUT, WorkerSource,
};
pub use self::template::placeholders;
pub use self::warnings::{KnownTool, unread_warning};
