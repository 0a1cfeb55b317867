//! Expanding `${NAME}`, `${env:NAME}`, `${input:ID}` and an editor's variables, in the strings of a
//! list of servers.

use std::path::Path;

use serde_json::Value;

use crate::config::credentials::{looks_like_token, variable};

/// A variable with one of these in its name holds a credential, whatever its value looks like.
const CREDENTIAL_WORDS: [&str; 7] = ["AUTH", "CREDENTIAL", "DSN", "KEY", "PASS", "SECRET", "TOKEN"];

#[derive(Default)]
pub struct Expanded {
    pub text: String,
    /// The names and the values that were taken from the environment.
    pub variables: Vec<(String, String)>,
}

/// Guesses whether a variable holds a credential. A list does not say which do, and to mask an
/// ordinary setting, such as a path, would garble the ledger.
pub fn may_be_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_named_as_one = CREDENTIAL_WORDS.iter().any(|word| name.contains(word));
    (is_named_as_one || looks_like_token(value)) && !is_local_path(value)
}

/// Base64 may begin with a slash too, but not with the name of a folder that exists.
fn is_local_path(text: &str) -> bool {
    text.starts_with('/')
        && Path::new(text).ancestors().any(|folder| folder.parent().is_some() && folder.exists())
}

pub struct Expander<'a> {
    pub workspace: &'a Path,
    /// The list's `inputs`: the values that VS Code would prompt for.
    pub inputs: &'a Value,
}

impl Expander<'_> {
    pub fn expand(&self, written: &str) -> Result<Expanded, String> {
        let (mut expanded, mut rest) = (Expanded::default(), written);
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            expanded.text += before;
            self.substitute(inside, &mut expanded)?;
            rest = after;
        }
        expanded.text += rest;
        Ok(expanded)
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
                let mut inputs = self.inputs.as_array().into_iter().flatten();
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
