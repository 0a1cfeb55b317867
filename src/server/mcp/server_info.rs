//! What `sidecall mcp` says of itself: all that the servers behind it can do, and their
//! instructions.

use rmcp::model::InitializeResult;
use serde_json::json;

use crate::providers::{Feature, McpServer};
use crate::rpc::mcp;

/// Whether to declare a feature. Capabilities are declared only once, so a server that may yet
/// start counts as having every feature that it is allowed.
pub fn has(servers: &[McpServer], feature: Feature) -> bool {
    servers
        .iter()
        .any(|it| it.offers(feature) || (it.may_yet_start() && feature.is_allowed(it.options())))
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
    let mut info = InitializeResult::new(serde_json::from_value(capabilities).unwrap_or_default())
        .with_server_info(mcp::implementation());
    info.instructions = instructions(servers);
    info
}

/// A single server's instructions are passed on unchanged. With several servers, each gets a
/// heading.
fn instructions(servers: &[McpServer]) -> Option<String> {
    let of_one = |server: &McpServer| {
        let mut text =
            server.server_info()?.instructions.clone().filter(|it| !it.trim().is_empty())?;
        let prefix = &server.options().prefix;
        if !prefix.is_empty() {
            text = format!("The names of these tools begin with '{prefix}' here.\n\n{text}");
        }
        Some(if servers.len() == 1 { text } else { format!("# {}\n\n{text}", server.name()) })
    };
    servers.iter().filter_map(of_one).reduce(|all, next| format!("{}\n\n{next}", all.trim_end()))
}
