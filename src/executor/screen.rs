//! Stage 3: the rules, then the host's hook, then the rules again on what it rewrote.

use std::sync::Arc;
use std::time::Duration;

use super::errors::denied;
use super::hooks::RegisteredHooks;
use super::invocation::Invocation;
use super::settle::Settled;
use crate::json::{self, Document};
use crate::protocol::{BeforeResult, Context, Error, ErrorKind, Json, Output};
use crate::rules::{Action, Facts, Rules, Ruling, Run};
use crate::store::{Event, Store};
use crate::tools::{Guard, Tool};

/// Rules that take longer than this deny. Each MiB of arguments adds a second, to read them in.
const RULE_DEADLINE: Duration = Duration::from_secs(5);

pub enum Screened {
    /// Nothing denies the call, though it may need approval.
    Passed(Box<Passed>),
    /// A hook gave the result.
    Answered(Output),
}

pub struct Passed {
    pub settled: Settled,
    pub ruling: Ruling,
    /// The call as the hook was given it, if it rewrote it.
    pub before_hook: Option<Settled>,
}

impl Passed {
    /// Whether the tool's `confirm` or a rule wants approval.
    pub fn asks(&self, tool: &Tool) -> bool {
        tool.options().confirm == Some(true) || self.ruling.action == Action::Ask
    }
}

/// What is known of how the tool reads numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbers {
    /// Its owner has converted them.
    Exact,
    /// It may read a fraction as a double, so the rules must hold for that too.
    MaybeRounded,
}

pub async fn screen(
    invocation: &Invocation,
    hooks: &RegisteredHooks,
    store: &Store,
    settled: Settled,
    events: &mut Vec<Event>,
) -> Result<Screened, Error> {
    let ruling = rule(invocation, store, &settled, events).await?;
    let passed = match hooks.before(invocation, settled.seen()).await? {
        BeforeResult { deny: Some(reason), .. } => return Err(denied(invocation.name(), &reason)),
        BeforeResult { value: Some(value), .. } => {
            events.push(Event::Replaced { error: None });
            return Ok(Screened::Answered(Output::of(value)));
        }
        BeforeResult { arguments: Some(arguments), .. } => {
            let rewritten = Box::pin(rewrite(invocation, &settled, &arguments)).await?;
            let arguments = invocation.mask_arguments(rewritten.seen()).await;
            events.push(Event::Rewritten { arguments });
            let ruling = rule(invocation, store, &rewritten, events).await?;
            Passed { settled: rewritten, ruling, before_hook: Some(settled) }
        }
        _ => Passed { settled, ruling, before_hook: None },
    };
    Ok(Screened::Passed(Box::new(passed)))
}

async fn rewrite(
    invocation: &Invocation,
    given: &Settled,
    arguments: &Json,
) -> Result<Settled, Error> {
    let rewritten = async {
        let arguments = invocation.with_guard(arguments, Guard::read_edit).await?;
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

/// Applies the rules, and notes what they said.
pub async fn rule(
    invocation: &Invocation,
    store: &Store,
    settled: &Settled,
    events: &mut Vec<Event>,
) -> Result<Ruling, Error> {
    let mut ruling = ruling_on(invocation, store, settled).await?;
    ruling.reason = ruling.reason.map(|reason| invocation.mask_text(reason));
    if ruling.rule.is_some() || ruling.action != Action::Allow {
        let (rule, reason) = (ruling.rule.clone(), ruling.reason.clone());
        events.push(Event::Ruled { action: ruling.action, rule, reason });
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

pub async fn ruling_on(
    invocation: &Invocation,
    store: &Store,
    settled: &Settled,
) -> Result<Ruling, Error> {
    let numbers = if settled.is_converted() { Numbers::Exact } else { Numbers::MaybeRounded };
    judge(&invocation.ruling_guard(), store, settled.seen(), numbers, &invocation.context).await
}

pub async fn judge(
    guard: &Arc<Guard>,
    store: &Store,
    arguments: &Json,
    numbers: Numbers,
    context: &Arc<Context>,
) -> Result<Ruling, Error> {
    if !guard.rules.has_expressions() {
        return Ok(judge_here(guard, "{}", Numbers::Exact, context, &Run::default()));
    }
    let run = if guard.rules.reads_run() {
        Box::pin(store.run_of(context)).await?
    } else {
        Run::default()
    };
    let bytes = arguments.text().len() + json::size_of_object(&context.0);
    if !guard.rules.is_costly(bytes) {
        return Ok(judge_here(guard, arguments.text(), numbers, context, &run));
    }
    let deadline = RULE_DEADLINE + Duration::from_secs(bytes as u64 >> 20);
    let (guard, arguments, context) = (Arc::clone(guard), arguments.clone(), Arc::clone(context));
    let judging = tokio::task::spawn_blocking(move || {
        judge_here(&guard, arguments.text(), numbers, &context, &run)
    });
    Ok(match tokio::time::timeout(deadline, judging).await {
        Ok(Ok(ruling)) => ruling,
        _ => {
            let reason = "the rules took too long over these arguments".to_owned();
            Ruling::new(Action::Deny, None, Some(reason))
        }
    })
}

fn judge_here(
    guard: &Guard,
    arguments: &str,
    numbers: Numbers,
    context: &Context,
    run: &Run,
) -> Ruling {
    let document = Document::parse(arguments);
    let facts = Facts { tool: &guard.name, args: document.root(), context, run };
    apply_rules(&guard.rules, facts, numbers)
}

pub fn apply_rules(rules: &Rules, facts: Facts, numbers: Numbers) -> Ruling {
    let arguments = facts.args.text();
    if numbers == Numbers::MaybeRounded && json::holds_number_that_may_be_rounded(arguments) {
        rules.judge_also_as_doubles(facts)
    } else {
        rules.judge(facts)
    }
}
