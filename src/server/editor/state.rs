//! The language server's share of a connection's state.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gen_lsp_types as lsp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::document::OpenDocument;
use super::workspace::Workspace;
use crate::rpc::Peer;
use crate::server::connection::HostConnection;
use crate::tools::Registry;

/// For how long after the start an editor's requests wait for tools that are still loading.
const LOADING_WAIT: Duration = Duration::from_secs(5);

/// What a client asks for in `initializationOptions`.
#[derive(Clone, Copy, Default)]
pub struct EditorOptions {
    pub lenses: bool,
    pub inbox: bool,
}

pub struct Editor {
    pub connection: Arc<HostConnection>,
    /// What the client said it can do.
    pub capabilities: OnceLock<Value>,
    pub options: OnceLock<EditorOptions>,
    pub workspace: Mutex<Workspace>,
    /// Held by the task that works through the unchecked documents.
    pub checking: tokio::sync::Mutex<()>,
    /// Notifying this has the open documents checked again, once no tools are loading. It is set
    /// when the first document is opened.
    pub recheck: OnceLock<Arc<Notify>>,
    /// The calls whose progress is shown, and how to cancel each.
    pub shown_calls: Mutex<HashMap<lsp::ProgressToken, CancellationToken>>,
    started: Instant,
}

impl Editor {
    pub fn new(connection: Arc<HostConnection>) -> Arc<Self> {
        Arc::new(Self {
            connection,
            capabilities: OnceLock::new(),
            options: OnceLock::new(),
            workspace: Mutex::default(),
            checking: tokio::sync::Mutex::default(),
            recheck: OnceLock::new(),
            shown_calls: Mutex::default(),
            started: Instant::now(),
        })
    }

    pub fn peer(&self) -> &Arc<Peer> {
        &self.connection.peer
    }

    pub fn registry(&self) -> &Registry {
        self.connection.executor().registry()
    }

    /// Whether the client has declared the capability at this JSON pointer.
    pub fn client_can(&self, pointer: &str) -> bool {
        let found = self.capabilities.get().and_then(|all| all.pointer(pointer));
        found.is_some_and(|found| found.is_object() || found == true)
    }

    pub fn options(&self) -> EditorOptions {
        self.options.get().copied().unwrap_or_default()
    }

    pub fn document(&self, uri: &lsp::Uri) -> Option<Arc<OpenDocument>> {
        self.workspace.lock().get(uri)
    }

    /// Gives a `Notify` that is notified whenever the tools change.
    pub fn tool_changes(&self) -> Arc<Notify> {
        let changed = Arc::new(Notify::new());
        let listener = Arc::clone(&changed);
        self.registry().on_change(move || listener.notify_one());
        changed
    }

    /// Waits for the tools. False if the tools are still loading after [`LOADING_WAIT`].
    pub async fn tools_loaded(&self) -> bool {
        tokio::time::timeout_at(self.started + LOADING_WAIT, self.registry().loaded()).await.is_ok()
    }
}

pub fn notify<N: lsp::Notification>(peer: &Peer, params: N::Params) {
    peer.notify_method(N::METHOD.as_str(), &params);
}
