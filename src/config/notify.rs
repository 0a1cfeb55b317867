//! Resolving `[[notify]]`.

use url::Url;

use super::credentials::is_variable_name;
use super::file::{Credential, NotifyTable};
use super::hosts::web_address;
use super::resolve::Resolver;
use super::warnings::GuardKind;
use crate::rules::{Flaw, ToolGlob};

#[derive(Clone, PartialEq)]
pub struct NotifyTarget {
    pub url: Credential,
    pub secret: Option<Credential>,
    pub glob: ToolGlob,
    pub shows_arguments: bool,
}

impl NotifyTarget {
    pub fn read_url(&self) -> Result<Url, String> {
        web_address(&self.url.read()?)
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        [&self.url].into_iter().chain(&self.secret).filter_map(|credential| match credential {
            Credential::Variable { from_env } => Some(from_env.as_str()),
            Credential::Literal(_) => None,
        })
    }
}

impl Resolver<'_> {
    pub fn notify(&mut self, at: &str, table: NotifyTable) -> Option<NotifyTarget> {
        let NotifyTable { url, secret, tool, arguments } = table;
        let glob = ToolGlob::new(&self.glob(at, tool, GuardKind::Notify));
        let glob = glob.map_err(|cause| self.report(at, Flaw::Glob(cause))).ok()?;
        let target = NotifyTarget { url, secret, glob, shows_arguments: arguments };
        if let (Credential::Literal(_), Err(problem)) = (&target.url, target.read_url()) {
            self.problem(&format!("{at}/url"), problem).help =
                Some("to take it from a variable, write { from_env = \"NAME\" }".to_owned());
        }
        if matches!(&target.secret, Some(Credential::Literal(secret)) if secret.is_empty()) {
            self.problem(&format!("{at}/secret"), "'secret' is empty");
        }
        for name in target.variables().filter(|name| !is_variable_name(name)) {
            self.problem(at, format!("{name:?} cannot name a variable"));
        }
        Some(target)
    }
}
