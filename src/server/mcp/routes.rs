//! The resources and prompts of all servers as one list each, and which server has which.

use std::collections::HashMap;

use futures_util::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, ErrorData, Prompt, Resource, ResourceTemplate};
use serde_json::Value;

use super::blocks::remove_nulls;
use crate::providers::{Feature, List, McpServer};
use crate::visible::visible;

pub struct Routes {
    servers: Vec<McpServer>,
    /// For each kind of list, the server of each item when it was last listed. The lists bound it.
    owners: Mutex<HashMap<&'static str, IndexMap<String, McpServer>>>,
}

impl Routes {
    pub fn new(servers: &[McpServer]) -> Self {
        Self { servers: servers.to_vec(), owners: Mutex::default() }
    }

    /// Waits for the servers' first start, because a client of 2026-07-28 need not greet.
    pub async fn offering(&self, feature: Feature) -> Vec<McpServer> {
        join_all(self.servers.iter().map(McpServer::first_greeting)).await;
        self.servers.iter().filter(|server| server.offers(feature)).cloned().collect()
    }

    /// One server that fails costs only its own items, unless it is the only one.
    pub async fn list(&self, list: List) -> Result<Vec<Value>, ErrorData> {
        let is_prompts = list.method == List::PROMPTS.method;
        let servers =
            self.offering(if is_prompts { Feature::Prompts } else { Feature::Resources }).await;
        let answers = join_all(servers.iter().map(|server| server.list(list))).await;
        let (mut all, mut owners) = (Vec::new(), IndexMap::<String, McpServer>::new());
        for (server, answer) in servers.iter().zip(answers) {
            let name = server.name();
            let items = match answer {
                Ok(items) => items,
                Err(error) if servers.len() == 1 => return Err(error),
                Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => continue,
                Err(error) => {
                    let (method, cause) = (list.method, visible(&error.message));
                    tracing::warn!("{method} lacks the MCP server '{name}': {cause}");
                    continue;
                }
            };
            let (prefix, advice) = match is_prompts {
                true => (server.options().prefix.as_str(), ". Give one of them a `prefix`"),
                false => ("", ""),
            };
            for mut item in items {
                if let Err(cause) = make_readable(&mut item, list) {
                    let (method, cause) = (list.method, visible(&cause.to_string()));
                    tracing::warn!("{method} lacks an item of the MCP server '{name}': {cause}");
                    continue;
                }
                let Some(key) = item[list.key].as_str().map(|key| format!("{prefix}{key}")) else {
                    continue;
                };
                if let Some(first) = owners.get(&key) {
                    let (key, first) = (visible(&key), first.name());
                    tracing::warn!(
                        "'{key}' of the MCP server '{name}' is left out: '{first}' has it too{advice}"
                    );
                    continue;
                }
                item[list.key] = key.as_str().into();
                owners.insert(key, server.clone());
                all.push(item);
            }
        }
        self.owners.lock().insert(list.method, owners);
        Ok(all)
    }

    /// The server of a prompt, and its own name for it.
    pub async fn prompt(&self, name: &str) -> Result<(McpServer, String), ErrorData> {
        let mut servers = self.offering(Feature::Prompts).await;
        servers.retain(|server| name.starts_with(&server.options().prefix));
        if servers.len() > 1 && self.owner(List::PROMPTS, name).is_none() {
            self.list(List::PROMPTS).await?;
        }
        let server =
            if servers.len() > 1 { self.owner(List::PROMPTS, name) } else { servers.pop() };
        let unknown = || ErrorData::invalid_params(format!("There is no prompt '{name}'."), None);
        let server = server.ok_or_else(unknown)?;
        let own_name = name.strip_prefix(&server.options().prefix).unwrap_or(name).to_owned();
        Ok((server, own_name))
    }

    /// The servers that may have a resource, the likeliest first. A tool can link to one that no
    /// list has, and then that is all of them.
    pub async fn resource(&self, uri: &str) -> Vec<McpServer> {
        let servers = self.offering(Feature::Resources).await;
        if servers.len() > 1 && self.known_owners(uri).is_empty() {
            _ = tokio::join!(self.list(List::RESOURCES), self.list(List::TEMPLATES));
        }
        let known = self.known_owners(uri);
        if known.is_empty() { servers } else { known }
    }

    /// The server that lists it, or else those with a template that begins as it does.
    fn known_owners(&self, uri: &str) -> Vec<McpServer> {
        if let Some(server) =
            self.owner(List::RESOURCES, uri).or_else(|| self.owner(List::TEMPLATES, uri))
        {
            return vec![server];
        }
        let owners = self.owners.lock();
        let templates = owners.get(List::TEMPLATES.method).into_iter().flatten();
        let mut starts: Vec<_> = templates
            .map(|(template, server)| (template.split('{').next().unwrap_or_default(), server))
            .filter(|(start, _)| uri.starts_with(start))
            .collect();
        starts.sort_by_key(|(start, _)| std::cmp::Reverse(start.len()));
        let by_name: IndexMap<_, _> =
            starts.into_iter().map(|(_, it)| (it.name(), it.clone())).collect();
        by_name.into_values().collect()
    }

    fn owner(&self, list: List, key: &str) -> Option<McpServer> {
        self.owners.lock().get(list.method)?.get(key).cloned()
    }

    /// A server is asked even if it has not declared subscriptions, as Python's 1.x SDK never does.
    pub async fn subscribe(&self, uri: &str) -> Result<(), ErrorData> {
        let mut refusal = None;
        for server in self.resource(uri).await {
            match server.subscribe(uri).await {
                Ok(()) => return Ok(()),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        Err(refusal.unwrap_or_else(|| unknown_resource(uri)))
    }

    pub async fn unsubscribe(&self, uri: &str) {
        join_all(self.servers.iter().map(|server| server.unsubscribe(uri))).await;
    }
}

/// For one item that it cannot read, a client refuses the whole list, with every other server's.
fn make_readable(item: &mut Value, list: List) -> serde_json::Result<()> {
    remove_nulls(item);
    if let Some(Value::Array(arguments)) = item.get_mut("arguments") {
        arguments.iter_mut().for_each(remove_nulls);
    }
    let text = item.to_string();
    match list.key {
        "uri" => serde_json::from_str::<Resource>(&text).map(drop),
        "uriTemplate" => serde_json::from_str::<ResourceTemplate>(&text).map(drop),
        _ => serde_json::from_str::<Prompt>(&text).map(drop),
    }
}

pub fn unknown_resource(uri: &str) -> ErrorData {
    ErrorData::resource_not_found(format!("There is no resource '{uri}'."), None)
}
