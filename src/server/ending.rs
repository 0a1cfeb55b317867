//! The last step of every connection, whichever protocol it speaks.

use std::time::Duration;

use tokio::time::timeout;

use crate::rpc::Peer;
use crate::sidecar::Sidecar;

/// How long cancelled calls get to end.
const STOP_WAIT: Duration = Duration::from_millis(1500);
/// How long their answers then get to be written.
const FLUSH_WAIT: Duration = Duration::from_millis(200);

/// Ends a connection whose calls have been cancelled, in a bounded time.
pub async fn stop(sidecar: &Sidecar, peer: &Peer, answered: impl Future<Output = ()>) {
    sidecar.supervisor.begin_ending();
    _ = timeout(STOP_WAIT, answered).await;
    // The output stays open for what workers log as they leave.
    sidecar.supervisor.end().await;
    peer.close_output();
    let (_, ()) = tokio::join!(timeout(FLUSH_WAIT, peer.output_ended()), sidecar.stop());
}
