//! Tests of approval's state machine, of the rate and of timeouts, on paused time.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::{BoxFuture, join};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::*;
use crate::config::Config;
use crate::diagnostic::SourceFile;
use crate::protocol::{ApprovalRequest, ApprovalState};
use crate::store::{Answer, StateChange, StateLocation};
use crate::tools::{Ending, Job, Naming, Runner, tool_failed};

const MINUTE: Duration = Duration::from_secs(60);
const DENY_LARGE: &str = "[[rule]]\nwhen = 'args.n > 100'\naction = 'deny'";

/// An executor with the tool `pay`, which returns its arguments, or fails if `n` is negative.
struct Fixture {
    executor: Arc<Executor>,
    runs: Arc<AtomicU32>,
    approver: Arc<ScriptedApprover>,
    requests: mpsc::UnboundedReceiver<ApprovalRequest>,
}

struct Pay(Arc<AtomicU32>);

impl Runner for Pay {
    fn provider(&self) -> &'static str {
        "test"
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        self.0.fetch_add(1, Ordering::Relaxed);
        let arguments = job.call.arguments.clone();
        Box::pin(std::future::ready(match arguments.text().contains('-') {
            true => Ending::Failed(tool_failed("pay", "Declined", "", None)),
            false => Ending::Returned(Output::of(arguments)),
        }))
    }
}

/// An approver that gives the answers of a script, and then never answers.
struct ScriptedApprover {
    requests: mpsc::UnboundedSender<ApprovalRequest>,
    /// The edits to approve with, taken from the end. `None` dismisses the question.
    script: Mutex<Vec<Option<Value>>>,
    refusals_seen: Mutex<Vec<u32>>,
}

impl Approver for ScriptedApprover {
    fn requested(&self, request: &ApprovalRequest) {
        self.requests.send(request.clone()).unwrap();
    }

    fn ask<'a>(&'a self, question: Question<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            assert_eq!(question.refusal.is_some(), question.refusals > 0);
            self.refusals_seen.lock().push(question.refusals);
            let answer = self.script.lock().pop();
            match answer {
                Some(Some(edit)) => Reply::Answered(yes(&question.request.approval_id, edit)),
                Some(None) => Reply::Dismissed,
                None => std::future::pending().await,
            }
        })
    }
}

fn yes(id: &str, edit: Value) -> RespondParams {
    let params = json!({"approvalId": id, "decision": "approve", "arguments": edit});
    serde_json::from_str(&params.to_string()).unwrap()
}

fn outcome(result: Result<CallResult, Error>) -> String {
    match result {
        Ok(result) => result.value.text().to_owned(),
        Err(error) => error.kind_name().to_owned(),
    }
}

impl Fixture {
    async fn new(options: Value) -> Self {
        let config =
            Arc::new(Config::parse(SourceFile::new("/sidecall.toml", DENY_LARGE)).ok().unwrap());
        let store = Store::open(&StateLocation::Memory, &config).await.unwrap();
        let registry = Arc::new(Registry::new(Arc::clone(&config)));
        let (sender, requests) = mpsc::unbounded_channel();
        let approver = ScriptedApprover {
            requests: sender,
            script: Mutex::default(),
            refusals_seen: Mutex::default(),
        };
        let executor = Arc::new(Executor::new(registry, store));
        let fixture =
            Self { executor, runs: Arc::default(), approver: Arc::new(approver), requests };
        fixture.declare(options);
        fixture
    }

    fn declare(&self, mut declaration: Value) {
        declaration["name"] = "pay".into();
        declaration["inputSchema"] = json!({"properties": {"n": {"type": "integer"}}});
        let declaration = serde_json::from_str(&declaration.to_string()).unwrap();
        let offer = (declaration, Arc::new(Pay(Arc::clone(&self.runs))) as _);
        self.executor.registry().register(vec![offer], Naming::Replace).unwrap();
    }

    fn origin(&self) -> Origin {
        let (cancel, approver) = (CancellationToken::new(), self.approver.clone());
        Origin { request_id: None, cancel, approver, progress: None, mcp_meta: None }
    }

    fn start_from(&self, origin: Origin, mode: &str, n: i32) -> JoinHandle<String> {
        let params = json!({"name": "pay", "arguments": {"n": n}, "approval": mode}).to_string();
        let (executor, params) =
            (Arc::clone(&self.executor), serde_json::from_str(&params).unwrap());
        tokio::spawn(async move { outcome(executor.call(params, origin).await) })
    }

    async fn call(&self, n: i32) -> String {
        self.start_from(self.origin(), "wait", n).await.unwrap()
    }

    /// A call, and the id of its request once that is open.
    async fn ask(&mut self, mode: &str) -> (JoinHandle<String>, String) {
        let call = self.start_from(self.origin(), mode, 1);
        (call, self.requests.recv().await.unwrap().approval_id)
    }

    /// The outcome of a call whose request has been approved, whether it is held or deferred.
    async fn end(&self, mode: &str, call: JoinHandle<String>, id: &str) -> String {
        if mode == "defer" { self.resume(id).await } else { call.await.unwrap() }
    }

    async fn resume(&self, id: &str) -> String {
        let params = ResumeParams { approval_id: id.to_owned(), ..ResumeParams::default() };
        outcome(self.executor.resume(params, self.origin()).await)
    }

    async fn approve(&self, id: &str) -> Result<(), Error> {
        self.executor.respond(yes(id, Value::Null), self.origin()).await
    }

    /// Approves a request directly in the store, as a process would that checks nothing.
    async fn approve_in_store(&self, id: &str, edit: Value) {
        let answer = Answer { arguments: Some(Json::of(&edit)), ..Answer::default() };
        let (from, to) = (ApprovalState::Open, ApprovalState::Approved);
        let change =
            self.executor.store().set_approval_state(id, from, to, Some(answer)).await.unwrap();
        assert!(matches!(change, StateChange::Made(_)));
    }

    async fn state(&self, id: &str) -> ApprovalState {
        self.executor.store().approval(id).await.unwrap().unwrap().state
    }

    fn runs(&self) -> u32 {
        self.runs.load(Ordering::Relaxed)
    }
}

#[tokio::test(start_paused = true)]
async fn a_yes_is_used_once_in_every_mode() {
    for mode in ["wait", "external", "defer"] {
        let mut fixture = Fixture::new(json!({"confirm": true})).await;
        let (call, id) = fixture.ask(mode).await;
        let (first, second) = join(fixture.approve(&id), fixture.approve(&id)).await;
        assert!(first.is_ok() && second.is_err(), "{mode}");
        assert_eq!(fixture.end(mode, call, &id).await, r#"{"n":1}"#);
        assert_ne!(fixture.resume(&id).await, r#"{"n":1}"#);
        assert_eq!((fixture.state(&id).await, fixture.runs()), (ApprovalState::Used, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_stored_edit_reopens_the_request_in_either_mode() {
    for mode in ["external", "defer"] {
        let mut fixture = Fixture::new(json!({"confirm": true})).await;
        let (call, id) = fixture.ask(mode).await;
        fixture.approve_in_store(&id, json!({"n": 500})).await;
        match mode {
            "defer" => assert_eq!(fixture.resume(&id).await, "denied"),
            _ => sleep(MINUTE).await,
        }
        assert_eq!((fixture.state(&id).await, fixture.runs()), (ApprovalState::Open, 0));
        fixture.approve_in_store(&id, json!({"n": "7"})).await;
        assert_eq!(fixture.end(mode, call, &id).await, r#"{"n":7}"#);
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_tool_voids_the_request_in_either_mode() {
    for mode in ["external", "defer"] {
        let mut fixture = Fixture::new(json!({"confirm": true, "identity": "test"})).await;
        let (call, id) = fixture.ask(mode).await;
        fixture.declare(json!({"confirm": true, "identity": "prod"}));
        fixture.approve_in_store(&id, json!({"n": 1})).await;
        assert_eq!(fixture.end(mode, call, &id).await, "unknown_approval");
        assert_eq!((fixture.state(&id).await, fixture.runs()), (ApprovalState::Void, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_resumes_at_once_one_runs() {
    let mut fixture = Fixture::new(json!({"confirm": true})).await;
    let (_, id) = fixture.ask("defer").await;
    assert_eq!(fixture.resume(&id).await, "approval_pending");
    fixture.approve(&id).await.unwrap();
    let ended = join(fixture.resume(&id), fixture.resume(&id)).await;
    assert_eq!(ended, (r#"{"n":1}"#.to_owned(), "unknown_approval".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_held_request_expires_after_ten_minutes() {
    let (mut fixture, start) = (Fixture::new(json!({"confirm": true})).await, Instant::now());
    let (call, id) = fixture.ask("wait").await;
    assert_eq!(call.await.unwrap(), "approval_expired");
    assert_eq!(start.elapsed(), 10 * MINUTE);
    assert_eq!(fixture.state(&id).await, ApprovalState::Expired);
    assert!(fixture.approve(&id).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_withdraws_the_request_even_after_a_yes_that_is_not_claimed() {
    let mut fixture = Fixture::new(json!({"confirm": true})).await;
    let origin = fixture.origin();
    let call = fixture.start_from(origin.clone(), "external", 1);
    let id = fixture.requests.recv().await.unwrap().approval_id;
    fixture.approve_in_store(&id, json!({"n": 1})).await;
    origin.cancel.cancel();
    assert_eq!(call.await.unwrap(), "cancelled");
    assert_eq!((fixture.state(&id).await, fixture.runs()), (ApprovalState::Cancelled, 0));
}

#[tokio::test(start_paused = true)]
async fn an_approver_is_asked_again_after_a_bad_edit_until_it_gives_up() {
    let fixture = Fixture::new(json!({"confirm": true})).await;
    *fixture.approver.script.lock() =
        vec![Some(json!({"n": 2})), Some(json!({"m": 1})), Some(json!({"n": 500}))];
    assert_eq!(fixture.call(1).await, r#"{"n":2}"#);
    assert_eq!(*fixture.approver.refusals_seen.lock(), [0, 1, 2]);
    *fixture.approver.script.lock() = vec![None, Some(json!({"n": 500}))];
    assert_eq!((fixture.call(1).await.as_str(), fixture.runs()), ("cancelled", 1));
}

#[tokio::test(start_paused = true)]
async fn the_rate_counts_retries_and_no_call_that_was_refused() {
    let fixture = Fixture::new(json!({"maxCallsPerMinute": 3, "retries": 9})).await;
    assert_eq!((fixture.call(-1).await.as_str(), fixture.runs()), ("tool_failed", 3));
    assert_eq!(fixture.call(1).await, "limit");
    sleep(MINUTE).await;

    fixture.declare(json!({"maxCallsPerMinute": 3, "maxCalls": 0}));
    for _ in 0..5 {
        assert_eq!(fixture.call(1).await, "limit");
    }
    fixture.declare(json!({"maxCallsPerMinute": 3}));
    for expected in [r#"{"n":1}"#, r#"{"n":1}"#, r#"{"n":1}"#, "limit"] {
        assert_eq!(fixture.call(1).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_about_a_call_that_the_rate_would_refuse() {
    let mut fixture = Fixture::new(json!({"confirm": true, "maxCallsPerMinute": 1})).await;
    let origin = fixture.origin();
    let withdrawn = fixture.start_from(origin.clone(), "wait", 1);
    fixture.requests.recv().await.unwrap();
    assert_eq!(fixture.call(2).await, "limit");
    assert!(fixture.requests.is_empty());
    origin.cancel.cancel();
    withdrawn.await.unwrap();

    // The first reservation lapses during its approval, and the second call takes its place.
    let (slow, slow_id) = fixture.ask("wait").await;
    sleep(2 * MINUTE).await;
    let (quick, quick_id) = fixture.ask("wait").await;
    let start = Instant::now();
    fixture.approve(&quick_id).await.unwrap();
    fixture.approve(&slow_id).await.unwrap();
    assert_eq!((quick.await.unwrap(), start.elapsed()), (r#"{"n":1}"#.to_owned(), Duration::ZERO));
    assert_eq!((slow.await.unwrap(), start.elapsed()), (r#"{"n":1}"#.to_owned(), MINUTE));
}

/// A runner that takes 40 seconds over any job, and converts nothing.
struct Slow;

impl Runner for Slow {
    fn provider(&self) -> &'static str {
        "test"
    }

    fn run<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Ending> {
        Box::pin(async move {
            match job.stop.run_until_cancelled(sleep(Duration::from_secs(40))).await {
                Some(()) => Ending::Returned(Output::of(job.call.arguments.clone())),
                None => Ending::Stopped,
            }
        })
    }
}

#[tokio::test(start_paused = true)]
async fn settling_counts_towards_the_timeout_unless_the_call_was_approved() {
    for (confirm, ending, seconds) in [(false, "timeout", 60), (true, r#"{"n":1}"#, 80)] {
        let (fixture, start) = (Fixture::new(json!({})).await, Instant::now());
        let slow = json!({"name": "pay", "inputSchema": {}, "converts": true, "timeout": 60, "confirm": confirm});
        let offer = (serde_json::from_str(&slow.to_string()).unwrap(), Arc::new(Slow) as _);
        fixture.executor.registry().register(vec![offer], Naming::Replace).unwrap();
        fixture.approver.script.lock().push(Some(Value::Null));
        assert_eq!(fixture.call(1).await, ending);
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}
