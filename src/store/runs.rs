//! What each run has done, for the rules that read `run`.
//!
//! A call without a `runId` belongs to the run of its thread. A call with neither belongs to the
//! sidecar's *own run*, which no other process shares and which is kept in memory.

use super::handle::Store;
use super::model::error::{Result, StoreError};
use super::model::label::Label;
use super::model::record::RunTool;
use crate::protocol::{Context, Json};
use crate::rules::Run;

/// The most names of tools and tags that are remembered of the sidecar's own run.
const MOST_OWN_NAMES: usize = 100_000;

/// A run has started a tool, or been given its result.
pub struct ToolUse {
    run: Option<i64>,
    tool: String,
    tags: Vec<String>,
}

impl ToolUse {
    pub fn new(context: &Context, tool: &str, tags: Vec<String>) -> Self {
        Self { run: key_of_run(context), tool: tool.to_owned(), tags }
    }

    /// The row to store. `None` in the sidecar's own run.
    pub(super) fn row(&self) -> Option<RunTool> {
        let run = self.run?;
        Some(RunTool { run, tool: self.tool.clone(), tags: Json::of(&self.tags).text().to_owned() })
    }
}

impl Store {
    /// The run of a call with this context.
    pub async fn run_of(&self, context: &Context) -> Result<Run> {
        let Some(key) = key_of_run(context) else { return self.own_run() };
        let mut run = Run::default();
        for RunTool { tool, tags, .. } in self.database().run_tools(key).await? {
            let tags: Vec<_> = serde_json::from_str(&tags).map_err(|error| self.damaged(error))?;
            run.tools.insert(tool);
            run.tags.extend(tags);
        }
        Ok(run)
    }

    fn own_run(&self) -> Result<Run> {
        let run = self.handle().own_run.lock();
        if is_full(&run) {
            return Err(StoreError::failed(format!(
                "Calls without a runId have used {MOST_OWN_NAMES} tools and tags, which is more \
                 than a rule can be told of. Give calls a runId."
            )));
        }
        Ok(run.clone())
    }

    pub(super) fn add_to_own_run(&self, used: ToolUse) {
        let mut run = self.handle().own_run.lock();
        if used.run.is_none() && !is_full(&run) {
            run.tools.insert(used.tool);
            run.tags.extend(used.tags);
        }
    }
}

/// The key under which the run of a call with this context is stored. `None` for the sidecar's own
/// run.
pub fn key_of_run(context: &Context) -> Option<i64> {
    Label::Run.key_in(context).or_else(|| Label::Thread.key_in(context))
}

fn is_full(run: &Run) -> bool {
    run.tools.len() + run.tags.len() >= MOST_OWN_NAMES
}
