//! All the rules and budgets of a configuration, and judging a call by them.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::Action;
use super::allowance::Allowance;
use super::budget::Budget;
use super::expression::{CallScope, Expression, Variables};
use super::facts::Facts;
use super::failure::EvalError;
use super::glob::ToolGlob;
use super::input::{InputNode, NumberMode, Unreadable};
use super::pattern::Syntax;
use super::rule::{Rule, RuleText};
use super::ruling::Ruling;
use super::traits::ToolTraits;
use crate::json::Document;
use crate::protocol::Json;

/// Arguments up to this size keep a rule without loops to microseconds.
const CHEAP_BYTES: usize = 16 << 10;
/// Arguments up to this size keep a rule that loops or matches patterns to microseconds.
const CHEAP_BYTES_IN_LOOPS: usize = 512;

/// The rules and the budgets, and the action for a call that no rule matches.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    rules: Vec<Arc<Rule>>,
    budgets: Vec<Arc<Budget>>,
    default_action: Action,
    /// Set by [`Self::for_tool`]: every rule and budget here is known to cover this tool.
    narrowed_to: Option<Arc<str>>,
    /// What `server` and `annotations` are in expressions.
    traits: ToolTraits,
}

/// The form in which rules are stored with a request for approval.
#[derive(Serialize, Deserialize)]
struct StoredRules {
    default_action: Action,
    rules: Vec<RuleText>,
    /// Left out unless a rule reads `server` or `annotations`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    traits: Option<ToolTraits>,
}

/// A rule or a budget that could not be evaluated for a call.
struct Unevaluated<'a> {
    kind: &'static str,
    label: &'a str,
    cause: EvalError,
}

impl Rules {
    pub fn new(rules: impl IntoIterator<Item = Arc<Rule>>, default_action: Action) -> Self {
        Self { rules: rules.into_iter().collect(), default_action, ..Self::default() }
    }

    #[must_use]
    pub fn with_budgets(self, budgets: Vec<Arc<Budget>>) -> Self {
        Self { budgets, ..self }
    }

    /// Only the rules and budgets that cover one tool, so that judging its calls tests no glob.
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
    pub fn with_traits(self, traits: ToolTraits) -> Self {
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
        self.judge_with(facts, NumberMode::AsWritten)
    }

    /// The stricter of [`Self::judge`] and the verdict on the arguments as most JSON parsers read
    /// them, where a number with a fraction or an exponent is its nearest double.
    pub fn judge_also_as_doubles(&self, facts: Facts) -> Ruling {
        self.judge(facts).strictest(self.judge_with(facts, NumberMode::AsDoubles))
    }

    /// Why the rules cannot be evaluated for a recorded call, if they cannot. One cause is that
    /// they need a value that is `unreadable`.
    pub fn evaluation_error(&self, facts: Facts, unreadable: Unreadable) -> Option<EvalError> {
        let failure = self.evaluate(facts, NumberMode::AsWritten, Some(unreadable)).err()?;
        Some(failure.cause)
    }

    /// Whether the condition of one `rule` holds for an example, or why it cannot be evaluated. The
    /// rule's glob is not tested.
    pub fn try_condition(
        rule: &Arc<Rule>,
        facts: Facts,
        traits: ToolTraits,
    ) -> Result<bool, String> {
        let alone = Self {
            rules: vec![Arc::clone(rule)],
            narrowed_to: Some(facts.tool.into()),
            traits,
            ..Self::default()
        };
        match alone.evaluate(facts, NumberMode::AsWritten, None) {
            Ok(ruling) => Ok(ruling.rule.is_some()),
            Err(failure) => Err(failure.cause.to_string()),
        }
    }

    pub(super) fn judge_with(&self, facts: Facts, numbers: NumberMode) -> Ruling {
        self.evaluate(facts, numbers, None).unwrap_or_else(|Unevaluated { kind, label, cause }| {
            let reason = format!("The {kind} '{label}' could not be evaluated: {cause}.");
            Ruling::new(Action::Deny, Some(label), Some(reason))
        })
    }

    fn evaluate(
        &self,
        facts: Facts,
        numbers: NumberMode,
        unreadable: Option<Unreadable>,
    ) -> Result<Ruling, Unevaluated<'_>> {
        // A variable is turned into JSON only if some expression reads it.
        let reads_context = self.expressions().any(|expression| expression.reads_context);
        let context = reads_context.then(|| Json::of(facts.context));
        let run = self.reads_run().then(|| Json::of(facts.run));
        let annotations = self.reads_traits().then(|| Json::of(&self.traits.annotations));
        let [context, run, annotations] = [&context, &run, &annotations]
            .map(|json| Document::parse(json.as_ref().map_or("null", Json::text)));
        let variables = Variables {
            tool: facts.tool,
            server: &self.traits.server,
            args: InputNode { node: facts.args, numbers },
            context: context.root(),
            run: run.root(),
            annotations: annotations.root(),
        };
        let allowance = Allowance::for_call(variables.call_bytes());
        let scope = CallScope::new(variables, &allowance, unreadable);
        let is_narrowed = self.narrowed_to.as_deref() == Some(facts.tool);
        let covers = |glob: &ToolGlob| is_narrowed || glob.covers(facts.tool);

        let mut matches = Vec::new();
        for rule in self.rules.iter().filter(|rule| covers(&rule.glob)) {
            match rule.holds(&scope) {
                Ok(true) if rule.text.action == Action::Deny => return Ok(rule.ruling()),
                Ok(true) => matches.push(&**rule),
                Ok(false) => {}
                Err(cause) => {
                    return Err(Unevaluated { kind: "rule", label: &rule.text.label, cause });
                }
            }
        }
        let mut ruling = self.ruling_of(&matches);
        if ruling.action == Action::Deny {
            return Ok(ruling);
        }
        for budget in self.budgets.iter().filter(|budget| covers(&budget.glob)) {
            match budget.cost(&scope) {
                Ok(cost) => ruling.costs.extend(cost),
                Err(cause) => {
                    return Err(Unevaluated { kind: "budget", label: budget.label(), cause });
                }
            }
        }
        Ok(ruling)
    }

    /// What the rules that match a call say together.
    fn ruling_of(&self, matches: &[&Rule]) -> Ruling {
        let mut ruling = match matches.iter().min_by_key(|rule| Reverse(rule.text.action)) {
            Some(rule) => rule.ruling(),
            None => Ruling::new(self.default_action, None, None),
        };
        for rule in matches.iter().filter(|rule| !rule.text.approvers.is_anybody()) {
            // A rule that limits who may answer says why, even if another rule has decided.
            if let Some(reason) = &rule.text.reason {
                ruling.add_reason(reason);
            }
            ruling.limit_approvers(&rule.text.approvers);
        }
        ruling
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
        serde_json::json!(StoredRules { default_action: self.default_action, rules, traits })
    }

    pub fn restore(snapshot: &Value) -> Result<Self, String> {
        let stored = StoredRules::deserialize(snapshot).map_err(|error| error.to_string())?;
        let mut rules = Vec::new();
        for text in stored.rules {
            let rule = Rule::compile_with(text, Syntax::Re2OrRelease1);
            rules.push(Arc::new(rule.map_err(|error| error.to_string())?));
        }
        Ok(Self::new(rules, stored.default_action).with_traits(stored.traits.unwrap_or_default()))
    }
}
