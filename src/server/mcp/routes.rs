//! The resources and prompts of all servers as one list each, and which server has which.

use std::collections::HashMap;

use futures_util::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, ErrorData, Prompt, Resource, ResourceTemplate};
use serde_json::Value;

use super::blocks::remove_nulls;
use crate::providers::{Feature, ListKind, McpServer};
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

    /// Resolves when each server has finished its first handshake, or has failed to.
    pub async fn servers_started(&self) {
        join_all(self.servers.iter().map(McpServer::first_handshake)).await;
    }

    /// This waits for the servers, because a client of 2026-07-28 may skip the handshake, which
    /// would have done so.
    async fn offering(&self, feature: Feature) -> Vec<McpServer> {
        self.servers_started().await;
        self.servers.iter().filter(|server| server.offers(feature)).cloned().collect()
    }

    /// The items of all servers. A server that fails only loses its own items, unless it is the
    /// only server.
    pub async fn list(&self, list: ListKind) -> Result<Vec<Value>, ErrorData> {
        let is_prompts = list.method == ListKind::PROMPTS.method;
        let servers = self.offering(feature_of(list)).await;
        let answers = join_all(servers.iter().map(|server| server.list(list))).await;
        let mut all = Vec::new();
        let mut owners = IndexMap::<String, McpServer>::new();
        for (server, answer) in servers.iter().zip(answers) {
            let name = server.name();
            let items = match answer {
                Ok(items) => items,
                Err(error) if servers.len() == 1 => return Err(error),
                Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => continue,
                Err(error) => {
                    let method = list.method;
                    let cause = visible(&error.message);
                    tracing::warn!("{method} lacks the MCP server '{name}': {cause}");
                    continue;
                }
            };
            let (prefix, advice) = if is_prompts {
                (server.options().prefix.as_str(), ". Give one of them a `prefix`")
            } else {
                ("", "")
            };
            for mut item in items {
                if let Err(cause) = make_readable(&mut item, list) {
                    let method = list.method;
                    let cause = visible(&cause.to_string());
                    tracing::warn!("{method} lacks an item of the MCP server '{name}': {cause}");
                    continue;
                }
                let Some(key) = item[list.key].as_str().map(|key| format!("{prefix}{key}")) else {
                    continue;
                };
                if let Some(first) = owners.get(&key) {
                    let key = visible(&key);
                    let first = first.name();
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
        if servers.len() > 1 && self.owner(ListKind::PROMPTS, name).is_none() {
            self.list(ListKind::PROMPTS).await?;
        }
        let server =
            if servers.len() > 1 { self.owner(ListKind::PROMPTS, name) } else { servers.pop() };
        let unknown = || ErrorData::invalid_params(format!("There is no prompt '{name}'."), None);
        let server = server.ok_or_else(unknown)?;
        let own_name = name.strip_prefix(&server.options().prefix).unwrap_or(name).to_owned();
        Ok((server, own_name))
    }

    /// The servers that may have a resource, the likeliest first. A tool can link to a resource
    /// that no list has, and then any server may have it.
    pub async fn resource(&self, uri: &str) -> Vec<McpServer> {
        let servers = self.offering(Feature::Resources).await;
        if servers.len() > 1 && self.known_owners(uri).is_empty() {
            _ = tokio::join!(self.list(ListKind::RESOURCES), self.list(ListKind::TEMPLATES));
        }
        let known = self.known_owners(uri);
        if known.is_empty() { servers } else { known }
    }

    /// The server that lists the resource, or else those with a template whose start matches its
    /// URI.
    fn known_owners(&self, uri: &str) -> Vec<McpServer> {
        if let Some(server) =
            self.owner(ListKind::RESOURCES, uri).or_else(|| self.owner(ListKind::TEMPLATES, uri))
        {
            return vec![server];
        }
        let owners = self.owners.lock();
        let templates = owners.get(ListKind::TEMPLATES.method).into_iter().flatten();
        let mut starts: Vec<_> = templates
            .map(|(template, server)| (template.split('{').next().unwrap_or_default(), server))
            .filter(|(start, _)| uri.starts_with(start))
            .collect();
        starts.sort_by_key(|(start, _)| std::cmp::Reverse(start.len()));
        let by_name: IndexMap<_, _> =
            starts.into_iter().map(|(_, it)| (it.name(), it.clone())).collect();
        by_name.into_values().collect()
    }

    fn owner(&self, list: ListKind, key: &str) -> Option<McpServer> {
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

/// Removes an item's nulls, and fails if a client still could not read it. A client refuses the
/// whole list for one such item, with every other server's items.
fn make_readable(item: &mut Value, list: ListKind) -> serde_json::Result<()> {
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

/// The feature that a list of prompts, resources or templates belongs to.
pub fn feature_of(list: ListKind) -> Feature {
    if list.method == ListKind::PROMPTS.method { Feature::Prompts } else { Feature::Resources }
}

pub fn unknown_resource(uri: &str) -> ErrorData {
    ErrorData::resource_not_found(format!("There is no resource '{uri}'."), None)
}
