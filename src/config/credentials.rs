//! Reading `{ from_env = "NAME" }`, and deciding which parts of a credential are masked.

use url::Url;

use super::file::CredentialSource;

/// A shorter value is not masked: it cannot be a secret, and it would match all over ordinary text.
const SHORTEST_MASKED: usize = 4;
const SHORTEST_TOKEN: usize = 12;

impl CredentialSource {
    /// The value. A variable is read at each call, so only a process that calls this needs it set.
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
    if !is_variable_name(name) {
        return None;
    }
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether a text is long, has both letters and digits, and is at most two words, as `Bearer x` is.
pub fn looks_like_token(text: &str) -> bool {
    text.len() >= SHORTEST_TOKEN
        && text.contains(|c: char| c.is_ascii_digit())
        && text.contains(|c: char| c.is_ascii_alphabetic())
        && text.split_whitespace().count() <= 2
}

/// The texts to mask for a credential. Error messages quote parts of a URL, so a URL's password and
/// tokens are masked by themselves too.
pub fn texts_to_mask(credential: &str) -> Vec<String> {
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
