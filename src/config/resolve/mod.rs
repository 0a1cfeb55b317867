//! From the file's tables to a `Config`, noting each value that has the right type but is not
//! valid.

mod command;
mod mcp;
mod notify;
mod resolver;
mod rules;
mod workers;

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use self::resolver::Resolver;
use super::diagnostics::error_at;
use super::document::SpannedDocument;
use super::file::{ConfigFile, Limits, SandboxTable};
use super::paths::in_home_or;
use super::references::{NameReference, TableKind, ToolReference};
use super::sandbox::sandbox_problems;
use super::settings::Config;
use super::shape;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::json::child_pointer;
use crate::protocol::{Sandbox, Seconds, ToolOptions};
use crate::rules::{HINTS, Rules};
use crate::suggest;

const SHORTEST_LEASE: Duration = Duration::from_secs(1);

/// `document` is the parsed `source`.
pub fn config(source: &SourceFile, document: &SpannedDocument) -> Result<Config, Vec<Diagnostic>> {
    let mut resolver = Resolver::new(source, document);
    match serde_path_to_error::deserialize(&document.value) {
        Ok(file) => resolver.file(file),
        Err(error) => resolver.explain_wrong_shape(&error),
    }
    if resolver.problems.is_empty() { Ok(resolver.config) } else { Err(resolver.problems) }
}

impl<'a> Resolver<'a> {
    fn file(&mut self, file: ConfigFile) {
        self.refuse_repeated_names("command", file.command.iter().map(|table| &table.name));
        self.refuse_repeated_names("mcp", file.mcp.iter().map(|table| &table.name));
        self.limits(file.limits);
        self.durations(&file);
        self.config.durability = file.durability;
        for (name, table) in file.tool {
            self.tool(name, table.0);
        }
        // The sources of tools name sandboxes, so these come first.
        for (name, table) in file.sandbox {
            self.sandbox(name, table);
        }
        self.config.python = self.each("python", file.python, Self::python);
        self.config.commands = self.each("command", file.command, Self::command);
        self.config.mcp = self.each("mcp", file.mcp, Self::mcp);
        self.config.postponed.mcp_files =
            file.mcp_file.iter().map(|it| self.mcp_file(it)).collect();
        self.config.workers = self.each("worker", file.worker, Self::worker);
        let rules = self.each("rule", file.rule, Self::rule);
        let budgets = self.each("budget", file.budget, Self::budget);
        self.config.rules = Rules::new(rules, file.default_action).with_budgets(budgets);
        self.config.notify = self.each("notify", file.notify, Self::notify);
    }

    /// Resolves the tables of `[[key]]`. A table that gives `None` has reported why, or is only
    /// settings for another.
    fn each<T, R>(
        &mut self,
        key: &str,
        tables: Vec<T>,
        resolve: fn(&mut Self, &str, T) -> Option<R>,
    ) -> Vec<R> {
        let mut resolved = Vec::new();
        for (index, table) in tables.into_iter().enumerate() {
            resolved.extend(resolve(self, &format!("/{key}/{index}"), table));
        }
        resolved
    }

    /// Serde stops at its first error. This finds all the problems that it can, and at least one.
    fn explain_wrong_shape(&mut self, error: &serde_path_to_error::Error<serde_json::Error>) {
        self.problems = shape::problems(self.document);
        if self.problems.is_empty() {
            let mut at = String::new();
            for segment in error.path() {
                at = child_pointer(&at, segment.to_string().trim_matches(['[', ']']));
            }
            self.problem(&at, format!("'{}' is not valid: {}", error.path(), error.inner()));
        }
        self.check_well_formed("command", Self::command);
        self.check_well_formed("mcp", Self::mcp);
        self.check_well_formed("rule", Self::rule);
        self.check_well_formed("budget", Self::budget);
        self.check_well_formed("notify", Self::notify);
    }

    /// Resolves those tables of `[[key]]` that have the right shape, only to find their problems.
    fn check_well_formed<T: Deserialize<'a>, R>(
        &mut self,
        key: &str,
        resolve: fn(&mut Self, &str, T) -> Option<R>,
    ) {
        let tables = self.document.value[key].as_array().into_iter().flatten();
        for (index, table) in tables.enumerate() {
            if let Ok(table) = T::deserialize(table) {
                resolve(self, &format!("/{key}/{index}"), table);
            }
        }
    }

    fn refuse_repeated_names<'n>(&mut self, key: &str, names: impl Iterator<Item = &'n String>) {
        let mut seen = HashSet::new();
        for (index, name) in names.enumerate() {
            if !seen.insert(name) {
                let message = format!("another [[{key}]] is named '{name}'");
                self.problem(&format!("/{key}/{index}/name"), message);
            }
        }
    }

    fn limits(&mut self, limits: Limits) {
        for (name, limit) in json!(limits).as_object().into_iter().flatten() {
            if *limit == 0 {
                self.problem(
                    &child_pointer("/limits", name),
                    format!("'{name}' must be 1 or more"),
                );
            }
        }
        let deepest = Limits::default().json_depth;
        if limits.json_depth > deepest {
            self.problem("/limits/json_depth", format!("'json_depth' must be {deepest} or less"));
        }
        self.config.limits = limits;
    }

    /// The durations at the top of the file. One that is not given keeps its default.
    fn durations(&mut self, file: &ConfigFile) {
        self.config.approval_timeout = self.positive("/approval_timeout", file.approval_timeout);
        self.config.retention = self.positive("/retention", file.retention);
        if let Some(timeout) = self.positive("/hook_timeout", file.hook_timeout) {
            self.config.hook_timeout = timeout;
        }
        if let Some(Seconds(grace)) = file.grace {
            self.config.grace = grace;
        }
        if let Some(Seconds(lease)) = file.lease {
            if lease < SHORTEST_LEASE {
                self.problem("/lease", "'lease' must be 1 or more");
            }
            self.config.lease = lease;
        }
    }

    fn tool(&mut self, name: String, options: ToolOptions) {
        let at = child_pointer("/tool", &name);
        self.check_hints(&child_pointer(&at, "annotations"), &options);
        let tool = NameReference { name: name.clone(), span: self.document.key_span(&at) };
        self.config.references.tools.push(ToolReference { table: TableKind::Tool, tool });
        self.config.tools.insert(name, options);
    }

    /// A misspelt hint is an error, because it would leave the server's own hint in force.
    fn check_hints(&mut self, at: &str, options: &ToolOptions) {
        let hints = options.annotations.iter().flatten().filter(|(name, _)| *name != "title");
        for (name, value) in hints {
            let place = child_pointer(at, name);
            if !HINTS.contains(&name.as_str()) {
                let span = self.document.key_span(&place);
                let problem = error_at(format!("'{name}' is not a hint"), span);
                let problem = problem.help(format!("the hints are {}", HINTS.join(", ")));
                self.problems.push(problem.suggest(suggest::best(name, HINTS)));
            } else if !value.is_boolean() {
                self.problem(&place, format!("'{name}' must be true or false"));
            }
        }
    }

    fn sandbox(&mut self, name: String, table: SandboxTable) {
        let SandboxTable { read, write, network, env, memory, processes, file_size } = table;
        let mut sandbox = Sandbox { read, write, network, env, memory, processes, file_size };
        let at = child_pointer("/sandbox", &name);
        for (place, message) in sandbox_problems(&sandbox) {
            self.problem(&format!("{at}{place}"), message);
        }
        for path in sandbox.read.iter_mut().chain(&mut sandbox.write) {
            *path = in_home_or(self.folder(), path).display().to_string();
        }
        self.config.sandboxes.insert(name, sandbox);
    }
}
