//! `sidecall test --worker`: plays the sidecar's side against a worker, and names its mistakes.
//!
//! No tool is called unless its author has named the call, and then it is called once.

mod connection;
mod declared;
mod mistake;
mod process;
mod requests;

use std::cell::{OnceCell, RefCell};
use std::time::{Duration, Instant};

use serde::Serialize;

use self::connection::KitSetup;
use self::declared::CheckedDeclarations;
pub use self::mistake::Finding;
use self::mistake::Mistake;
use self::process::{CheckError, WorkerUnderTest, with_growing_waits};
pub use self::requests::NamedCall;
use self::requests::{Probe, call_unknown_tool};
use crate::cli::error::CliError;
use crate::transcript::{TestCommand, TraceEvent, quote};

const CALL_CHECK: &str = "answers a call";
const UNKNOWN_TOOL_CHECK: &str = "refuses an unknown tool";
const AFTER_A_FAILURE: &str = "an earlier check has failed";

pub struct KitOptions<'a> {
    pub command: TestCommand,
    pub timeout: Duration,
    pub calls: &'a [NamedCall],
    pub calls_unknown_tool: bool,
    pub keeps_events: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub name: String,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub verdict: CheckResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<TraceEvent>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CheckResult {
    /// Holds what the check has seen, such as a tool's result. That may be empty.
    Passed(String),
    Failure(Finding),
    /// Holds the reason.
    Skipped(&'static str),
}

/// `on_check` is called with each check as it ends.
pub async fn check(
    options: KitOptions<'_>,
    on_check: impl Fn(&Check),
) -> Result<Vec<Check>, CliError> {
    let state = tempfile::Builder::new().prefix("sidecall-test-").tempdir()?;
    let KitOptions { command, timeout, calls, calls_unknown_tool, keeps_events } = options;
    let setup = KitSetup {
        command,
        state: state.path(),
        timeout,
        registered: OnceCell::new(),
        events: RefCell::default(),
    };
    let mut kit = Kit {
        worker: WorkerUnderTest::new(&setup),
        checks: Vec::new(),
        since: Instant::now(),
        keeps_events,
        on_check: &on_check,
    };
    let Some(declared) = kit.registration().await? else { return Ok(kit.checks) };
    let is_served = kit.declarations(&declared)?;
    let can_call = kit.probes().await? && is_served;
    if calls.is_empty() {
        kit.skip(CALL_CHECK, "no tool is run unless --call names it");
    } else if can_call {
        kit.calls(calls, &declared).await?;
    } else {
        kit.skip(CALL_CHECK, AFTER_A_FAILURE);
    }
    if !calls_unknown_tool {
        kit.skip(UNKNOWN_TOOL_CHECK, "it needs --call-unknown");
    } else if can_call {
        kit.unknown_tool().await?;
    } else {
        kit.skip(UNKNOWN_TOOL_CHECK, AFTER_A_FAILURE);
    }
    kit.endings(&declared).await?;
    Ok(kit.checks)
}

struct Kit<'a> {
    worker: WorkerUnderTest<'a>,
    checks: Vec<Check>,
    /// When the current check began.
    since: Instant,
    keeps_events: bool,
    on_check: &'a dyn Fn(&Check),
}

impl Kit<'_> {
    async fn registration(&mut self) -> Result<Option<CheckedDeclarations>, CliError> {
        let timeout = self.worker.setup.timeout;
        let started = with_growing_waits(timeout, async |wait| self.worker.start(wait).await).await;
        match started {
            Ok(declared) => {
                self.add("registers", CheckResult::Passed(String::new()));
                Ok(Some(declared))
            }
            Err(fault) => {
                self.note("registers", Err(fault))?;
                Ok(None)
            }
        }
    }

    fn declarations(&mut self, declared: &CheckedDeclarations) -> Result<bool, CliError> {
        let names = declared.served().map(|names| quote(&names.join(", ")));
        self.note("declares its tools", names.map_err(CheckError::from))
    }

    /// Sends the probes, and stops at the first that fails, because one mistake in reading or
    /// answering would fail them all. False if a call would fail for the same mistake.
    async fn probes(&mut self) -> Result<bool, CliError> {
        let timeout = self.worker.setup.timeout;
        let mut has_failed = false;
        let mut can_call = true;
        for probe in Probe::ALL {
            let (name, _) = probe.words();
            if has_failed {
                self.skip(name, AFTER_A_FAILURE);
                continue;
            }
            let attempt = async |wait| {
                self.worker.with(async |connection| probe.send(connection, wait).await).await
            };
            let outcome = with_growing_waits(timeout, attempt).await;
            // A worker that only ignores unknown methods may well answer calls.
            can_call = matches!(outcome, Ok(()) | Err(CheckError::Worker(Mistake::Silent(_), _)));
            has_failed = !self.note(name, outcome.map(|()| String::new()))?;
        }
        Ok(can_call)
    }

    async fn calls(
        &mut self,
        calls: &[NamedCall],
        declared: &CheckedDeclarations,
    ) -> Result<(), CliError> {
        let checked: Result<Vec<_>, _> = calls.iter().map(|call| call.check(declared)).collect();
        let checked = checked.map_err(|error| CliError::usage(format!("--call: {error}")))?;
        let timeout = self.worker.setup.timeout;
        for (named, call) in calls.iter().zip(checked) {
            let outcome =
                self.worker.with(async |connection| call.send(connection, timeout).await).await;
            self.note(&format!("{CALL_CHECK} of {}", named.tool), outcome)?;
        }
        Ok(())
    }

    /// This check is not tried twice, because a worker that fails it may have run a tool.
    async fn unknown_tool(&mut self) -> Result<(), CliError> {
        let timeout = self.worker.setup.timeout;
        let outcome =
            self.worker.with(async |connection| call_unknown_tool(connection, timeout).await).await;
        self.note(UNKNOWN_TOOL_CHECK, outcome.map(|()| String::new()))?;
        Ok(())
    }

    async fn endings(&mut self, declared: &CheckedDeclarations) -> Result<(), CliError> {
        let outcome = self.worker.with(async |connection| connection.end_by_closing().await).await;
        self.note("exits at the end of its input", outcome.map(|()| String::new()))?;

        let second = self.worker.start(self.worker.setup.timeout).await;
        let outcome =
            second.and_then(|second| declared.check_same_as(&second).map_err(CheckError::from));
        self.note("declares the same in a second process", outcome.map(|()| String::new()))?;

        let outcome = self.worker.with(async |connection| connection.end_by_signal().await).await;
        self.note("exits on SIGTERM", outcome.map(|()| String::new()))?;
        Ok(())
    }

    /// Adds a check with its outcome, and gives whether it has passed.
    fn note(&mut self, name: &str, outcome: Result<String, CheckError>) -> Result<bool, CliError> {
        let has_passed = outcome.is_ok();
        let verdict = match outcome {
            Ok(seen) => CheckResult::Passed(seen),
            Err(CheckError::Worker(mistake, stderr)) => {
                CheckResult::Failure(mistake.finding(stderr))
            }
            Err(CheckError::Usage(failure)) => return Err(failure),
        };
        self.add(name, verdict);
        Ok(has_passed)
    }

    fn skip(&mut self, name: &str, reason: &'static str) {
        self.add(name, CheckResult::Skipped(reason));
    }

    fn add(&mut self, name: &str, verdict: CheckResult) {
        let took = self.since.elapsed();
        self.since = Instant::now();
        let events = self.worker.setup.events.take();
        let check = Check {
            name: name.to_owned(),
            duration_ms: took.as_millis().try_into().unwrap_or(u64::MAX),
            verdict,
            events: self.keeps_events.then_some(events),
        };
        (self.on_check)(&check);
        self.checks.push(check);
    }
}
