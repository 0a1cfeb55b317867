//! The wire's types. Their doc comments become the published schemas; no logic lives here.

mod agents;
mod approval;
mod call;
mod common;
mod conversations;
mod error;
mod hooks;
mod ledger;
mod lifecycle;
pub mod methods;
mod moment;
mod sandbox;
mod telemetry;
mod tools;
mod workers;

pub use agents::*;
pub use approval::*;
pub use call::*;
pub use common::*;
pub use conversations::*;
pub use error::*;
pub use hooks::*;
pub use ledger::*;
pub use lifecycle::*;
pub(crate) use methods::method;
pub use methods::{Notification, Request};
pub use moment::*;
pub use sandbox::*;
pub use telemetry::*;
pub use tools::*;
pub use workers::*;

/// The protocol's version. It is raised only when a client of the previous version could no longer
/// work.
pub const PROTOCOL_VERSION: u32 = 1;
