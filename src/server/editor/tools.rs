//! The tools that a document may name, as an editor shows them.

use std::cell::OnceCell;
use std::sync::Arc;

use gen_lsp_types::CompletionItemKind;
use serde_json::Value;

use super::target::{CursorChoice, Definition, fenced};
use crate::tools::{self, Tool};

/// The loaded tools. They are summarized only if the cursor's target needs them.
pub struct LoadedTools {
    listed: Vec<Arc<Tool>>,
    summaries: OnceCell<Vec<ToolSummary>>,
}

#[derive(Clone, Default)]
pub struct ToolSummary {
    pub name: String,
    pub class_name: Option<String>,
    pub description: String,
    /// The schema as a model sees it.
    pub shown_schema: Value,
    /// The schema with the `fixed` arguments, which rules see too, and without defaults.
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
        let schema = &tool.spec.schema;
        let options = tool.options();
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

    pub fn choice(&self) -> CursorChoice {
        let signature = format!("{}({})", self.name, tools::signature(&self.shown_schema));
        let parameters = self.shown_schema["properties"].as_object().into_iter().flatten();
        let parameter_docs = parameters
            .filter_map(|(name, it)| Some(format!("{name}: {}", it["description"].as_str()?)));
        let parameter_docs = parameter_docs.collect::<Vec<_>>().join("\n");
        let approval = if self.asks_for_approval { "\nAsks for approval." } else { "" };
        CursorChoice {
            doc: Some(fenced(&[&signature, &self.description, &parameter_docs]) + approval),
            detail: Some(signature),
            definition: self.definition.clone(),
            ..CursorChoice::new(&self.name, CompletionItemKind::Function)
        }
    }
}
