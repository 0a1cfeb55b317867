//! The limits on output that a host has not read yet. They bound the memory that a slow host can
//! cost.

use std::sync::Arc;

use crate::providers::Supervisor;
use crate::rpc::Peer;

/// With this much unread output, new work is refused.
const MOST_BYTES: usize = 64 << 20;
/// With this much unread output, progress is dropped and diagnostics wait.
const MOST_BYTES_FOR_REPORTS: usize = 1 << 20;
/// A host that is refused this many times in a row, and still reads nothing, is taken to be gone.
pub const MOST_UNREAD_REFUSALS: usize = 100_000;

pub fn is_full(host: &Peer) -> bool {
    host.backlog() > MOST_BYTES
}

pub fn has_room_for_reports(host: &Peer) -> bool {
    host.backlog() < MOST_BYTES_FOR_REPORTS
}

/// Keeps calls that were admitted earlier from starting while the host's backlog is full.
pub fn hold_calls_while_full(host: &Arc<Peer>, supervisor: &Supervisor) {
    let host = Arc::clone(host);
    supervisor.hold_calls_while(move || is_full(&host));
}
