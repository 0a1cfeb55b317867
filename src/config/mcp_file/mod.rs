//! The lists of MCP servers that Claude, Cursor and VS Code keep: JSON with comments.

mod env_file;
mod variables;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use reqwest::header::HeaderMap;
use serde_json::{Map, Value};

use super::credentials::{is_variable_name, with_parts};
use super::document::{Document, child};
use super::hosts::web_address;
use super::mcp::{Endpoint, McpFile, McpOptions, McpSource, Remote, add_header};
use super::{Config, LARGEST_FILE, Launch, error, suggest_quoted};
use crate::diagnostic::{Diagnostic, Report, SourceFile};
use crate::rules::ToolGlob;
use crate::suggest;

/// Where the servers stand: for Claude and Cursor, for VS Code, and in VS Code's settings.
const LISTS: [&str; 3] = ["/mcpServers", "/servers", "/mcp/servers"];
/// Clients differ in what they call the address.
const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];

impl Config {
    /// Adds the servers of every `[[mcp_file]]`, and those of the files in `more`.
    pub(super) fn read_mcp_files(&mut self, more: &[PathBuf]) -> Result<(), Box<Report>> {
        let more = more.iter().map(|path| McpFile { path: path.clone(), is_optional: false });
        let (first, mut seen) = (self.mcp.len(), Vec::new());
        for file in std::mem::take(&mut self.mcp_files).into_iter().chain(more) {
            let real_path = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
            if !seen.contains(&real_path) {
                seen.push(real_path);
                self.read_mcp_file(&file)?;
            }
        }
        let problems = self.refine(first);
        match self.report(problems) {
            Some(report) => Err(Box::new(report)),
            None => Ok(()),
        }
    }

    fn read_mcp_file(&mut self, file: &McpFile) -> Result<(), Box<Report>> {
        let unreadable =
            |report: Box<Report>| Box::new(Report { source: report.source.private(), ..*report });
        let source = SourceFile::read(&file.path, LARGEST_FILE).map_err(unreadable)?.private();
        let diagnostics = match Document::parse_json(&source.text) {
            Ok(document) => {
                let workspace = workspace_of(&file.path);
                let mut reader = Reader {
                    document: &document,
                    workspace,
                    config: self,
                    diagnostics: Vec::new(),
                };
                reader.servers(file);
                reader.diagnostics
            }
            Err(problem) => vec![problem],
        };
        let report = Report { source, diagnostics };
        if report.errors().next().is_some() {
            return Err(Box::new(report));
        }
        if !report.diagnostics.is_empty() {
            self.mcp_file_warnings.push(report);
        }
        Ok(())
    }

    /// Gives the files' servers, which begin at `first`, the settings of their `[[mcp]]` tables.
    fn refine(&mut self, first: usize) -> Vec<Diagnostic> {
        let (servers, mut problems) = (&mut self.mcp[first..], Vec::new());
        for table in std::mem::take(&mut self.refinements) {
            let name = &table.name;
            let Some(server) = servers.iter_mut().find(|server| server.name == *name) else {
                if !self.unserved_mcp.contains(name) {
                    let message = format!(
                        "no [[mcp_file]] has a server '{name}', so this needs 'argv' or 'url'"
                    );
                    let best =
                        suggest::best(name, servers.iter().map(|server| server.name.as_str()));
                    problems.push(suggest_quoted(error(message, table.span), best));
                }
                continue;
            };
            match &mut server.endpoint {
                Endpoint::Program(launch) => launch.inherited = table.inherited,
                Endpoint::Remote(_) if table.options.sandbox.is_some() => {
                    let message = format!("'{name}' is a remote server, which no sandbox can hold");
                    problems.push(error(message, table.span));
                }
                Endpoint::Remote(_) => {}
            }
            let is_optional = table.optional.unwrap_or(server.options.is_optional);
            let listed =
                std::mem::replace(&mut server.options, McpOptions { is_optional, ..table.options });
            server.options.exclude.extend(listed.exclude);
            server.options.include = server.options.include.take().or(listed.include);
        }
        problems
    }
}

/// Whether a text that is no TOML is such a list.
pub fn lists_servers(text: &str) -> bool {
    let has_list = |document: Document| LISTS.iter().any(|at| document.value.pointer(at).is_some());
    text.trim_start().starts_with('{') || Document::parse_json(text).is_ok_and(has_list)
}

/// The folder in which the file's servers start. An editor keeps its list one folder below that.
fn workspace_of(file: &Path) -> PathBuf {
    let mut folder = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    folder.pop();
    if folder.ends_with(".vscode") || folder.ends_with(".cursor") {
        folder.pop();
    }
    folder
}

struct Reader<'a> {
    document: &'a Document,
    workspace: PathBuf,
    config: &'a mut Config,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> Reader<'a> {
    fn servers(&mut self, file: &McpFile) {
        let lists: Vec<_> = LISTS.into_iter().filter(|at| self.value(at).is_some()).collect();
        let is_empty =
            |at: &&str| self.value(at).and_then(Value::as_object).is_some_and(Map::is_empty);
        let advice = "Those that Claude Code keeps under \"projects\" are not read";
        if !lists.is_empty() && lists.iter().all(is_empty) {
            self.diagnostics
                .push(Diagnostic::warning(format!("the file lists no server. {advice}")));
        }
        if lists.is_empty() {
            self.diagnostics.push(Diagnostic::error(
                "the file has no \"mcpServers\" and no \"servers\" at its top",
            ));
        }
        for list in lists {
            for (name, at) in self.members(list) {
                let Some(endpoint) = self.endpoint(name, &at) else {
                    self.config.unserved_mcp.push(name.to_owned());
                    continue;
                };
                if self.config.mcp.iter().any(|other| other.name == name) {
                    let problem = error(
                        format!("another MCP server is named '{name}'"),
                        self.document.key_span(&at),
                    );
                    let help = "to give this one more settings, write an [[mcp]] with its name and no 'argv' or 'url'";
                    self.diagnostics.push(problem.help(help));
                }
                let include = self.tools_named(&at, "includeTools");
                let hidden =
                    ["disabledTools", "excludeTools"].map(|key| self.tools_named(&at, key));
                let exclude = hidden.into_iter().flatten().flatten().collect();
                let options = McpOptions {
                    include,
                    exclude,
                    is_optional: file.is_optional,
                    ..McpOptions::default()
                };
                self.config.mcp.push(McpSource { name: name.to_owned(), endpoint, options });
            }
        }
    }

    /// A tool that the client hides must not come back through us.
    fn tools_named(&self, server: &str, key: &str) -> Option<Vec<ToolGlob>> {
        let names = self.value(&child(server, key))?.as_array()?.iter().filter_map(Value::as_str);
        Some(names.map(ToolGlob::of_name).collect())
    }

    fn endpoint(&mut self, name: &str, at: &str) -> Option<Endpoint> {
        let server = self.value(at)?;
        if server["disabled"] == true || server["enabled"] == false {
            return None;
        }
        let url_key = URL_KEYS.into_iter().find(|key| !server[key].is_null());
        let why_left_out = match (url_key, server["command"].as_str()) {
            (None, None) => {
                self.problem(at, format!("the server '{name}' needs \"command\" or \"url\""));
                return None;
            }
            _ if server["type"] == "sse" || server["type"] == "ws" => {
                "sidecall speaks stdio and Streamable HTTP, and not this \"type\""
            }
            (_, Some(_)) if starts_sidecall(server) => "it is sidecall, which would start itself",
            (Some(key), None) => return self.remote(at, key).map(Endpoint::Remote),
            (_, Some(_)) => return self.launch(at).map(Endpoint::Program),
        };
        let warning =
            Diagnostic::warning(format!("the server '{name}' is left out: {why_left_out}"));
        self.diagnostics.push(warning.at(self.document.key_span(at)));
        None
    }

    fn launch(&mut self, at: &str) -> Option<Launch> {
        let mut program = self.expanded(&format!("{at}/command"))?.text;
        if program.is_empty() {
            self.problem(&format!("{at}/command"), "\"command\" is empty");
        } else if program.contains('/') {
            program = self.path_of(&program).display().to_string();
        }
        let mut argv = vec![program];
        let arguments = format!("{at}/args");
        match self.value(&arguments) {
            Some(Value::Array(words)) => {
                let words = (0..words.len()).map(|index| format!("{arguments}/{index}"));
                argv.extend(words.filter_map(|word| self.with_credentials(&word)));
            }
            Some(_) => self.problem(&arguments, "\"args\" must be a list of strings"),
            None => {}
        }
        let mut env = self.env_file(&format!("{at}/envFile"));
        for (name, place) in self.members(&format!("{at}/env")) {
            if !is_variable_name(name) {
                self.problem(&place, format!("{name:?} cannot name a variable"));
            }
            env.extend(self.with_credentials(&place).map(|value| (name.to_owned(), value)));
        }
        let cwd = self.expanded(&format!("{at}/cwd")).unwrap_or_default().text;
        Some(Launch { argv, cwd: self.path_of(&cwd), env, inherited: None })
    }

    fn env_file(&mut self, at: &str) -> IndexMap<String, String> {
        let Some(path) = self.expanded(at).map(|path| self.path_of(&path.text)) else {
            return IndexMap::new();
        };
        let read =
            SourceFile::read(&path, LARGEST_FILE).map_err(|report| report.to_error().message);
        let parsed = read.and_then(|file| {
            let refuse = |line| format!("line {line} of {} is not NAME=value", path.display());
            env_file::parse(&file.text).map_err(refuse)
        });
        let env = parsed.map_err(|cause| self.problem(at, cause)).unwrap_or_default();
        let credentials =
            env.iter().filter(|(name, value)| variables::may_be_credential(name, value));
        self.config.credentials.extend(credentials.flat_map(|(_, value)| with_parts(value)));
        env
    }

    fn remote(&mut self, at: &str, url_key: &str) -> Option<Remote> {
        let mut headers = HeaderMap::new();
        for (name, place) in self.members(&format!("{at}/headers")) {
            let Some(value) = self.for_remote_server(&place) else { continue };
            if let Err(cause) = add_header(&mut headers, name, &value, &mut self.config.credentials)
            {
                self.problem(&place, cause);
            }
        }
        let place = format!("{at}/{url_key}");
        let url = web_address(&self.for_remote_server(&place)?);
        Some(Remote { url: url.map_err(|cause| self.problem(&place, cause)).ok()?, headers })
    }

    /// Null counts as absent.
    fn value(&self, at: &str) -> Option<&'a Value> {
        self.document.value.pointer(at).filter(|value| !value.is_null())
    }

    /// The names and the places of an object's members.
    fn members(&mut self, at: &str) -> Vec<(&'a str, String)> {
        match self.value(at) {
            Some(Value::Object(members)) => {
                members.keys().map(|name| (name.as_str(), child(at, name))).collect()
            }
            Some(_) => {
                self.problem(at, "this must be an object");
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    fn path_of(&self, written: &str) -> PathBuf {
        super::in_home_or(&self.workspace, written)
    }

    fn problem(&mut self, at: &str, message: impl Into<String>) {
        self.diagnostics.push(error(message, self.document.span(at)));
    }
}

/// People add sidecall to the very list that they give it.
fn starts_sidecall(server: &Value) -> bool {
    let arguments = server["args"].as_array().into_iter().flatten();
    let words: Vec<_> =
        std::iter::once(&server["command"]).chain(arguments).filter_map(Value::as_str).collect();
    words.windows(2).any(|pair| Path::new(pair[0]).ends_with("sidecall") && pair[1] == "mcp")
}
