//! Telling a model or an approver that a budget has no room for a call.

use std::sync::Arc;

use super::errors::{denied, denied_with_advice, sentences};
use crate::protocol::Error;
use crate::rules::{Action, Budget, Cost};
use crate::store::clock::Micros;
use crate::store::{Account, Event};

pub struct Shortfall {
    budget: Arc<Budget>,
    pub account: String,
    /// Sentences that say what is left, and when more frees up.
    pub reason: String,
    /// Whether the same call will fit later.
    will_fit: bool,
}

impl Shortfall {
    /// The shortfall of a cost, or `None` if it fits. `account` may be `None` if nothing has been
    /// charged to it.
    pub fn find(cost: &Cost, account: Option<&Account>, now: Micros) -> Option<Self> {
        let Cost { budget, amount, .. } = cost;
        let max = &budget.text.max;
        let left = max - &account.map(Account::used).unwrap_or_default();
        if *amount <= left {
            return None;
        }
        let enough_at = match account {
            Some(account) if amount <= max => account.falls_to(&(max - amount)),
            _ => None,
        };
        let more_at = account.and_then(Account::next_frees_at);
        let outlook = match (enough_at, more_at) {
            (Some(at), _) => format!("Enough frees up in {}.", rounded_up(at - now)),
            (None, Some(at)) => {
                format!(
                    "More frees up in {}, but never enough for this call.",
                    rounded_up(at - now)
                )
            }
            (None, None) => "No more will free up.".to_owned(),
        };
        let mut reason = format!(
            "The budget '{}' has {left} of {max} left, and this call needs {amount}. {outlook}",
            budget.label()
        );
        if let Some(own) = &budget.text.reason {
            reason = sentences([own.clone(), reason]);
        }
        Some(Self {
            budget: Arc::clone(budget),
            account: cost.account.clone(),
            reason,
            will_fit: enough_at.is_some(),
        })
    }

    pub fn action(&self) -> Action {
        self.budget.text.action
    }

    /// The ledger's event for what the budget did about the call.
    pub fn event(&self, action: Action) -> Event {
        let (rule, reason) = (self.budget.label().to_owned(), self.reason.clone());
        Event::Ruled { action, rule: Some(rule), reason: Some(reason), over_budget: true }
    }

    pub fn error(&self, tool: &str) -> Error {
        if self.will_fit {
            denied_with_advice(tool, &self.reason, "Do not repeat it before then")
        } else {
            denied(tool, &self.reason)
        }
    }

    /// Like [`Self::error`], and adds the denial to the call's `events`.
    pub fn deny(self, tool: &str, events: &mut Vec<Event>) -> Error {
        events.push(self.event(Action::Deny));
        self.error(tool)
    }
}

/// A wait in words. It is rounded up, so that a call which is made after that long fits.
fn rounded_up(wait: Micros) -> String {
    let seconds = wait.max(1).unsigned_abs().div_ceil(1_000_000);
    let (minutes, hours) = (seconds.div_ceil(60), seconds.div_ceil(3600));
    match seconds {
        ..=120 => format!("{seconds} s"),
        121..=7200 => format!("{minutes} min"),
        7201..=172_800 => format!("{} h {} min", minutes / 60, minutes % 60),
        _ => format!("{} d {} h", hours / 24, hours % 24),
    }
}
