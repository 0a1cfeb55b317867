//! The MCP servers that a configuration names: where each is, and which of its tools are served.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::credentials::texts_to_mask;
use super::sources::{Launch, START_TIMEOUT};
use crate::protocol::Sandbox;
use crate::rules::ToolGlob;

pub const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
/// The headers that the transport sets, and a configuration may not.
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
    pub endpoint: McpEndpoint,
    pub options: McpOptions,
}

#[derive(Debug, Clone, PartialEq)]
pub enum McpEndpoint {
    Program(Launch),
    Remote(RemoteServer),
}

#[derive(Debug, Clone, PartialEq)]
pub struct RemoteServer {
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

/// A JSON file that lists servers.
#[derive(Debug, Clone)]
pub struct McpFile {
    pub path: PathBuf,
    pub is_optional: bool,
}

/// An `[[mcp]]` without `argv` and `url`: settings for the server of that name in an
/// `[[mcp_file]]`.
#[derive(Debug, Clone)]
pub struct McpOverrides {
    pub name: String,
    pub span: Range<usize>,
    pub options: McpOptions,
    /// With `None`, the `[[mcp_file]]` decides.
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
    /// Whether `include` and `exclude` let a tool through, given the server's own name for it.
    pub fn admits(&self, tool: &str) -> bool {
        let is_among = |globs: &Vec<ToolGlob>| globs.iter().any(|glob| glob.covers(tool));
        self.include.as_ref().is_none_or(is_among) && !is_among(&self.exclude)
    }
}

impl McpEndpoint {
    /// All that decides what the server's tools act on. Another token may be another account.
    pub fn identity(&self) -> Value {
        match self {
            Self::Program(launch) => launch.identity(),
            Self::Remote(RemoteServer { url, headers }) => {
                let headers =
                    headers.iter().map(|(name, value)| (name.as_str(), hex::encode(value)));
                json!([url.as_str(), headers.collect::<Value>()])
            }
        }
    }
}

/// Adds a header. The token of an `Authorization` header is added to `credentials`, to be masked.
/// The error does not quote the value.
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
        credentials.extend(value.split_whitespace().last().into_iter().flat_map(texts_to_mask));
    }
    headers.insert(parsed, checked);
    Ok(())
}
