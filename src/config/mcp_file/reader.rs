//! Reading the servers of one list into a configuration.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use reqwest::header::HeaderMap;
use serde_json::{Map, Value};

use super::env_file;
use super::variables::{Expanded, Expander, may_be_credential};
use crate::config::credentials::{is_variable_name, texts_to_mask};
use crate::config::diagnostics::error_at;
use crate::config::document::SpannedDocument;
use crate::config::hosts::web_address;
use crate::config::mcp::{McpEndpoint, McpFile, McpOptions, McpSource, RemoteServer, add_header};
use crate::config::paths::in_home_or;
use crate::config::settings::Config;
use crate::config::sources::Launch;
use crate::diagnostic::Diagnostic;
use crate::json::child_pointer;
use crate::rules::ToolGlob;

/// Where the servers stand: for Claude and Cursor, for VS Code, and in VS Code's settings.
pub const LIST_POINTERS: [&str; 3] = ["/mcpServers", "/servers", "/mcp/servers"];
/// Clients differ in what they call the address.
const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];

/// Adds the servers of `document`, which is the parsed `file`. Gives the errors and the warnings.
pub fn read_servers(
    document: &SpannedDocument,
    file: &McpFile,
    config: &mut Config,
) -> Vec<Diagnostic> {
    let workspace = workspace_of(&file.path);
    let mut reader =
        ServerListReader { document, file, workspace, config, diagnostics: Vec::new() };
    reader.lists();
    reader.diagnostics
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

/// In its methods, `at` is the JSON pointer of a server or of a value.
struct ServerListReader<'a> {
    document: &'a SpannedDocument,
    file: &'a McpFile,
    workspace: PathBuf,
    config: &'a mut Config,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> ServerListReader<'a> {
    fn lists(&mut self) {
        let lists: Vec<_> =
            LIST_POINTERS.into_iter().filter(|at| self.value(at).is_some()).collect();
        let is_empty =
            |at: &&str| self.value(at).and_then(Value::as_object).is_some_and(Map::is_empty);
        if lists.is_empty() {
            let message = "the file has no \"mcpServers\" and no \"servers\" at its top";
            self.diagnostics.push(Diagnostic::error(message));
        } else if lists.iter().all(is_empty) {
            let message = "the file lists no server. Those that Claude Code keeps under \
                           \"projects\" are not read";
            self.diagnostics.push(Diagnostic::warning(message));
        }
        for list in lists {
            for (name, at) in self.members(list) {
                self.server(name, &at);
            }
        }
    }

    fn server(&mut self, name: &str, at: &str) {
        let Some(endpoint) = self.endpoint(name, at) else {
            self.config.unserved_mcp.push(name.to_owned());
            return;
        };
        if self.config.mcp.iter().any(|other| other.name == name) {
            let message = format!("another MCP server is named '{name}'");
            let help = "to give this one more settings, write an [[mcp]] with its name and no \
                        'argv' or 'url'";
            self.diagnostics.push(error_at(message, self.document.key_span(at)).help(help));
        }
        // A tool that the list's own client hides must not come back through sidecall.
        let mut exclude = self.tools_named(at, "disabledTools").unwrap_or_default();
        exclude.extend(self.tools_named(at, "excludeTools").unwrap_or_default());
        let options = McpOptions {
            include: self.tools_named(at, "includeTools"),
            exclude,
            is_optional: self.file.is_optional,
            ..McpOptions::default()
        };
        self.config.mcp.push(McpSource { name: name.to_owned(), endpoint, options });
    }

    fn tools_named(&self, server: &str, key: &str) -> Option<Vec<ToolGlob>> {
        let names =
            self.value(&child_pointer(server, key))?.as_array()?.iter().filter_map(Value::as_str);
        Some(names.map(ToolGlob::of_name).collect())
    }

    /// `None` for a server that is turned off, left out, or wrong.
    fn endpoint(&mut self, name: &str, at: &str) -> Option<McpEndpoint> {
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
            (Some(key), None) => return self.remote(at, key).map(McpEndpoint::Remote),
            (_, Some(_)) => return self.launch(at).map(McpEndpoint::Program),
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
                for index in 0..words.len() {
                    argv.extend(self.text_for_program(&format!("{arguments}/{index}")));
                }
            }
            Some(_) => self.problem(&arguments, "\"args\" must be a list of strings"),
            None => {}
        }
        let mut env = self.env_file(&format!("{at}/envFile"));
        for (name, place) in self.members(&format!("{at}/env")) {
            if !is_variable_name(name) {
                self.problem(&place, format!("{name:?} cannot name a variable"));
            }
            if let Some(value) = self.text_for_program(&place) {
                env.insert(name.to_owned(), value);
            }
        }
        let cwd = self.expanded(&format!("{at}/cwd")).unwrap_or_default().text;
        Some(Launch { argv, cwd: self.path_of(&cwd), env, inherited: None })
    }

    /// The variables of the `envFile` that is named at `at`.
    fn env_file(&mut self, at: &str) -> IndexMap<String, String> {
        let Some(written) = self.expanded(at) else { return IndexMap::new() };
        let env = match env_file::read(&self.path_of(&written.text)) {
            Ok(env) => env,
            Err(cause) => {
                self.problem(at, cause);
                return IndexMap::new();
            }
        };
        for (name, value) in &env {
            if may_be_credential(name, value) {
                self.config.credentials.extend(texts_to_mask(value));
            }
        }
        env
    }

    fn remote(&mut self, at: &str, url_key: &str) -> Option<RemoteServer> {
        let mut headers = HeaderMap::new();
        for (name, place) in self.members(&format!("{at}/headers")) {
            let Some(value) = self.text_for_remote(&place) else { continue };
            let added = add_header(&mut headers, name, &value, &mut self.config.credentials);
            if let Err(cause) = added {
                self.problem(&place, cause);
            }
        }
        let place = format!("{at}/{url_key}");
        match web_address(&self.text_for_remote(&place)?) {
            Ok(url) => Some(RemoteServer { url, headers }),
            Err(cause) => {
                self.problem(&place, cause);
                None
            }
        }
    }

    /// The string at `at`, for a program. The credentials that it takes from variables are masked.
    fn text_for_program(&mut self, at: &str) -> Option<String> {
        let expanded = self.expanded(at)?;
        self.mask_credentials(at, &expanded);
        Some(expanded.text)
    }

    /// As [`Self::text_for_program`], and those variables are also withheld from children.
    fn text_for_remote(&mut self, at: &str) -> Option<String> {
        let expanded = self.expanded(at)?;
        let names = self.mask_credentials(at, &expanded);
        self.config.withheld_variables.extend(names);
        Some(expanded.text)
    }

    /// Gives the names of the variables that may hold a credential, judged by their own name and by
    /// the key that they are given under.
    fn mask_credentials(&mut self, at: &str, expanded: &Expanded) -> Vec<String> {
        let key = at.rsplit('/').next().unwrap_or_default();
        let mut names = Vec::new();
        for (name, value) in &expanded.variables {
            if may_be_credential(name, value) || may_be_credential(key, value) {
                self.config.credentials.extend(texts_to_mask(value));
                names.push(name.clone());
            }
        }
        names
    }

    /// The string at `at`, with its variables expanded. `None` if there is no value, or if it has a
    /// problem, which is then reported.
    fn expanded(&mut self, at: &str) -> Option<Expanded> {
        let expander =
            Expander { workspace: &self.workspace, inputs: &self.document.value["inputs"] };
        let expanded = match self.value(at)? {
            Value::String(text) if !text.contains('\0') => expander.expand(text),
            scalar @ (Value::Number(_) | Value::Bool(_)) => expander.expand(&scalar.to_string()),
            _ => Err("this must be a string, without a NUL character".to_owned()),
        };
        match expanded {
            Ok(expanded) => Some(expanded),
            Err(cause) => {
                self.problem(at, cause);
                None
            }
        }
    }

    /// The value at `at`, where null counts as absent.
    fn value(&self, at: &str) -> Option<&'a Value> {
        self.document.value.pointer(at).filter(|value| !value.is_null())
    }

    /// The names and the pointers of an object's members.
    fn members(&mut self, at: &str) -> Vec<(&'a str, String)> {
        match self.value(at) {
            Some(Value::Object(members)) => {
                members.keys().map(|name| (name.as_str(), child_pointer(at, name))).collect()
            }
            Some(_) => {
                self.problem(at, "this must be an object");
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    fn path_of(&self, written: &str) -> PathBuf {
        in_home_or(&self.workspace, written)
    }

    fn problem(&mut self, at: &str, message: impl Into<String>) {
        self.diagnostics.push(error_at(message, self.document.span(at)));
    }
}

/// Whether a server is `sidecall mcp`. People add that to the very list that they give to sidecall.
fn starts_sidecall(server: &Value) -> bool {
    let arguments = server["args"].as_array().into_iter().flatten();
    let words: Vec<_> =
        std::iter::once(&server["command"]).chain(arguments).filter_map(Value::as_str).collect();
    words.windows(2).any(|pair| Path::new(pair[0]).ends_with("sidecall") && pair[1] == "mcp")
}
