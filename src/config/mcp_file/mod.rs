//! The lists of MCP servers that Claude, Cursor and VS Code keep: JSON with comments.

mod env_file;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod reader;
mod variables;

use std::collections::HashSet;

use self::reader::{LIST_POINTERS, read_servers};
use super::diagnostics::{error_at, suggest_quoted};
use super::document::{LARGEST_FILE, SpannedDocument};
use super::mcp::{McpEndpoint, McpFile, McpOptions, McpOverrides, McpSource};
use super::settings::Config;
use crate::diagnostic::{Diagnostic, Report, SourceFile};
use crate::suggest;

/// Adds the servers that `files` list, with the settings that `overrides` give them.
pub fn add_servers(
    config: &mut Config,
    files: &[McpFile],
    overrides: Vec<McpOverrides>,
) -> Result<(), Box<Report>> {
    let first_listed = config.mcp.len();
    let mut seen = HashSet::new();
    for file in files {
        if seen.insert(file.path.canonicalize().unwrap_or_else(|_| file.path.clone())) {
            add_file(config, file)?;
        }
    }

    let listed = &mut config.mcp[first_listed..];
    let mut problems = Vec::new();
    for table in overrides {
        if let Some(server) = listed.iter_mut().find(|server| server.name == table.name) {
            problems.extend(apply_overrides(table, server).err());
        } else if !config.unserved_mcp.contains(&table.name) {
            let name = &table.name;
            let message =
                format!("no [[mcp_file]] has a server '{name}', so this needs 'argv' or 'url'");
            let best = suggest::best(name, listed.iter().map(|server| server.name.as_str()));
            problems.push(suggest_quoted(error_at(message, table.span), best));
        }
    }
    match config.report(problems) {
        Some(report) => Err(Box::new(report)),
        None => Ok(()),
    }
}

fn add_file(config: &mut Config, file: &McpFile) -> Result<(), Box<Report>> {
    // People keep tokens in these files, so no report may quote their lines.
    let source = match SourceFile::read(&file.path, LARGEST_FILE) {
        Ok(source) => source.private(),
        Err(report) => return Err(Box::new(Report { source: report.source.private(), ..*report })),
    };
    let diagnostics = match SpannedDocument::parse_json(&source.text) {
        Ok(document) => read_servers(&document, file, config),
        Err(problem) => vec![problem],
    };
    let report = Report { source, diagnostics };
    if report.errors().next().is_some() {
        return Err(Box::new(report));
    }
    if !report.diagnostics.is_empty() {
        config.mcp_file_warnings.push(report);
    }
    Ok(())
}

fn apply_overrides(table: McpOverrides, server: &mut McpSource) -> Result<(), Diagnostic> {
    match &mut server.endpoint {
        McpEndpoint::Program(launch) => launch.inherited = table.inherited,
        McpEndpoint::Remote(_) if table.options.sandbox.is_some() => {
            let message = format!("'{}' is a remote server, which no sandbox can hold", table.name);
            return Err(error_at(message, table.span));
        }
        McpEndpoint::Remote(_) => {}
    }
    let listed = std::mem::take(&mut server.options);
    server.options = McpOptions {
        is_optional: table.optional.unwrap_or(listed.is_optional),
        include: table.options.include.or(listed.include),
        exclude: [table.options.exclude, listed.exclude].concat(),
        ..table.options
    };
    Ok(())
}

/// Whether a text that is not valid TOML seems to be a list of servers.
pub fn is_server_list(text: &str) -> bool {
    let has_list = |document: SpannedDocument| {
        LIST_POINTERS.iter().any(|at| document.value.pointer(at).is_some())
    };
    text.trim_start().starts_with('{') || SpannedDocument::parse_json(text).is_ok_and(has_list)
}
