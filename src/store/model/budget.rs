//! What budgets have been charged. A budget has an account for each value of its `per`.
//!
//! An account keeps its total, and sums up charges that free up at nearly the same time in one slot.
//! So a charge costs the same however many came before it.

use std::time::Duration;

use serde::Serialize;

use super::clock::{self, Micros};
use crate::rules::Amount;

/// A slot frees up with its latest charge, so an earlier one counts for up to this part of the
/// window too long.
const SLOTS_PER_WINDOW: Micros = 1000;

pub const NEVER: Micros = Micros::MAX;

/// What `sidecall ledger budgets` tells of an account, as of its latest charge.
#[derive(Debug, Clone, Serialize)]
pub struct Terms {
    /// A digest of the budget and of the value of `per`.
    pub account: String,
    pub budget: String,
    /// As JSON, with secrets masked.
    pub per: Option<String>,
    pub max: Amount,
    pub window: Option<Micros>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Charge {
    pub terms: Terms,
    pub amount: Amount,
    /// Whether it is refused if it would take the account over `max`.
    pub is_capped: bool,
    pub slot: i64,
    /// From when the database stores it. `None` is for ever.
    pub lasts: Option<Micros>,
}

impl Charge {
    /// For a call that is about to start.
    pub fn for_window(terms: Terms, amount: Amount, is_capped: bool, now: Micros) -> Self {
        let slot = terms.window.map_or(NEVER, |window| {
            let (end, width) = (now.saturating_add(window), (window / SLOTS_PER_WINDOW).max(1));
            end - end % width
        });
        Self { lasts: terms.window, terms, amount, is_capped, slot }
    }

    /// For a call that waits up to `wait` for approval. It frees up by then even if its sidecar dies.
    pub fn while_waiting(self, wait: Duration, now: Micros) -> Self {
        let lasts = clock::micros(wait).min(self.lasts.unwrap_or(NEVER));
        // Negative, so that it shares no slot with a charge that lasts longer.
        Self { slot: -now.saturating_add(lasts), lasts: Some(lasts), ..self }
    }

    pub fn frees_at(&self, now: Micros) -> Micros {
        self.lasts.map_or(NEVER, |lasts| now.saturating_add(lasts))
    }
}

#[derive(Debug, Clone)]
pub struct Account {
    pub terms: Terms,
    /// Those that still count, the first to free up first.
    pub slots: Vec<Slot>,
}

#[derive(Debug, Clone)]
pub struct Slot {
    pub slot: i64,
    pub frees_at: Micros,
    pub amount: Amount,
}

/// Which accounts to read.
pub enum Accounts {
    Named(Vec<String>),
    /// In the order of their digests.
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

    /// When no more than `most` will be in use, if ever.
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

    /// As it will be once a charge has been given back.
    pub fn take_out(&mut self, charge: &Charge) {
        if charge.terms.account == self.terms.account
            && let Some(slot) = self.slots.iter_mut().find(|slot| slot.slot == charge.slot)
        {
            slot.amount = &slot.amount - &charge.amount;
        }
    }
}
