//! The rules' verdict on one call, and how two verdicts combine.

use super::action::Action;
use super::approvers::Approvers;
use super::budget::Cost;

#[derive(Debug, Clone, PartialEq)]
pub struct Ruling {
    pub action: Action,
    /// The label of the rule that decided; `None` if it was `default_action`.
    pub rule: Option<String>,
    pub reason: Option<String>,
    /// The people whom every matching rule lets answer.
    pub approvers: Approvers,
    /// What the call takes from each budget. Empty for a call that is denied.
    pub costs: Vec<Cost>,
}

impl Ruling {
    pub fn new(action: Action, rule: Option<&str>, reason: Option<String>) -> Self {
        let rule = rule.map(str::to_owned);
        Self { action, rule, reason, approvers: Approvers::default(), costs: Vec::new() }
    }

    /// Appends to what the approver is told. A ruling that asks nobody keeps its reason.
    pub(super) fn add_reason(&mut self, more: &str) {
        if self.action != Action::Ask {
            return;
        }
        match &mut self.reason {
            Some(reason) if reason.contains(more) => {}
            Some(reason) => *reason = format!("{reason} {more}"),
            None => self.reason = Some(more.to_owned()),
        }
    }

    /// Lets only those answer who are also among `approvers`. If nobody is left, the call is
    /// denied.
    pub(super) fn limit_approvers(&mut self, approvers: &Approvers) {
        self.approvers.narrow(approvers);
        if self.action == Action::Ask && self.approvers.is_nobody() {
            let reason = "nobody is among the approvers of all the rules that ask about it";
            *self = Self::new(Action::Deny, self.rule.as_deref(), Some(reason.to_owned()));
        }
    }

    /// The stricter action of the two, with the approvers that both allow and the higher cost for
    /// each account. Between equal actions, `self` gives the rule and the reason.
    pub(super) fn strictest(self, other: Self) -> Self {
        let (mut ruling, milder) =
            if other.action > self.action { (other, self) } else { (self, other) };
        ruling.limit_approvers(&milder.approvers);
        if ruling.action == Action::Deny {
            return ruling;
        }
        for cost in milder.costs {
            match ruling.costs.iter_mut().find(|known| known.account == cost.account) {
                Some(known) => known.amount = cost.amount.max(known.amount.clone()),
                None => ruling.costs.push(cost),
            }
        }
        ruling
    }
}
