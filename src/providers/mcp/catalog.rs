//! From the tools that a server lists to those that are served, and why the others are not.

use std::sync::Arc;

use rmcp::model::Icon;
use serde_json::{Map, Value, json};

use super::ServerInUse;
use super::call::ServerRunner;
use super::listener::HEADER_KEYWORD;
use super::pages::{ListEnd, Listed};
use crate::config::{LOCK_FILE, McpSource, Pin, Pins};
use crate::diagnostic::{Diagnostic, Severity};
use crate::protocol::{ServerTool, Skipped, ToolDeclaration, ToolOptions};
use crate::rules::HINTS;
use crate::tools::{Offer, Remarks, remove_null_keywords};
use crate::visible::visible;
use crate::{json, suggest};

#[derive(Default)]
pub struct Catalog {
    pub offers: Vec<Offer>,
    pub remarks: Remarks,
    /// Of the tools that are served, or would be if they were locked.
    pub pins: Pins,
}

impl Catalog {
    pub fn of(in_use: &ServerInUse, listed: &Listed) -> Self {
        let server = &in_use.server;
        let (source, mut catalog) = (&*server.0.source, Self::default());
        let digest = json::digest(&source.endpoint.identity());
        for tool in &listed.items {
            let name = tool["name"].as_str().unwrap_or_default();
            if !source.options.admits(name) {
                continue;
            }
            if tool["execution"]["taskSupport"] == "required" {
                let reason = "it runs only as a task, which sidecall does not pass on";
                catalog.withhold(source, name, Severity::Warning, reason, "");
                continue;
            }
            let tool = without_nulls(tool);
            let mut pin = Pin::of(&tool);
            server.0.supervisor.credentials().mask_value(&mut pin.definition);
            if catalog.is_pinned(source, name, &pin, server.0.locked.as_ref()) {
                let runner = ServerRunner {
                    in_use: in_use.clone(),
                    name: name.to_owned(),
                    digest: pin.digest.clone(),
                    has_header_arguments: tool["inputSchema"].to_string().contains(HEADER_KEYWORD),
                };
                catalog.offers.push((declaration(source, tool, &digest), Arc::new(runner)));
            }
            catalog.pins.insert(name.to_owned(), pin);
        }
        catalog.warn_of_idle_globs(source, &listed.items);
        if listed.end == ListEnd::RepeatedCursor {
            catalog.remarks.problems.push(Diagnostic::warning(format!(
                "the MCP server '{}' repeats a cursor in its list of tools, so some may be missing",
                source.name
            )));
        }
        catalog
    }

    fn is_pinned(
        &mut self,
        source: &McpSource,
        name: &str,
        pin: &Pin,
        locked: Option<&Pins>,
    ) -> bool {
        let (what, before) = match locked.map(|locked| locked.get(name)) {
            None => return true,
            Some(Some(before)) if before.digest == pin.digest => return true,
            Some(Some(before)) => ("has changed since it was locked", before),
            Some(None) => ("is new", &Pin::of(&json!({}))),
        };
        let reason = format!(
            "it {what} ({LOCK_FILE}). `sidecall check` shows the difference, and `sidecall lock` accepts it, given the same files"
        );
        self.withhold(source, name, Severity::Error, &reason, &before.difference(pin));
        false
    }

    fn withhold(
        &mut self,
        source: &McpSource,
        name: &str,
        severity: Severity,
        reason: &str,
        detail: &str,
    ) {
        let (name, server) = (format!("{}{name}", source.options.prefix), &source.name);
        let headline =
            format!("the tool '{name}' of the MCP server '{server}' is left out: {reason}");
        let lines: Vec<_> =
            std::iter::once(&*headline).chain(detail.lines()).map(visible).collect();
        self.remarks.problems.push(Diagnostic { severity, ..Diagnostic::error(lines.join("\n")) });
        self.remarks.withheld.push(Skipped { name, reason: reason.to_owned() });
    }

    /// A misspelt `exclude` would hide nothing.
    fn warn_of_idle_globs(&mut self, source: &McpSource, tools: &[Value]) {
        let names = || tools.iter().filter_map(|tool| tool["name"].as_str());
        let options = &source.options;
        let included = options.include.iter().flatten().map(|glob| ("include", glob));
        for (key, glob) in included.chain(options.exclude.iter().map(|glob| ("exclude", glob))) {
            if names().any(|name| glob.covers(name)) {
                continue;
            }
            let (text, server) = (glob.text(), &source.name);
            let advice = match suggest::best(text, names()) {
                _ if !options.prefix.is_empty() && text.starts_with(&options.prefix) => {
                    ". Write it without the prefix".to_owned()
                }
                Some(best) => format!(". Did you mean '{best}'?"),
                None => String::new(),
            };
            let message =
                format!("'{text}' in `{key}` matches no tool of the MCP server '{server}'{advice}");
            self.remarks.problems.push(Diagnostic::warning(message));
        }
    }
}

/// A tool in which null counts as absent, as Go means it.
fn without_nulls(tool: &Value) -> Value {
    let mut members = tool.as_object().cloned().unwrap_or_default();
    members.retain(|_, value| !value.is_null());
    members.entry("inputSchema").or_insert_with(|| json!({"type": "object"}));
    for key in ["inputSchema", "outputSchema"] {
        members.get_mut(key).map(remove_null_keywords);
    }
    members.into()
}

/// A member of the wrong type is dropped, because for that a client would refuse the whole list,
/// with every other server's tools.
fn declaration(source: &McpSource, tool: Value, digest: &str) -> ToolDeclaration {
    let mut members: Map<_, _> =
        if let Value::Object(members) = tool { members } else { Map::new() };
    let mut text = |key| members.shift_remove(key).and_then(|it| Some(it.as_str()?.to_owned()));
    let (name, title, description) = (text("name"), text("title"), text("description"));
    let annotations = members.shift_remove("annotations").and_then(|it| it.as_object().cloned());
    let annotations = annotations.map(|mut annotations| {
        annotations.retain(|key, value| match key.as_str() {
            "title" => value.is_string(),
            key => !HINTS.contains(&key) || value.is_boolean(),
        });
        annotations
    });
    let input_schema = members.shift_remove("inputSchema").unwrap_or_default();
    let output_schema = members.shift_remove("outputSchema");
    members.retain(|key, value| match key.as_str() {
        "icons" => serde_json::from_str::<Vec<Icon>>(&value.to_string()).is_ok(),
        "_meta" => value.is_object(),
        "execution" => value["taskSupport"] == "forbidden",
        _ => true,
    });
    ToolDeclaration {
        name: name.map_or_else(String::new, |name| format!("{}{name}", source.options.prefix)),
        description: description.or_else(|| title.clone()),
        input_schema,
        output_schema,
        digest: Some(digest.to_owned()),
        options: ToolOptions { title, annotations, ..ToolOptions::default() },
        from_server: Some(ServerTool { server: source.name.clone(), other_members: members }),
        ..ToolDeclaration::default()
    }
}
