//! Ruling again on a held call when the configuration is reloaded.
//!
//! New rules can end the wait with a refusal, but never approve the call, because an editor may
//! save a file in which a rule is only half written.

use std::sync::Arc;

use tokio::sync::watch;

use super::review::Review;
use crate::config::Config;
use crate::executor::ruling;
use crate::protocol::{Error, ErrorKind, UnknownApprovalCause};
use crate::rules::{Cost, Ruling};
use crate::store::Event;
use crate::tools::Registry;

pub struct Reloads<'a> {
    registry: &'a Registry,
    configs: watch::Receiver<Arc<Config>>,
    /// The ruling under which the request was made.
    asked_under: &'a Ruling,
    /// The call's events, to which a ruling that denies it is added.
    events: &'a mut Vec<Event>,
}

impl<'a> Reloads<'a> {
    pub fn new(
        registry: &'a Registry,
        asked_under: &'a Ruling,
        events: &'a mut Vec<Event>,
    ) -> Self {
        Self { registry, configs: registry.reloads(), asked_under, events }
    }

    /// Resolves at each reload. If there were reloads before the wait began, it also resolves once
    /// for those, since the call may have missed them.
    pub async fn next(&mut self) {
        // The registry has the sender, so this cannot fail.
        _ = self.configs.changed().await;
    }

    /// Applies the new configuration. An error ends the call's wait.
    pub async fn rule_again(
        &mut self,
        review: &Review<'_>,
        approval_id: &str,
    ) -> Result<(), Error> {
        let invocation = review.invocation;
        let void = |cause: &str| {
            ErrorKind::UnknownApproval { why: UnknownApprovalCause::Void }.error(format!(
                "The approval request {approval_id} is void, because the configuration was \
                 reloaded, and {cause}. Tool '{}' did not run.",
                invocation.name()
            ))
        };
        let Some(tool) = self.registry.successor_of(&invocation.tool) else {
            return Err(void("its tool is gone"));
        };
        if Arc::ptr_eq(&tool, &invocation.tool) {
            return Ok(());
        }
        let ask_anew = |cause| Err(void(cause).adding("Make the call again to ask anew."));
        if tool.definition() != invocation.tool.definition() {
            return ask_anew("its tool has changed");
        }
        invocation.take_rules_of(&tool);
        let mut events = Vec::new();
        let ruling =
            match ruling::enforce(invocation, review.store, review.asked, &mut events).await {
                Ok(ruling) => ruling,
                Err(error) => {
                    self.events.append(&mut events);
                    return Err(error);
                }
            };
        if !ruling.approvers.is_anybody() && ruling.approvers != self.asked_under.approvers {
            return ask_anew("other people must answer it");
        }
        if !ruling.costs.iter().all(|cost| is_covered(cost, &self.asked_under.costs)) {
            return ask_anew("a budget for it is new or stricter");
        }
        Ok(())
    }
}

/// Whether this cost was already checked against a budget that was at least as strict.
fn is_covered(cost: &Cost, earlier: &[Cost]) -> bool {
    let Some(before) = earlier.iter().find(|before| *before == cost) else { return false };
    let (before, now) = (&before.budget.text, &cost.budget.text);
    before.max <= now.max && before.action == now.action
}
