//! `agents/load`: an agents.yaml file, and the plan that comes of it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Seconds, method};

method!("agents/load", LoadParams => Plan);

/// Reads an agents.yaml file into a plan. Give `path` or `text`. A file with errors gives
/// `invalid_file`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadParams {
    /// The file, relative to the sidecar's working directory.
    pub path: Option<PathBuf>,
    /// The file's text.
    pub text: Option<String>,
    /// Takes the place of the file's `input` and `topic`.
    pub topic: Option<String>,
    /// Takes the place of every agent's `tool_timeout`.
    pub tool_timeout: Option<Seconds>,
    /// The names of the tools that agents may use. By default, the sidecar's listed tools.
    pub tools: Option<Vec<String>>,
    /// Lets `allow_code_execution` take effect. Without this it draws a warning.
    pub allow_code: Option<bool>,
}

/// A team and its work, with everything decided that the file can decide.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// What the file names, in lower case; `autogen` if it names nothing.
    pub framework: String,
    /// The caller's topic, else the file's `input`, else its `topic`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub agents: Vec<PlannedAgent>,
    /// In the order in which they run.
    pub tasks: Vec<PlannedTask>,
    /// Whatever in the file is not acted on, in the order of its lines.
    pub warnings: Vec<PlanWarning>,
}

/// One assistant.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedAgent {
    /// The agent's key in the file. Tasks refer to it.
    pub key: String,
    /// Unique in the plan, an ASCII identifier, and at most 64 characters long.
    pub name: String,
    pub role: String,
    /// The role, the goal and the backstory, as one text for the model.
    pub system_message: String,
    /// The name of the model that the file asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The tools that the agent gets: those of `declaredTools` that exist.
    pub tools: Vec<String>,
    /// Every tool that the file names for the agent.
    pub declared_tools: Vec<String>,
    /// The `timeout` for each of the agent's tool calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_timeout: Option<Seconds>,
    /// Present, and true, if the agent gets a tool that runs the code that it writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_code: Option<bool>,
}

/// One piece of work for one agent.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedTask {
    /// The task's key or `name` in the file, else `task_<i>` or `step_<i>`.
    pub name: String,
    /// The `key` of the agent that does it.
    pub agent: String,
    /// For people to read. Placeholders are filled, except `{{previous_output}}`.
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_output: Option<String>,
    /// The message for the agent, cut at each `{{previous_output}}`. Join the parts with the
    /// result of the task before (with nothing, for the first task), and replace nothing else.
    pub prompt_parts: Vec<String>,
}

/// Something in the file that is not acted on, or that may be a slip.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct PlanWarning {
    pub message: String,
    /// Counts from 1.
    pub line: u32,
    /// In characters; counts from 1.
    pub column: u32,
}
