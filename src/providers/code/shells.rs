//! The shell that becomes a block's program. Making a sandbox takes a quarter of the time that
//! Python needs to start, so the next one is made while a block runs.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::config::Launch;
use crate::providers::process::{Process, Supervisor};
use crate::sandbox::Confinement;

/// A spare that no block has taken by then is ended.
const SPARE_LIFE: Duration = Duration::from_secs(300);

/// It waits for one line on its stdin.
type Shell = (Process, ChildStdin, ChildStdout);

pub struct Shells {
    supervisor: Arc<Supervisor>,
    launch: Launch,
    confinement: Option<Arc<Confinement>>,
    /// Asks the task that holds the spare to hand it over.
    spare: Mutex<Option<oneshot::Sender<oneshot::Sender<Shell>>>>,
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

    /// One that no block has used.
    pub async fn take(&self) -> io::Result<Shell> {
        let shell = match self.take_spare().await {
            Some(shell) if shell.0.has_current_grants() => shell,
            _ => self.supervisor.spawn(&self.launch, self.confinement.as_deref()).await?,
        };
        self.start_spare();
        Ok(shell)
    }

    async fn take_spare(&self) -> Option<Shell> {
        let (reply, spare) = oneshot::channel();
        self.spare.lock().take()?.send(reply).ok()?;
        spare.await.ok()
    }

    fn start_spare(&self) {
        let Some(confinement) = self.confinement.clone() else { return };
        let (supervisor, launch) = (Arc::clone(&self.supervisor), self.launch.clone());
        let (ask, asked) = oneshot::channel::<oneshot::Sender<Shell>>();
        *self.spare.lock() = Some(ask);
        tokio::spawn(async move {
            if let Ok(shell) = supervisor.spawn(&launch, Some(&confinement)).await
                && let Ok(Ok(reply)) = timeout(SPARE_LIFE, asked).await
            {
                _ = reply.send(shell);
            }
        });
    }
}
