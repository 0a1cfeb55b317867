//! Describing a tool in each format in which it is listed.

use serde_json::Map;

use super::schema::{OutputSchema, Structure};
use super::tool::{DEFAULT_TIMEOUT, Tool};
use crate::protocol::{Format, Json, ListedTool, McpTool, OpenaiFunction, ToolInfo, ToolOptions};

/// The two kinds of MCP revision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revision {
    /// The revisions in which a session begins with `initialize`.
    Older,
    /// The revision 2026-07-28.
    Modern,
}

impl Tool {
    /// The tool for people to read, with the description as it was declared.
    pub fn info(&self) -> ToolInfo {
        let options = self.options().clone();
        ToolInfo {
            name: self.name().to_owned(),
            alias: self.alias.clone(),
            tool_id: self.id.clone(),
            description: self.description.clone(),
            input_schema: self.spec.schema.plain().clone(),
            output_schema: self.output_schema.as_ref().map(OutputSchema::declared),
            server: self.from_server.as_ref().map(|tool| tool.server.clone()),
            provider: self.runner.provider(),
            location: self.location.clone(),
            attachments: self.attachments.clone(),
            class_name: self.class_name.clone(),
            sandbox: self.runner.sandbox().cloned(),
            options: ToolOptions {
                confirm: options.confirm.or(Some(false)),
                timeout: options.timeout.or(Some(DEFAULT_TIMEOUT)),
                tags: options.tags.or(Some(Vec::new())),
                fixed: None,
                identity: None,
                strict: options.strict.map(|_| self.spec.schema.is_strict()),
                ..options
            },
        }
    }

    /// The tool as a model is shown it.
    pub fn listing(&self, format: Format) -> ListedTool {
        let (name, description) = (self.alias.clone(), self.description_for_models());
        let strict = self.spec.schema.is_strict().then_some(true);
        let input_schema = self.spec.schema.plain().clone();
        match format {
            Format::Plain => ListedTool::Plain(Box::new(ToolInfo { description, ..self.info() })),
            Format::Openai => ListedTool::Openai {
                r#type: "function",
                function: OpenaiFunction { name, description, parameters: input_schema, strict },
            },
            Format::Anthropic => ListedTool::Anthropic { name, description, input_schema },
            Format::Mcp => ListedTool::Mcp(Box::new(self.for_mcp(Revision::Older))),
        }
    }

    fn for_mcp(&self, revision: Revision) -> McpTool {
        let output_schema =
            self.structured_output(revision).map(|(schema, structure)| match revision {
                Revision::Older => schema.as_object(structure),
                Revision::Modern => schema.declared(),
            });
        McpTool {
            name: self.alias.clone(),
            title: self.options().title.clone(),
            description: self.description_for_models(),
            input_schema: self.spec.schema.plain().clone(),
            output_schema,
            annotations: self.options().annotations.clone(),
            other_members: match &self.from_server {
                Some(tool) => tool.other_members.clone(),
                None => Map::new(),
            },
        }
    }

    /// The tool as `sidecall mcp` lists it. An MCP server's tool keeps its own description and
    /// schema, unless an option changes what the model may see, or a client would refuse the
    /// schema.
    pub fn listing_for_client(&self, revision: Revision) -> McpTool {
        let (mut listed, schema) = (self.for_mcp(revision), self.input_schema());
        let ToolOptions { fixed, strict, .. } = self.options();
        let is_changed = fixed.is_some() || *strict == Some(true) || !self.is_free_of_secrets;
        let mut properties = schema["properties"].as_object().into_iter().flatten();
        let is_usual =
            schema["type"] == "object" && properties.all(|(_, property)| property.is_object());
        if self.from_server.is_some() && is_usual && !is_changed {
            listed.input_schema = Json::of(schema);
            listed.description = self.description_or_placeholder();
        }
        listed
    }

    /// The output schema that an MCP client is given, if any. A tool with `max_result_chars` has
    /// none, because a result that is cut would not fit it.
    pub fn structured_output(&self, revision: Revision) -> Option<(&OutputSchema, Structure)> {
        let schema = self.output_schema.as_ref()?;
        if self.options().max_result_chars.is_some() || !schema.is_usable() {
            return None;
        }
        match revision {
            Revision::Older => Some((schema, schema.structure_as_object()?)),
            Revision::Modern => Some((schema, Structure::AsItIs)),
        }
    }

    fn description_or_placeholder(&self) -> String {
        match self.description.trim() {
            "" => placeholder_description(self.name()),
            _ => self.description.clone(),
        }
    }

    /// The description, followed by the schema's conditions. These are not put into the schema,
    /// because some clients pass on only the properties of its root.
    fn description_for_models(&self) -> String {
        let description = self.description_or_placeholder();
        match self.spec.schema.conditions() {
            "" => description,
            conditions => format!("{}\n\n{conditions}", description.trim_end()),
        }
    }
}

/// The description that a tool without one is listed with, because Bedrock refuses an empty one.
pub fn placeholder_description(name: &str) -> String {
    format!("Tool {name}")
}
