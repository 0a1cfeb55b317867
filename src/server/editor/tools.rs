//! The tools that a document may name, as an editor shows them.

use std::cell::OnceCell;
use std::sync::Arc;

use gen_lsp_types::CompletionItemKind;
use serde_json::Value;

use super::place::{Choice, Definition, fenced};
use crate::tools::{self, Tool};

/// The loaded tools, which are looked at only for a place that needs them.
pub struct LoadedTools {
    listed: Vec<Arc<Tool>>,
    summaries: OnceCell<Vec<ToolSummary>>,
}

#[derive(Clone, Default)]
pub struct ToolSummary {
    pub name: String,
    pub class_name: Option<String>,
    pub description: String,
    /// As a model is shown it.
    pub shown_schema: Value,
    /// With the `fixed` arguments, which rules see too, and with no default.
    pub whole_schema: Value,
    pub tags: Vec<String>,
    pub server: Option<String>,
    pub asks_for_approval: bool,
    pub definition: Option<Definition>,
}

impl LoadedTools {
    pub fn new(listed: Vec<Arc<Tool>>) -> Self {
        Self { listed, summaries: OnceCell::new() }
    }

    pub fn all(&self) -> &[ToolSummary] {
        self.summaries.get_or_init(|| self.listed.iter().map(|it| ToolSummary::of(it)).collect())
    }

    pub fn were_needed(&self) -> bool {
        self.summaries.get().is_some()
    }
}

impl ToolSummary {
    fn of(tool: &Tool) -> Self {
        let (schema, options) = (&tool.guard.schema, tool.options());
        Self {
            name: tool.name().to_owned(),
            class_name: tool.class_name.clone(),
            description: tool.description.clone(),
            shown_schema: serde_json::from_str(schema.plain().text()).unwrap_or_default(),
            whole_schema: schema.without_defaults(),
            tags: options.tags.clone().unwrap_or_default(),
            server: tool.from_server.as_ref().map(|it| it.server.clone()),
            asks_for_approval: options.confirm == Some(true),
            definition: tool.location.clone().map(Definition::Tool),
        }
    }

    pub fn choice(&self) -> Choice {
        let signature = format!("{}({})", self.name, tools::signature(&self.shown_schema));
        let parameters = self.shown_schema["properties"].as_object().into_iter().flatten();
        let explained = parameters
            .filter_map(|(name, it)| Some(format!("{name}: {}", it["description"].as_str()?)));
        let explained = explained.collect::<Vec<_>>().join("\n");
        let approval = if self.asks_for_approval { "\nAsks for approval." } else { "" };
        Choice {
            doc: Some(fenced(&[&signature, &self.description, &explained]) + approval),
            detail: Some(signature),
            definition: self.definition.clone(),
            ..Choice::new(&self.name, CompletionItemKind::Function)
        }
    }
}
