//! The worker's processes: starting one, replacing it after a mistake, and how long to wait for it.

use std::path::Path;
use std::time::{Duration, Instant};

use super::connection::{KitConnection, KitSetup};
use super::declared::CheckedDeclarations;
use super::mistake::{Awaited, Mistake};
use crate::cli::error::CliError;
use crate::json;
use crate::protocol::{RegisterParams, Request};

/// How long the first try waits for a message that takes no work.
const FIRST_WAIT: Duration = Duration::from_secs(1);
/// A message that comes within this time after the input was closed had been waiting in a buffer.
/// A later one may just have been slow.
const FLUSH_DELAY: Duration = Duration::from_millis(500);

/// Why a check did not pass.
pub enum CheckError {
    /// The worker's mistake, and the end of its stderr.
    Worker(Mistake, String),
    /// The kit cannot go on, for example because the program does not exist.
    Usage(CliError),
}

impl From<Mistake> for CheckError {
    fn from(mistake: Mistake) -> Self {
        Self::Worker(mistake, String::new())
    }
}

/// The worker, of which one process runs at a time. After a mistake, the next check gets a new one.
pub struct WorkerUnderTest<'a> {
    pub setup: &'a KitSetup<'a>,
    running: Option<KitConnection<'a>>,
}

impl<'a> WorkerUnderTest<'a> {
    pub fn new(setup: &'a KitSetup<'a>) -> Self {
        Self { setup, running: None }
    }

    /// Starts a new process, which takes the place of any that runs.
    pub async fn start(&mut self, wait: Duration) -> Result<CheckedDeclarations, CheckError> {
        let (connection, declared) = self.start_and_register(wait).await?;
        self.running = Some(connection);
        Ok(declared)
    }

    async fn start_and_register(
        &self,
        wait: Duration,
    ) -> Result<(KitConnection<'a>, CheckedDeclarations), CheckError> {
        let program = Path::new(&self.setup.command.program);
        let mut connection = KitConnection::start(self.setup)
            .map_err(|error| CheckError::Usage(CliError::cannot("start", program, &error)))?;
        let mistake = match connection.registration(wait).await {
            Ok(declared) => return Ok((connection, declared)),
            Err(mistake) => mistake,
        };
        let stderr = connection.stop().await;
        let is_registration =
            |line| json::parse(line).is_ok_and(|it| it["method"] == RegisterParams::METHOD);
        let mistake = match mistake {
            Mistake::Silent(_) if stderr.lines().any(is_registration) => Mistake::WrongStream,
            other => other,
        };
        Err(CheckError::Worker(mistake, stderr))
    }

    /// Runs `step` on the running process, or on a new one. A mistake ends that process.
    pub async fn with<T>(
        &mut self,
        step: impl AsyncFnOnce(&mut KitConnection<'a>) -> Result<T, Mistake>,
    ) -> Result<T, CheckError> {
        let mut connection = match self.running.take() {
            Some(connection) => connection,
            None => self.start_and_register(self.setup.timeout).await?.0,
        };
        match step(&mut connection).await {
            Ok(done) => {
                self.running = Some(connection);
                Ok(done)
            }
            Err(mistake) => Err(CheckError::Worker(mistake, connection.stop().await)),
        }
    }
}

/// Runs `attempt` with a short wait, and again with longer ones, up to `timeout`.
///
/// A worker that is only slow looks at first like one that does not flush. So that mistake is not
/// reported until it has happened again, with several times as long to wait as the first try took.
pub async fn with_growing_waits<T>(
    timeout: Duration,
    mut attempt: impl AsyncFnMut(Duration) -> Result<T, CheckError>,
) -> Result<T, CheckError> {
    let mut wait = FIRST_WAIT.min(timeout);
    let mut is_first = true;
    loop {
        let started = Instant::now();
        let outcome = attempt(wait).await;
        let took = started.elapsed();
        let Err(CheckError::Worker(mistake, _)) = &outcome else { return outcome };
        if wait == timeout || took >= timeout {
            return outcome;
        }
        let longer = timeout.min(took * 3 + FIRST_WAIT);
        wait = match mistake {
            // The worker may have exited in the middle of loading, because its input was closed.
            Mistake::Silent(Awaited::Registration) => timeout,
            Mistake::Silent(_) if is_first => longer,
            Mistake::Unflushed { delay, .. } if is_first || *delay > FLUSH_DELAY => longer,
            _ => return outcome,
        };
        is_first = false;
    }
}
