//! The front ends: what turns a protocol's messages into calls on the executor.

mod backlog;
mod connection;
mod discover;
mod dispatch;
mod editor;
mod ending;
mod handlers;
mod host;
mod lifecycle;
pub mod mcp;
mod methods;
mod progress;
mod register;
mod reload;
mod requests;
mod serve;
mod table;

pub use connection::Reloading;
pub use serve::serve;
