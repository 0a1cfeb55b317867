//! Rules: which calls are allowed, asked about or denied. The strictest match wins, and a rule
//! that cannot be evaluated denies.

mod budget;
mod compile;
mod condition;
mod functions;
mod lint;
mod number;
mod pattern;
mod reader;
#[cfg(test)]
mod tests;
mod value;

use std::cmp::Reverse;
use std::sync::Arc;

use globset::{Glob, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::budget::Budget;
use self::condition::{Call, Condition};
pub use self::lint::{NamedArgument, Span, TypeTest};
use self::pattern::Syntax;
use self::reader::{Given, Numbers};
use crate::json::{Document, Node};
use crate::protocol::{Arguments, Context, Json};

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

/// The rules' verdict on one call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ruling {
    pub action: Action,
    /// The label of the rule that decided; `None` if it was `default_action`.
    pub rule: Option<String>,
    pub reason: Option<String>,
}

/// A rule as it was written. It is stored with approvals, so its format must stay readable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RuleText {
    pub label: String,
    pub tool: String,
    pub when: Option<String>,
    pub action: Action,
    pub reason: Option<String>,
}

/// Why a rule's text is not a rule.
#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("{0}")]
    Glob(String),
    #[error("{}", .0.message)]
    Condition(compile::Mistake),
}

/// A rule that is ready to be evaluated.
#[derive(Debug)]
pub struct Rule {
    text: RuleText,
    /// `None` if `tool` is a plain name.
    glob: Option<GlobMatcher>,
    condition: Option<Condition>,
}

impl Rule {
    pub fn compile(text: RuleText) -> Result<Self, RuleError> {
        Self::compile_with(text, Syntax::Re2)
    }

    fn compile_with(text: RuleText, patterns: Syntax) -> Result<Self, RuleError> {
        let glob = text.tool.contains(['*', '?', '[', '{', '\\']).then(|| Glob::new(&text.tool));
        let glob = glob.transpose().map_err(|error| RuleError::Glob(error.kind().to_string()))?;
        let condition = text.when.as_deref().map(|when| compile::condition(when, patterns));
        let condition = condition.transpose().map_err(RuleError::Condition)?;
        Ok(Self { glob: glob.map(|glob| glob.compile_matcher()), condition, text })
    }

    pub fn covers(&self, tool: &str) -> bool {
        self.glob.as_ref().map_or(self.text.tool == tool, |glob| glob.is_match(tool))
    }

    pub fn named_arguments(&self) -> impl Iterator<Item = &NamedArgument> {
        self.condition.iter().flat_map(|condition| &condition.mentions.arguments)
    }

    /// The places where the condition takes `int` and `double` for ways of writing a number.
    pub fn misleading_type_tests(&self) -> impl Iterator<Item = &TypeTest> {
        self.condition.iter().flat_map(|condition| condition.mentions.lone_type_tests())
    }

    /// Whether the condition holds, or why it cannot be evaluated.
    pub fn holds(&self, tool: &str, args: &Arguments, context: &Context) -> Result<bool, String> {
        let (args, context) = (Json::of(args), Json::of(context));
        let (args, context) = (Document::parse(args.text()), Document::parse(context.text()));
        let args = Given { node: args.root(), numbers: Numbers::AsWritten };
        let budget = Budget::for_call(args.node.text().len());
        self.holds_for(&Call::new(tool, args, context.root(), &budget))
    }

    fn holds_for<'a>(&'a self, call: &Call<'a>) -> Result<bool, String> {
        self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(call))
    }

    fn ruling(&self, action: Action, reason: Option<String>) -> Ruling {
        Ruling { action, rule: Some(self.text.label.clone()), reason }
    }
}

/// A list of rules, and the action for a call that none of them matches.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    rules: Vec<Arc<Rule>>,
    default_action: Action,
    /// The tool that every rule here is known to cover.
    narrowed_to: Option<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
struct Snapshot {
    default_action: Action,
    rules: Vec<RuleText>,
}

impl Rules {
    pub fn new(rules: impl IntoIterator<Item = Arc<Rule>>, default_action: Action) -> Self {
        Self { rules: rules.into_iter().collect(), default_action, narrowed_to: None }
    }

    /// The rules that cover one tool, so that its calls match no globs.
    pub fn for_tool(&self, name: &str) -> Self {
        let rules = self.rules.iter().filter(|rule| rule.covers(name)).cloned();
        Self { narrowed_to: Some(name.into()), ..Self::new(rules, self.default_action) }
    }

    /// Whether a verdict can depend on a call's arguments or context.
    pub fn has_conditions(&self) -> bool {
        self.conditions().next().is_some()
    }

    /// Whether a condition reads a call's arguments, or an approver may be shown them.
    pub fn shows_arguments(&self) -> bool {
        let asks = |rule: &Arc<Rule>| rule.text.action == Action::Ask;
        self.has_conditions() || self.default_action == Action::Ask || self.rules.iter().any(asks)
    }

    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.rules.iter().filter_map(|rule| rule.condition.as_ref())
    }

    /// The verdict of the strictest rule that matches, and of the first among equals.
    pub fn judge(&self, tool: &str, args: Node, context: &Context) -> Ruling {
        self.judge_given(tool, Given { node: args, numbers: Numbers::AsWritten }, context)
    }

    /// The verdict on the arguments as most JSON parsers read them: a number with a fraction or an
    /// exponent is its nearest double.
    pub fn judge_as_doubles(&self, tool: &str, args: Node, context: &Context) -> Ruling {
        self.judge_given(tool, Given { node: args, numbers: Numbers::AsDoubles }, context)
    }

    fn judge_given(&self, tool: &str, args: Given, context: &Context) -> Ruling {
        let is_read = self.conditions().any(|condition| condition.reads_context);
        let context = is_read.then(|| Json::of(context));
        let context = Document::parse(context.as_ref().map_or("null", Json::text));
        let budget = Budget::for_call(args.node.text().len() + context.root().text().len());
        let call = Call::new(tool, args, context.root(), &budget);
        let narrowed = self.narrowed_to.as_deref() == Some(tool);
        let mut matches = Vec::new();
        for rule in self.rules.iter().filter(|rule| narrowed || rule.covers(tool)) {
            match rule.holds_for(&call) {
                Ok(true) if rule.text.action == Action::Deny => {
                    return rule.ruling(Action::Deny, rule.text.reason.clone());
                }
                Ok(true) => matches.push(rule),
                Ok(false) => {}
                Err(cause) => {
                    let label = &rule.text.label;
                    let reason = format!("The rule '{label}' could not be evaluated: {cause}.");
                    return rule.ruling(Action::Deny, Some(reason));
                }
            }
        }
        match matches.into_iter().min_by_key(|rule| Reverse(rule.text.action)) {
            Some(rule) => rule.ruling(rule.text.action, rule.text.reason.clone()),
            None => Ruling { action: self.default_action, rule: None, reason: None },
        }
    }

    /// Whether judging may take long enough to be worth another thread.
    pub fn is_costly(&self, argument_bytes: usize) -> bool {
        argument_bytes > CHEAP_BYTES_IN_LOOPS
            && self.conditions().any(|condition| condition.loops || argument_bytes > CHEAP_BYTES)
    }

    /// The rules as JSON, from which another process can `restore` them.
    pub fn snapshot(&self) -> Value {
        let rules = self.rules.iter().map(|rule| rule.text.clone()).collect();
        serde_json::json!(Snapshot { default_action: self.default_action, rules })
    }

    pub fn restore(snapshot: &Value) -> Result<Self, String> {
        let stored = Snapshot::deserialize(snapshot).map_err(|error| error.to_string())?;
        let rules = stored
            .rules
            .into_iter()
            .map(|text| Rule::compile_with(text, Syntax::Re2OrRelease1).map(Arc::new));
        let rules = rules.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        Ok(Self::new(rules, stored.default_action))
    }

    /// The globs that match none of these tools.
    pub fn unmatched(&self, names: &[&str]) -> Vec<String> {
        let idle = self.rules.iter().filter(|rule| !names.iter().any(|name| rule.covers(name)));
        idle.map(|rule| rule.text.tool.clone()).collect()
    }
}
