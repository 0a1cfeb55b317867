//! The contract for the cache, whole results, counts, keys and conversations.

use std::time::Duration;

use futures_util::future::join_all;

use super::samples::*;
use super::{on_every_database, on_shared_databases, open, open_with};
use crate::protocol::{Json, Output};
use crate::store::{Hold, KeyClaim, Refusal, Store};

#[test]
fn the_cache_keeps_to_its_bounds_and_its_times() {
    on_every_database(async |state| {
        let store = open_with(state, |config| {
            config.limits.cache_entries = 12;
            config.limits.cache_bytes = 800;
        })
        .await;
        let kept = async |size: usize| {
            let output = Output::of(Json::of(&"x".repeat(size)));
            let mut kept = Vec::new();
            for key in 10..30 {
                store.cache(&key.to_string(), &output, HOUR).await.unwrap();
            }
            for key in 10..30 {
                let found = store.cached(&key.to_string(), Duration::MAX).await.unwrap();
                if found.is_some_and(|found| found.value.text() == output.value.text()) {
                    kept.push(key);
                }
            }
            kept
        };
        assert_eq!(kept(1).await, Vec::from_iter(18..30));
        assert_eq!(kept(96).await, Vec::from_iter(22..30));
        assert!(kept(97).await.is_empty());

        store.cache("now", &Output::default(), Duration::ZERO).await.unwrap();
        assert!(store.cached("now", Duration::MAX).await.unwrap().is_none());
        assert!(store.cached("29", Duration::ZERO).await.unwrap().is_none());
    });
}

#[test]
fn the_oldest_whole_result_makes_room() {
    on_every_database(async |state| {
        let store = open_with(state, |config| {
            config.limits.stored_value_bytes = 10;
            config.limits.result_bytes = 250;
        })
        .await;
        let (value, mut kept) = (Json::of(&"x".repeat(100)), Vec::new());
        for id in ["a", "b", "c"] {
            store.record(id, started()).await.unwrap();
            store.keep_result(id, Output::of(value.clone())).await.unwrap();
        }
        for id in ["a", "b", "c"] {
            let whole = store.whole_result(id, Json::null()).await.unwrap();
            kept.push(whole.map(|output| output.value.text().len()));
        }
        assert_eq!(kept, [None, Some(102), Some(102)]);
    });
}

#[test]
fn processes_share_one_count() {
    on_shared_databases(async |state| {
        let stores = [open(state).await, open(state).await];
        let counted = join_all((0..20).map(|n| stores[n % 2].count_call("run", 7))).await;
        assert_eq!(counted.into_iter().filter(|counted| matches!(counted, Ok(true))).count(), 7);
        assert_eq!(stores[1].calls_made("run").await.unwrap(), 7);
        stores[0].uncount_call("run".to_owned());
        assert!(stores[0].count_call("run", 7).await.unwrap());
    });
}

#[test]
fn of_racing_calls_one_takes_a_key() {
    on_shared_databases(async |state| {
        let (stores, keys) = (join_all((0..4).map(|_| open(state))).await, ["k".to_owned()]);
        let take = async |store: &Store, known| {
            let invocation_id = store.session_id().to_owned();
            let claim =
                KeyClaim { keys: keys.to_vec(), invocation_id, known, ..KeyClaim::default() };
            store.take_keys(claim).await.unwrap()
        };
        join_all(stores.iter().map(|store| store.record(store.session_id(), started()))).await;
        let taken = join_all(stores.iter().map(|store| take(store, Some(Vec::new())))).await;
        assert_eq!(taken.iter().filter(|taken| **taken).count(), 1);

        let loser = &stores[taken.iter().position(|taken| !taken).unwrap()];
        let holders = loser.key_holders(&keys, "").await.unwrap();
        assert!(take(loser, Some(holders.clone())).await);
        loser.release_keys(&keys, &holders[0].invocation_id).await.unwrap();
        let holders = loser.key_holders(&keys, "").await.unwrap();
        assert!(holders.iter().map(|holder| &holder.invocation_id).eq([loser.session_id()]));
    });
}

#[test]
fn a_conversation_has_one_holder_while_that_lives() {
    on_shared_databases(async |state| {
        let (first, second) = (open(state).await, open(state).await);
        let hold = |holder: &str| Hold { name: "c".to_owned(), holder: holder.to_owned() };
        assert_eq!(first.hold_conversation(&hold("1")).await.unwrap(), Err(Refusal::Unknown));
        first.add_conversation("c").await.unwrap().unwrap();
        first.hold_conversation(&hold("1")).await.unwrap().unwrap();
        first.add_step(&hold("1"), vec![0, 255]).await.unwrap().unwrap();
        assert_eq!(second.hold_conversation(&hold("2")).await.unwrap(), Err(Refusal::Conflict));
        first.close().await;
        assert_eq!(second.hold_conversation(&hold("2")).await.unwrap(), Ok(vec![vec![0, 255]]));
        assert_eq!(second.add_step(&hold("1"), vec![1]).await.unwrap(), Err(Refusal::Conflict));
    });
}

#[test]
fn only_idle_conversations_make_room() {
    on_every_database(async |state| {
        let store = open_with(state, |config| config.limits.conversation_bytes = 600).await;
        let hold = Hold { name: "a".to_owned(), holder: "1".to_owned() };
        store.add_conversation("a").await.unwrap().unwrap();
        store.hold_conversation(&hold).await.unwrap().unwrap();
        assert_eq!(store.add_conversation("b").await.unwrap(), Err(Refusal::Full));
        store.release_conversation(&hold, None).await.unwrap();
        store.add_conversation("b").await.unwrap().unwrap();
        assert_eq!(store.hold_conversation(&hold).await.unwrap(), Err(Refusal::Unknown));
    });
}
