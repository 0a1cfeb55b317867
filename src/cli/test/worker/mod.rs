//! `sidecall test --worker`: plays the sidecar's side against a worker, and names its mistakes.
//!
//! No tool is called unless its author has named the call, and then it is called once.

mod declared;
mod link;
mod mistake;
mod requests;

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use self::declared::Declared;
use self::link::{Link, Setup};
pub use self::mistake::Finding;
use self::mistake::{Awaited, Mistake};
pub use self::requests::NamedCall;
use self::requests::{Probe, call_unknown_tool};
use super::files::cannot;
use crate::cli::outcome::Failure;
use crate::json;
use crate::protocol::{RegisterParams, Request};
use crate::transcript::{Event, Launch, quote};

/// How long the first try waits for a message that takes no work.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
/// A message that comes this soon after the end of the input was set free by it.
const PROMPT: Duration = Duration::from_millis(500);

const CALL_CHECK: &str = "answers a call";
const UNKNOWN_TOOL_CHECK: &str = "refuses an unknown tool";
const AFTER_A_FAILURE: &str = "an earlier check has failed";

pub struct Plan<'a> {
    pub launch: Launch,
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
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<Event>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// With what was seen, which may be nothing.
    Passed(String),
    Failure(Finding),
    /// With the reason.
    Skipped(&'static str),
}

/// Why a check did not pass.
enum Fault {
    /// With the end of the worker's stderr.
    Worker(Mistake, String),
    /// The kit cannot go on.
    Usage(Failure),
}

/// `on_check` hears of each check as it ends.
pub async fn check(plan: Plan<'_>, on_check: impl Fn(&Check)) -> Result<Vec<Check>, Failure> {
    let state = tempfile::Builder::new().prefix("sidecall-test-").tempdir()?;
    let Plan { launch, timeout, calls, calls_unknown_tool, keeps_events } = plan;
    let (registered, events) = Default::default();
    let setup = Setup { launch, state: state.path(), timeout, registered, events };
    let mut kit = Kit {
        worker: Worker { setup: &setup, running: None },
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
    worker: Worker<'a>,
    checks: Vec<Check>,
    /// When the current check began.
    since: Instant,
    keeps_events: bool,
    on_check: &'a dyn Fn(&Check),
}

impl Kit<'_> {
    async fn registration(&mut self) -> Result<Option<Declared>, Failure> {
        let timeout = self.worker.setup.timeout;
        let started = patiently(timeout, async |patience| self.worker.start(patience).await).await;
        match started {
            Ok(declared) => self.note("registers", Ok(String::new())).map(|_| Some(declared)),
            Err(fault) => self.note("registers", Err(fault)).map(|_| None),
        }
    }

    fn declarations(&mut self, declared: &Declared) -> Result<bool, Failure> {
        let names = declared.served().map(|names| quote(&names.join(", ")));
        self.note("declares its tools", names.map_err(|it| Fault::Worker(it, String::new())))
    }

    /// One mistake in reading or answering would fail them all, so the first that fails is the last.
    /// False if a call would fail for the same mistake.
    async fn probes(&mut self) -> Result<bool, Failure> {
        let (timeout, mut has_failed, mut can_call) = (self.worker.setup.timeout, false, true);
        for probe in Probe::ALL {
            let (name, _) = probe.words();
            if has_failed {
                self.skip(name, AFTER_A_FAILURE);
                continue;
            }
            let attempt = async |patience| {
                self.worker.with(async |link| probe.send(link, patience).await).await
            };
            let outcome = patiently(timeout, attempt).await;
            // One that only passes over unknown methods may well answer calls.
            can_call = matches!(outcome, Ok(()) | Err(Fault::Worker(Mistake::Silent(_), _)));
            has_failed = !self.note(name, outcome.map(|()| String::new()))?;
        }
        Ok(can_call)
    }

    async fn calls(&mut self, calls: &[NamedCall], declared: &Declared) -> Result<(), Failure> {
        let checked: Result<Vec<_>, _> = calls.iter().map(|call| call.check(declared)).collect();
        let checked = checked.map_err(|error| Failure::usage(format!("--call: {error}")))?;
        let timeout = self.worker.setup.timeout;
        for (named, call) in calls.iter().zip(checked) {
            let outcome = self.worker.with(async |link| call.send(link, timeout).await).await;
            self.note(&format!("{CALL_CHECK} of {}", named.tool), outcome)?;
        }
        Ok(())
    }

    /// It is not tried twice, because a worker that fails it may have run a tool.
    async fn unknown_tool(&mut self) -> Result<(), Failure> {
        let timeout = self.worker.setup.timeout;
        let outcome = self.worker.with(async |link| call_unknown_tool(link, timeout).await).await;
        self.note(UNKNOWN_TOOL_CHECK, outcome.map(|()| String::new())).map(drop)
    }

    async fn endings(&mut self, declared: &Declared) -> Result<(), Failure> {
        let outcome = self.worker.with(async |link| link.end_by_closing().await).await;
        self.note("exits at the end of its input", outcome.map(|()| String::new()))?;

        let second = self.worker.start(self.worker.setup.timeout).await;
        let outcome = second.and_then(|second| {
            declared.is_same_as(&second).map_err(|it| Fault::Worker(it, String::new()))
        });
        self.note("declares the same in a second process", outcome.map(|()| String::new()))?;

        let outcome = self.worker.with(async |link| link.end_by_signal().await).await;
        self.note("exits on SIGTERM", outcome.map(|()| String::new())).map(drop)
    }

    /// True if the check has passed.
    fn note(&mut self, name: &str, outcome: Result<String, Fault>) -> Result<bool, Failure> {
        let has_passed = outcome.is_ok();
        let verdict = match outcome {
            Ok(seen) => Verdict::Passed(seen),
            Err(Fault::Worker(mistake, stderr)) => Verdict::Failure(mistake.finding(stderr)),
            Err(Fault::Usage(failure)) => return Err(failure),
        };
        self.add(name, verdict);
        Ok(has_passed)
    }

    fn skip(&mut self, name: &str, reason: &'static str) {
        self.add(name, Verdict::Skipped(reason));
    }

    fn add(&mut self, name: &str, verdict: Verdict) {
        let took = std::mem::replace(&mut self.since, Instant::now()).elapsed();
        let check = Check {
            name: name.to_owned(),
            duration_ms: took.as_millis().try_into().unwrap_or(u64::MAX),
            verdict,
            events: Some(self.worker.setup.events.take()).filter(|_| self.keeps_events),
        };
        (self.on_check)(&check);
        self.checks.push(check);
    }
}

/// One process at a time. After a mistake, the next check gets a new one.
struct Worker<'a> {
    setup: &'a Setup<'a>,
    running: Option<Link<'a>>,
}

impl<'a> Worker<'a> {
    async fn start(&mut self, patience: Duration) -> Result<Declared, Fault> {
        let (link, declared) = self.registered(patience).await?;
        self.running = Some(link);
        Ok(declared)
    }

    async fn registered(&self, patience: Duration) -> Result<(Link<'a>, Declared), Fault> {
        let program = Path::new(&self.setup.launch.program);
        let mut link = Link::start(self.setup)
            .map_err(|error| Fault::Usage(cannot("start", program, &error)))?;
        let mistake = match link.registration(patience).await {
            Ok(declared) => return Ok((link, declared)),
            Err(mistake) => mistake,
        };
        let stderr = link.stop().await;
        let is_registration =
            |line| json::parse(line).is_ok_and(|it| it["method"] == RegisterParams::METHOD);
        let mistake = match mistake {
            Mistake::Silent(_) if stderr.lines().any(is_registration) => Mistake::WrongStream,
            other => other,
        };
        Err(Fault::Worker(mistake, stderr))
    }

    async fn with<T>(
        &mut self,
        step: impl AsyncFnOnce(&mut Link<'a>) -> Result<T, Mistake>,
    ) -> Result<T, Fault> {
        let mut link = match self.running.take() {
            Some(link) => link,
            None => self.registered(self.setup.timeout).await?.0,
        };
        match step(&mut link).await {
            Ok(done) => {
                self.running = Some(link);
                Ok(done)
            }
            Err(mistake) => Err(Fault::Worker(mistake, link.stop().await)),
        }
    }
}

/// A worker that is only slow looks at first like one that holds its output back. So that is not
/// said until it has happened again, with several times as long to wait as the first try took.
async fn patiently<T>(
    timeout: Duration,
    mut attempt: impl AsyncFnMut(Duration) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let (mut patience, mut is_first) = (FIRST_PATIENCE.min(timeout), true);
    loop {
        let started = Instant::now();
        let outcome = attempt(patience).await;
        let longer = started.elapsed() * 3 + FIRST_PATIENCE;
        let next = match &outcome {
            _ if patience == timeout || started.elapsed() >= timeout => return outcome,
            // It may have left in the middle of loading, because its input had ended.
            Err(Fault::Worker(Mistake::Silent(Awaited::Registration), _)) => timeout,
            Err(Fault::Worker(Mistake::Silent(_), _)) if is_first => longer,
            Err(Fault::Worker(Mistake::Unflushed { delay, .. }, _))
                if is_first || *delay > PROMPT =>
            {
                longer
            }
            _ => return outcome,
        };
        (patience, is_first) = (next.min(timeout), false);
    }
}
