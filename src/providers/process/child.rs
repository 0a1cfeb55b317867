//! A supervised process, and how it ended.

use std::process::ExitStatus;
use std::sync::Arc;

use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::stderr::Stderr;
use crate::protocol::{Error, ErrorKind, Ran};
use crate::sys::signal_name;
use crate::tools::Ending;

/// A running child. Dropping it stops the child.
pub struct Process {
    pub(super) stop: CancellationToken,
    pub(super) exit: Arc<SetOnce<Exit>>,
    pub stderr: Arc<Stderr>,
}

impl Process {
    /// SIGTERM to the group, the grace period, then SIGKILL.
    pub fn begin_stop(&self) {
        self.stop.cancel();
    }

    pub fn was_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub async fn stop(&self) -> &Exit {
        self.begin_stop();
        self.exited().await
    }

    /// Resolves when the child and its group have ended.
    pub async fn exited(&self) -> &Exit {
        self.exit.wait().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.begin_stop();
    }
}

#[derive(Debug, Clone)]
pub struct Exit {
    pub status: Option<ExitStatus>,
    /// False if a process of the group outlived SIGKILL.
    pub gone: bool,
    /// The end of its stderr.
    pub stderr: String,
}

impl Exit {
    /// How a call ends when its process was stopped.
    pub fn stopped(&self) -> Ending {
        if self.gone { Ending::Stopped } else { Ending::lost() }
    }

    /// Such as "was killed by SIGSEGV".
    pub fn cause(&self) -> String {
        match (self.status.and_then(signal_name), self.status.and_then(|status| status.code())) {
            (Some(signal), _) => format!("was killed by {signal}"),
            (_, Some(code)) => format!("exited with status {code}"),
            _ => "stopped answering".to_owned(),
        }
    }

    /// The error of a call whose process ended under it.
    pub fn crashed(&self, tool: &str) -> Error {
        let cause = self.cause();
        ErrorKind::Crashed {
            signal: self.status.and_then(signal_name),
            exit_status: self.status.and_then(|status| status.code()),
            stderr: self.stderr.clone(),
        }
        .error(format!(
            "Tool '{tool}' crashed: its process {cause}. It may have done part of its work, so \
             check before you call it again."
        ))
        .ran(Ran::Unknown)
    }
}
