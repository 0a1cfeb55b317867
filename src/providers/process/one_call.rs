//! Running a program for the length of one call.

use std::io;

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::SemaphorePermit;

use super::child::{Process, ProcessExit, Spawned};
use super::supervisor::Supervisor;
use crate::protocol::{ErrorKind, Ran};
use crate::providers::errors::spawn_failed;
use crate::tools::{Ending, Job};

/// A program that serves one call. It counts towards the limit on such programs until it is
/// dropped.
pub struct OneCallProcess<'a> {
    pub process: Process,
    most_output: usize,
    _permit: SemaphorePermit<'a>,
}

impl<'a> OneCallProcess<'a> {
    /// Awaits `spawn` when it is the job's turn. `program` is the name that errors give.
    pub async fn start(
        supervisor: &'a Supervisor,
        job: Job<'_>,
        program: &str,
        spawn: impl Future<Output = io::Result<Spawned>>,
    ) -> Result<(Self, ChildStdin, ChildStdout), Ending> {
        let turn = async {
            let permit = supervisor.one_call_permits.acquire().await.ok()?;
            supervisor.host_has_room().await;
            Some(permit)
        };
        let permit = match job.stop.run_until_cancelled(turn).await.flatten() {
            Some(permit) if !job.stop.is_cancelled() => permit,
            _ => return Err(Ending::NeverStarted),
        };
        let (process, stdin, stdout) = spawn.await.map_err(|error| {
            let message = format!("{program} could not be started: {error}");
            Ending::Failed(spawn_failed(job.tool.name(), &message))
        })?;
        process.stderr.mask(job.secrets);
        let most_output = supervisor.limits.output_bytes;
        Ok((Self { process, most_output, _permit: permit }, stdin, stdout))
    }

    /// How the program ended by itself and what it wrote to stdout, or else the job's ending.
    pub async fn output(
        &self,
        stdout: ChildStdout,
        job: Job<'_>,
    ) -> Result<(&ProcessExit, String), Ending> {
        let process = &self.process;
        let mut output = Vec::new();
        let mut stdout = stdout.take((self.most_output as u64).saturating_add(1));
        tokio::select! {
            biased;
            () = job.stop.cancelled() => return Err(process.interrupt().await.stopped()),
            _ = stdout.read_to_end(&mut output) => {}
            () = process.output_drained() => {}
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
        let name = job.tool.name();
        let max = self.most_output;
        let message = format!(
            "Tool '{name}' was stopped: it wrote more than {max} bytes (limits.output_bytes). Ask for less."
        );
        Ending::Failed(ErrorKind::limit("output_bytes", max).error(message).ran(Ran::Yes))
    }
}
