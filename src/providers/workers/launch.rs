//! What it takes to start a worker, and the ways in which that fails.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{Launch, START_TIMEOUT};
use crate::protocol::{Error, ErrorKind, Sandbox, Start, WorkerFailed, WorkerOptions};
use crate::providers::errors::spawn_failed;
use crate::providers::process::Supervisor;
use crate::providers::telemetry::Telemetry;
use crate::sandbox::{self, Confinement};
use crate::sys;

/// What all the workers of a sidecar are started with.
pub struct Launcher {
    pub supervisor: Arc<Supervisor>,
    pub telemetry: Arc<Telemetry>,
    pub interpreter: PathBuf,
    pub python_defaults: WorkerOptions,
    /// The sandbox of the pickled tools that have none of their own.
    pub default_sandbox: Option<Sandbox>,
    /// False for a sidecar that makes one call or none, and so has no use for spares or templates.
    pub long_lived: bool,
    /// False for a sidecar that runs no tool. Its workers only check and convert arguments.
    pub builds_services: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkerKind {
    /// The Python client's worker, which knows the messages in `python.rs` too.
    Python,
    Other,
}

/// How to start one kind of worker.
#[derive(Clone, PartialEq)]
pub struct LaunchSpec {
    pub kind: WorkerKind,
    /// The name that messages give the source of the tools.
    pub label: String,
    /// The file of the tools, if that is known.
    pub file: Option<PathBuf>,
    pub launch: Launch,
    /// Where a Python worker finds the code of its tools.
    pub import_path: Vec<PathBuf>,
    pub confinement: Option<Arc<Confinement>>,
    pub start: Start,
    pub start_timeout: Duration,
}

impl LaunchSpec {
    pub fn new(kind: WorkerKind, label: String, launch: Launch) -> Self {
        Self {
            kind,
            label,
            file: None,
            launch,
            import_path: Vec::new(),
            confinement: None,
            start: Start::Auto,
            start_timeout: START_TIMEOUT,
        }
    }

    /// A copy with a pool's options applied.
    pub fn with(&self, options: &WorkerOptions) -> Self {
        let mut spec = self.clone();
        spec.launch.env.extend(options.env.clone());
        if let Some(cwd) = &options.cwd {
            spec.launch.cwd.push(cwd);
        }
        spec.start = options.start.unwrap_or(self.start);
        spec.start_timeout = options.start_timeout.map_or(self.start_timeout, |limit| limit.0);
        spec
    }

    /// Adds a sandbox. No later [`Self::with`] changes its grants.
    pub fn in_sandbox(mut self, sandbox: Option<&Sandbox>, launcher: &Launcher) -> Self {
        if let Some(sandbox) = sandbox {
            let program = match self.kind {
                WorkerKind::Python => {
                    sandbox::ProgramKind::Python { import_path: self.import_path.clone() }
                }
                WorkerKind::Other => sandbox::ProgramKind::Other,
            };
            let sandboxes = &launcher.supervisor.sandboxes;
            self.confinement = Some(Confinement::new(sandboxes, sandbox, &self.launch, program));
        }
        self
    }

    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.confinement.as_ref().map(|confinement| &confinement.settings)
    }

    /// Fails if there is a sandbox that cannot be made.
    pub async fn check_sandbox(&self) -> Result<(), StartFailure> {
        let Some(confinement) = &self.confinement else { return Ok(()) };
        let refused = |cause| {
            self.failure(FailureCause::Broken, failure_without_position(format!("{cause}.")))
        };
        confinement.grants().await.map(drop).map_err(refused)
    }

    pub fn provider(&self) -> &'static str {
        match self.kind {
            WorkerKind::Python => "python",
            WorkerKind::Other => "worker",
        }
    }

    pub fn failure(&self, cause: FailureCause, failed: WorkerFailed) -> StartFailure {
        let WorkerFailed { message, file, line, column } = failed;
        let file = file.unwrap_or_else(|| self.label.clone());
        let place = line.map_or_else(|| file.clone(), |line| format!("{file}:{line}"));
        let whose = if file == self.label { String::new() } else { format!(" of {}", self.label) };
        let message =
            format!("The tools{whose} could not be loaded: {place}: {}", message.trim_end());
        let error = ErrorKind::InvalidFile { file: Some(file), line, column }.error(message);
        StartFailure { cause, error }
    }

    /// The failure of an exec or a fork.
    pub fn not_started(&self, error: &io::Error) -> StartFailure {
        let Launch { argv, cwd, .. } = &self.launch;
        let program = argv.first().map_or("", String::as_str);
        let cause = match error.kind() {
            _ if sys::is_exhaustion(error) => FailureCause::Exhausted,
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => FailureCause::Killed,
            _ => FailureCause::Broken,
        };
        let message = if cwd.as_os_str().is_empty() || cwd.is_dir() {
            format!("{program} could not be started: {error}")
        } else {
            format!("its working directory {} is not a folder (cwd)", cwd.display())
        };
        self.failure(cause, failure_without_position(message))
    }
}

pub fn failure_without_position(message: String) -> WorkerFailed {
    WorkerFailed { message, file: None, line: None, column: None }
}

#[derive(Debug, Clone)]
pub struct StartFailure {
    pub cause: FailureCause,
    pub error: Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureCause {
    /// The tools do not load, and another try would fail too.
    Broken,
    /// A signal ended the process.
    Killed,
    /// The system had no process, descriptor or memory to give.
    Exhausted,
}

impl StartFailure {
    /// The error of a call that needed the worker.
    pub fn for_call(self, tool: &str) -> Error {
        match self.cause {
            FailureCause::Exhausted => spawn_failed(tool, &self.error.message),
            FailureCause::Broken | FailureCause::Killed => self.error,
        }
    }
}
