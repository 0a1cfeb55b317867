//! Transcripts: exchanges with a JSON-RPC server, written down so that they can be played.
//!
//! This is a client. It uses none of the sidecar's types of messages, so it can test any
//! implementation.

mod connection;
mod edits;
mod folder;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod pairing;
mod parse;
mod pattern;
mod play;
mod record;
mod requests;
mod server;
mod varying;

pub use connection::{TraceEvent, framing_name, quote};
pub use folder::Folder;
pub use parse::{Stage, Transcript, parse};
pub use play::{Mismatch, Pass, PlayOptions, PlayOutcome, play};
pub use server::{ReceivedFrame, TestCommand, TestedProcess};
