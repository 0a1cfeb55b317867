//! The keys of agents.yaml and what each means.
//!
//! These types are never built. They are the one list from which the published schema, the
//! loader's known keys, and an editor's completion and hover all come.
#![expect(dead_code)]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::{JsonSchema, schema_for};

use crate::protocol::{Json, Seconds};

/// A team of agents and their tasks. Other keys are allowed, and each draws a warning.
#[derive(JsonSchema)]
#[schemars(title = "agents.yaml")]
pub struct AgentsFile {
    /// `autogen`. A file that names another framework runs on AutoGen too, with a warning.
    framework: Option<Scalar>,
    /// What `{topic}`, `{{topic}}` and `{{input}}` become, unless the caller gives a topic.
    topic: Option<Scalar>,
    /// The same as `topic`, and used in its place if the file has both.
    input: Option<Scalar>,
    /// Values for placeholders: `{{name}}` becomes the entry `name`.
    variables: Option<BTreeMap<String, Json>>,
    /// The agents, as a map from each one's key, or as a list.
    roles: Option<MapOrList<Option<AgentSchema>>>,
    /// The same as `roles`, and read only if the file has no `roles`.
    agents: Option<MapOrList<Option<AgentSchema>>>,
    /// Tasks that name their `agent`. They run in order, after the agents' own.
    tasks: Option<MapOrList<TextOr<TaskSchema>>>,
    /// Steps, each an `action` for an `agent`. They run in order, after all tasks.
    steps: Option<MapOrList<StepSchema>>,
}

/// One assistant.
#[derive(JsonSchema)]
#[schemars(rename = "Agent")]
struct AgentSchema {
    /// What the agent is, such as `Weather Forecaster`.
    role: Option<Scalar>,
    /// What the agent tries to achieve.
    goal: Option<Scalar>,
    /// How the agent should behave.
    backstory: Option<Scalar>,
    /// Stands in for a missing `backstory`.
    instructions: Option<Scalar>,
    /// The agent's name. In a list of agents, it is also the key that tasks refer to.
    name: Option<Scalar>,
    /// The model: its name, or a map with `model`. A leading `openai/` is dropped.
    llm: Option<TextOr<LlmSchema>>,
    /// The names of the tools that this agent may call.
    tools: Option<TextOr<Vec<Option<Scalar>>>>,
    /// The seconds that each of this agent's tool calls may take, unless the caller sets them.
    tool_timeout: Option<Seconds>,
    /// Lets it run the code that it writes, in a sandbox, if the caller allows that too.
    allow_code_execution: Option<bool>,
    /// This agent's tasks. They run in order, each with the earlier results.
    tasks: Option<MapOrList<TextOr<TaskSchema>>>,
}

/// A language model.
#[derive(JsonSchema)]
#[schemars(rename = "Llm")]
struct LlmSchema {
    /// The model's name. A leading `openai/` is dropped.
    model: Option<Scalar>,
}

/// One piece of work.
#[derive(JsonSchema)]
#[schemars(rename = "Task")]
struct TaskSchema {
    /// What to do. `{{previous_output}}` becomes the result of the task before.
    description: Scalar,
    /// What the result should look like.
    expected_output: Option<Scalar>,
    /// The key of the agent that does it. Not needed under an agent, or with only one agent.
    agent: Option<Scalar>,
    /// What the task is called in the run's progress and result.
    name: Option<Scalar>,
}

/// One step of a workflow. Without an `action` it is skipped, with a warning.
#[derive(JsonSchema)]
#[schemars(rename = "Step")]
struct StepSchema {
    /// The key of the agent that does it. Not needed with only one agent.
    agent: Option<Scalar>,
    /// What to do. `{{previous_output}}` becomes the result of the step before.
    action: Option<Scalar>,
    /// What the result should look like.
    expected_output: Option<Scalar>,
    /// What the step is called in the run's progress and result.
    name: Option<Scalar>,
}

#[derive(JsonSchema)]
#[schemars(inline, extend("type" = ["string", "number", "boolean"]))]
struct Scalar(String);

#[derive(JsonSchema)]
#[schemars(inline, untagged)]
enum TextOr<T> {
    Text(Scalar),
    Other(T),
}

#[derive(JsonSchema)]
#[schemars(inline, untagged)]
enum MapOrList<T> {
    Map(BTreeMap<String, T>),
    List(Vec<T>),
}

/// A kind of map in the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Section {
    File,
    Agent,
    Llm,
    Task,
    Step,
}

/// A key that sidecall acts on.
#[derive(Debug, PartialEq)]
pub struct SectionKey {
    pub name: String,
    /// What the key means, in Markdown.
    pub doc: String,
}

impl Section {
    /// The keys that sidecall acts on here.
    pub fn keys(self) -> &'static [SectionKey] {
        static KEYS: LazyLock<[Vec<SectionKey>; 5]> = LazyLock::new(|| {
            [
                keys::<AgentsFile>(),
                keys::<AgentSchema>(),
                keys::<LlmSchema>(),
                keys::<TaskSchema>(),
                keys::<StepSchema>(),
            ]
        });
        &KEYS[self as usize]
    }

    /// The key that `written` spells, in any case and with any separators.
    pub fn key(self, written: &str) -> Option<&'static SectionKey> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().filter(|c| !b"_- ".contains(c)).map(|c| c.to_ascii_lowercase())
        }
        self.keys().iter().find(|key| letters(&key.name).eq(letters(written)))
    }

    /// What a message calls such a map.
    pub fn noun(self) -> &'static str {
        match self {
            Self::File => "the file",
            Self::Agent => "an agent",
            Self::Llm => "'llm'",
            Self::Task => "a task",
            Self::Step => "a step",
        }
    }
}

fn keys<T: JsonSchema>() -> Vec<SectionKey> {
    let schema = schema_for!(T).to_value();
    let properties = schema["properties"].as_object().into_iter().flatten();
    let doc = |property: &serde_json::Value| property["description"].as_str().map(str::to_owned);
    properties
        .map(|(name, property)| SectionKey {
            name: name.clone(),
            doc: doc(property).unwrap_or_default(),
        })
        .collect()
}
