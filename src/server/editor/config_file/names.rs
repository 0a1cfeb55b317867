//! The names that a sidecall.toml refers to: tools, their arguments, tags, servers and sandboxes.

use std::cell::OnceCell;

use gen_lsp_types::CompletionItemKind as Kind;
use serde_json::{Map, Value, json};

use crate::config::outline::{ITEM, TomlNode};
use crate::config::placeholders;
use crate::rules::cursor::ChainSegment;
use crate::rules::{HINTS, ToolGlob};
use crate::server::editor::target::{CursorChoice, Definition, fenced};
use crate::server::editor::tools::{LoadedTools, ToolSummary};
use crate::tools::SchemaView;

const CONTEXT_KEYS: [(&str, &str); 4] = [
    ("runId", "The run that the call is part of."),
    ("threadId", "The conversation that the call is part of."),
    ("userId", "The person for whom the call is made."),
    ("agent", "The agent that makes the call."),
];

pub struct KnownNames<'a> {
    root: TomlNode<'a>,
    loaded: &'a LoadedTools,
    commands: OnceCell<Vec<ToolSummary>>,
}

impl<'a> KnownNames<'a> {
    pub fn new(root: TomlNode<'a>, loaded: &'a LoadedTools) -> Self {
        Self { root, loaded, commands: OnceCell::new() }
    }

    /// The document's commands as they are now written, and the other loaded tools.
    fn summaries(&self) -> impl Iterator<Item = &ToolSummary> {
        let commands = self.commands.get_or_init(|| {
            self.root.items_of("command").filter_map(|table| self.command(table)).collect()
        });
        let is_rewritten = |name: &str| commands.iter().any(|command| command.name == name);
        self.loaded.all().iter().filter(move |tool| !is_rewritten(&tool.name)).chain(commands)
    }

    fn command(&self, table: TomlNode) -> Option<ToolSummary> {
        let name = table.get("name")?.scalar()?;
        let schema = table.get("input_schema").map(TomlNode::to_value).unwrap_or_else(|| {
            let words = table.items_of("argv").filter_map(TomlNode::scalar);
            let used: Vec<_> = words.flat_map(|word| placeholders(&word.text)).collect();
            let strings: Map<_, _> =
                used.iter().map(|it| (it.clone(), json!({"type": "string"}))).collect();
            json!({ "properties": strings, "required": used })
        });
        let confirm = self.root.get("tool").and_then(|all| all.get(&name.text)?.text_of("confirm"));
        Some(ToolSummary {
            name: name.text.clone(),
            description: table.text_of("description").unwrap_or_default().to_owned(),
            shown_schema: schema.clone(),
            whole_schema: schema,
            asks_for_approval: confirm == Some("true"),
            definition: Some(Definition::Here(name.span.clone())),
            ..ToolSummary::default()
        })
    }

    pub fn tools(&self) -> Vec<CursorChoice> {
        self.summaries().map(ToolSummary::choice).collect()
    }

    /// The tools that `node` is about: the tool of its `[tool.NAME]` or of its example, or else
    /// those that match its table's glob.
    fn tools_around(&self, node: TomlNode) -> impl Iterator<Item = &ToolSummary> {
        let glob = match node.path().as_slice() {
            ["tool", name, ..] => Some(ToolGlob::of_name(name)),
            ["command", ITEM, ..] => node.path_nodes()[1].text_of("name").map(ToolGlob::of_name),
            _ => {
                let tables = node.path_nodes().into_iter().filter(|it| it.key().is_none());
                let written = tables.rev().find_map(|table| table.text_of("tool"));
                ToolGlob::new(written.unwrap_or("*")).ok()
            }
        };
        self.summaries().filter(move |tool| glob.as_ref().is_some_and(|it| it.covers(&tool.name)))
    }

    /// The fields of the argument at `links`, or the arguments themselves if `links` is empty.
    pub fn arguments(&self, node: TomlNode, links: &[ChainSegment]) -> Vec<CursorChoice> {
        let of_tool = |tool: &ToolSummary| {
            let holder = part_at(&tool.whole_schema, links);
            let names = holder.member_names().into_iter();
            names.map(|name| argument(tool, name, &holder.member(name))).collect::<Vec<_>>()
        };
        self.tools_around(node).flat_map(of_tool).collect()
    }

    /// The strings that the argument at `links` is limited to.
    pub fn argument_values(&self, node: TomlNode, links: &[ChainSegment]) -> Vec<CursorChoice> {
        let values =
            self.tools_around(node).flat_map(|it| part_at(&it.whole_schema, links).choices());
        values.map(|value| CursorChoice::new(value, Kind::EnumMember)).collect()
    }

    pub fn tags(&self) -> Vec<CursorChoice> {
        let tables = self.root.get("tool").into_iter().flat_map(TomlNode::members);
        let written = tables.flat_map(|table| table.items_of("tags")).filter_map(TomlNode::scalar);
        let tag = |name: &str| CursorChoice::new(name, Kind::Constant);
        let mut tags: Vec<_> =
            written.map(|word| tag(&word.text).defined_here(word.span.clone())).collect();
        let written_count = tags.len();
        for tool in self.summaries() {
            for name in &tool.tags {
                if !tags[..written_count].iter().any(|it| it.name == *name) {
                    tags.push(CursorChoice { definition: tool.definition.clone(), ..tag(name) });
                }
            }
        }
        tags
    }

    pub fn servers(&self) -> Vec<CursorChoice> {
        let written = self.root.items_of("mcp").filter_map(|table| table.get("name")?.scalar());
        let written = written
            .map(|it| CursorChoice::new(&it.text, Kind::Module).defined_here(it.span.clone()));
        let loaded = self.loaded.all().iter().filter_map(|tool| tool.server.as_deref());
        written.chain(loaded.map(|name| CursorChoice::new(name, Kind::Module))).collect()
    }

    pub fn sandboxes(&self) -> Vec<CursorChoice> {
        let names = self
            .root
            .get("sandbox")
            .into_iter()
            .flat_map(TomlNode::members)
            .filter_map(TomlNode::key);
        names
            .map(|it| CursorChoice::new(&it.text, Kind::Reference).defined_here(it.span.clone()))
            .collect()
    }
}

pub fn hints() -> Vec<CursorChoice> {
    let hint = |name| CursorChoice {
        detail: Some("boolean".to_owned()),
        ..CursorChoice::new(name, Kind::Field)
    };
    HINTS.map(hint).into()
}

pub fn context_keys() -> Vec<CursorChoice> {
    CONTEXT_KEYS.map(|(name, doc)| CursorChoice::new(name, Kind::Field).with_doc(doc)).into()
}

/// A path of an outline's keys, as a path into a call's arguments.
pub fn links(path: &[&str]) -> Vec<ChainSegment> {
    path.iter()
        .map(
            |&key| {
                if key == ITEM { ChainSegment::Item } else { ChainSegment::Name(key.to_owned()) }
            },
        )
        .collect()
}

pub fn part_at<'a>(schema: &'a Value, links: &[ChainSegment]) -> SchemaView<'a> {
    links.iter().fold(SchemaView::root(schema), |holder, link| match link {
        ChainSegment::Name(name) => holder.member(name),
        ChainSegment::Item => holder.item(),
    })
}

fn argument(tool: &ToolSummary, name: &str, described: &SchemaView) -> CursorChoice {
    let choices = described.choices().into_iter().map(|choice| json!(choice).to_string());
    let types = choices.reduce(|all, one| format!("{all} | {one}")).unwrap_or_else(|| {
        let types = Vec::from_iter(described.types());
        if types.is_empty() { "any".to_owned() } else { types.join(" | ") }
    });
    let heading = format!("{name}: {types}  (in {})", tool.name);
    let definition = match tool.definition.clone() {
        Some(Definition::Tool(location)) => Some(Definition::Argument(location, name.to_owned())),
        other => other,
    };
    let doc = fenced(&[&heading, described.descriptions().next().unwrap_or_default()]);
    CursorChoice {
        detail: Some(types),
        doc: Some(doc),
        definition,
        ..CursorChoice::new(name, Kind::Field)
    }
}
