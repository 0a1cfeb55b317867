//! What one call takes from its budgets. It is reserved before the tool starts, and given back only
//! if the tool did not run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::invocation::Invocation;
use super::shortfall::Shortfall;
use crate::protocol::{Error, ErrorKind, Json};
use crate::rules::{Action, Cost};
use crate::store::{Charge, Reservation, Store, Terms, clock};

/// A window runs from the tool's start, so a reservation that is older by then is made anew.
const FRESH: Duration = Duration::from_millis(100);
/// How often a charge is tried that is refused, and yet seems to fit a moment later.
const MOST_TRIES: usize = 8;
/// So much of the value of `per` is kept for `sidecall ledger budgets`.
const PER_CHARS: usize = 200;

pub struct Spending {
    store: Store,
    reserved: Mutex<Option<Reserved>>,
}

struct Reserved {
    reservation: Reservation,
    costs: Vec<Cost>,
    purpose: Purpose,
    at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Every budget must have room.
    Unasked,
    /// Only those that deny must. A person has agreed, or the others had room before.
    Agreed,
    /// Likewise, for a call that waits up to so long for approval, so that nobody is asked about
    /// more than there is.
    Waiting(Duration),
}

impl Spending {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), reserved: Mutex::default() }
    }

    /// Takes the place of what was reserved before.
    pub async fn reserve(
        &self,
        invocation: &Invocation,
        costs: &[Cost],
        purpose: Purpose,
    ) -> Result<Result<(), Shortfall>, Error> {
        let mut replaced = self.reserved.lock().take().map(|earlier| earlier.reservation);
        let is_capped =
            |cost: &Cost| purpose == Purpose::Unasked || cost.budget.text.action == Action::Deny;
        for _ in 0..MOST_TRIES {
            let (now, at) = (self.store.now().as_microsecond(), Instant::now());
            let charge = |cost| {
                let charge = Charge::for_window(
                    terms_of(invocation, cost),
                    cost.amount.clone(),
                    is_capped(cost),
                    now,
                );
                match purpose {
                    Purpose::Waiting(wait) => {
                        charge.is_capped.then(|| charge.while_waiting(wait, now))
                    }
                    Purpose::Unasked | Purpose::Agreed => Some(charge),
                }
            };
            let charges: Vec<_> = costs.iter().filter_map(charge).collect();
            if charges.is_empty() {
                return Ok(Ok(()));
            }
            if let Some(reservation) = self.store.reserve(charges, replaced.take()).await? {
                let costs = costs.to_vec();
                *self.reserved.lock() = Some(Reserved { reservation, costs, purpose, at });
                return Ok(Ok(()));
            }
            let capped: Vec<_> = costs.iter().filter(|cost| is_capped(cost)).cloned().collect();
            if let Some(shortfall) = self.shortfall(&capped).await? {
                return Ok(Err(shortfall));
            }
        }
        Err(ErrorKind::Overloaded.error("Too many calls compete for a budget. Try again shortly."))
    }

    /// The strictest budget that has no room, if what this call has reserved is given back first.
    pub async fn shortfall(&self, costs: &[Cost]) -> Result<Option<Shortfall>, Error> {
        if costs.is_empty() {
            return Ok(None);
        }
        let digests = costs.iter().map(|cost| cost.account.clone()).collect();
        let mut accounts = self.store.accounts(digests).await?;
        for charge in self.reserved.lock().iter().flat_map(|it| it.reservation.charges()) {
            accounts.iter_mut().for_each(|account| account.take_out(charge));
        }
        let now = self.store.now().as_microsecond();
        let shortfalls = costs.iter().filter_map(|cost| {
            let account = accounts.iter().find(|account| account.terms.account == cost.account);
            Shortfall::find(Arc::clone(&cost.budget), &cost.amount, account, now)
        });
        Ok(shortfalls.min_by_key(|shortfall| shortfall.action() != Action::Deny))
    }

    /// Sees to it that `costs` are reserved as of now.
    pub async fn reserve_for_start(
        &self,
        invocation: &Invocation,
        costs: &[Cost],
        was_approved: bool,
    ) -> Result<Result<(), Shortfall>, Error> {
        let purpose = match &*self.reserved.lock() {
            Some(reserved) if reserved.covers(costs) => return Ok(Ok(())),
            None if !was_approved => Purpose::Unasked,
            _ => Purpose::Agreed,
        };
        self.reserve(invocation, costs, purpose).await
    }

    /// What is spent stays charged, even if this process ends while the tool runs.
    pub fn set_spent(&self, is_spent: bool) {
        if let Some(reserved) = &mut *self.reserved.lock() {
            reserved.reservation.is_spent = is_spent;
        }
    }
}

impl Reserved {
    fn covers(&self, costs: &[Cost]) -> bool {
        let is_for_start = !matches!(self.purpose, Purpose::Waiting(_));
        is_for_start && self.at.elapsed() < FRESH && self.costs == costs
    }
}

fn terms_of(invocation: &Invocation, cost: &Cost) -> Terms {
    let shown = |per: &String| {
        let masked = invocation.secrets().mask_json(&Json::from_text(per.clone()));
        match masked.text().char_indices().nth(PER_CHARS) {
            Some((end, _)) => Json::of(&format!("{}…", &masked.text()[..end])).text().to_owned(),
            None => masked.text().to_owned(),
        }
    };
    Terms {
        account: cost.account.clone(),
        budget: cost.budget.label().to_owned(),
        per: cost.per.as_ref().map(shown),
        max: cost.budget.text.max.clone(),
        window: cost.budget.text.window.map(clock::micros),
    }
}
