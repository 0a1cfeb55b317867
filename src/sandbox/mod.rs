//! From a sandbox's settings to what a process is granted, and back from a refusal to the setting.
//!
//! `sys::confine` enforces the result.

mod code_files;
mod granted_files;
mod grants;
mod program;
mod proxy;
mod refusal;
mod support;
mod system;
mod variables;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OnceCell;

pub use self::granted_files::GrantedFiles;
pub use self::grants::{Grants, real_path};
use self::program::Interpreters;
pub use self::program::Program;
pub use self::proxy::{Proxy, RefusedHost};
pub use self::refusal::{exceeded, explain};
pub use self::support::Support;
pub use self::variables::{
    limit_inherited, withhold_credentials_of, withhold_our_variables, withhold_password_of,
};
use crate::config::Launch;
use crate::protocol::Sandbox;

/// What all the sandboxes of a sidecar share.
pub struct Sandboxes {
    pub support: Support,
    /// No sandbox may reach these.
    state_folders: Vec<PathBuf>,
    interpreters: Interpreters,
}

impl Sandboxes {
    pub fn new(state_folders: Vec<PathBuf>) -> Arc<Self> {
        let (support, interpreters) = Default::default();
        Arc::new(Self { support, state_folders, interpreters })
    }

    /// `launch` comes from the user. What a call or a sandboxed process adds to it later must not
    /// widen the grants.
    pub fn confine(
        self: &Arc<Self>,
        settings: &Sandbox,
        launch: &Launch,
        program: Program,
    ) -> Arc<Confinement> {
        Arc::new(Confinement {
            settings: settings.clone(),
            launch: launch.clone(),
            program,
            sandboxes: Arc::clone(self),
            grants: OnceCell::new(),
        })
    }
}

/// A sandbox around one program.
pub struct Confinement {
    pub settings: Sandbox,
    launch: Launch,
    program: Program,
    sandboxes: Arc<Sandboxes>,
    grants: OnceCell<Arc<Grants>>,
}

impl Confinement {
    /// They are worked out once, so that a link which is planted later leads nowhere. The error
    /// says why the sandbox cannot be had.
    pub async fn grants(&self) -> Result<&Arc<Grants>, String> {
        self.grants.get_or_try_init(async || Grants::resolve(self).await.map(Arc::new)).await
    }
}

impl PartialEq for Confinement {
    fn eq(&self, other: &Self) -> bool {
        (&self.settings, &self.launch, &self.program)
            == (&other.settings, &other.launch, &other.program)
    }
}
