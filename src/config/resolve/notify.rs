//! Resolving `[[notify]]`.

use super::resolver::Resolver;
use crate::config::credentials::is_variable_name;
use crate::config::file::{CredentialSource, NotifyTable};
use crate::config::notify::NotifyTarget;
use crate::config::references::TableKind;
use crate::rules::ToolGlob;

impl Resolver<'_> {
    pub fn notify(&mut self, at: &str, table: NotifyTable) -> Option<NotifyTarget> {
        let NotifyTable { url, secret, tool, arguments } = table;
        let glob = match ToolGlob::new(&self.tool_glob(at, tool, TableKind::Notify)) {
            Ok(glob) => glob,
            Err(cause) => {
                self.invalid_tool_glob(at, &cause);
                return None;
            }
        };
        let target = NotifyTarget { url, secret, glob, shows_arguments: arguments };
        if let (CredentialSource::Literal(_), Err(problem)) = (&target.url, target.read_url()) {
            let help = "to take it from a variable, write { from_env = \"NAME\" }";
            self.problem_with_help(&format!("{at}/url"), problem, help);
        }
        if matches!(&target.secret, Some(CredentialSource::Literal(secret)) if secret.is_empty()) {
            self.problem(&format!("{at}/secret"), "'secret' is empty");
        }
        for name in target.variables().filter(|name| !is_variable_name(name)) {
            self.problem(at, format!("{name:?} cannot name a variable"));
        }
        Some(target)
    }
}
