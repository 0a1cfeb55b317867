//! The store through its own interface: what is hard to arrange from outside the process.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{join_all, poll_immediate};
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::protocol::ApprovalState::{self, *};
use crate::protocol::{
    ApprovalMode, ApprovalRequest, Call, ErrorKind, Json, LedgerEntry, LedgerQueryParams, Output,
};

const HOUR: Duration = Duration::from_secs(3600);

fn run<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(test)
}

fn in_memory(adjust: impl FnOnce(&mut Config)) -> Store {
    let mut config = Config::default();
    adjust(&mut config);
    Store::open_with(&StateDir::Memory, &config, Access::Write, Signer::default()).unwrap()
}

fn on_disk(folder: &tempfile::TempDir) -> Store {
    let state = StateDir::Disk(folder.path().to_owned());
    Store::open_with(&state, &Config::default(), Access::Write, Signer::with_key(b"k")).unwrap()
}

fn received(padding: usize) -> Event {
    let arguments = Json::of(&json!({ "text": "x".repeat(padding) }));
    Event::Received { tool: "t".into(), call_id: "c".into(), arguments, context: Arc::default() }
}

fn started() -> Vec<Event> {
    vec![received(0), Event::Started { attempt: 1 }]
}

fn finished(outcome: &str) -> Vec<Event> {
    let (outcome, value) = (outcome.to_owned(), Some(Json::null()));
    vec![Event::Finished { outcome, value, error: None, cached: false, duration_ms: 0.25 }]
}

async fn defer(store: &Store, id: &str, fingerprint: &str) -> Result<ApprovalRequest> {
    store.record(id, vec![received(0)]).await?;
    let call = Call {
        tool: "t".into(),
        tool_id: "1".into(),
        arguments: Json::of(&json!({})),
        invocation_id: id.into(),
        call_id: "c".into(),
        request_id: None,
        context: Arc::default(),
    };
    let request = ApprovalRequest {
        call,
        approval_id: id.into(),
        reason: None,
        mode: ApprovalMode::Defer,
        requested_at: clock::time(clock::now()),
        expires_at: clock::time(clock::now() + clock::micros(HOUR)),
        earlier: None,
        sandbox: None,
    };
    let (definition, fingerprint) = (String::new(), Some(fingerprint.to_owned()));
    let new = NewApproval { request, definition, check: Json::null(), fingerprint };
    Ok(store.open_approval(new).await?.request)
}

async fn entries(store: &Store) -> Vec<LedgerEntry> {
    let all = LedgerQueryParams { limit: Some(1000), ..LedgerQueryParams::default() };
    store.query(all).await.unwrap().entries
}

/// Changes the tables behind the store's back.
async fn execute(store: &Store, statement: &'static str) -> Result<()> {
    store.database().write(0, move |t| Ok(t.sql.execute_batch(statement)?)).await
}

#[test]
fn a_dropped_record_is_written_and_holds_up_no_other() {
    let folder = tempfile::tempdir().unwrap();
    run(async {
        let store = on_disk(&folder);
        for id in ["first", "second"] {
            assert!(poll_immediate(store.record(id, started())).await.is_none());
            store.record(id, finished("ok")).await.unwrap();
        }
        let found = entries(&store).await;
        assert_eq!(found.len(), 2);
        assert!(found.iter().all(|entry| entry.attempts == 1 && entry.outcome == "ok"));
        assert_eq!(found[0].value.as_ref().unwrap().text(), "null");
    });
}

#[test]
fn a_failing_job_takes_no_other_in_its_batch_with_it() {
    let folder = tempfile::tempdir().unwrap();
    run(async {
        let store = on_disk(&folder);
        store.record("warm", started()).await.unwrap();
        let (a, bad, b) = tokio::join!(
            store.record("a", started()),
            execute(&store, "not SQL"),
            store.record("b", started()),
        );
        assert!(a.is_ok() && bad.is_err() && b.is_ok());
        assert_eq!(entries(&store).await.len(), 3);
        assert!(store.verify(false).await.unwrap().ok);
    });
}

#[test]
fn a_record_waits_out_a_lock_while_reads_go_on() {
    let folder = tempfile::tempdir().unwrap();
    run(async {
        let store = on_disk(&folder);
        store.record("a", started()).await.unwrap();
        let other = rusqlite::Connection::open(folder.path().join(format::FILE)).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        let mut record = pin!(store.record("a", finished("ok")));
        for _ in 0..3 {
            assert!(poll_immediate(&mut record).await.is_none());
            assert_eq!(entries(&store).await[0].outcome, "running");
        }
        drop(other);
        record.await.unwrap();
        assert_eq!(entries(&store).await[0].outcome, "ok");
    });
}

#[test]
fn a_late_result_joins_its_entry_whichever_comes_first() {
    run(async {
        let store = in_memory(|_| {});
        let late = || vec![Event::Late { value: Some(Json::of(&7)), error: None }];
        for (id, records) in [
            ("a", [started(), finished("timeout"), late()]),
            ("b", [started(), late(), finished("timeout")]),
            // A hook has turned the timeout into a value.
            ("c", [started(), finished("ok"), late()]),
        ] {
            join_all(records.map(|events| store.record(id, events))).await;
        }
        let found = entries(&store).await;
        assert!(found.iter().map(|entry| &entry.outcome).eq(["ok", "timeout", "timeout"]));
        assert!(found.iter().all(|entry| entry.late.is_some()));
    });
}

#[test]
fn memory_keeps_the_latest_entries_and_the_open_requests() {
    run(async {
        let store = in_memory(|_| {});
        defer(&store, "asked", "f").await.unwrap();
        for id in 0..1000 {
            store.record(&id.to_string(), vec![received(20_000)]).await.unwrap();
            store.record(&id.to_string(), finished("ok")).await.unwrap();
        }
        let found = entries(&store).await;
        assert!((100..400).contains(&found.len()), "{}", found.len());
        assert_eq!(found[0].invocation_id, "999");
        assert_eq!(found.last().unwrap().outcome, "approval_pending");
    });
}

#[test]
fn equal_requests_are_one_and_open_ones_are_bounded() {
    run(async {
        let store = in_memory(|config| config.limits.open_approvals = 1);
        defer(&store, "a", "same").await.unwrap();
        assert_eq!(defer(&store, "b", "same").await.unwrap().approval_id, "a");
        let refusal = crate::protocol::Error::from(defer(&store, "c", "other").await.unwrap_err());
        assert_eq!(*refusal.kind(), ErrorKind::limit("open_approvals", 1));

        execute(&store, "UPDATE approvals SET expires_at = 0").await.unwrap();
        assert_eq!(defer(&store, "d", "other").await.unwrap().approval_id, "d");
    });
}

#[test]
fn the_cache_keeps_to_its_bounds_and_its_times() {
    run(async {
        let store = in_memory(|config| {
            (config.limits.cache_entries, config.limits.cache_bytes) = (12, 800);
        });
        let kept = async |size: usize| {
            let output = Output::of(Json::of(&"x".repeat(size)));
            let mut kept = Vec::new();
            for key in 10..30 {
                store.cache(&key.to_string(), &output, HOUR).await.unwrap();
            }
            for key in 10..30 {
                let found = store.cached(&key.to_string(), Duration::MAX).await.unwrap();
                kept.extend(found.filter(|o| o.value.text() == output.value.text()).map(|_| key));
            }
            kept
        };
        assert_eq!(kept(1).await, Vec::from_iter(18..30));
        assert_eq!(kept(96).await, Vec::from_iter(22..30));
        assert!(kept(97).await.is_empty());

        store.cache("now", &Output::default(), Duration::ZERO).await.unwrap();
        assert!(store.cached("now", Duration::MAX).await.unwrap().is_none());
        execute(&store, "UPDATE cache SET stored_at = expires_at - 1").await.unwrap();
        assert!(store.cached("29", Duration::MAX).await.unwrap().is_none());
    });
}

#[test]
fn two_stores_share_one_count() {
    let folder = tempfile::tempdir().unwrap();
    run(async {
        let stores = [on_disk(&folder), on_disk(&folder)];
        let counted = join_all((0..20).map(|n| stores[n % 2].count_call("run", 7))).await;
        assert_eq!(counted.into_iter().filter(|counted| matches!(counted, Ok(true))).count(), 7);
        assert_eq!(stores[1].calls_made("run").await.unwrap(), 7);
    });
}

#[test]
fn summaries_hide_nothing_from_any_filter() {
    let folder = tempfile::tempdir().unwrap();
    run(async {
        let store = on_disk(&folder);
        let id = |n: usize| format!("{n:04}-{:08}", n * 7919);
        let ids: Vec<_> = (0..3100).map(id).collect();
        for (n, id) in ids.iter().enumerate() {
            let context = Arc::new(serde_json::from_value(json!({ "runId": n / 700 })).unwrap());
            let (tool, call_id) = (format!("t{}", n / 1500), format!("c{}", n % 1900));
            let mut events =
                vec![Event::Received { tool, call_id, arguments: Json::null(), context }];
            if n % 500 != 3 {
                events.extend(finished(if n == 1200 { "denied" } else { "ok" }));
            }
            store.record(id, events).await.unwrap();
        }
        store.database().upkeep.finished().await;
        store.record(&ids[3], finished("denied")).await.unwrap();

        let search = async |filter: &Filter, order| {
            let (mut found, mut next) = (Vec::new(), None);
            loop {
                let page = store.page(filter.clone(), order, next, 333).await.unwrap();
                found.extend(page.stories.into_iter().map(|story| story.entry));
                let Some(number) = page.next else { return found };
                next = Some(number);
            }
        };
        let none = Filter::default;
        let all = search(&none(), Order::OldestFirst).await;
        assert!(all.iter().map(|entry| &entry.invocation_id).eq(&ids));
        let text = |text: &str| Some(text.to_owned());
        for filter in [
            Filter { tool: text("t0"), outcome: text("denied"), ..none() },
            Filter { run_id: text("1"), ..none() },
            Filter { call_id: text("c50"), ..none() },
            Filter { outcome: text("denied"), ..none() },
            Filter { outcome: text("running"), ..none() },
            Filter { invocation_id: text(&ids[9]), ..none() },
            Filter { id_part: text("0009-000"), ..none() },
            Filter { id_part: text(&ids[1030][5..]), ..none() },
            Filter {
                since: Some(all[1000].received_at),
                before: Some(all[1050].received_at),
                ..none()
            },
        ] {
            let found = search(&filter, Order::NewestFirst).await;
            let wanted = all.iter().rev().filter(|entry| filter.matches(entry));
            assert!(!found.is_empty(), "{filter:?}");
            assert!(found.iter().map(|e| &e.invocation_id).eq(wanted.map(|e| &e.invocation_id)));
        }

        assert!(store.verify(false).await.unwrap().ok);
        execute(&store, "UPDATE summaries SET labels = zeroblob(length(labels))").await.unwrap();
        assert_eq!(store.verify(false).await.unwrap().problem_count, 2);
    });
}

#[derive(Debug, Clone)]
enum Move {
    /// `None` starts from whatever state the request is in.
    Try(Option<ApprovalState>, ApprovalState),
    ClockPassesExpiry,
    ClockJumpsBack,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let state = || {
        prop::sample::select(
            &[Open, Approved, Approved, Used, Denied, Expired, Cancelled, Void][..],
        )
    };
    let one = prop_oneof![
        8 => (prop::option::of(state()), state()).prop_map(|(from, to)| Move::Try(from, to)),
        1 => Just(Move::ClockPassesExpiry),
        1 => Just(Move::ClockJumpsBack),
    ];
    prop::collection::vec(one, 0..12)
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_request_is_used_at_most_once_only_after_a_yes_and_never_revived(moves in moves()) {
        run(async {
            let store = in_memory(|_| {});
            defer(&store, "a", "f").await.unwrap();
            let (mut state, mut overdue) = (Open, false);
            for step in moves {
                let (from, to) = match step {
                    Move::Try(from, to) => (from.unwrap_or(state), to),
                    Move::ClockPassesExpiry => {
                        overdue = true;
                        execute(&store, "UPDATE approvals SET expires_at = 0").await.unwrap();
                        continue;
                    }
                    Move::ClockJumpsBack => {
                        overdue = false;
                        execute(&store, "UPDATE approvals SET expires_at = 1 << 52").await.unwrap();
                        continue;
                    }
                };
                if overdue && matches!(state, Open | Approved) {
                    state = Expired;
                }
                let allowed = from == state && matches!(
                    (from, to),
                    (Open, Approved | Denied | Expired | Cancelled | Void)
                        | (Approved, Used | Open | Denied | Expired | Cancelled | Void)
                );
                let result = store.transition("a", from, to, None).await.unwrap();
                assert_eq!(result.is_ok(), allowed, "{state:?}: {from:?} to {to:?}");
                state = if allowed { to } else { state };
                assert_eq!(result.unwrap_or_else(Option::unwrap).state, state);
                let entry = entries(&store).await.remove(0);
                assert_eq!(entry.approval.unwrap().state, Some(state));
                assert_eq!(entry.outcome, event::outcome_in(state).unwrap_or("running"));
            }
        });
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::testing::seeded() })]

    /// Calls overlap, so pruning leaves holes all along two chains.
    #[test]
    fn chains_verify_after_any_pruning(steps in prop::collection::vec((0..2usize, 0..5u8), 0..30)) {
        let folder = tempfile::tempdir().unwrap();
        run(async {
            let stores = [on_disk(&folder), on_disk(&folder)];
            let mut running = [Vec::new(), Vec::new()];
            let tomorrow = clock::time(clock::now() + 24 * clock::micros(HOUR));
            for (id, (who, step)) in steps.into_iter().enumerate() {
                let (store, mine) = (&stores[who], &mut running[who]);
                if step == 0 {
                    store.prune(tomorrow, false).await.unwrap();
                    assert_eq!(entries(store).await.len(), running.concat().len());
                } else if step <= 2 || mine.is_empty() {
                    mine.push(id.to_string());
                    store.record(&id.to_string(), started()).await.unwrap();
                } else {
                    store.record(&mine.remove(id % mine.len()), finished("ok")).await.unwrap();
                }
                let verdict = store.verify(false).await.unwrap();
                assert!(verdict.ok, "{verdict:?}");
            }
            stores[0].close().await;
            drop(stores);
            let store = on_disk(&folder);
            store.prune(tomorrow, false).await.unwrap();
            let verdict = store.verify(false).await.unwrap();
            assert!(verdict.ok && verdict.records == 0, "{verdict:?}");
        });
    }
}
