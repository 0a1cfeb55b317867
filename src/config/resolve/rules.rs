//! Resolving `[[rule]]` and `[[budget]]`.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::resolver::Resolver;
use crate::config::diagnostics::error_at;
use crate::config::file::{BudgetAction, BudgetTable, Example, RuleTable};
use crate::config::references::{ArgumentReference, NameReference, TableKind};
use crate::diagnostic::Diagnostic;
use crate::json::Document;
use crate::protocol::Json;
use crate::rules::{
    Action, Amount, Approvers, Budget, BudgetText, CompileError, Expression, Facts, Mention, Rule,
    RuleText, Rules, ToolGlob, ToolTraits, TypeTest,
};

impl Resolver<'_> {
    pub fn rule(&mut self, at: &str, table: RuleTable) -> Option<Arc<Rule>> {
        let RuleTable { name, tool, when, action, reason, approvers, examples } = table;
        let tool = self.tool_glob(at, tool, TableKind::Rule);
        let number = at.trim_start_matches("/rule/").parse().map_or(0, |index: usize| index + 1);
        let label = name.unwrap_or_else(|| format!("#{number} {tool}"));
        let approvers = self.approvers(&format!("{at}/approvers"), approvers, action);
        let text = RuleText { label, tool: tool.clone(), when, action, reason, approvers };
        let rule = Arc::new(self.compiled(at, Rule::compile(text))?);
        for (index, example) in examples.iter().enumerate() {
            self.check_example(&format!("{at}/examples/{index}"), &rule, &tool, example);
        }
        if let Some(condition) = &rule.condition {
            self.note_mentions(&format!("{at}/when"), condition, &rule.glob, TableKind::Rule);
        }
        Some(rule)
    }

    fn approvers(&mut self, at: &str, names: Option<Vec<String>>, action: Action) -> Approvers {
        let Some(names) = names else { return Approvers::default() };
        if action != Action::Ask {
            self.problem(at, "'approvers' needs action = \"ask\"");
        } else if names.is_empty() {
            let help = "name somebody, or write action = \"deny\"";
            self.problem_with_help(at, "'approvers' is empty, so nobody could answer", help);
        } else if names.iter().any(|name| name.is_empty() || name.trim() != name) {
            self.problem(at, "a name in 'approvers' is empty, or begins or ends with a space");
        }
        Approvers(Some(names))
    }

    pub fn budget(&mut self, at: &str, table: BudgetTable) -> Option<Arc<Budget>> {
        let BudgetTable { name, tool, when, amount, per, window, max, action, reason } = table;
        let max = Amount::parse(max.as_str()).ok_or_else(|| "'max' must be 0 or more".to_owned());
        let max = self.ok_or_report(&format!("{at}/max"), max).unwrap_or_default();
        let action = match action {
            BudgetAction::Deny => Action::Deny,
            BudgetAction::Ask => Action::Ask,
        };
        let tool = self.tool_glob(at, tool, TableKind::Budget);
        let window = self.positive(&format!("{at}/window"), window);
        let text = BudgetText { name, tool, when, amount, per, window, max, action, reason };
        let budget = self.compiled(at, Budget::compile(text))?;
        for (key, expression) in budget.expressions() {
            self.note_mentions(&format!("{at}/{key}"), expression, &budget.glob, TableKind::Budget);
        }
        if !self.budget_identities.insert(budget.identity.clone()) {
            match &budget.text.name {
                Some(name) => self.problem(
                    &format!("{at}/name"),
                    format!("another [[budget]] is named '{name}'"),
                ),
                None => self.problem(at, "another [[budget]] counts just the same; keep the lower"),
            }
        }
        Some(Arc::new(budget))
    }

    /// The rule or the budget of the table at `at`. `None` if it did not compile, which is
    /// reported.
    fn compiled<T>(&mut self, at: &str, result: Result<T, CompileError>) -> Option<T> {
        match result {
            Ok(compiled) => return Some(compiled),
            Err(CompileError::Glob(cause)) => self.invalid_tool_glob(at, &cause),
            Err(CompileError::Expression { key, error }) => {
                let span = self.span_in_expression(&format!("{at}/{key}"), error.span);
                self.problems
                    .push(Diagnostic { help: error.help, ..error_at(error.message, span) });
            }
        }
        None
    }

    /// Notes the names in the expression at `at`, for the warnings once the tools are known.
    fn note_mentions(
        &mut self,
        at: &str,
        expression: &Expression,
        glob: &ToolGlob,
        table: TableKind,
    ) {
        let mentions = &expression.mentions;
        let in_file = |mentions: &[Mention]| -> Vec<_> {
            let reference = |Mention { name, span }: &Mention| NameReference {
                name: name.clone(),
                span: self.span_in_expression(at, span.clone()),
            };
            mentions.iter().map(reference).collect()
        };
        let [arguments, tools, tags, servers] =
            [&mentions.arguments, &mentions.tools, &mentions.tags, &mentions.servers]
                .map(|mentions| in_file(mentions));
        let references = &mut self.config.references;
        for argument in arguments {
            references.arguments.push(ArgumentReference { table, glob: glob.clone(), argument });
        }
        references.run_tools.extend(tools);
        references.run_tags.extend(tags);
        // `server == ''` tests for a tool of no server.
        references.servers.extend(servers.into_iter().filter(|server| !server.name.is_empty()));
        self.warn_of_type_tests(at, expression);
    }

    fn warn_of_type_tests(&mut self, at: &str, expression: &Expression) {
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
            self.config.warnings.push(Diagnostic::warning(message).at(span).help(help));
        }
    }

    /// The place in the file of a place in the expression at `at`.
    fn span_in_expression(&self, at: &str, inside: Option<Range<usize>>) -> Range<usize> {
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

    fn check_example(&mut self, at: &str, rule: &Arc<Rule>, glob: &str, example: &Example) {
        let Example { tool, args, context, run, server, annotations, matches } = example;
        let traits = ToolTraits::new(server, annotations.as_ref());
        let args = Json::of(args);
        let args = Document::parse(args.text());
        let outcome = match tool.as_deref() {
            Some(tool) if !rule.glob.covers(tool) => Ok(false),
            tool => {
                let facts = Facts { tool: tool.unwrap_or(glob), args: args.root(), context, run };
                Rules::try_condition(rule, facts, traits)
            }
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
