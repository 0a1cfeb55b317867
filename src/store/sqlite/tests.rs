//! Tests that have to reach into SQLite's own tables and locks. All others are in the store's
//! `contract`.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::poll_immediate;

use super::folder;
use crate::protocol::ApprovalState::{Approved, Expired, Open};
use crate::protocol::Output;
use crate::store::contract::ledger::record_many;
use crate::store::contract::samples::*;
use crate::store::contract::{open, run};
use crate::store::{StateChange, StateLocation, Store};

/// Runs a test on a store in a new folder. The test gets the folder too, for [`execute`].
fn on_disk(test: impl AsyncFnOnce(Store, &Path)) {
    let folder = tempfile::tempdir().unwrap();
    run(async {
        test(open(&StateLocation::Folder(folder.path().to_owned())).await, folder.path()).await
    });
}

/// Runs SQL on a connection that the store knows nothing of.
fn execute(folder: &Path, statement: &str) -> rusqlite::Connection {
    let sql = rusqlite::Connection::open(folder.join(folder::FILE)).unwrap();
    sql.execute_batch(statement).map(|()| sql).unwrap()
}

#[test]
fn a_failing_write_takes_no_other_in_its_batch_with_it() {
    on_disk(async |store, folder| {
        store.record("warm", started()).await.unwrap();
        execute(folder, "DROP TABLE counts");
        let (a, bad, b) = tokio::join!(
            store.record("a", started()),
            store.count_call("run", 1),
            store.record("b", started()),
        );
        assert!(a.is_ok() && bad.is_err() && b.is_ok());
        assert_eq!(entries(&store).await.len(), 3);
        assert!(store.verify().await.unwrap().ok);
    });
}

#[test]
fn a_record_waits_out_a_lock_while_reads_go_on() {
    on_disk(async |store, folder| {
        store.record("a", started()).await.unwrap();
        let other = execute(folder, "BEGIN IMMEDIATE");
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
fn memory_keeps_the_latest_entries_and_the_open_requests() {
    run(async {
        let store = open(&StateLocation::Memory).await;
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
fn a_clock_that_jumps_back_revives_no_request_and_no_result() {
    on_disk(async |store, folder| {
        defer(&store, "a", "f").await.unwrap();
        for expires_at in [0, 1_i64 << 52] {
            execute(folder, &format!("UPDATE approvals SET expires_at = {expires_at}"));
            let change = store.set_approval_state("a", Open, Approved, None).await.unwrap();
            assert!(matches!(change, StateChange::Refused(request) if request.state == Expired));
        }
        store.cache("key", &Output::default(), HOUR).await.unwrap();
        execute(folder, "UPDATE cache SET stored_at = expires_at - 1");
        assert!(store.cached("key", Duration::MAX).await.unwrap().is_none());
    });
}

#[test]
fn verify_finds_an_index_that_hides_calls() {
    on_disk(async |store, folder| {
        record_many(&store).await;
        store.close().await;
        let store = open(store.location()).await;
        let problems = async || store.verify().await.unwrap().problem_count;
        assert_eq!(problems().await, 0);
        execute(folder, "DELETE FROM labels WHERE block = 0");
        assert_eq!(problems().await, 1);
        execute(folder, "UPDATE summaries SET labels = zeroblob(length(labels))");
        assert!(problems().await > 1);
    });
}
