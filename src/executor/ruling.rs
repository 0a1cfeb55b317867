//! Applying a tool's rules to a call's arguments.

use std::sync::Arc;
use std::time::Duration;

use super::errors::denied;
use super::invocation::Invocation;
use super::settle::Settled;
use crate::json::{self, Document};
use crate::protocol::{Context, Error, Json};
use crate::rules::{Action, Facts, Rules, Ruling, Run};
use crate::store::{Event, Store};
use crate::sys;
use crate::tools::ToolSpec;

/// Rules that take longer than this deny the call. Each MiB of arguments adds a second, for reading
/// them.
const RULE_DEADLINE: Duration = Duration::from_secs(5);

/// What is known of how the tool reads numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NumberReading {
    /// The tool's owner has converted the arguments, so the rules see the numbers that the tool
    /// gets.
    Exact,
    /// The tool may read a number as a double, so the rules must also hold for the rounded value.
    MaybeRounded,
}

/// Applies the rules, adds their ruling to `events`, and fails if it denies the call.
pub async fn enforce(
    invocation: &Invocation,
    store: &Store,
    settled: &Settled,
    events: &mut Vec<Event>,
) -> Result<Ruling, Error> {
    let mut ruling = on_call(invocation, store, settled).await?;
    ruling.reason = ruling.reason.map(|reason| invocation.mask_text(reason));
    if ruling.rule.is_some() || ruling.action != Action::Allow {
        let (rule, reason) = (ruling.rule.clone(), ruling.reason.clone());
        events.push(Event::Ruled { action: ruling.action, rule, reason, over_budget: false });
    }
    unless_denied(invocation.name(), ruling)
}

pub fn unless_denied(tool: &str, ruling: Ruling) -> Result<Ruling, Error> {
    match (ruling.action, &ruling.reason, &ruling.rule) {
        (Action::Deny, Some(reason), _) => Err(denied(tool, reason)),
        (Action::Deny, None, Some(_)) => Err(denied(tool, "a rule forbids it")),
        (Action::Deny, None, None) => Err(denied(tool, "no rule allows it")),
        _ => Ok(ruling),
    }
}

/// The ruling on a call, which is neither recorded nor enforced.
pub async fn on_call(
    invocation: &Invocation,
    store: &Store,
    settled: &Settled,
) -> Result<Ruling, Error> {
    let numbers =
        if settled.is_converted() { NumberReading::Exact } else { NumberReading::MaybeRounded };
    evaluate(&invocation.ruling_spec(), store, settled.seen(), numbers, &invocation.context).await
}

/// The ruling on these arguments. Costly rules are evaluated on another thread, under a deadline.
pub async fn evaluate(
    spec: &Arc<ToolSpec>,
    store: &Store,
    arguments: &Json,
    numbers: NumberReading,
    context: &Arc<Context>,
) -> Result<Ruling, Error> {
    if !spec.rules.has_expressions() {
        return Ok(evaluate_here(spec, "{}", NumberReading::Exact, context, &Run::default()));
    }
    let run = if spec.rules.reads_run() {
        Box::pin(store.run_of(context)).await?
    } else {
        Run::default()
    };
    let bytes = arguments.text().len() + json::size_of_object(&context.0);
    if !spec.rules.is_costly(bytes) {
        return Ok(evaluate_here(spec, arguments.text(), numbers, context, &run));
    }
    let deadline = RULE_DEADLINE + Duration::from_secs(bytes as u64 >> 20);
    let (spec, arguments, context) = (Arc::clone(spec), arguments.clone(), Arc::clone(context));
    let judging =
        sys::try_offload(move || evaluate_here(&spec, arguments.text(), numbers, &context, &run));
    Ok(match tokio::time::timeout(deadline, judging).await {
        Ok(Ok(ruling)) => ruling,
        _ => {
            let reason = "the rules took too long over these arguments".to_owned();
            Ruling::new(Action::Deny, None, Some(reason))
        }
    })
}

fn evaluate_here(
    spec: &ToolSpec,
    arguments: &str,
    numbers: NumberReading,
    context: &Context,
    run: &Run,
) -> Ruling {
    let document = Document::parse(arguments);
    let facts = Facts { tool: spec.name(), args: document.root(), context, run };
    apply(&spec.rules, facts, numbers)
}

pub fn apply(rules: &Rules, facts: Facts, numbers: NumberReading) -> Ruling {
    let arguments = facts.args.text();
    if numbers == NumberReading::MaybeRounded && json::holds_number_that_may_be_rounded(arguments) {
        rules.judge_also_as_doubles(facts)
    } else {
        rules.judge(facts)
    }
}
