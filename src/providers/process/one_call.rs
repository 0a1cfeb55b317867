//! Running a program for the length of one call.

use std::io;

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::SemaphorePermit;
use tokio::time::sleep;

use super::{DRAIN_WAIT, Exit, Process, Supervisor};
use crate::protocol::{ErrorKind, Ran};
use crate::tools::{Ending, Job, tool_failed};

/// A program that has started. It holds one of the places until it is dropped.
pub struct Running<'a> {
    pub process: Process,
    most_output: usize,
    _place: SemaphorePermit<'a>,
}

impl<'a> Running<'a> {
    /// Awaits `spawn` when it is the job's turn. Errors call it `program`.
    pub async fn start(
        supervisor: &'a Supervisor,
        job: Job<'_>,
        program: &str,
        spawn: impl Future<Output = io::Result<(Process, ChildStdin, ChildStdout)>>,
    ) -> Result<(Self, ChildStdin, ChildStdout), Ending> {
        let turn = async {
            let place = supervisor.places.acquire().await.ok()?;
            supervisor.host_has_room().await;
            Some(place)
        };
        let place = job.stop.run_until_cancelled(turn).await.flatten();
        let place = place.filter(|_| !job.stop.is_cancelled()).ok_or(Ending::NeverStarted)?;
        let (process, stdin, stdout) = spawn.await.map_err(|error| {
            let message = format!("{program} could not be started: {error}");
            Ending::Failed(tool_failed(job.tool.name(), "SpawnError", &message, None).ran(Ran::No))
        })?;
        process.stderr.mask(job.secrets);
        let most_output = supervisor.limits.output_bytes;
        Ok((Self { process, most_output, _place: place }, stdin, stdout))
    }

    /// How the program ended by itself and what it wrote to stdout, or else the job's ending.
    pub async fn output(
        &self,
        stdout: ChildStdout,
        job: Job<'_>,
    ) -> Result<(&Exit, String), Ending> {
        let process = &self.process;
        let mut output = Vec::new();
        let mut stdout = stdout.take((self.most_output as u64).saturating_add(1));
        let outlived = async {
            process.exited().await;
            sleep(DRAIN_WAIT).await;
        };
        tokio::select! {
            biased;
            () = job.stop.cancelled() => return Err(process.interrupt().await.stopped()),
            _ = stdout.read_to_end(&mut output) => {}
            () = outlived => {}
        }
        if output.len() > self.most_output {
            process.interrupt().await;
            return Err(self.wrote_too_much(job));
        }
        match job.stop.run_until_cancelled(process.exited()).await {
            Some(exit) => Ok((exit, String::from_utf8_lossy(&output).into_owned())),
            None => Err(process.interrupt().await.stopped()),
        }
    }

    pub fn wrote_too_much(&self, job: Job<'_>) -> Ending {
        let (name, max) = (job.tool.name(), self.most_output);
        let message = format!(
            "Tool '{name}' was stopped: it wrote more than {max} bytes (limits.output_bytes). Ask for less."
        );
        Ending::Failed(ErrorKind::limit("output_bytes", max).error(message).ran(Ran::Yes))
    }
}
