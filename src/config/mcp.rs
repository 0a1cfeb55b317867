//! Resolving `[[mcp]]` and `[[mcp_file]]`.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::credentials::with_parts;
use super::document::child;
use super::file::{Credential, InheritEnv, McpFileTable, McpTable};
use super::hosts::web_address;
use super::resolve::Resolver;
use super::{Launch, START_TIMEOUT};
use crate::protocol::Sandbox;
use crate::rules::ToolGlob;

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
/// The transport sets these.
const RESERVED_HEADERS: [&str; 6] = [
    "accept",
    "content-length",
    "content-type",
    "last-event-id",
    "mcp-protocol-version",
    "mcp-session-id",
];

#[derive(Debug, Clone, PartialEq)]
pub struct McpSource {
    pub name: String,
    pub endpoint: Endpoint,
    pub options: McpOptions,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Endpoint {
    Program(Launch),
    Remote(Remote),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
}

#[derive(Debug, Clone, PartialEq)]
pub struct McpOptions {
    pub prefix: String,
    pub include: Option<Vec<ToolGlob>>,
    pub exclude: Vec<ToolGlob>,
    pub is_optional: bool,
    pub passes_resources: bool,
    pub passes_prompts: bool,
    pub sandbox: Option<Sandbox>,
    pub start_timeout: Duration,
    pub cancel_timeout: Duration,
}

#[derive(Debug, Clone)]
pub struct McpFile {
    pub path: PathBuf,
    pub is_optional: bool,
}

/// An `[[mcp]]` without `argv` and `url`: settings for the server of that name in an `[[mcp_file]]`.
#[derive(Debug, Clone)]
pub struct Refinement {
    pub name: String,
    pub span: Range<usize>,
    pub options: McpOptions,
    pub optional: Option<bool>,
    pub inherited: Option<Vec<String>>,
}

impl Default for McpOptions {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            include: None,
            exclude: Vec::new(),
            is_optional: false,
            passes_resources: true,
            passes_prompts: true,
            sandbox: None,
            start_timeout: START_TIMEOUT,
            cancel_timeout: CANCEL_TIMEOUT,
        }
    }
}

impl McpOptions {
    /// Whether `include` and `exclude` let through the tool that its server calls so.
    pub fn admits(&self, tool: &str) -> bool {
        let is_among = |globs: &Vec<ToolGlob>| globs.iter().any(|glob| glob.covers(tool));
        self.include.as_ref().is_none_or(is_among) && !is_among(&self.exclude)
    }
}

impl Endpoint {
    /// All that decides what the server's tools act on. Another token may be another account.
    pub fn identity(&self) -> Value {
        match self {
            Self::Program(launch) => launch.identity(),
            Self::Remote(Remote { url, headers }) => {
                let headers =
                    headers.iter().map(|(name, value)| (name.as_str(), hex::encode(value)));
                json!([url.as_str(), headers.collect::<Value>()])
            }
        }
    }
}

/// Adds a header, and to `credentials` the token of an `Authorization`. The error leaves out the value.
pub fn add_header(
    headers: &mut HeaderMap,
    name: &str,
    value: &str,
    credentials: &mut Vec<String>,
) -> Result<(), String> {
    let parsed =
        HeaderName::try_from(name).map_err(|_| format!("{name:?} cannot name a header"))?;
    if RESERVED_HEADERS.contains(&parsed.as_str()) {
        return Err(format!("sidecall sets the header '{name}' itself"));
    }
    let mut checked = HeaderValue::from_str(value.trim())
        .map_err(|_| format!("the value of '{name}' holds a line break or a control character"))?;
    checked.set_sensitive(true);
    if parsed == AUTHORIZATION {
        credentials.extend(value.split_whitespace().last().into_iter().flat_map(with_parts));
    }
    headers.insert(parsed, checked);
    Ok(())
}

impl Resolver<'_> {
    pub fn mcp(&mut self, at: &str, table: McpTable) -> Option<McpSource> {
        let options = self.mcp_options(at, &table);
        let inherited = match table.inherit_env {
            None | Some(InheritEnv::All(true)) => None,
            Some(InheritEnv::All(false)) => Some(Vec::new()),
            Some(InheritEnv::Names(names)) => Some(names),
        };
        if inherited.iter().flatten().any(|name| name.contains('*')) {
            self.problem(
                &format!("{at}/inherit_env"),
                "'inherit_env' takes whole names, and no globs",
            );
        }
        let endpoint = match (table.argv, table.url) {
            (Some(argv), None) => {
                self.refuse_keys(at, &["headers"], "needs 'url'");
                // A shell expands its own script.
                for (index, word) in argv.iter().enumerate().take_while(|(_, word)| *word != "-c") {
                    self.warn_of_unexpanded(&format!("{at}/argv/{index}"), word);
                }
                let launch = self.launch(at, argv, table.cwd, &table.env)?;
                Endpoint::Program(Launch { inherited, ..launch })
            }
            (None, Some(url)) => {
                self.refuse_keys(at, &["cwd", "env", "inherit_env", "sandbox"], "needs 'argv'");
                let headers = self.headers(&format!("{at}/headers"), &table.headers);
                Endpoint::Remote(Remote { url: self.url(&format!("{at}/url"), &url)?, headers })
            }
            (None, None) if self.document.value.get("mcp_file").is_some() => {
                self.refuse_keys(at, &["cwd", "env", "headers"], "needs 'argv' or 'url'");
                let (name, optional) = (table.name, table.optional);
                let span = self.document.span(&format!("{at}/name"));
                self.refinements.push(Refinement { name, span, options, optional, inherited });
                return None;
            }
            (None, None) => {
                self.problem(at, "[[mcp]] needs 'argv' or 'url'");
                return None;
            }
            (Some(_), Some(_)) => {
                self.problem(at, "[[mcp]] takes 'argv' or 'url', and not both");
                return None;
            }
        };
        Some(McpSource { name: table.name, endpoint, options })
    }

    pub fn mcp_file(&mut self, _at: &str, table: McpFileTable) -> Option<McpFile> {
        Some(McpFile { path: self.path_in_home_or_here(&table.path), is_optional: table.optional })
    }

    fn mcp_options(&mut self, at: &str, table: &McpTable) -> McpOptions {
        if !table.prefix.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            self.problem(
                &format!("{at}/prefix"),
                "'prefix' takes letters, digits, '_', '-' and '.'",
            );
        }
        let cancel_timeout = self.positive(&format!("{at}/cancel_timeout"), table.cancel_timeout);
        McpOptions {
            prefix: table.prefix.clone(),
            include: table
                .include
                .as_ref()
                .map(|globs| self.globs(&format!("{at}/include"), globs)),
            exclude: self.globs(&format!("{at}/exclude"), &table.exclude),
            is_optional: table.optional.unwrap_or(false),
            passes_resources: table.resources.unwrap_or(true),
            passes_prompts: table.prompts.unwrap_or(true),
            sandbox: self.named_sandbox(at, table.sandbox.clone()),
            start_timeout: self.start_timeout(at, table.start_timeout).unwrap_or(START_TIMEOUT),
            cancel_timeout: cancel_timeout.unwrap_or(CANCEL_TIMEOUT),
        }
    }

    fn globs(&mut self, at: &str, written: &[String]) -> Vec<ToolGlob> {
        let mut globs = Vec::new();
        for (index, text) in written.iter().enumerate() {
            match ToolGlob::new(text) {
                Ok(glob) => globs.push(glob),
                Err(cause) => {
                    self.problem(
                        &format!("{at}/{index}"),
                        format!("this is not a valid glob: {cause}"),
                    );
                }
            }
        }
        globs
    }

    fn refuse_keys(&mut self, at: &str, keys: &[&str], why: &str) {
        for key in keys {
            let place = format!("{at}/{key}");
            if self.document.value.pointer(&place).is_some() {
                self.problem(&place, format!("'{key}' {why}"));
            }
        }
    }

    fn url(&mut self, at: &str, url: &Credential) -> Option<Url> {
        let text = self.private_credential(at, url)?;
        web_address(&text).map_err(|cause| _ = self.problem(at, cause)).ok()
    }

    fn headers(&mut self, at: &str, written: &indexmap::IndexMap<String, Credential>) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, credential) in written {
            let place = child(at, name);
            let value = self.private_credential(&place, credential).unwrap_or_default();
            if let Err(cause) = add_header(&mut headers, name, &value, &mut self.credentials) {
                self.problem(&place, cause);
            }
        }
        headers
    }

    /// For a value that is meant for a remote server, and so for no child.
    fn private_credential(&mut self, at: &str, credential: &Credential) -> Option<String> {
        if let Credential::Variable { from_env } = credential {
            self.withheld_variables.push(from_env.clone());
        }
        self.credential(at, credential)
    }
}
