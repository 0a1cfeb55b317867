//! What all the sandboxes of a sidecar share.

use std::path::PathBuf;
use std::sync::Arc;

use super::python::Interpreters;
use super::support::SystemSupport;

pub struct Sandboxes {
    pub support: SystemSupport,
    /// No sandbox may reach these folders, where a tool could approve its own calls.
    pub(super) state_folders: Vec<PathBuf>,
    pub(super) interpreters: Interpreters,
}

impl Sandboxes {
    pub fn new(state_folders: Vec<PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            support: SystemSupport::default(),
            state_folders,
            interpreters: Interpreters::default(),
        })
    }
}
