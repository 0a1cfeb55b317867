//! Rules and budgets: which calls are allowed, asked about or denied, and what they cost. The
//! strictest match wins, and whatever cannot be evaluated denies.

mod allowance;
mod amount;
mod approvers;
mod budget;
mod compile;
pub mod cursor;
mod expression;
mod functions;
mod glob;
mod lint;
mod number;
mod pattern;
mod reader;
mod rule;
#[cfg(test)]
mod tests;
mod traits;
mod value;

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::allowance::Allowance;
pub use self::amount::Amount;
pub use self::approvers::Approvers;
pub use self::budget::{Budget, BudgetText, Cost};
pub use self::compile::VARIABLES;
pub use self::expression::Expression;
use self::expression::{Call, CalledTool};
pub use self::glob::ToolGlob;
pub use self::lint::{NameInRun, Span, TypeTest};
use self::pattern::Syntax;
use self::reader::{Given, Numbers, Unreadable};
pub use self::rule::{Rule, RuleText};
pub use self::traits::{HINTS, Traits};
use crate::json::{Document, Node};
use crate::protocol::{Context, Json};

/// Arguments up to this size keep a rule without loops to microseconds.
const CHEAP_BYTES: usize = 16 << 10;
/// The same for rules that loop or match patterns.
const CHEAP_BYTES_IN_LOOPS: usize = 512;

/// What becomes of a call, from the mildest to the strictest.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Allow,
    Ask,
    Deny,
}

/// What a call is judged by.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub tool: &'a str,
    pub args: Node<'a>,
    pub context: &'a Context,
    pub run: &'a Run,
}

/// What a run has done so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Run {
    /// The tools that have started, the first one first.
    #[schemars(with = "Vec<String>")]
    pub tools: IndexSet<String>,
    /// Their tags.
    #[schemars(with = "Vec<String>")]
    pub tags: IndexSet<String>,
}

/// The rules' verdict on one call.
#[derive(Debug, Clone, PartialEq)]
pub struct Ruling {
    pub action: Action,
    /// The label of the rule that decided; `None` if it was `default_action`.
    pub rule: Option<String>,
    pub reason: Option<String>,
    /// Those whom every matching rule lets answer.
    pub approvers: Approvers,
    /// Empty for a call that is denied.
    pub costs: Vec<Cost>,
}

impl Ruling {
    pub fn new(action: Action, rule: Option<&str>, reason: Option<String>) -> Self {
        let (rule, approvers) = (rule.map(str::to_owned), Approvers::default());
        Self { action, rule, reason, approvers, costs: Vec::new() }
    }

    /// A rule that limits who may answer says why, even if another has decided.
    fn add_reason(&mut self, more: Option<&str>) {
        let Some(more) = more.filter(|_| self.action == Action::Ask) else { return };
        match &mut self.reason {
            Some(reason) if reason.contains(more) => {}
            Some(reason) => *reason = format!("{reason} {more}"),
            None => self.reason = Some(more.to_owned()),
        }
    }

    /// A call that nobody could approve is denied.
    fn limit_approvers(&mut self, approvers: &Approvers) {
        self.approvers.narrow(approvers);
        if self.action == Action::Ask && self.approvers.is_nobody() {
            let reason = "nobody is among the approvers of all the rules that ask about it";
            *self = Self::new(Action::Deny, self.rule.as_deref(), Some(reason.to_owned()));
        }
    }
}

/// A rule or a budget that could not be evaluated for a call.
struct Unevaluated<'a> {
    kind: &'static str,
    label: &'a str,
    cause: String,
}

/// Why a text is not a rule, or not a budget.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("{0}")]
    Glob(String),
    #[error("{}", mistake.message)]
    Expression { key: &'static str, mistake: compile::Mistake },
}

impl Flaw {
    fn in_key(key: &'static str) -> impl FnOnce(compile::Mistake) -> Self {
        move |mistake| Self::Expression { key, mistake }
    }
}

/// The rules and the budgets, and the action for a call that no rule matches.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    rules: Vec<Arc<Rule>>,
    budgets: Vec<Arc<Budget>>,
    default_action: Action,
    /// The tool that everything here is known to cover.
    narrowed_to: Option<Arc<str>>,
    /// Of that tool.
    traits: Traits,
}

#[derive(Serialize, Deserialize)]
struct Snapshot {
    default_action: Action,
    rules: Vec<RuleText>,
    /// Only where a rule reads them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    traits: Option<Traits>,
}

impl Rules {
    pub fn new(rules: impl IntoIterator<Item = Arc<Rule>>, default_action: Action) -> Self {
        Self { rules: rules.into_iter().collect(), default_action, ..Self::default() }
    }

    #[must_use]
    pub fn with_budgets(self, budgets: Vec<Arc<Budget>>) -> Self {
        Self { budgets, ..self }
    }

    /// What covers one tool, so that its calls match no globs.
    pub fn for_tool(&self, name: &str) -> Self {
        Self {
            rules: self.rules.iter().filter(|it| it.glob.covers(name)).cloned().collect(),
            budgets: self.budgets.iter().filter(|it| it.glob.covers(name)).cloned().collect(),
            default_action: self.default_action,
            narrowed_to: Some(name.into()),
            traits: self.traits.clone(),
        }
    }

    #[must_use]
    pub fn with_traits(self, traits: Traits) -> Self {
        Self { traits, ..self }
    }

    pub fn reads_traits(&self) -> bool {
        self.expressions().any(|expression| expression.reads_traits)
    }

    /// Whether a verdict can depend on more than the tool's name.
    pub fn has_expressions(&self) -> bool {
        self.expressions().next().is_some()
    }

    pub fn has_budgets(&self) -> bool {
        !self.budgets.is_empty()
    }

    pub fn reads_run(&self) -> bool {
        self.expressions().any(|expression| expression.reads_run)
    }

    /// Whether an expression reads a call's arguments, or an approver may be shown them.
    pub fn shows_arguments(&self) -> bool {
        let of_rules = self.rules.iter().map(|rule| rule.text.action);
        let of_budgets = self.budgets.iter().map(|budget| budget.text.action);
        let mut actions = of_rules.chain(of_budgets).chain([self.default_action]);
        self.has_expressions() || actions.any(|action| action == Action::Ask)
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let of_budgets = self.budgets.iter().flat_map(|budget| budget.expressions());
        let conditions = self.rules.iter().filter_map(|rule| rule.condition.as_ref());
        conditions.chain(of_budgets.map(|(_, expression)| expression))
    }

    /// The verdict of the strictest rule that matches, and of the first among equals.
    pub fn judge(&self, facts: Facts) -> Ruling {
        self.judge_with(facts, Numbers::AsWritten)
    }

    /// The stricter of that verdict and the one on the arguments as most JSON parsers read them,
    /// where a number with a fraction or an exponent is its nearest double.
    pub fn judge_also_as_doubles(&self, facts: Facts) -> Ruling {
        let (exact, rounded) = (self.judge(facts), self.judge_with(facts, Numbers::AsDoubles));
        let (mut ruling, other) =
            if rounded.action > exact.action { (rounded, exact) } else { (exact, rounded) };
        ruling.limit_approvers(&other.approvers);
        for cost in other.costs.into_iter().filter(|_| ruling.action != Action::Deny) {
            match ruling.costs.iter_mut().find(|known| known.account == cost.account) {
                Some(known) => known.amount = cost.amount.max(known.amount.clone()),
                None => ruling.costs.push(cost),
            }
        }
        ruling
    }

    /// Why there is no verdict on a recorded call, such as that it hangs on an `unreadable` value.
    pub fn obstacle(&self, facts: Facts, unreadable: Unreadable) -> Option<String> {
        Some(self.evaluate(facts, Numbers::AsWritten, Some(unreadable)).err()?.cause)
    }

    fn judge_with(&self, facts: Facts, numbers: Numbers) -> Ruling {
        self.evaluate(facts, numbers, None).unwrap_or_else(|Unevaluated { kind, label, cause }| {
            let reason = format!("The {kind} '{label}' could not be evaluated: {cause}.");
            Ruling::new(Action::Deny, Some(label), Some(reason))
        })
    }

    fn evaluate(
        &self,
        facts: Facts,
        numbers: Numbers,
        unreadable: Option<Unreadable>,
    ) -> Result<Ruling, Unevaluated<'_>> {
        let reads_context = self.expressions().any(|expression| expression.reads_context);
        let context = reads_context.then(|| Json::of(facts.context));
        let run = self.reads_run().then(|| Json::of(facts.run));
        let annotations = self.reads_traits().then(|| Json::of(&self.traits.annotations));
        let [context, run, annotations] = [&context, &run, &annotations]
            .map(|json| Document::parse(json.as_ref().map_or("null", Json::text)));
        let allowance = Allowance::for_call(facts.args.text().len() + context.root().text().len());
        let args = Given { node: facts.args, numbers };
        let tool = CalledTool {
            name: facts.tool,
            server: &self.traits.server,
            annotations: annotations.root(),
        };
        let call = Call::new(tool, args, context.root(), run.root(), &allowance)
            .with_unreadable(unreadable);
        let is_narrowed = self.narrowed_to.as_deref() == Some(facts.tool);
        let covers = |glob: &ToolGlob| is_narrowed || glob.covers(facts.tool);

        let mut matches = Vec::new();
        for rule in self.rules.iter().filter(|rule| covers(&rule.glob)) {
            match rule.holds_for(&call) {
                Ok(true) if rule.text.action == Action::Deny => return Ok(rule.ruling()),
                Ok(true) => matches.push(rule),
                Ok(false) => {}
                Err(cause) => {
                    return Err(Unevaluated { kind: "rule", label: &rule.text.label, cause });
                }
            }
        }
        let mut ruling = match matches.iter().min_by_key(|rule| Reverse(rule.text.action)) {
            Some(rule) => rule.ruling(),
            None => Ruling::new(self.default_action, None, None),
        };
        for rule in matches.iter().filter(|rule| !rule.text.approvers.is_anybody()) {
            ruling.add_reason(rule.text.reason.as_deref());
            ruling.limit_approvers(&rule.text.approvers);
        }
        if ruling.action == Action::Deny {
            return Ok(ruling);
        }
        for budget in self.budgets.iter().filter(|budget| covers(&budget.glob)) {
            match budget.cost(&call) {
                Ok(cost) => ruling.costs.extend(cost),
                Err(cause) => {
                    return Err(Unevaluated { kind: "budget", label: budget.label(), cause });
                }
            }
        }
        Ok(ruling)
    }

    /// Whether judging may take long enough to be worth another thread.
    pub fn is_costly(&self, argument_bytes: usize) -> bool {
        argument_bytes > CHEAP_BYTES_IN_LOOPS
            && self.expressions().any(|it| it.loops || argument_bytes > CHEAP_BYTES)
    }

    /// The rules as JSON, from which another process can `restore` them. Budgets are left to the
    /// sidecar that runs the call.
    pub fn snapshot(&self) -> Value {
        let rules = self.rules.iter().map(|rule| rule.text.clone()).collect();
        let traits = self.reads_traits().then(|| self.traits.clone());
        serde_json::json!(Snapshot { default_action: self.default_action, rules, traits })
    }

    pub fn restore(snapshot: &Value) -> Result<Self, String> {
        let stored = Snapshot::deserialize(snapshot).map_err(|error| error.to_string())?;
        let rules = stored
            .rules
            .into_iter()
            .map(|text| Rule::compile_with(text, Syntax::Re2OrRelease1).map(Arc::new));
        let rules = rules.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        Ok(Self::new(rules, stored.default_action).with_traits(stored.traits.unwrap_or_default()))
    }
}
