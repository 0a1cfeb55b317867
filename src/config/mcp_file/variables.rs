//! `${NAME}` and its kin, in the strings of a list of servers.

use std::path::Path;

use serde_json::Value;

use super::Reader;
use crate::config::credentials::variable;
use crate::config::error;

/// A shorter value is more likely a setting, and masking it would garble the ledger.
const SHORTEST_CREDENTIAL: usize = 8;

#[derive(Default)]
pub struct Expanded {
    pub text: String,
    /// The names and the values that were taken from the environment.
    variables: Vec<(String, String)>,
}

/// These files do not tell a token from `${HOME}`.
pub fn may_be_credential(value: &str) -> bool {
    value.len() >= SHORTEST_CREDENTIAL && !(value.starts_with('/') && is_among_files(value))
}

/// Base64 may begin with a slash too, but not with the name of a folder that exists.
fn is_among_files(path: &str) -> bool {
    Path::new(path).ancestors().any(|folder| folder.parent().is_some() && folder.exists())
}

impl Reader<'_> {
    /// The string at `at`. What it takes from the environment is masked, if it may be a credential.
    pub(super) fn with_credentials(&mut self, at: &str) -> Option<String> {
        let Expanded { text, variables } = self.expanded(at)?;
        let values = variables.into_iter().map(|(_, value)| value);
        self.config.credentials.extend(values.filter(|value| may_be_credential(value)));
        Some(text)
    }

    /// As [`Self::with_credentials`], and no child is given those variables.
    pub(super) fn for_remote_server(&mut self, at: &str) -> Option<String> {
        let Expanded { text, variables } = self.expanded(at)?;
        for (name, value) in variables.into_iter().filter(|(_, value)| may_be_credential(value)) {
            self.config.withheld_variables.push(name);
            self.config.credentials.push(value);
        }
        Some(text)
    }

    /// `None` if there is no value at `at`, or a problem with it, which is then noted.
    pub(super) fn expanded(&mut self, at: &str) -> Option<Expanded> {
        let written = match self.value(at)? {
            Value::String(text) if !text.contains('\0') => text.clone(),
            scalar @ (Value::Number(_) | Value::Bool(_)) => scalar.to_string(),
            _ => {
                self.problem(at, "this must be a string, without a NUL character");
                return None;
            }
        };
        let (mut expanded, mut rest) = (Expanded::default(), written.as_str());
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            expanded.text += before;
            if let Err(cause) = self.substitute(inside, &mut expanded) {
                self.diagnostics.push(error(cause, self.document.span(at)));
                return None;
            }
            rest = after;
        }
        expanded.text += rest;
        Some(expanded)
    }

    /// Adds what `${inside}` stands for.
    fn substitute(&self, inside: &str, expanded: &mut Expanded) -> Result<(), String> {
        if let Some(text) = self.editor_variable(inside) {
            expanded.text += &text;
            return Ok(());
        }
        let (written, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let (name, advice) = match written.split_once(':') {
            None => (written.to_owned(), String::new()),
            Some(("env", name)) => (name.to_owned(), String::new()),
            Some(("input", id)) => {
                let name =
                    id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                (name, format!(". sidecall cannot prompt, so it takes '${{{inside}}}' from there"))
            }
            Some(_) => {
                return Err(format!("only an editor knows '${{{inside}}}': write its value out"));
            }
        };
        match (variable(&name), default) {
            (Some(value), _) => {
                expanded.text += &value;
                expanded.variables.push((name, value));
            }
            (None, Some(default)) => expanded.text += default,
            (None, None) if std::env::var_os(&name).is_some_and(|value| value.is_empty()) => {}
            (None, None) => return Err(format!("the variable {name} is not set{advice}")),
        }
        Ok(())
    }

    fn editor_variable(&self, name: &str) -> Option<String> {
        Some(match name {
            "workspaceFolder" | "workspaceRoot" => self.workspace.display().to_string(),
            "workspaceFolderBasename" => self.workspace.file_name()?.display().to_string(),
            "userHome" => std::env::home_dir()?.display().to_string(),
            "pathSeparator" | "/" => std::path::MAIN_SEPARATOR_STR.to_owned(),
            _ => return None,
        })
    }
}
