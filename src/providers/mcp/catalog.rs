//! From the tools that a server lists to those that are served, and why the others are not.

use std::sync::Arc;

use rmcp::model::Icon;
use serde_json::{Map, Value, json};

use super::listener::HEADER_KEYWORD;
use super::pages::{ListEnd, ListedItems};
use crate::config::{LOCK_FILE, McpSource, Pin, Pins};
use crate::diagnostic::{Diagnostic, Severity};
use crate::protocol::{ServerTool, Skipped, ToolDeclaration, ToolOptions};
use crate::rules::HINTS;
use crate::tools::{Offer, Runner, Secrets, SourceNotes, remove_null_keywords};
use crate::visible::visible;
use crate::{json, suggest};

/// What a runner needs to know of its tool.
pub struct ServerToolInfo {
    /// The server's own name for the tool.
    pub name: String,
    /// The digest of the tool as it was listed, which is what calls are checked against.
    pub digest: String,
    /// Some arguments must be repeated in HTTP headers.
    pub has_header_arguments: bool,
}

#[derive(Default)]
pub struct ToolCatalog {
    pub offers: Vec<Offer>,
    pub notes: SourceNotes,
    /// The pins of the tools that are served, or would be if the lock file had them.
    pub pins: Pins,
}

impl ToolCatalog {
    /// `locked` has the server's pins, if there is a lock file.
    pub fn of(
        source: &McpSource,
        listed: &ListedItems,
        locked: Option<&Pins>,
        credentials: &Secrets,
        runner_of: impl Fn(ServerToolInfo) -> Arc<dyn Runner>,
    ) -> Self {
        let mut catalog = Self::default();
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
            credentials.mask_value(&mut pin.definition);
            if let Some(mismatch) = locked.and_then(|locked| LockMismatch::of(locked, name, &pin)) {
                catalog.withhold(
                    source,
                    name,
                    Severity::Error,
                    &mismatch.reason,
                    &mismatch.difference,
                );
            } else {
                let runner = runner_of(ServerToolInfo {
                    name: name.to_owned(),
                    digest: pin.digest.clone(),
                    has_header_arguments: tool["inputSchema"].to_string().contains(HEADER_KEYWORD),
                });
                catalog.offers.push((declaration(source, tool, &digest), runner));
            }
            catalog.pins.insert(name.to_owned(), pin);
        }
        catalog.warn_of_unmatched_globs(source, &listed.items);
        if listed.end == ListEnd::RepeatedCursor {
            catalog.notes.problems.push(Diagnostic::warning(format!(
                "the MCP server '{}' repeats a cursor in its list of tools, so some may be missing",
                source.name
            )));
        }
        catalog
    }

    fn withhold(
        &mut self,
        source: &McpSource,
        name: &str,
        severity: Severity,
        reason: &str,
        detail: &str,
    ) {
        let name = format!("{}{name}", source.options.prefix);
        let server = &source.name;
        let headline =
            format!("the tool '{name}' of the MCP server '{server}' is left out: {reason}");
        let lines: Vec<_> =
            std::iter::once(&*headline).chain(detail.lines()).map(visible).collect();
        self.notes.problems.push(Diagnostic { severity, ..Diagnostic::error(lines.join("\n")) });
        self.notes.withheld.push(Skipped { name, reason: reason.to_owned() });
    }

    /// Warns of each glob that matches no tool, because a misspelt `exclude` would hide nothing.
    fn warn_of_unmatched_globs(&mut self, source: &McpSource, tools: &[Value]) {
        let names = || tools.iter().filter_map(|tool| tool["name"].as_str());
        let options = &source.options;
        let included = options.include.iter().flatten().map(|glob| ("include", glob));
        for (key, glob) in included.chain(options.exclude.iter().map(|glob| ("exclude", glob))) {
            if names().any(|name| glob.covers(name)) {
                continue;
            }
            let text = glob.text();
            let server = &source.name;
            let advice = match suggest::best(text, names()) {
                _ if !options.prefix.is_empty() && text.starts_with(&options.prefix) => {
                    ". Write it without the prefix".to_owned()
                }
                Some(best) => format!(". Did you mean '{best}'?"),
                None => String::new(),
            };
            let message =
                format!("'{text}' in `{key}` matches no tool of the MCP server '{server}'{advice}");
            self.notes.problems.push(Diagnostic::warning(message));
        }
    }
}

/// Why the lock file keeps a tool from being served.
struct LockMismatch {
    reason: String,
    difference: String,
}

impl LockMismatch {
    fn of(locked: &Pins, name: &str, pin: &Pin) -> Option<Self> {
        let (what, difference) = match locked.get(name) {
            Some(before) if before.digest == pin.digest => return None,
            Some(before) => ("has changed since it was locked", before.difference(pin)),
            None => ("is new", Pin::of(&json!({})).difference(pin)),
        };
        let reason = format!(
            "it {what} ({LOCK_FILE}). `sidecall check` shows the difference, and `sidecall lock` \
             accepts it, given the same files"
        );
        Some(Self { reason, difference })
    }
}

/// The tool without its null members. Servers in Go write null for what is absent.
fn without_nulls(tool: &Value) -> Value {
    let mut members = tool.as_object().cloned().unwrap_or_default();
    members.retain(|_, value| !value.is_null());
    members.entry("inputSchema").or_insert_with(|| json!({"type": "object"}));
    for key in ["inputSchema", "outputSchema"] {
        if let Some(schema) = members.get_mut(key) {
            remove_null_keywords(schema);
        }
    }
    members.into()
}

/// A member of the wrong type is dropped. A client would otherwise refuse the whole list for it,
/// with every other server's tools.
fn declaration(source: &McpSource, tool: Value, digest: &str) -> ToolDeclaration {
    let mut members: Map<_, _> =
        if let Value::Object(members) = tool { members } else { Map::new() };
    let mut text = |key| members.shift_remove(key).and_then(|it| Some(it.as_str()?.to_owned()));
    let name = text("name");
    let title = text("title");
    let description = text("description");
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
