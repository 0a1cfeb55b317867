//! JSON-RPC over a byte stream, in both directions. It is the same for the host and for workers.

mod codec;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod mcp;
mod message;
mod outbox;
mod payload;
mod peer;
mod reader;
mod write;

pub use codec::{Codec, Frame, Framing};
pub use message::{Incoming, Message, RemoteError, RequestError, invalid_request, too_large};
pub use payload::{Payload, check_tree_size, parse_params};
pub use peer::{Peer, Pending};
pub use write::{error_response, response, size_for_compute, size_of_call};
