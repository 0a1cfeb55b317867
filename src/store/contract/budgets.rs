//! The contract for charging budgets.

use futures_util::future::join_all;

use super::samples::HOUR;
use super::{on_every_database, on_shared_databases, open};
use crate::rules::Amount;
use crate::store::{Charge, Store, Terms, clock};

/// A charge to a budget whose `max` is 1 an hour.
fn charge(store: &Store, account: &str, amount: &str) -> Charge {
    let (account, budget, window) = (account.to_owned(), "b".to_owned(), Some(clock::micros(HOUR)));
    let terms = Terms { account, budget, per: None, max: Amount::one(), window };
    Charge::for_window(terms, Amount::parse(amount).unwrap(), true, store.now().as_microsecond())
}

async fn used(store: &Store, account: &str) -> String {
    // Charges that were given back are committed no later than the next write, so any write will do
    // here.
    store.mark_heard("").await.unwrap();
    let found = store.accounts(vec![account.to_owned()]).await.unwrap();
    found.first().map(|account| account.used()).unwrap_or_default().to_string()
}

#[test]
fn racing_processes_fill_a_budget_exactly() {
    on_shared_databases(async |state| {
        let stores = join_all((0..4).map(|_| open(state))).await;
        let reserve = async |n: usize| {
            let mut charges = ["a", "b"].map(|account| charge(&stores[0], account, "0.1"));
            charges.rotate_left(n % 2);
            stores[n % 4].reserve(charges.to_vec(), None).await.unwrap()
        };
        let granted: Vec<_> = join_all((0..28).map(reserve)).await.into_iter().flatten().collect();
        assert_eq!(granted.len(), 10);
        assert_eq!([used(&stores[0], "a").await, used(&stores[1], "b").await], ["1", "1"]);
    });
}

#[test]
fn charges_are_made_together_and_given_back_unless_spent() {
    on_every_database(async |state| {
        let store = open(state).await;
        let reserve = async |charges: &[(&str, &str)], replaced| {
            let charges = charges.iter().map(|(account, amount)| charge(&store, account, amount));
            store.reserve(charges.collect(), replaced).await.unwrap()
        };
        reserve(&[("a", "0.25")], None).await.unwrap().is_spent = true;
        assert!(reserve(&[("b", "1"), ("a", "0.750000000000000000000001")], None).await.is_none());
        assert_eq!([used(&store, "a").await, used(&store, "b").await], ["0.25", "0"]);

        let first = reserve(&[("a", "0.5")], None).await;
        let second = reserve(&[("a", "0.75")], first).await;
        assert_eq!(used(&store, "a").await, "1");
        drop(second);
        assert_eq!(used(&store, "a").await, "0.25");
    });
}

#[test]
fn a_charge_counts_only_for_its_time_and_an_uncapped_one_may_pass_the_max() {
    on_every_database(async |state| {
        let store = open(state).await;
        let over = Charge { lasts: Some(0), slot: 1, ..charge(&store, "a", "1") };
        let uncapped = Charge { is_capped: false, ..charge(&store, "a", "7") };
        for charge in [over, charge(&store, "a", "1"), uncapped] {
            store.reserve(vec![charge], None).await.unwrap().unwrap().is_spent = true;
        }
        let account = store.accounts_after("").await.unwrap().remove(0);
        assert_eq!(account.used().to_string(), "8");
        let frees_in = account.falls_to(&Amount::default()).unwrap() - store.now().as_microsecond();
        assert!((clock::micros(HOUR / 2)..=clock::micros(HOUR * 2)).contains(&frees_in));
    });
}
