//! Ending a command's work on Ctrl-C, SIGTERM or SIGHUP.

use super::error::CliError;
use crate::protocol::ErrorKind;
use crate::sys;

/// Awaits `work`, unless a signal comes first, so that the caller can still stop its children.
///
/// After the first call, these signals no longer end the process by themselves. So all long work
/// that follows must go through this function too.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Result<T, CliError> {
    let interrupted = sys::termination(sys::CtrlC::Ends)?;
    tokio::select! {
        done = work => Ok(done),
        () = interrupted => Err(ErrorKind::Cancelled { stopped: true }.error("Interrupted.").into()),
    }
}
