//! `${NAME}` and its kin, in the strings of a list of servers.

use std::path::Path;

use serde_json::Value;

use super::Reader;
use crate::config::credentials::{looks_like_token, variable, with_parts};
use crate::config::error;

/// A variable with one of these in its name holds a credential, whatever its value looks like.
const CREDENTIAL_WORDS: [&str; 7] = ["AUTH", "CREDENTIAL", "DSN", "KEY", "PASS", "SECRET", "TOKEN"];

#[derive(Default)]
pub struct Expanded {
    pub text: String,
    /// The names and the values that were taken from the environment.
    variables: Vec<(String, String)>,
}

/// These files do not tell a token from a setting, and to mask a setting would garble the ledger.
pub fn may_be_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_named_so = CREDENTIAL_WORDS.iter().any(|word| name.contains(word));
    (is_named_so || looks_like_token(value)) && !(value.starts_with('/') && is_among_files(value))
}

/// Base64 may begin with a slash too, but not with the name of a folder that exists.
fn is_among_files(path: &str) -> bool {
    Path::new(path).ancestors().any(|folder| folder.parent().is_some() && folder.exists())
}

impl Reader<'_> {
    /// The string at `at`. What it takes from the environment is masked, if it may be a credential.
    pub(super) fn with_credentials(&mut self, at: &str) -> Option<String> {
        let Expanded { text, variables } = self.expanded(at)?;
        self.note_credentials(at, variables);
        Some(text)
    }

    /// As [`Self::with_credentials`], and no child is given those variables.
    pub(super) fn for_remote_server(&mut self, at: &str) -> Option<String> {
        let Expanded { text, variables } = self.expanded(at)?;
        let names = self.note_credentials(at, variables);
        self.config.withheld_variables.extend(names);
        Some(text)
    }

    /// Gives the names of those that hold one. The key that they are given under counts as a name.
    fn note_credentials(&mut self, at: &str, mut variables: Vec<(String, String)>) -> Vec<String> {
        let key = at.rsplit('/').next().unwrap_or_default();
        variables.retain(|(name, value)| {
            may_be_credential(name, value) || may_be_credential(key, value)
        });
        for (_, value) in &variables {
            self.config.credentials.extend(with_parts(value));
        }
        variables.into_iter().map(|(name, _)| name).collect()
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
        let (written, mut default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let (name, advice) = match written.split_once(':') {
            None => (written.to_owned(), String::new()),
            Some(("env", name)) => (name.to_owned(), String::new()),
            Some(("input", id)) => {
                let mut inputs = self.document.value["inputs"].as_array().into_iter().flatten();
                default = inputs
                    .find(|input| input["id"] == id)
                    .and_then(|input| input["default"].as_str());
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
