//! `{ from_env = "NAME" }`, and the tables of variables in which it stands.

use indexmap::IndexMap;
use url::Url;

use super::document::child;
use super::file::Credential;
use super::resolve::Resolver;
use crate::diagnostic::Diagnostic;

/// A shorter value is no secret, and stands in half of all texts.
const SHORTEST_MASKED: usize = 4;
const SHORTEST_TOKEN: usize = 12;

impl Credential {
    /// A variable is read only now, so a process that does not need it need not have it.
    pub fn read(&self) -> Result<String, String> {
        match self {
            Self::Literal(text) => Ok(text.clone()),
            Self::Variable { from_env } => variable(from_env)
                .ok_or_else(|| format!("the variable {from_env} is not set, or is empty")),
        }
    }
}

/// An empty variable counts as one that is not set.
pub fn variable(name: &str) -> Option<String> {
    let value = is_variable_name(name).then(|| std::env::var(name).ok()).flatten();
    value.filter(|value| !value.is_empty())
}

/// Long, with both letters and digits, and no sentence.
pub fn looks_like_token(text: &str) -> bool {
    text.len() >= SHORTEST_TOKEN
        && text.contains(|c: char| c.is_ascii_digit())
        && text.contains(|c: char| c.is_ascii_alphabetic())
        && text.split_whitespace().count() <= 2
}

/// What is masked for a credential. Messages repeat parts of a URL, so its tokens count by themselves.
pub fn with_parts(credential: &str) -> Vec<String> {
    let mut masked = vec![credential.to_owned()];
    if let Ok(url) = Url::parse(credential) {
        let parts = [url.username(), url.path(), url.query().unwrap_or_default()];
        let words = parts.into_iter().flat_map(|part| part.split(['/', '&', '=']));
        let tokens = words.filter(|word| looks_like_token(word)).chain(url.password());
        masked.extend(tokens.map(str::to_owned));
    }
    masked.retain(|text| text.len() >= SHORTEST_MASKED);
    masked
}

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(['=', '\0'])
}

impl Resolver<'_> {
    /// `None` if its variable is not set, which only a process that runs tools minds.
    pub fn credential(&mut self, at: &str, credential: &Credential) -> Option<String> {
        if let Credential::Literal(text) = credential {
            self.warn_of_unexpanded(at, text);
            return Some(text.clone());
        }
        match credential.read() {
            Ok(value) => {
                self.credentials.extend(with_parts(&value));
                Some(value)
            }
            Err(cause) => {
                self.unset.push(super::error(cause, self.document.span(at)));
                None
            }
        }
    }

    /// Other programs' files expand `${NAME}`, and this one does not.
    pub fn warn_of_unexpanded(&mut self, at: &str, text: &str) {
        let Some((inside, _)) = text.split_once("${").and_then(|(_, rest)| rest.split_once('}'))
        else {
            return;
        };
        let name = inside.trim_start_matches("env:").split(':').next().unwrap_or_default();
        let help = if at.contains("/argv/") {
            "write the value out, or give it to the program through 'env'".to_owned()
        } else if !text.starts_with("${") || !text.ends_with('}') {
            "put the whole value, with the text around it, in a variable, and write { from_env = \"NAME\" }".to_owned()
        } else {
            format!("to take the whole value from a variable, write {{ from_env = \"{name}\" }}")
        };
        let message =
            format!("'${{{inside}}}' stays as it is written: sidecall.toml expands nothing");
        self.warnings.push(Diagnostic::warning(message).at(self.document.span(at)).help(help));
    }

    /// The `env` of the table at `at`.
    pub fn env(
        &mut self,
        at: &str,
        written: &IndexMap<String, Credential>,
    ) -> IndexMap<String, String> {
        let mut env = IndexMap::new();
        for (name, credential) in written {
            let place = child(&format!("{at}/env"), name);
            if !is_variable_name(name) {
                self.problem(&place, format!("{name:?} cannot name a variable"));
            }
            let value = self.credential(&place, credential).unwrap_or_default();
            if value.contains('\0') {
                self.problem(at, "'env' cannot hold a NUL character");
            }
            env.insert(name.clone(), value);
        }
        env
    }
}
