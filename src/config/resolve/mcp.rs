//! Resolving `[[mcp]]` and `[[mcp_file]]`.

use reqwest::header::HeaderMap;
use url::Url;

use super::resolver::Resolver;
use crate::config::file::{CredentialSource, InheritEnv, McpFileTable, McpTable};
use crate::config::hosts::web_address;
use crate::config::mcp::{
    CANCEL_TIMEOUT, McpEndpoint, McpFile, McpOptions, McpOverrides, McpSource, RemoteServer,
    add_header,
};
use crate::config::paths::in_home_or;
use crate::config::sources::{Launch, START_TIMEOUT};
use crate::json::child_pointer;
use crate::rules::ToolGlob;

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
                // What follows `-c` is a script, whose variables the shell expands.
                for (index, word) in argv.iter().enumerate().take_while(|(_, word)| *word != "-c") {
                    self.warn_of_unexpanded(&format!("{at}/argv/{index}"), word);
                }
                let launch = self.launch(at, argv, table.cwd, &table.env)?;
                McpEndpoint::Program(Launch { inherited, ..launch })
            }
            (None, Some(url)) => {
                self.refuse_keys(at, &["cwd", "env", "inherit_env", "sandbox"], "needs 'argv'");
                let headers = self.headers(&format!("{at}/headers"), &table.headers);
                McpEndpoint::Remote(RemoteServer {
                    url: self.url(&format!("{at}/url"), &url)?,
                    headers,
                })
            }
            (None, None) if self.document.value.get("mcp_file").is_some() => {
                self.refuse_keys(at, &["cwd", "env", "headers"], "needs 'argv' or 'url'");
                let (name, optional) = (table.name, table.optional);
                let span = self.document.span(&format!("{at}/name"));
                let overrides = McpOverrides { name, span, options, optional, inherited };
                self.config.postponed.mcp_overrides.push(overrides);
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

    pub fn mcp_file(&self, table: &McpFileTable) -> McpFile {
        McpFile { path: in_home_or(self.folder(), &table.path), is_optional: table.optional }
    }

    fn mcp_options(&mut self, at: &str, table: &McpTable) -> McpOptions {
        if !table.prefix.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            self.problem(
                &format!("{at}/prefix"),
                "'prefix' takes letters, digits, '_', '-' and '.'",
            );
        }
        let cancel_timeout = self.positive(&format!("{at}/cancel_timeout"), table.cancel_timeout);
        let include = table.include.as_ref().map(|it| self.globs(&format!("{at}/include"), it));
        McpOptions {
            prefix: table.prefix.clone(),
            include,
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

    /// Reports each of `keys` that the table at `at` has.
    fn refuse_keys(&mut self, at: &str, keys: &[&str], why: &str) {
        for key in keys {
            let place = format!("{at}/{key}");
            if self.document.value.pointer(&place).is_some() {
                self.problem(&place, format!("'{key}' {why}"));
            }
        }
    }

    fn url(&mut self, at: &str, url: &CredentialSource) -> Option<Url> {
        let text = self.remote_credential(at, url)?;
        self.ok_or_report(at, web_address(&text))
    }

    fn headers(
        &mut self,
        at: &str,
        written: &indexmap::IndexMap<String, CredentialSource>,
    ) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, credential) in written {
            let place = child_pointer(at, name);
            let value = self.remote_credential(&place, credential).unwrap_or_default();
            if let Err(cause) = add_header(&mut headers, name, &value, &mut self.config.credentials)
            {
                self.problem(&place, cause);
            }
        }
        headers
    }

    /// Reads a value that is meant for a remote server, and withholds its variable from children.
    fn remote_credential(&mut self, at: &str, credential: &CredentialSource) -> Option<String> {
        if let CredentialSource::Variable { from_env } = credential {
            self.config.withheld_variables.push(from_env.clone());
        }
        self.credential(at, credential)
    }
}
