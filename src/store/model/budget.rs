//! What budgets have been charged. A budget has an account for each value of its `per`.
//!
//! An account keeps its total, and adds up the charges that expire at nearly the same time in one
//! slot. The work of making a charge therefore does not grow with the number of earlier charges.

use std::time::Duration;

use serde::Serialize;

use super::clock::{self, Micros};
use crate::rules::Amount;

/// A slot expires with its latest charge, so an earlier charge in it may count for a thousandth of
/// the window too long.
const SLOTS_PER_WINDOW: Micros = 1000;

/// The expiry time of a charge to a budget that has no window.
pub const NEVER: Micros = Micros::MAX;

/// Which account a charge goes to, and its budget's settings at the time of the charge.
#[derive(Debug, Clone, Serialize)]
pub struct Terms {
    /// A digest of the budget and of the value of `per`.
    pub account: String,
    pub budget: String,
    /// The value of the budget's `per` as JSON, with secrets masked.
    pub per: Option<String>,
    pub max: Amount,
    pub window: Option<Micros>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Charge {
    pub terms: Terms,
    pub amount: Amount,
    /// Whether the charge is refused if it would take the account over `max`.
    pub is_capped: bool,
    /// The slot that the charge is added to.
    pub slot: i64,
    /// How long the charge counts, from when the database stores it. `None` is for ever.
    pub lasts: Option<Micros>,
}

impl Charge {
    /// The charge for a call that is about to start. It counts for the budget's whole window.
    pub fn for_window(terms: Terms, amount: Amount, is_capped: bool, now: Micros) -> Self {
        let slot = match terms.window {
            None => NEVER,
            Some(window) => {
                let end = now.saturating_add(window);
                let slot_width = (window / SLOTS_PER_WINDOW).max(1);
                end - end % slot_width
            }
        };
        Self { lasts: terms.window, terms, amount, is_capped, slot }
    }

    /// The charge for a call that waits up to `wait` for approval. The charge expires by then, even
    /// if its sidecar dies.
    pub fn while_waiting(self, wait: Duration, now: Micros) -> Self {
        let lasts = clock::micros(wait).min(self.lasts.unwrap_or(NEVER));
        // The slot is negative, so that no charge that lasts longer shares it.
        Self { slot: -now.saturating_add(lasts), lasts: Some(lasts), ..self }
    }

    pub fn frees_at(&self, now: Micros) -> Micros {
        self.lasts.map_or(NEVER, |lasts| now.saturating_add(lasts))
    }
}

#[derive(Debug, Clone)]
pub struct Account {
    pub terms: Terms,
    /// The slots that still count, in the order in which they expire.
    pub slots: Vec<BudgetSlot>,
}

#[derive(Debug, Clone)]
pub struct BudgetSlot {
    pub slot: i64,
    pub frees_at: Micros,
    pub amount: Amount,
}

/// Which accounts to read.
pub enum AccountSelection {
    Named(Vec<String>),
    /// The accounts whose digest follows `account`, in the order of their digests.
    After {
        account: String,
        limit: u32,
    },
}

impl Account {
    pub fn used(&self) -> Amount {
        self.slots.iter().map(|slot| &slot.amount).sum()
    }

    /// When the next charge stops counting, if any ever does.
    pub fn next_frees_at(&self) -> Option<Micros> {
        let next = self.slots.iter().find(|slot| !slot.amount.is_zero())?;
        (next.frees_at != NEVER).then_some(next.frees_at)
    }

    /// When the amount in use will have fallen to `most` or less, if ever.
    pub fn falls_to(&self, most: &Amount) -> Option<Micros> {
        let mut used = self.used();
        for slot in self.slots.iter().filter(|slot| slot.frees_at != NEVER) {
            used = &used - &slot.amount;
            if used <= *most {
                return Some(slot.frees_at);
            }
        }
        None
    }

    /// Changes this copy of the account to what it will be once `charge` has been given back.
    pub fn take_out(&mut self, charge: &Charge) {
        if charge.terms.account == self.terms.account
            && let Some(slot) = self.slots.iter_mut().find(|slot| slot.slot == charge.slot)
        {
            slot.amount = &slot.amount - &charge.amount;
        }
    }
}
