//! The warnings about a configuration that depend on its tools and its folder. A rule whose tool's
//! name is misspelt guards nothing, and nothing else would show that.

use std::path::{Path, PathBuf};

use super::diagnostics::{start_of, suggest_quoted};
use super::paths::missing_paths;
use super::references::{ArgumentReference, NameReference, TableKind, ToolReference};
use super::settings::{CONFIG_FILE, Config};
use super::sources::PythonTarget;
use crate::diagnostic::{Diagnostic, Report};
use crate::rules::ToolGlob;
use crate::suggest;

/// What the warnings need to know of a tool.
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
        let mut warnings = self.warnings.clone();
        if let Some(source) = &self.source {
            warnings.extend(missing_paths(source));
        }
        if let Some(tools) = tools {
            let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            warnings.extend(self.unmatched_tools_and_servers(&names));
            let arguments = self.references.arguments.iter();
            warnings.extend(arguments.filter_map(|it| self.unknown_argument(it, tools)));
            warnings.extend(self.unknown_in_run(tools, &names));
        }
        warnings.sort_by_key(start_of);
        warnings.dedup_by(|a, b| a.span == b.span && a.message == b.message);
        self.report(warnings)
    }

    /// The warnings for tables that match no tool, and for rules that name an unknown server.
    pub fn unmatched_name_warnings(&self, tool_names: &[&str]) -> Option<Report> {
        self.report(self.unmatched_tools_and_servers(tool_names))
    }

    fn unmatched_tools_and_servers(&self, tool_names: &[&str]) -> Vec<Diagnostic> {
        let tools = self.references.tools.iter();
        let mut warnings: Vec<_> = tools.filter_map(|it| unmatched_tool(it, tool_names)).collect();
        let servers = self.mcp.iter().map(|server| &server.name).chain(&self.unserved_mcp);
        let servers: Vec<_> = servers.map(String::as_str).collect();
        for server in &self.references.servers {
            let message = format!("no MCP server here is named '{}'", server.name);
            warnings.extend(self.warn_unless_known(server, &servers, message));
        }
        warnings
    }

    /// A warning if the glob matches tools, and none of them can have the argument.
    fn unknown_argument(
        &self,
        ArgumentReference { table, glob, argument }: &ArgumentReference,
        tools: &[KnownTool],
    ) -> Option<Diagnostic> {
        let matched: Vec<_> = tools.iter().filter(|tool| glob.covers(&tool.name)).collect();
        let mut known = Vec::new();
        for tool in &matched {
            known.extend(tool.arguments.as_ref()?.iter().map(String::as_str));
        }
        let name = &argument.name;
        let message = match matched.as_slice() {
            [] => return None,
            [only] => format!("the tool '{}' has no argument '{name}'", only.name),
            _ => format!("no tool that this {} matches has an argument '{name}'", table.noun()),
        };
        self.warn_unless_known(argument, &known, message)
    }

    /// The warnings for names that can never be in `run.tools` or `run.tags`.
    fn unknown_in_run(&self, tools: &[KnownTool], tool_names: &[&str]) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for tool in &self.references.run_tools {
            let message = format!("no tool here is named '{}'", tool.name);
            warnings.extend(self.warn_unless_known(tool, tool_names, message));
        }
        let tags: Vec<_> = tools.iter().flat_map(|tool| &tool.tags).map(String::as_str).collect();
        for tag in &self.references.run_tags {
            let message = format!("no tool here has the tag '{}'", tag.name);
            warnings.extend(self.warn_unless_known(tag, &tags, message));
        }
        warnings
    }

    /// A warning with `message`, unless a name inside an expression is among the `known`.
    fn warn_unless_known(
        &self,
        NameReference { name, span }: &NameReference,
        known: &[&str],
        message: String,
    ) -> Option<Diagnostic> {
        if known.contains(&name.as_str()) {
            return None;
        }
        let best = suggest::best(name, known.iter().copied());
        let mut warning = Diagnostic::warning(message).at(span.clone()).suggest(best);
        // Where the name's own place is not known, a fix would replace the whole expression.
        if self.source.as_ref()?.text.get(span.clone()) != Some(name) {
            warning.replacement = None;
        }
        Some(warning)
    }

    /// Each sidecall.toml that lies beside Python tools, in a folder other than this file's.
    pub fn unread_files(&self) -> Vec<PathBuf> {
        let folder_of = |file: &Path| std::path::absolute(file).ok()?.parent()?.canonicalize().ok();
        let own_file = self.source.as_ref().map(|source| source.path.as_path());
        let own_folder = own_file.and_then(folder_of);
        let own_real_file = own_file.and_then(|file| file.canonicalize().ok());
        let mut unread = Vec::new();
        for source in &self.python {
            let file = match &source.target {
                PythonTarget::File(file) => file.with_file_name(CONFIG_FILE),
                PythonTarget::Module { root, .. } => root.join(CONFIG_FILE),
            };
            let is_read =
                folder_of(&file) == own_folder || file.canonicalize().ok() == own_real_file;
            if file.is_file() && !is_read && !unread.contains(&file) {
                unread.push(file);
            }
        }
        unread
    }
}

/// The warning for one of [`Config::unread_files`].
pub fn unread_warning(file: &Path) -> String {
    let file = file.display();
    format!(
        "{file} is not read, so its rules and options do not apply. Name it with --config, or a client's `config`."
    )
}

/// A warning if a table's name or glob matches none of the tools.
fn unmatched_tool(
    ToolReference { table, tool }: &ToolReference,
    tool_names: &[&str],
) -> Option<Diagnostic> {
    let name = &tool.name;
    let glob = match table {
        TableKind::Tool => ToolGlob::of_name(name),
        _ => ToolGlob::new(name).ok()?,
    };
    if tool_names.iter().any(|known| glob.covers(known)) {
        return None;
    }
    let message = match table {
        TableKind::Tool => format!("[tool.{name}] matches no tool, so its options do nothing"),
        _ => format!("the {} for '{name}' matches no tool, so it guards nothing", table.noun()),
    };
    let best = suggest::best(name, tool_names.iter().copied());
    Some(suggest_quoted(Diagnostic::warning(message).at(tool.span.clone()), best))
}
