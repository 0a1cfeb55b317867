//! The two steps of loading a configuration: parsing its file, and completing it for running tools.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::diagnostics::start_of;
use super::document::{LARGEST_FILE, SpannedDocument};
use super::mcp::McpFile;
use super::settings::{Config, Postponed};
use super::{mcp_file, resolve};
use crate::diagnostic::{Diagnostic, Report, SourceFile};

impl Config {
    pub fn load(path: &Path) -> Result<Self, Box<Report>> {
        Self::parse(SourceFile::read(path, LARGEST_FILE)?)
    }

    /// The configuration, or all that is wrong with it.
    pub fn parse(source: SourceFile) -> Result<Self, Box<Report>> {
        let config = match SpannedDocument::parse_toml(&source.text) {
            Ok(document) => resolve::config(&source, &document),
            Err(_) if mcp_file::is_server_list(&source.text) => {
                let problem = Diagnostic::error("this file is JSON, and the configuration is TOML");
                let help =
                    "give a list of MCP servers to --mcp-config, or name it in an [[mcp_file]]";
                Err(vec![problem.help(help)])
            }
            Err(problems) => Err(problems),
        };
        match config {
            Ok(config) => Ok(Self { source: Some(Arc::new(source)), ..config }),
            Err(mut diagnostics) => {
                diagnostics.sort_by_key(start_of);
                Err(Box::new(Report { source, diagnostics }))
            }
        }
    }

    /// Prepares for running tools: refuses a `from_env` whose variable is not set, and adds the
    /// servers of every `[[mcp_file]]` and of `more_mcp_files`.
    pub fn complete(mut self, more_mcp_files: &[PathBuf]) -> Result<Self, Box<Report>> {
        let Postponed { mut mcp_files, mcp_overrides, unset_variables } =
            std::mem::take(&mut self.postponed);
        if let Some(report) = self.report(unset_variables) {
            return Err(Box::new(report));
        }
        let required = |path: &PathBuf| McpFile { path: path.clone(), is_optional: false };
        mcp_files.extend(more_mcp_files.iter().map(required));
        mcp_file::add_servers(&mut self, &mcp_files, mcp_overrides)?;
        Ok(self)
    }
}
