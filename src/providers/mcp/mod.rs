//! The tools of MCP servers, and what else `sidecall mcp` passes to those servers.
//!
//! `source` starts a `server`, which opens a `connection` and publishes the `catalog` of its tools.
//! `call` runs one of them, and `forward` passes on any other request.

mod answer;
mod call;
mod cancelled;
mod catalog;
mod client;
mod connection;
mod exchange;
mod feature;
mod forward;
mod http;
mod listener;
mod pages;
mod retry;
mod server;
mod source;
mod subscriptions;

pub use client::{Client, LIST_ROOTS, McpClient, can_answer};
pub use feature::Feature;
pub use forward::ForwardedRequest;
pub use pages::ListKind;
pub use server::McpServer;
pub use source::new_source;
