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
pub use moment::*;
pub use sandbox::*;
pub use telemetry::*;
pub use tools::*;
pub use workers::*;

/// Raised only when a client of the previous number could no longer work.
pub const PROTOCOL_VERSION: u32 = 1;

/// The params of a method that is answered.
pub trait Request {
    const METHOD: &'static str;
    type Result;
}

/// The params of a method that is not answered.
pub trait Notification {
    const METHOD: &'static str;
}

/// Ties a params type to its method's name, and to its result if it has one.
macro_rules! method {
    ($name:literal, $params:ty => $result:ty) => {
        impl $crate::protocol::Request for $params {
            const METHOD: &'static str = $name;
            type Result = $result;
        }
    };
    ($name:literal, $params:ty) => {
        impl $crate::protocol::Notification for $params {
            const METHOD: &'static str = $name;
        }
    };
}
pub(crate) use method;
