//! The shells that run blocks. Each waits for one line on its stdin, which replaces it with a
//! block's program. Making a sandbox takes a quarter of the time that Python needs to start, so the
//! next sandboxed shell is made while a block runs.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::config::Launch;
use crate::providers::process::{Spawned, Supervisor};
use crate::sandbox::Confinement;
use crate::sys;

/// A spare shell is ended if no block has taken it after this long.
const SPARE_LIFE: Duration = Duration::from_secs(300);

pub struct Shells {
    supervisor: Arc<Supervisor>,
    launch: Launch,
    confinement: Option<Arc<Confinement>>,
    /// Asks the task that holds the spare to hand it over.
    spare: Mutex<Option<oneshot::Sender<oneshot::Sender<Spawned>>>>,
}

impl Shells {
    /// The shells get the folder and the variables of `launch`.
    pub fn new(
        supervisor: &Arc<Supervisor>,
        launch: &Launch,
        confinement: Option<Arc<Confinement>>,
    ) -> Self {
        let launch = Launch { argv: vec!["/bin/sh".to_owned()], ..launch.clone() };
        Self { supervisor: Arc::clone(supervisor), launch, confinement, spare: Mutex::default() }
    }

    /// A shell that no block has used.
    pub async fn take(&self) -> io::Result<Spawned> {
        let shell = match self.take_spare().await {
            Some(shell) if shell.0.has_current_grants() => shell,
            _ => self.supervisor.spawn(&self.launch, self.confinement.as_deref()).await?,
        };
        self.start_spare();
        Ok(shell)
    }

    async fn take_spare(&self) -> Option<Spawned> {
        let (reply, spare) = oneshot::channel();
        self.spare.lock().take()?.send(reply).ok()?;
        spare.await.ok()
    }

    fn start_spare(&self) {
        let Some(confinement) = self.confinement.clone() else { return };
        let supervisor = Arc::clone(&self.supervisor);
        let launch = self.launch.clone();
        let (ask, asked) = oneshot::channel::<oneshot::Sender<Spawned>>();
        *self.spare.lock() = Some(ask);
        sys::spawn_task(async move {
            if let Ok(shell) = supervisor.spawn(&launch, Some(&confinement)).await
                && let Ok(Ok(reply)) = timeout(SPARE_LIFE, asked).await
            {
                _ = reply.send(shell);
            }
        });
    }
}
