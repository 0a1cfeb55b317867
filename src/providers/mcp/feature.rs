//! What a server may have beside tools, and whether that is passed on to the client.

use rmcp::model::ServerPeerInfo;

use crate::config::McpOptions;

#[derive(Clone, Copy)]
pub enum Feature {
    Resources,
    Subscriptions,
    Prompts,
    Completions,
    Logging,
}

impl Feature {
    /// Whether a server's table in the configuration lets the feature through.
    pub fn is_allowed(self, options: &McpOptions) -> bool {
        match self {
            Self::Resources | Self::Subscriptions => options.passes_resources,
            Self::Prompts => options.passes_prompts,
            Self::Completions => options.passes_resources || options.passes_prompts,
            Self::Logging => true,
        }
    }

    /// Whether the feature is allowed, and the server has declared it.
    pub(super) fn is_offered(self, options: &McpOptions, server: &ServerPeerInfo) -> bool {
        let declared = &server.capabilities;
        let is_declared = match self {
            Self::Resources => declared.resources.is_some(),
            Self::Subscriptions => {
                declared.resources.as_ref().is_some_and(|it| it.subscribe == Some(true))
            }
            Self::Prompts => declared.prompts.is_some(),
            Self::Completions => declared.completions.is_some(),
            Self::Logging => declared.logging.is_some(),
        };
        is_declared && self.is_allowed(options)
    }
}
