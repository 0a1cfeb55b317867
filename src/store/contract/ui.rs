//! The contract for what `sidecall ui` and `[[notify]]` store and read.

use std::time::{Duration, Instant};

use serde_json::json;

use super::samples::{HOUR, ask, context, defer, finished, received_as, set_state};
use super::{on_every_database, open};
use crate::protocol::ApprovalState::{Approved, Denied, Open};
use crate::protocol::{ApprovalMode, Json, Time};
use crate::store::model::credential::MOST_SESSIONS_PER_NAME;
use crate::store::{
    Approval, Credential, CredentialSelection, Filter, LedgerSearch, Notice, NoticeClaim, Order,
    Store,
};

fn ids(approvals: &[Approval]) -> Vec<&str> {
    approvals.iter().map(|approval| &*approval.request.approval_id).collect()
}

#[test]
fn the_inbox_is_newest_first_and_decisions_are_in_their_own_order() {
    on_every_database(async |state| {
        let store = open(state).await;
        for id in ["a", "b", "c", "d"] {
            defer(&store, id, id).await.unwrap();
        }
        ask(&store, "own", ApprovalMode::Wait, None, HOUR).await.unwrap();
        let first = store.open_requests(None, 3).await.unwrap();
        assert_eq!(ids(&first), ["d", "c", "b"]);
        assert_eq!(ids(&store.open_requests(Some(first[2].entry), 3).await.unwrap()), ["a"]);

        let moves = [
            ("c", Open, Denied),
            ("b", Open, Approved),
            ("a", Open, Denied),
            ("b", Approved, Open),
        ];
        for (id, from, to) in moves {
            set_state(&store, id, from, to).await;
        }
        let latest = store.closed_requests(None, 1).await.unwrap();
        let place = (latest[0].closed_at.unwrap().0.as_microsecond(), latest[0].entry);
        assert_eq!(ids(&latest), ["a"]);
        assert_eq!(ids(&store.closed_requests(Some(place), 9).await.unwrap()), ["c"]);
        assert_eq!(store.open_count().await.unwrap().requests, 2);
    });
}

#[test]
fn a_notice_is_taken_by_one_at_a_time_and_only_so_often() {
    on_every_database(async |state| {
        let store = open(state).await;
        defer(&store, "a", "a").await.unwrap();
        let to = |target: &str| Notice { approval: "a".into(), target: target.into() };
        let take = async |target, lasts| store.claim_notice(&to(target), lasts, 2).await.unwrap();
        assert_eq!(take("x", HOUR).await, NoticeClaim::Taken);
        assert_eq!(take("x", HOUR).await, NoticeClaim::NotDue);
        store.release_notice(&to("x"), Some(Duration::ZERO)).await.unwrap();
        assert_eq!(take("x", Duration::ZERO).await, NoticeClaim::Taken);
        assert_eq!(take("x", HOUR).await, NoticeClaim::Finished);

        assert_eq!(take("y", HOUR).await, NoticeClaim::Taken);
        store.release_notice(&to("y"), None).await.unwrap();
        store.release_notice(&to("y"), Some(Duration::ZERO)).await.unwrap();
        assert_eq!(take("y", HOUR).await, NoticeClaim::Finished);

        set_state(&store, "a", Open, Denied).await;
        assert_eq!(take("z", HOUR).await, NoticeClaim::Finished);
    });
}

fn link(store: &Store, digest: &str, name: &str, lasts: i64) -> Credential {
    let (digest, name, created_at) = (digest.into(), name.into(), store.now().as_microsecond());
    let expires_at = created_at + lasts * 1_000_000;
    Credential { digest, name, is_session: false, sees_ledger: true, created_at, expires_at }
}

#[test]
fn sessions_are_bounded_and_end_with_their_link() {
    on_every_database(async |state| {
        let store = open(state).await;
        let works = async |digest: &str| {
            !store
                .credentials(CredentialSelection::WithDigest(digest.into()))
                .await
                .unwrap()
                .is_empty()
        };
        let (first, second) = (link(&store, "1", "é", 60), link(&store, "2", "é", 60));
        store.add_sign_in_link(first.clone()).await.unwrap();
        store.add_sign_in_link(link(&store, "old", "other", -1)).await.unwrap();
        assert_eq!(
            store.credentials(CredentialSelection::Links).await.unwrap(),
            std::slice::from_ref(&first)
        );
        for number in 0..=MOST_SESSIONS_PER_NAME {
            assert!(store.add_browser_session(&first, format!("s{number}")).await.unwrap());
        }
        assert_eq!(
            [works("s0").await, works("s1").await, works("old").await],
            [false, true, false]
        );

        store.add_sign_in_link(second.clone()).await.unwrap();
        assert!(!store.add_browser_session(&first, "late".into()).await.unwrap());
        assert!(store.add_browser_session(&second, "t".into()).await.unwrap());
        assert_eq!([works("s1").await, works("1").await, works("t").await], [false, false, true]);
        assert!(store.revoke("é").await.unwrap() && !store.revoke("é").await.unwrap());
        assert!(!works("t").await);
    });
}

#[test]
fn a_public_address_outlasts_a_local_one() {
    on_every_database(async |state| {
        let store = open(state).await;
        for (url, is_public, kept) in
            [("a", false, "a"), ("b", true, "b"), ("c", false, "b"), ("d", true, "d")]
        {
            store.set_ui_url(url.into(), is_public).await.unwrap();
            assert_eq!(store.ui_url().await.unwrap(), kept);
        }
    });
}

#[test]
fn a_search_in_parts_finds_text_and_errors_once_each() {
    on_every_database(async |state| {
        let store = open(state).await;
        let record = |number: usize| {
            // Python writes what is not ASCII as escapes.
            let word = if number.is_multiple_of(7) { r"Gro\u00dfe \u00c4PFEL_%" } else { "apfel" };
            let arguments = Json::from_text(format!(r#"{{"word": "{word}"}}"#));
            let context = context(json!({}));
            let mut events = vec![received_as("t", "c", arguments, context)];
            events.extend(finished(if number.is_multiple_of(5) { "timeout" } else { "ok" }));
            let store = store.clone();
            async move { store.record(&number.to_string(), events).await }
        };
        futures_util::future::try_join_all((0..1200).map(record)).await.unwrap();
        let text = |text: &str| Filter { text: Some(text.to_owned()), ..Filter::default() };
        for (filter, every) in [
            (text("große äpfel_%"), 7),
            (text("Ä"), 7),
            (
                Filter {
                    only_errors: true,
                    before: Some(Time(store.now() + HOUR)),
                    ..Filter::default()
                },
                5,
            ),
            (Filter { only_errors: true, ..text("GROßE") }, 35),
        ] {
            let (mut start, mut found, mut parts) = (Some(i64::MAX), Vec::new(), 0);
            while start.is_some() {
                let (filter, deadline) = (filter.clone(), Some(Instant::now()));
                let search =
                    LedgerSearch { filter, order: Order::NewestFirst, start, limit: 200, deadline };
                let page = store.search(search).await.unwrap();
                found.extend(
                    page.histories
                        .iter()
                        .map(|it| it.entry.invocation_id.parse::<usize>().unwrap()),
                );
                start = page.next;
                parts += 1;
            }
            found.sort_unstable();
            assert_eq!(found, (0..1200).step_by(every).collect::<Vec<_>>());
            assert!(parts > 1 || every == 35);
        }
    });
}
