//! Resolving `[[rule]]` and `[[budget]]`.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::error;
use super::file::{BudgetAction, BudgetTable, Example, RuleTable};
use super::resolve::Resolver;
use super::warnings::{Guard, GuardKind, RuledArgument};
use crate::diagnostic::Diagnostic;
use crate::json::Document;
use crate::protocol::Json;
use crate::rules::{
    Action, Amount, Approvers, Budget, BudgetText, Expression, Facts, Flaw, NameInRun, Rule,
    RuleText, Span, ToolGlob, Traits, TypeTest,
};

impl Resolver<'_> {
    pub fn rule(&mut self, at: &str, table: RuleTable) -> Option<Arc<Rule>> {
        let RuleTable { name, tool, when, action, reason, approvers, examples } = table;
        let tool = self.glob(at, tool, GuardKind::Rule);
        let number = at.trim_start_matches("/rule/").parse().map_or(0, |index: usize| index + 1);
        let label = name.unwrap_or_else(|| format!("#{number} {tool}"));
        let approvers = self.approvers(&format!("{at}/approvers"), approvers, action);
        let text = RuleText { label, tool: tool.clone(), when, action, reason, approvers };
        let rule = Rule::compile(text).map_err(|flaw| self.report(at, flaw)).ok()?;
        for (index, example) in examples.iter().enumerate() {
            self.example(&format!("{at}/examples/{index}"), &rule, &tool, example);
        }
        if let Some(condition) = &rule.condition {
            self.note_mentions(&format!("{at}/when"), condition, &rule.glob, GuardKind::Rule);
        }
        Some(Arc::new(rule))
    }

    fn approvers(&mut self, at: &str, names: Option<Vec<String>>, action: Action) -> Approvers {
        let Some(names) = names else { return Approvers::default() };
        if action != Action::Ask {
            self.problem(at, "'approvers' needs action = \"ask\"");
        } else if names.is_empty() {
            self.problem(at, "'approvers' is empty, so nobody could answer").help =
                Some("name somebody, or write action = \"deny\"".to_owned());
        } else if names.iter().any(|name| name.is_empty() || name.trim() != name) {
            self.problem(at, "a name in 'approvers' is empty, or begins or ends with a space");
        }
        Approvers(Some(names))
    }

    pub fn budget(&mut self, at: &str, table: BudgetTable) -> Option<Arc<Budget>> {
        let BudgetTable { name, tool, when, amount, per, window, max, action, reason } = table;
        let max = Amount::parse(max.as_str()).unwrap_or_else(|| {
            self.problem(&format!("{at}/max"), "'max' must be 0 or more");
            Amount::default()
        });
        let action = match action {
            BudgetAction::Deny => Action::Deny,
            BudgetAction::Ask => Action::Ask,
        };
        let tool = self.glob(at, tool, GuardKind::Budget);
        let window = self.positive(&format!("{at}/window"), window);
        let text = BudgetText { name, tool, when, amount, per, window, max, action, reason };
        let budget = Budget::compile(text).map_err(|flaw| self.report(at, flaw)).ok()?;
        for (key, expression) in budget.expressions() {
            self.note_mentions(&format!("{at}/{key}"), expression, &budget.glob, GuardKind::Budget);
        }
        if !self.budget_identities.insert(budget.identity.clone()) {
            match &budget.text.name {
                Some(name) => self.problem(
                    &format!("{at}/name"),
                    format!("another [[budget]] is named '{name}'"),
                ),
                None => self.problem(at, "another [[budget]] counts just the same; keep the lower"),
            };
        }
        Some(Arc::new(budget))
    }

    pub fn glob(&mut self, at: &str, tool: Option<String>, kind: GuardKind) -> String {
        let Some(tool) = tool else { return "*".to_owned() };
        let span = self.document.span(&format!("{at}/tool"));
        self.guards.push(Guard { name: tool.clone(), span, kind });
        tool
    }

    pub fn report(&mut self, at: &str, flaw: Flaw) {
        match flaw {
            Flaw::Glob(cause) => {
                self.problem(&format!("{at}/tool"), format!("'tool' is not a valid glob: {cause}"));
            }
            Flaw::Expression { key, mistake } => {
                let span = self.span_in_expression(&format!("{at}/{key}"), mistake.span);
                self.problems
                    .push(Diagnostic { help: mistake.help, ..error(mistake.message, span) });
            }
        }
    }

    fn note_mentions(
        &mut self,
        at: &str,
        expression: &Expression,
        glob: &ToolGlob,
        kind: GuardKind,
    ) {
        for argument in &expression.mentions.arguments {
            let (name, span) =
                (argument.name.clone(), self.span_in_expression(at, argument.span.clone()));
            self.ruled_arguments.push(RuledArgument { glob: glob.clone(), kind, name, span });
        }
        for named in &expression.mentions.names_in_run {
            let span = Some(self.span_in_expression(at, named.span.clone()));
            self.names_in_run.push(NameInRun { span, ..named.clone() });
        }
        for (name, span) in expression.mentions.servers.iter().filter(|(name, _)| !name.is_empty())
        {
            self.ruled_servers.push((name.clone(), self.span_in_expression(at, span.clone())));
        }
        for TypeTest { name, span, .. } in expression.mentions.lone_type_tests() {
            let (message, help) = match *name {
                "double" => (
                    "500.0 is not a double here: type() goes by a number's value",
                    "x % 1 != 0 for a fraction",
                ),
                _ => (
                    "500.0 is an int here too: type() goes by a number's value",
                    "x % 1 == 0 for a whole one",
                ),
            };
            let help = format!("write type(x) in [int, double] for any number, or {help}");
            let span = self.span_in_expression(at, span.clone());
            self.warnings.push(Diagnostic::warning(message).at(span).help(help));
        }
    }

    /// The place in the file of a place in the expression at `at`.
    fn span_in_expression(&self, at: &str, inside: Span) -> Range<usize> {
        let (whole, written) = (self.document.span(at), self.document.value.pointer(at));
        // With escapes in the string, places in the expression are not places in the file.
        let start = written
            .and_then(Value::as_str)
            .and_then(|written| self.source.text[whole.clone()].find(written));
        match (start.map(|start| whole.start + start), inside) {
            (Some(start), Some(inside)) => start + inside.start..start + inside.end,
            _ => whole,
        }
    }

    fn example(&mut self, at: &str, rule: &Rule, glob: &str, example: &Example) {
        let Example { tool, args, context, run, server, annotations, matches } = example;
        let traits = Traits::new(server, annotations.as_ref());
        let args = Json::of(args);
        let args = Document::parse(args.text());
        let outcome = match tool.as_deref() {
            Some(tool) if !rule.glob.covers(tool) => Ok(false),
            tool => rule.holds(
                Facts { tool: tool.unwrap_or(glob), args: args.root(), context, run },
                &traits,
            ),
        };
        let message = match outcome {
            Ok(matched) if matched == *matches => return,
            Ok(true) => "the rule matches this example, but must not".to_owned(),
            Ok(false) => "the rule must match this example, but does not".to_owned(),
            Err(cause) => format!("the rule fails on this example, and would deny it: {cause}"),
        };
        self.problem(at, message);
    }
}
