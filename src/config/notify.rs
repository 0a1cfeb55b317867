//! An address that is told when a request for approval opens.

use url::Url;

use super::file::CredentialSource;
use super::hosts::web_address;
use crate::rules::ToolGlob;

#[derive(Clone, PartialEq)]
pub struct NotifyTarget {
    pub url: CredentialSource,
    pub secret: Option<CredentialSource>,
    pub glob: ToolGlob,
    pub shows_arguments: bool,
}

impl NotifyTarget {
    pub fn read_url(&self) -> Result<Url, String> {
        web_address(&self.url.read()?)
    }

    /// The names of the variables from which the URL and the secret are read.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        [&self.url].into_iter().chain(&self.secret).filter_map(|credential| match credential {
            CredentialSource::Variable { from_env } => Some(from_env.as_str()),
            CredentialSource::Literal(_) => None,
        })
    }
}
