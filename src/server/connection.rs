//! The state of one connection to a host, which its handlers share.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::lifecycle::Lifecycle;
use super::requests::InFlightRequests;
use crate::executor::Executor;
use crate::protocol::ListChanged;
use crate::providers::HostTools;
use crate::rpc::Peer;
use crate::sidecar::Sidecar;

/// Whether the host may have the configuration reloaded. An editor's sidecar reloads a saved file
/// in any case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reloading {
    Never,
    OnRequest,
}

pub struct HostConnection {
    pub reloading: Reloading,
    pub sidecar: Arc<Sidecar>,
    pub peer: Arc<Peer>,
    pub requests: InFlightRequests,
    pub lifecycle: Mutex<Lifecycle>,
    pub host_tools: Arc<HostTools>,
    /// Cancelled to stop everything.
    pub exit: CancellationToken,
}

impl HostConnection {
    pub fn new(sidecar: Arc<Sidecar>, peer: Arc<Peer>, reloading: Reloading) -> Arc<Self> {
        let listener = Arc::clone(&peer);
        sidecar.executor.registry().on_change(move || listener.notify(&ListChanged {}));
        let leaving = sidecar.executor.host_leaving().clone();
        Arc::new(Self {
            host_tools: HostTools::new(Arc::clone(&peer), leaving, &sidecar.launcher),
            requests: InFlightRequests::new(sidecar.config().limits.calls_in_flight),
            exit: CancellationToken::new(),
            lifecycle: Mutex::new(Lifecycle::Fresh),
            reloading,
            sidecar,
            peer,
        })
    }

    pub fn executor(&self) -> &Executor {
        &self.sidecar.executor
    }

    /// False if the host has sent `exit` after `initialize`, with no `shutdown` between them.
    pub fn ended_in_order(&self) -> bool {
        !self.exit.is_cancelled() || *self.lifecycle.lock() != Lifecycle::Initialized
    }

    /// Lets calls run to their end, and cancels those that need the host. An approval that the
    /// host has already sent still counts.
    pub async fn drain(&self) {
        self.requests.others_done().await;
        self.executor().host_leaving().cancel();
        self.requests.calls_done().await;
    }
}
