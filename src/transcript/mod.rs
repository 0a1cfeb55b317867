//! Transcripts: conversations with a JSON-RPC server, written down so that they can be played.
//!
//! This is a client. Of the sidecar it shares only the framing, so it can test any implementation.

mod edits;
mod folder;
mod parse;
mod pattern;
mod play;
mod record;
mod requests;
mod server;
mod varying;
mod wire;

pub use folder::Folder;
pub use parse::{Stage, Transcript, parse};
pub use play::{Mismatch, Mode, Pass, Played, play};
pub use server::{Launch, Received, Server};
pub use wire::{Event, quote};

use crate::rpc::Framing;

/// The extension by which transcripts are found in a folder.
pub const EXTENSION: &str = "rpc";

/// One transcript, played in one framing.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub file: String,
    pub framing: &'static str,
    pub duration_ms: u64,
    /// The file was rewritten.
    pub updated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Mismatch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<Event>>,
}

pub fn framing_name(framing: Framing) -> &'static str {
    match framing {
        Framing::Lines => "lines",
        Framing::Headers => "headers",
    }
}
