//! A sandbox around one program, whose grants are worked out at its first use.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::grants::Grants;
use super::program::ProgramKind;
use super::sandboxes::Sandboxes;
use crate::config::Launch;
use crate::protocol::Sandbox;

pub struct Confinement {
    pub settings: Sandbox,
    launch: Launch,
    program: ProgramKind,
    sandboxes: Arc<Sandboxes>,
    grants: OnceCell<Arc<Grants>>,
}

impl Confinement {
    /// `launch` must come from the user. What a call or a sandboxed process adds to it later must
    /// not widen the grants.
    pub fn new(
        sandboxes: &Arc<Sandboxes>,
        settings: &Sandbox,
        launch: &Launch,
        program: ProgramKind,
    ) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.clone(),
            launch: launch.clone(),
            program,
            sandboxes: Arc::clone(sandboxes),
            grants: OnceCell::new(),
        })
    }

    /// The grants are worked out only once, so that a link which is planted later grants nothing.
    /// The error says why the sandbox cannot be made.
    pub async fn grants(&self) -> Result<&Arc<Grants>, String> {
        let Self { settings, launch, program, sandboxes, grants } = self;
        let resolve =
            async || Grants::resolve(settings, launch, program, sandboxes).await.map(Arc::new);
        grants.get_or_try_init(resolve).await
    }
}

impl PartialEq for Confinement {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings
            && self.launch == other.launch
            && self.program == other.program
    }
}
