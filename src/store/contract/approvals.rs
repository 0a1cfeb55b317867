//! The contract for approval requests and decisions.

use std::time::Duration;

use futures_util::future::join_all;
use proptest::prelude::*;

use super::samples::*;
use super::{on_every_database, on_shared_databases, open, open_with};
use crate::protocol::ApprovalState::{self, *};
use crate::protocol::{ApprovalMode, Error, ErrorKind, Json};
use crate::store::model::event::outcome_in;
use crate::store::{Answer, StateChange, Store, StoreError};

fn is_made(change: &Result<StateChange, StoreError>) -> bool {
    matches!(change, Ok(StateChange::Made(_)))
}

async fn state_of(store: &Store, id: &str) -> ApprovalState {
    store.approval(id).await.unwrap().unwrap().state
}

#[test]
fn equal_requests_are_one_and_open_ones_are_bounded() {
    on_every_database(async |state| {
        let store = open_with(state, |config| config.limits.open_approvals = 1).await;
        ask(&store, "old", ApprovalMode::Defer, Some("old"), Duration::ZERO).await.unwrap();
        defer(&store, "a", "same").await.unwrap();
        assert_eq!(defer(&store, "b", "same").await.unwrap().approval_id, "a");
        let refusal = Error::from(defer(&store, "c", "other").await.unwrap_err());
        assert_eq!(*refusal.kind(), ErrorKind::limit("open_approvals", 1));
        assert_eq!(state_of(&store, "old").await, Expired);
    });
}

#[test]
fn of_racing_processes_one_asks_one_answers_and_one_uses() {
    on_shared_databases(async |state| {
        let stores = join_all((0..4).map(|_| open(state))).await;
        let asked = join_all(stores.iter().map(|it| defer(it, it.session_id(), "same"))).await;
        let id = &asked[0].as_ref().unwrap().approval_id;
        assert!(asked.iter().all(|request| request.as_ref().unwrap().approval_id == *id));

        let answers =
            join_all(stores.iter().map(|it| it.set_approval_state(id, Open, Approved, None)));
        assert_eq!(answers.await.iter().filter(|answer| is_made(answer)).count(), 1);
        let uses = join_all(stores.iter().map(|it| it.mark_approval_used(id, None, None)));
        assert_eq!(uses.await.iter().filter(|used| is_made(used)).count(), 1);
        assert_eq!(stores[0].history_of(id).await.unwrap().unwrap().records, 4);
        assert!(stores[0].verify().await.unwrap().ok);
    });
}

#[test]
fn a_yes_is_used_only_with_the_edit_that_it_has() {
    on_every_database(async |state| {
        let (store, edit) = (open(state).await, Some(Json::of(&[1])));
        defer(&store, "a", "f").await.unwrap();
        let answer = Answer { arguments: edit.clone(), ..Answer::default() };
        assert!(is_made(&store.set_approval_state("a", Open, Approved, Some(answer)).await));
        let without_edit = store.mark_approval_used("a", None, None).await;
        assert!(matches!(without_edit, Ok(StateChange::Refused(_))));
        let stale = store.retract_approval("a", None, Open, None).await;
        assert!(matches!(stale, Ok(StateChange::Refused(_))));
        assert!(is_made(&store.mark_approval_used("a", edit, None).await));
    });
}

#[test]
fn a_held_request_ends_with_its_process_and_a_deferred_one_does_not() {
    on_shared_databases(async |state| {
        let (asker, other) = (open(state).await, open(state).await);
        ask(&asker, "held", ApprovalMode::External, None, HOUR).await.unwrap();
        defer(&asker, "deferred", "f").await.unwrap();
        assert_eq!(other.live_approvals(0, 9).await.unwrap().0.len(), 2);
        assert_eq!(asker.own_open_approvals().await.unwrap().len(), 2);
        asker.close().await;
        assert_eq!(state_of(&other, "held").await, Cancelled);
        assert_eq!(state_of(&other, "deferred").await, Open);
    });
}

#[test]
fn decisions_reach_another_process_in_their_order_until_they_are_heard() {
    on_shared_databases(async |state| {
        let (approver, listener) = (open(state).await, open(state).await);
        let mut changes = listener.approval_changes().unwrap();
        for id in ["a", "b"] {
            defer(&approver, id, id).await.unwrap();
        }
        for (id, to) in [("b", Denied), ("a", Approved)] {
            set_state(&approver, id, Open, to).await;
        }
        changes.changed().await.unwrap();
        let last = listener.last_decision().await.unwrap();
        let waiting = async || {
            let decided = listener.decisions(0, last, 9).await.unwrap();
            decided.into_iter().map(|it| it.outcome).collect::<Vec<_>>()
        };
        assert_eq!(waiting().await, [Denied, Approved]);
        listener.mark_heard_up_to(last).await.unwrap();
        assert_eq!(waiting().await, [Approved]);
    });
}

/// Changes of state, each as its `from` and its `to`. A `from` of `None` stands for whatever state
/// the request is in.
fn moves() -> impl Strategy<Value = Vec<(Option<ApprovalState>, ApprovalState)>> {
    const STATES: &[ApprovalState] =
        &[Open, Approved, Approved, Used, Denied, Expired, Cancelled, Void];
    let state = || prop::sample::select(STATES);
    prop::collection::vec((prop::option::of(state()), state()), 0..8)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2, ..crate::testing::seeded() })]

    #[test]
    fn a_request_is_used_at_most_once_only_after_a_yes_and_never_revived(
        requests in prop::collection::vec(moves(), 40),
    ) {
        on_every_database(async |location| {
            let store = open(location).await;
            for (id, moves) in requests.iter().enumerate() {
                let (id, mut state) = (&id.to_string(), Open);
                defer(&store, id, id).await.unwrap();
                for &(from, to) in moves {
                    let from = from.unwrap_or(state);
                    let allowed = from == state && matches!(
                        (from, to),
                        (Open, Approved | Denied | Expired | Cancelled | Void)
                            | (Approved, Used | Open | Denied | Expired | Cancelled | Void)
                    );
                    let change = store.set_approval_state(id, from, to, None).await.unwrap();
                    let (was_made, request) = match change {
                        StateChange::Made(request) => (true, request),
                        StateChange::Refused(request) => (false, request),
                        StateChange::UnknownRequest => panic!("request {id} is gone"),
                    };
                    assert_eq!(was_made, allowed, "{state:?}: {from:?} to {to:?}");
                    if allowed {
                        state = to;
                    }
                    assert_eq!(request.state, state);
                    let entry = store.history_of(id).await.unwrap().unwrap().entry;
                    assert_eq!(entry.approval.unwrap().state, Some(state));
                    assert_eq!(entry.outcome, outcome_in(state).unwrap_or("running"));
                }
            }
        });
    }
}
