//! The contract for records, searches, runs and pruning.

use std::time::Duration;

use futures_util::future::{join_all, poll_immediate};
use proptest::prelude::*;
use serde_json::json;

use super::samples::*;
use super::{on_every_database, on_shared_databases, open};
use crate::protocol::{Json, Time};
use crate::store::{Event, Filter, KeyClaim, Order, Store, ToolUse, clock};

#[test]
fn a_dropped_record_is_written_and_holds_up_no_other() {
    on_every_database(async |state| {
        let store = open(state).await;
        for id in ["first", "second"] {
            poll_immediate(store.record(id, started())).await;
            store.record(id, finished("ok")).await.unwrap();
        }
        let found = entries(&store).await;
        assert_eq!(found.len(), 2);
        assert!(found.iter().all(|entry| entry.attempts == 1 && entry.outcome == "ok"));
        assert_eq!(found[0].value.as_ref().unwrap().text(), "null");
    });
}

#[test]
fn a_late_result_joins_its_entry_whichever_comes_first() {
    on_every_database(async |state| {
        let store = open(state).await;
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
fn any_text_is_stored_as_it_is() {
    on_shared_databases(async |state| {
        let (store, odd) = (open(state).await, "a\0\u{1}0'\"\\u0000 \u{10ffff}$1");
        let (arguments, context) = (Json::of(&odd), context(json!({"runId": odd, "userId": odd})));
        let received = received_as(odd, odd, arguments, context);
        store.record("a", vec![received]).await.unwrap();
        let odd = || Some(odd.to_owned());
        let filter = Filter {
            tool: odd(),
            run_id: odd(),
            user_id: odd(),
            call_id: odd(),
            ..Filter::default()
        };
        let found = store.page(filter, Order::NewestFirst, None, 9).await.unwrap().histories;
        assert_eq!(found[0].entry.arguments.text(), Json::of(&odd()).text());
        assert!(store.verify().await.unwrap().ok);
    });
}

#[test]
fn a_call_runs_while_its_process_lives_and_is_unknown_after() {
    on_shared_databases(async |state| {
        let (runner, other) = (open(state).await, open(state).await);
        runner.record("a", started()).await.unwrap();
        assert!(other.is_alive(runner.session_id()).await.unwrap());
        assert_eq!(entries(&other).await[0].outcome, "running");
        runner.close().await;
        assert!(!other.is_alive(runner.session_id()).await.unwrap());
        assert_eq!(entries(&other).await[0].outcome, "unknown");
    });
}

/// Enough entries for SQLite to index some of them: it leaves the last two blocks out.
const MANY: usize = 3100;

pub async fn record_many(store: &Store) -> Vec<String> {
    let ids: Vec<_> = (0..MANY).map(|n| format!("{n:04}-{:08}", n * 7919)).collect();
    let record = |(n, id): (usize, _)| {
        let (thread, user, agent) = (format!("h{}", n % 997), n / 2900, format!("a{}", n / 10));
        let context =
            context(json!({"runId": n / 700, "threadId": thread, "userId": user, "agent": agent}));
        let (tool, call_id) = (format!("t{}", n / 1500), format!("c{}", n % 1900));
        let mut events = vec![received_as(&tool, &call_id, Json::null(), context)];
        if n % 500 != 3 {
            events.extend(finished(if n == 1200 { "denied" } else { "ok" }));
        }
        store.record(id, events)
    };
    let numbered: Vec<_> = ids.iter().map(String::as_str).enumerate().collect();
    for some in numbered.chunks(25) {
        assert!(join_all(some.iter().copied().map(record)).await.iter().all(Result::is_ok));
    }
    ids
}

#[test]
fn indexes_hide_nothing_from_any_filter() {
    on_shared_databases(async |state| {
        let writer = open(state).await;
        let ids = record_many(&writer).await;
        writer.close().await;
        let store = open(state).await;
        store.record(&ids[3], finished("denied")).await.unwrap();

        let search = async |filter: &Filter, order| {
            let (mut found, mut next) = (Vec::new(), None);
            loop {
                let page = store.page(filter.clone(), order, next, 333).await.unwrap();
                found.extend(page.histories.into_iter().map(|history| history.entry));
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
            Filter { thread_id: text("h5"), ..none() },
            Filter { user_id: text("1"), ..none() },
            Filter { agent: text("a3"), user_id: text("0"), outcome: text("ok"), ..none() },
            Filter { call_id: text("c50"), ..none() },
            Filter { outcome: text("denied"), ..none() },
            Filter { outcome: text("unknown"), ..none() },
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

        assert!(store.verify().await.unwrap().ok);
    });
}

#[test]
fn a_run_is_remembered_by_all_until_its_entries_are_pruned() {
    on_shared_databases(async |state| {
        let stores = [open(state).await, open(state).await];
        let [run, other_run, no_run] =
            [json!({"runId": 1}), json!({"runId": 2}), json!({})].map(context);
        for (id, (who, context, tool, tag)) in [
            (0, &run, "read", "web"),
            (1, &run, "add", "sum"),
            (1, &run, "read", "web"),
            (0, &no_run, "own", "x"),
        ]
        .into_iter()
        .enumerate()
        {
            let used = ToolUse::new(context, tool, vec![tag.to_owned()]);
            let mut events =
                vec![received_as(tool, &id.to_string(), Json::null(), context.clone())];
            events.extend(finished("ok"));
            stores[who]
                .record_aged(&id.to_string(), Duration::ZERO, events, Some(used))
                .await
                .unwrap();
        }
        let seen = async |who: usize, context| json!(stores[who].run_of(context).await.unwrap());
        let nothing = json!({"tools": [], "tags": []});
        assert_eq!(seen(0, &run).await, json!({"tools": ["read", "add"], "tags": ["web", "sum"]}));
        assert_eq!(seen(0, &other_run).await, nothing);
        assert_eq!(seen(0, &no_run).await, json!({"tools": ["own"], "tags": ["x"]}));
        assert_eq!(seen(1, &no_run).await, nothing);

        stores[0].prune(Time(stores[0].now() + HOUR)).await.unwrap();
        assert_eq!(seen(1, &run).await, nothing);
    });
}

#[test]
fn pruning_keeps_what_is_open_or_needed() {
    on_shared_databases(async |state| {
        let store = open(state).await;
        defer(&store, "asked", "f").await.unwrap();
        for id in ["keyed", "plain"] {
            store.record(id, [started(), finished("ok")].concat()).await.unwrap();
        }
        let (keys, invocation_id) = (vec!["k".to_owned()], "keyed".to_owned());
        let claim = KeyClaim {
            keys,
            invocation_id,
            needed_for: clock::micros(HOUR),
            ..KeyClaim::default()
        };
        assert!(store.take_keys(claim).await.unwrap());
        let pruned = store.prune(Time(store.now() + HOUR)).await.unwrap();
        assert_eq!((pruned.removed, pruned.kept), (1, 2));
        assert!(entries(&store).await.iter().map(|it| &it.invocation_id).eq(["keyed", "asked"]));
    });
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..crate::testing::seeded() })]

    /// Calls overlap, so pruning leaves holes all along two chains.
    #[test]
    fn chains_verify_after_any_pruning(steps in prop::collection::vec((0..2usize, 0..5u8), 0..30)) {
        on_shared_databases(async |state| {
            let stores = [open(state).await, open(state).await];
            let mut running = [Vec::new(), Vec::new()];
            let tomorrow = Time(stores[0].now() + 24 * HOUR);
            for (id, (who, step)) in steps.iter().copied().enumerate() {
                let (store, mine) = (&stores[who], &mut running[who]);
                if step == 0 {
                    store.prune(tomorrow).await.unwrap();
                    assert_eq!(entries(store).await.len(), running.concat().len());
                } else if step <= 2 || mine.is_empty() {
                    mine.push(id.to_string());
                    store.record(&id.to_string(), started()).await.unwrap();
                } else {
                    store.record(&mine.remove(id % mine.len()), finished("ok")).await.unwrap();
                }
                let verdict = store.verify().await.unwrap();
                assert!(verdict.ok, "{verdict:?}");
            }
            join_all(stores.iter().map(Store::close)).await;
            let store = open(state).await;
            store.prune(tomorrow).await.unwrap();
            let verdict = store.verify().await.unwrap();
            assert!(verdict.ok && verdict.records == 0, "{verdict:?}");
        });
    }
}
