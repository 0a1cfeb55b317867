//! Stage 2: the rules, then the host's hook, then the rules again on what it rewrote.

use std::time::Duration;

use super::Executor;
use super::invocation::{Invocation, denied};
use super::validate::{self, Checked};
use crate::json::Document;
use crate::protocol::{Arguments, BeforeResult, Context, Error, Json, Output};
use crate::rules::{Action, Ruling};
use crate::store::Event;
use crate::tools::{Guard, Tool};

/// A rule that takes longer than this denies.
const RULE_DEADLINE: Duration = Duration::from_secs(5);

pub(super) enum Screened {
    /// Nothing denies the call, though it may need approval.
    Passed(Box<Passed>),
    /// A hook gave the result.
    Answered(Output),
}

pub(super) struct Passed {
    pub checked: Checked,
    pub ruling: Ruling,
    /// The arguments that the hook was given, if it rewrote them.
    pub before_hook: Option<Arguments>,
}

impl Executor {
    pub(super) async fn screen(
        &self,
        invocation: &mut Invocation,
        tool: &Tool,
        checked: Checked,
    ) -> Result<Screened, Error> {
        let ruling = rule(invocation, tool, &checked).await?;
        let passed = match self.before(invocation, &checked.call).await? {
            BeforeResult { deny: Some(reason), .. } => return Err(denied(tool.name(), &reason)),
            BeforeResult { value: Some(value), .. } => {
                invocation.journal.push(Event::Replaced { error: None });
                return Ok(Screened::Answered(Output::of(value)));
            }
            BeforeResult { arguments: Some(rewritten), .. } => {
                let rewritten = rewrite(invocation, tool, &checked, &rewritten)?;
                let ruling = rule(invocation, tool, &rewritten).await?;
                Passed { checked: rewritten, ruling, before_hook: Some(checked.into_arguments()) }
            }
            _ => Passed { checked, ruling, before_hook: None },
        };
        Ok(Screened::Passed(Box::new(passed)))
    }
}

fn rewrite(
    invocation: &mut Invocation,
    tool: &Tool,
    given: &Checked,
    text: &Json,
) -> Result<Checked, Error> {
    let changed = validate::parse(tool.name(), text)?;
    let sent = validate::as_sent(&tool.guard, changed, given.arguments(), given.arguments());
    let checked = validate::check(invocation, tool, sent).map_err(|mut error| {
        let issues = error.message.split_once('\n').map_or("", |(_, issues)| issues);
        error.message = format!(
            "Tool '{}' did not run: a hook rewrote its arguments into ones that do not fit.\n{issues}",
            tool.name()
        );
        error
    })?;
    invocation
        .journal
        .push(Event::Rewritten { arguments: checked.masked(invocation, &tool.guard) });
    Ok(checked)
}

/// Applies the rules, and notes what they said.
pub(super) async fn rule(
    invocation: &mut Invocation,
    tool: &Tool,
    checked: &Checked,
) -> Result<Ruling, Error> {
    let size = checked.call.arguments.text().len();
    let mut ruling = judge(&tool.guard, || checked.arguments(), size, &invocation.context).await;
    ruling.reason = ruling.reason.map(|reason| invocation.masked(reason));
    if ruling.rule.is_some() || ruling.action != Action::Allow {
        let (rule, reason) = (ruling.rule.clone(), ruling.reason.clone());
        invocation.journal.push(Event::Ruled { action: ruling.action, rule, reason });
    }
    unless_denied(tool.name(), ruling)
}

pub(super) fn unless_denied(tool: &str, ruling: Ruling) -> Result<Ruling, Error> {
    match (ruling.action, &ruling.reason, &ruling.rule) {
        (Action::Deny, Some(reason), _) => Err(denied(tool, reason)),
        (Action::Deny, None, Some(_)) => Err(denied(tool, "a rule forbids it")),
        (Action::Deny, None, None) => Err(denied(tool, "no rule allows it")),
        _ => Ok(ruling),
    }
}

/// `size` is that of the arguments as text. They are read only if the tool has rules.
pub(super) async fn judge<'a>(
    guard: &Guard,
    arguments: impl FnOnce() -> &'a Arguments,
    size: usize,
    context: &Context,
) -> Ruling {
    if guard.rules.is_empty() {
        return guard.rules.judge(&guard.name, Document::parse("{}").root(), context);
    }
    let filled = Json::of(&guard.schema.with_defaults(arguments()));
    if !guard.rules.is_costly(size) {
        return guard.rules.judge(&guard.name, Document::parse(filled.text()).root(), context);
    }
    let (rules, name) = (guard.rules.clone(), guard.name.clone());
    let context = context.clone();
    let judging = tokio::task::spawn_blocking(move || {
        rules.judge(&name, Document::parse(filled.text()).root(), &context)
    });
    match tokio::time::timeout(RULE_DEADLINE, judging).await {
        Ok(Ok(ruling)) => ruling,
        _ => Ruling {
            action: Action::Deny,
            rule: None,
            reason: Some("the rules took too long over these arguments".to_owned()),
        },
    }
}
