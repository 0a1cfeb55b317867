//! What one call takes from its budgets. Its costs are reserved before the tool starts, and given
//! back only if the tool did not run.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::invocation::Invocation;
use super::shortfall::Shortfall;
use crate::protocol::{Error, ErrorKind, Json};
use crate::rules::{Action, Cost};
use crate::store::{Charge, Event, Reservation, Store, Terms, clock};

/// A budget's window runs from the tool's start, so a reservation that is older than this by then
/// is made again.
const FRESH: Duration = Duration::from_millis(100);
/// How often a reservation is tried if the store refuses it, and yet it seems to fit a moment
/// later.
const MOST_TRIES: usize = 8;
/// How many characters of the value of `per` are stored, for `sidecall ledger budgets`.
const PER_CHARS: usize = 200;

pub struct Spending {
    store: Store,
    /// The accounts that the call may take past their `max`, because its approver is told so.
    waived: Vec<String>,
    reserved: Mutex<Option<Reserved>>,
}

struct Reserved {
    reservation: Reservation,
    costs: Vec<Cost>,
    purpose: Purpose,
    at: Instant,
}

/// What a reservation is made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Running,
    /// Waiting up to this long for approval, so that nobody is asked about more calls than the
    /// budget has room for.
    Waiting(Duration),
}

impl Spending {
    pub fn new(store: &Store, waived: Vec<String>) -> Self {
        Self { store: store.clone(), waived, reserved: Mutex::default() }
    }

    pub fn waived(&self) -> &[String] {
        &self.waived
    }

    /// Checks the budgets before approval is asked for. A budget without room that denies refuses
    /// the call. One that asks is waived, and its reason is returned for the approver to read. With
    /// `wait`, the call's room is reserved for that long.
    pub async fn prepare_to_ask(
        &mut self,
        invocation: &Invocation,
        costs: &[Cost],
        wait: Option<Duration>,
        events: &mut Vec<Event>,
    ) -> Result<Vec<String>, Error> {
        let mut reasons = Vec::new();
        loop {
            let found = match wait {
                Some(wait) => self.reserve(invocation, costs, Purpose::Waiting(wait)).await?,
                None => self.shortfall(costs).await?,
            };
            let Some(shortfall) = found else { return Ok(reasons) };
            if shortfall.action() == Action::Deny {
                return Err(shortfall.deny(invocation.name(), events));
            }
            events.push(shortfall.event(Action::Ask));
            self.waived.push(shortfall.account);
            reasons.push(shortfall.reason);
        }
    }

    /// Reserves `costs`, in place of any earlier reservation. If this returns a shortfall, nothing
    /// is reserved.
    pub async fn reserve(
        &self,
        invocation: &Invocation,
        costs: &[Cost],
        purpose: Purpose,
    ) -> Result<Option<Shortfall>, Error> {
        let capped: Vec<_> = costs.iter().map(|cost| self.is_capped(cost)).collect();
        let mut replaced = self.reserved.lock().take().map(|earlier| earlier.reservation);
        if costs.is_empty() {
            return Ok(None);
        }
        for _ in 0..MOST_TRIES {
            let (now, at) = (self.store.now().as_microsecond(), Instant::now());
            let charge = |(cost, &is_capped): (&Cost, _)| {
                let (terms, amount) = (terms_of(invocation, cost), cost.amount.clone());
                let charge = Charge::for_window(terms, amount, is_capped, now);
                match purpose {
                    Purpose::Running => charge,
                    Purpose::Waiting(wait) => charge.while_waiting(wait, now),
                }
            };
            let charges = costs.iter().zip(&capped).map(charge).collect();
            if let Some(reservation) = self.store.reserve(charges, replaced.take()).await? {
                let costs = costs.to_vec();
                *self.reserved.lock() = Some(Reserved { reservation, costs, purpose, at });
                return Ok(None);
            }
            if let Some(shortfall) = self.shortfall(costs).await? {
                return Ok(Some(shortfall));
            }
        }
        Err(ErrorKind::Overloaded.error("Too many calls compete for a budget. Try again shortly."))
    }

    /// The strictest budget that has no room for `costs`. What this call has reserved already does
    /// not count against it.
    pub async fn shortfall(&self, costs: &[Cost]) -> Result<Option<Shortfall>, Error> {
        let capped: Vec<_> = costs.iter().filter(|cost| self.is_capped(cost)).collect();
        if capped.is_empty() {
            return Ok(None);
        }
        let digests = capped.iter().map(|cost| cost.account.clone()).collect();
        let mut accounts = self.store.accounts(digests).await?;
        if let Some(reserved) = &*self.reserved.lock() {
            for account in &mut accounts {
                reserved.reservation.charges().iter().for_each(|charge| account.take_out(charge));
            }
        }
        let now = self.store.now().as_microsecond();
        let shortfalls = capped.into_iter().filter_map(|cost| {
            let account = accounts.iter().find(|account| account.terms.account == cost.account);
            Shortfall::find(cost, account, now)
        });
        Ok(shortfalls.min_by_key(|shortfall| shortfall.action() != Action::Deny))
    }

    /// Whether a cost must fit under its budget's `max`. In a budget that asks, it need not if that
    /// is waived, or if the call has room reserved: another call that was approved past the `max`
    /// does not take that away.
    fn is_capped(&self, cost: &Cost) -> bool {
        if cost.budget.text.action == Action::Deny {
            return true;
        }
        let has_room =
            self.reserved.lock().as_ref().is_some_and(|reserved| reserved.still_holds(cost));
        !has_room && !self.waived.contains(&cost.account)
    }

    /// Makes sure that `costs` are reserved as of now, when the tool is about to start.
    pub async fn reserve_for_start(
        &self,
        invocation: &Invocation,
        costs: &[Cost],
    ) -> Result<Option<Shortfall>, Error> {
        let is_fresh = |reserved: &Reserved| {
            reserved.purpose == Purpose::Running
                && reserved.at.elapsed() < FRESH
                && reserved.costs == costs
        };
        if self.reserved.lock().as_ref().is_some_and(is_fresh) {
            return Ok(None);
        }
        self.reserve(invocation, costs, Purpose::Running).await
    }

    /// Marks the reservation as spent. It then stays charged, even if this process ends while the
    /// tool runs.
    pub fn spend(&self) {
        if let Some(reserved) = &mut *self.reserved.lock() {
            reserved.reservation.is_spent = true;
        }
    }

    /// Gives the reservation back, because the tool did not run after all.
    pub fn give_back(&self) {
        if let Some(mut reserved) = self.reserved.lock().take() {
            reserved.reservation.is_spent = false;
        }
    }
}

impl Reserved {
    fn still_holds(&self, cost: &Cost) -> bool {
        let age = clock::micros(self.at.elapsed());
        self.reservation.charges().iter().any(|charge| {
            charge.terms.account == cost.account
                && charge.amount >= cost.amount
                && charge.lasts.is_none_or(|lasts| age < lasts)
        })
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
