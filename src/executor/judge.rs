//! Stage 3: the rules, then the host's hook, then the rules again if the hook rewrote the call.

use super::early_end::EarlyEnd;
use super::errors::denied;
use super::hooks::RegisteredHooks;
use super::invocation::Invocation;
use super::ruling;
use super::settle::Settled;
use crate::protocol::{BeforeResult, Error, ErrorKind, Json, Output};
use crate::rules::{Action, Ruling};
use crate::store::{Event, Store};
use crate::tools::{Tool, ToolSpec};

/// A call that no rule or hook has ended, though it may still need approval.
pub struct Passed {
    pub settled: Settled,
    pub ruling: Ruling,
    /// The call as the hook was given it, if the hook rewrote it.
    pub before_hook: Option<Settled>,
}

impl Passed {
    /// Whether the tool's `confirm` or a rule wants approval.
    pub fn asks(&self, tool: &Tool) -> bool {
        tool.options().confirm == Some(true) || self.ruling.action == Action::Ask
    }

    /// Whether the call draws on a budget that asks for approval when it has no room.
    pub fn has_budget_that_asks(&self) -> bool {
        self.ruling.costs.iter().any(|cost| cost.budget.text.action == Action::Ask)
    }
}

/// Applies the rules and the hook, and adds what they decide to `events`.
pub async fn judge(
    invocation: &Invocation,
    hooks: &RegisteredHooks,
    store: &Store,
    settled: Settled,
    events: &mut Vec<Event>,
) -> Result<Box<Passed>, EarlyEnd> {
    let ruling = ruling::enforce(invocation, store, &settled, events).await?;
    let passed = match hooks.before(invocation, settled.seen()).await? {
        BeforeResult { deny: Some(reason), .. } => {
            return Err(denied(invocation.name(), &reason).into());
        }
        BeforeResult { value: Some(value), .. } => {
            events.push(Event::Replaced { error: None });
            return Err(EarlyEnd::Answered(Output::of(value)));
        }
        BeforeResult { arguments: Some(arguments), .. } => {
            let rewritten = Box::pin(rewrite(invocation, &settled, &arguments)).await?;
            let arguments = invocation.mask_arguments(rewritten.seen()).await;
            events.push(Event::Rewritten { arguments });
            let ruling = ruling::enforce(invocation, store, &rewritten, events).await?;
            Passed { settled: rewritten, ruling, before_hook: Some(settled) }
        }
        _ => Passed { settled, ruling, before_hook: None },
    };
    Ok(Box::new(passed))
}

/// Settles the arguments that a hook has returned. If they do not fit, the message blames the hook
/// and not the model.
async fn rewrite(
    invocation: &Invocation,
    given: &Settled,
    arguments: &Json,
) -> Result<Settled, Error> {
    let rewritten = async {
        let arguments = invocation.with_spec(arguments, ToolSpec::read_edit).await?;
        given.edit(invocation, given.seen(), &arguments).await
    };
    rewritten.await.map_err(|mut error| {
        if let ErrorKind::InvalidArguments { .. } = error.kind() {
            let issues = error.message.split_once('\n').map_or("", |(_, issues)| issues);
            error.message = format!(
                "Tool '{}' did not run: a hook rewrote its arguments into ones that do not fit.\n{issues}",
                invocation.name()
            );
        }
        error
    })
}
