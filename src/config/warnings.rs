//! What is wrong with a configuration only in view of its tools and its folder: a misspelt guard
//! guards nothing.

use std::ops::Range;

use super::{Config, missing_paths, suggest_quoted};
use crate::diagnostic::{Diagnostic, Report};
use crate::rules::{NameInRun, ToolGlob};
use crate::suggest;

/// A `[tool.NAME]`, or the glob of a rule or a budget.
#[derive(Debug, Clone)]
pub struct Guard {
    pub(super) name: String,
    pub(super) span: Range<usize>,
    pub(super) kind: GuardKind,
}

#[derive(Debug, Clone, Copy)]
pub enum GuardKind {
    Options,
    Rule,
    Budget,
    Notify,
}

impl GuardKind {
    fn noun(self) -> &'static str {
        match self {
            Self::Options => "table",
            Self::Rule => "rule",
            Self::Budget => "budget",
            Self::Notify => "notification",
        }
    }
}

/// A place where an expression names an argument.
#[derive(Debug, Clone)]
pub struct RuledArgument {
    pub(super) glob: ToolGlob,
    pub(super) kind: GuardKind,
    pub(super) name: String,
    pub(super) span: Range<usize>,
}

#[derive(Debug, Clone)]
pub struct KnownTool {
    pub name: String,
    /// `None` if it takes arguments that its schema does not name.
    pub arguments: Option<Vec<String>>,
    pub tags: Vec<String>,
}

impl Config {
    /// Every warning about the file. `tools` is `None` unless all of them are known.
    pub fn all_warnings(&self, tools: Option<&[KnownTool]>) -> Option<Report> {
        let mut diagnostics = self.warnings.clone();
        diagnostics.extend(self.source.iter().flat_map(|source| missing_paths(source)));
        if let Some(tools) = tools {
            let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            diagnostics.extend(self.idle_guards(&names));
            diagnostics.extend(self.unknown_servers());
            let arguments = self.ruled_arguments.iter();
            diagnostics.extend(arguments.filter_map(|argument| argument.warning(tools, self)));
            diagnostics
                .extend(self.names_in_run.iter().filter_map(|it| self.unknown_in_run(it, tools)));
        }
        diagnostics.sort_by_key(super::document::start);
        diagnostics.dedup_by(|a, b| a.span == b.span && a.message == b.message);
        self.report(diagnostics)
    }

    /// Warnings for options, rules and budgets that match no tool.
    pub fn unmatched_guards(&self, tool_names: &[&str]) -> Option<Report> {
        self.report(
            self.idle_guards(tool_names).into_iter().chain(self.unknown_servers()).collect(),
        )
    }

    fn unknown_servers(&self) -> impl Iterator<Item = Diagnostic> {
        self.ruled_servers.iter().filter_map(|(name, span)| {
            let known = self.mcp.iter().map(|server| &server.name).chain(&self.unserved_mcp);
            let message = format!("no MCP server here is named '{name}'");
            self.unless_known(name, span.clone(), known.map(String::as_str).collect(), message)
        })
    }

    fn idle_guards(&self, tool_names: &[&str]) -> Vec<Diagnostic> {
        let idle = self.guards.iter().filter(|guard| guard.is_idle(tool_names));
        idle.map(|guard| guard.warning(tool_names)).collect()
    }

    fn unknown_in_run(&self, named: &NameInRun, tools: &[KnownTool]) -> Option<Diagnostic> {
        let NameInRun { is_tag, name, span } = named;
        let (known, message): (Vec<_>, _) = if *is_tag {
            let tags = tools.iter().flat_map(|tool| &tool.tags);
            (tags.map(String::as_str).collect(), format!("no tool here has the tag '{name}'"))
        } else {
            (
                tools.iter().map(|it| it.name.as_str()).collect(),
                format!("no tool here is named '{name}'"),
            )
        };
        self.unless_known(name, span.clone()?, known, message)
    }

    /// For a name inside an expression.
    fn unless_known(
        &self,
        name: &str,
        span: Range<usize>,
        known: Vec<&str>,
        message: String,
    ) -> Option<Diagnostic> {
        if known.contains(&name) {
            return None;
        }
        let mut warning =
            Diagnostic::warning(message).at(span.clone()).suggest(suggest::best(name, known));
        // Where the name's own place is not known, a fix would replace the whole expression.
        if self.source.as_ref()?.text.get(span) != Some(name) {
            warning.replacement = None;
        }
        Some(warning)
    }

    pub(super) fn report(&self, diagnostics: Vec<Diagnostic>) -> Option<Report> {
        let source = self.source.as_deref().filter(|_| !diagnostics.is_empty())?;
        Some(Report { source: source.clone(), diagnostics })
    }
}

impl Guard {
    fn is_idle(&self, tool_names: &[&str]) -> bool {
        match self.kind {
            GuardKind::Options => !tool_names.contains(&self.name.as_str()),
            GuardKind::Rule | GuardKind::Budget | GuardKind::Notify => ToolGlob::new(&self.name)
                .is_ok_and(|glob| !tool_names.iter().any(|name| glob.covers(name))),
        }
    }

    fn warning(&self, tool_names: &[&str]) -> Diagnostic {
        let Self { name, span, kind } = self;
        let message = match kind {
            GuardKind::Options => {
                format!("[tool.{name}] matches no tool, so its options do nothing")
            }
            _ => format!("the {} for '{name}' matches no tool, so it guards nothing", kind.noun()),
        };
        let best = suggest::best(name, tool_names.iter().copied());
        suggest_quoted(Diagnostic::warning(message).at(span.clone()), best)
    }
}

impl RuledArgument {
    /// A warning if the glob matches tools, and none of them can have the argument.
    fn warning(&self, tools: &[KnownTool], config: &Config) -> Option<Diagnostic> {
        let Self { glob, kind, name, span } = self;
        let matched: Vec<_> = tools.iter().filter(|tool| glob.covers(&tool.name)).collect();
        let lists: Option<Vec<_>> = matched.iter().map(|tool| tool.arguments.as_ref()).collect();
        let known: Vec<_> = lists?.into_iter().flatten().map(String::as_str).collect();
        let message = match matched.as_slice() {
            [] => return None,
            [only] => format!("the tool '{}' has no argument '{name}'", only.name),
            _ => format!("no tool that this {} matches has an argument '{name}'", kind.noun()),
        };
        config.unless_known(name, span.clone(), known, message)
    }
}
