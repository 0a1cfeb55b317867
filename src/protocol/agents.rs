//! The `agents/load` method, which reads an agents.yaml file into a plan.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Seconds;
use super::methods::method;

method!("agents/load", LoadParams => Plan);

/// Reads an agents.yaml file into a plan. Give either `path` or `text`. If the file has errors, the
/// answer is the error `invalid_file`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadParams {
    /// The path of the file, relative to the sidecar's working directory.
    pub path: Option<PathBuf>,
    /// The file's text.
    pub text: Option<String>,
    /// Overrides the file's `input` and `topic`.
    pub topic: Option<String>,
    /// Overrides the `tool_timeout` of every agent.
    pub tool_timeout: Option<Seconds>,
    /// The names of the tools that agents may use. By default, the sidecar's listed tools.
    pub tools: Option<Vec<String>>,
    /// Whether the file's `allow_code_execution` takes effect. If not, that key gives a warning.
    pub allow_code: Option<bool>,
}

/// The agents and tasks of an agents.yaml file, with defaults and placeholders filled in.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The framework that the file names, in lower case. It is `autogen` if the file names none.
    pub framework: String,
    /// The caller's topic, else the file's `input`, else its `topic`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub agents: Vec<PlannedAgent>,
    /// The tasks, in the order in which they run.
    pub tasks: Vec<PlannedTask>,
    /// Warnings about the parts of the file that are ignored, in the order of their lines.
    pub warnings: Vec<PlanWarning>,
}

/// One agent of a plan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedAgent {
    /// The agent's key in the file. Tasks refer to it.
    pub key: String,
    /// An ASCII identifier of at most 64 characters, which is unique in the plan.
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

/// One task of a plan, which one agent does.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedTask {
    /// The task's key or `name` in the file, else `task_<i>` or `step_<i>`.
    pub name: String,
    /// The `key` of the agent that does the task.
    pub agent: String,
    /// The task's description, for people to read. Every placeholder except `{{previous_output}}`
    /// is filled in.
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_output: Option<String>,
    /// The message for the agent, split at each `{{previous_output}}`. To get the message, join the
    /// parts with the result of the previous task, or with the empty string for the first task.
    /// Replace nothing else.
    pub prompt_parts: Vec<String>,
}

/// A part of the file that is ignored, or that may be a mistake.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct PlanWarning {
    pub message: String,
    /// The line in the file, counted from 1.
    pub line: u32,
    /// The column in characters, counted from 1.
    pub column: u32,
}
