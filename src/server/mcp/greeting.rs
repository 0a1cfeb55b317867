//! What `sidecall mcp` says of itself: all that the servers behind it can do, and their instructions.

use rmcp::model::{Implementation, InitializeResult};
use serde_json::json;

use crate::providers::{Feature, McpServer};

/// Capabilities are said once, so a server that may yet start counts as having them all.
pub fn has(servers: &[McpServer], feature: Feature) -> bool {
    servers.iter().any(|it| it.offers(feature) || it.may_yet_start() && it.allows(feature))
}

pub fn of(servers: &[McpServer]) -> InitializeResult {
    let has = |feature| has(servers, feature);
    let mut capabilities = json!({"tools": {"listChanged": true}});
    if has(Feature::Resources) {
        capabilities["resources"] =
            json!({"subscribe": has(Feature::Subscriptions), "listChanged": true});
    }
    if has(Feature::Prompts) {
        capabilities["prompts"] = json!({"listChanged": true});
    }
    if has(Feature::Completions) {
        capabilities["completions"] = json!({});
    }
    if has(Feature::Logging) {
        capabilities["logging"] = json!({});
    }
    let mut greeting =
        InitializeResult::new(serde_json::from_value(capabilities).unwrap_or_default())
            .with_server_info(Implementation::new("sidecall", env!("CARGO_PKG_VERSION")));
    greeting.instructions = instructions(servers);
    greeting
}

/// One server's stand as they are. Those of several each get a heading.
fn instructions(servers: &[McpServer]) -> Option<String> {
    let of_one = |server: &McpServer| {
        let mut text =
            server.greeting()?.instructions.clone().filter(|it| !it.trim().is_empty())?;
        let prefix = &server.options().prefix;
        if !prefix.is_empty() {
            text = format!("The names of these tools begin with '{prefix}' here.\n\n{text}");
        }
        Some(if servers.len() == 1 { text } else { format!("# {}\n\n{text}", server.name()) })
    };
    servers.iter().filter_map(of_one).reduce(|all, next| format!("{}\n\n{next}", all.trim_end()))
}
