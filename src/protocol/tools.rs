//! Declaring and listing tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::common::{Arguments, Empty, Json, Seconds};
use super::methods::method;
use super::sandbox::Sandbox;
use super::workers::WorkerOptions;

/// The options of a tool. An option that is left out takes its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolOptions {
    /// Ask for approval before every call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm: Option<bool>,
    /// Seconds after which a call is stopped: 300 by default, 0 for never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Seconds>,
    /// How many times a failed attempt is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// Whether running the tool twice does no harm. Only then is an approved call retried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// For this many seconds after a call, an equal call does not run, and gets the first call's
    /// result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub once: Option<Seconds>,
    /// Seconds for which a result is reused. Off by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_ttl: Option<Seconds>,
    /// Which calls share cached results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_scope: Option<CacheScope>,
    /// The integrations that get this tool. By default, all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Vec<String>>,
    /// Labels by which `tools/list` can filter, and which rules can read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    /// The most calls of this tool that run at once. Further calls wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrency: Option<std::num::NonZeroU32>,
    /// The most calls of this tool in one run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_calls: Option<u32>,
    /// The most calls of this tool that one sidecar starts in any sixty seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_calls_per_minute: Option<u32>,
    /// The most characters of a result that the model reads. A longer result comes with a `text`
    /// that is cut to this length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_result_chars: Option<usize>,
    /// The arguments whose values are masked wherever they would be shown or stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Vec<String>>,
    /// Arguments with fixed values, which the model neither sees nor sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed: Option<Arguments>,
    /// Repair arguments where that loses nothing, such as `"3"` for 3, and refuse arguments that
    /// the schema does not name. On by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<bool>,
    /// List the schema in the form that OpenAI's strict mode takes. Off by default. If the schema
    /// has no such form, `tools/list` gives `false` here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
    /// Names the object that the tool acts on, such as an account. An approval holds only for a
    /// tool with the same identity, and instances with the same identity share cached results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// A name for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// MCP's hints, for clients and for rules: `readOnlyHint`, `destructiveHint`, `idempotentHint`
    /// and `openWorldHint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Map<String, Value>>,
}

/// Which calls share cached results. Calls with different `userId`s never do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CacheScope {
    #[default]
    Run,
    Thread,
    Global,
}

/// Where a tool is defined.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    pub file: String,
    /// The line in the file, counted from 1.
    pub line: u32,
}

/// A tool, as its owner declares it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ToolDeclaration {
    /// The tool's name: 1 to 256 bytes, with no control characters.
    pub name: String,
    /// What the model is told about the tool.
    pub description: Option<String>,
    /// The JSON Schema of the arguments.
    pub input_schema: Value,
    /// The JSON Schema of a call's `value`, which may be of any type. `sidecall mcp` checks results
    /// against it.
    pub output_schema: Option<Value>,
    /// Whether the tool's owner answers `tools/validate`. The sidecar sends that before it asks for
    /// approval, and before a guard sees a number that a double would round.
    pub validates: Option<bool>,
    /// Whether the tool's types can change a value. If so, its owner is asked to convert the
    /// arguments before any guard sees them. This implies `validates`.
    pub converts: Option<bool>,
    /// Whether the host can stop a call. If it is false, a call that times out or is cancelled is
    /// answered at once.
    pub cancellable: Option<bool>,
    /// A digest of the tool's code. When it changes, the tool's approvals and cached results become
    /// void.
    pub digest: Option<String>,
    /// The `digest` as earlier releases of the owner computed it, so that requests which they
    /// stored can still be resumed.
    pub former_digest: Option<String>,
    /// An id of the object whose state the tool depends on. Unless the tool has an `identity`, each
    /// instance has its own cached results.
    pub instance: Option<String>,
    /// Secrets that no call sends, such as defaults. They are masked in every call of the tool.
    pub secret_values: Option<Vec<Value>>,
    pub location: Option<Location>,
    /// Python callables, as the Python client pickles them. The tool then runs in a Python worker.
    pub pickle: Option<String>,
    /// In place of `pickle`: the name of an earlier tool in this request, whose pickle holds both.
    pub pickled_with: Option<String>,
    /// The settings of the pool, for a tool that runs in a worker. Tools with equal settings and
    /// the same `service` share a pool.
    pub workers: Option<WorkerOptions>,
    /// The sandbox to run the tool in. It applies to a tool that has a `pickle` or `code`, or that
    /// a worker declares.
    pub sandbox: Option<Sandbox>,
    /// The folders that the `pickle` imports from. A sandbox may read the Python files in them.
    pub import_path: Option<Vec<String>>,
    /// Makes this a tool that runs the code that a model writes. The sidecar runs it itself.
    pub code: Option<CodeOptions>,
    /// Names the object that this tool is a method of. Each Python worker of the pool builds one
    /// such object.
    pub service: Option<String>,
    /// Tells callers which members of a call's `attachment` the tool uses.
    pub attachments: Option<Vec<String>>,
    /// The class that defines the tool, by which an agents.yaml may name it.
    pub class_name: Option<String>,
    #[serde(flatten)]
    pub options: ToolOptions,
    #[serde(skip)]
    pub from_server: Option<ServerTool>,
}

/// The facts that only a tool of an MCP server has.
#[derive(Debug, Clone)]
pub struct ServerTool {
    pub server: String,
    /// The members of its definition that are only passed on, such as `icons` and `_meta`.
    pub other_members: Map<String, Value>,
}

/// The settings of a tool that runs a model's code. The tool saves its argument `code` in
/// `workDir`, under `filename` if that is given. It runs the file there if `language` is `python`,
/// `bash` or `sh`, and only saves it for `javascript`, `html` and `css`. It returns the `exitCode`,
/// and stderr and stdout together as `output`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CodeOptions {
    /// The absolute path of the folder in which code is saved and run. The tool's sandbox may write
    /// there.
    pub work_dir: String,
}

/// Registers tools that the sender runs, by answering `tools/execute`. A worker sends this once, as
/// its first request, and every member but `tools` is then ignored. The answer comes when every
/// source of tools has loaded, and before the worker gets any request.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RegisterParams {
    pub tools: Vec<ToolDeclaration>,
    /// Whether a tool replaces a listed tool of the same name. By default the first tool is kept,
    /// and the new one is skipped.
    pub replace: Option<bool>,
    /// Whether the tools are listed, which is the default. An unlisted tool is reached only by its
    /// `toolId`.
    pub listed: Option<bool>,
    /// Whether a tool whose name is taken is added as unlisted, instead of being skipped.
    pub unlisted_if_taken: Option<bool>,
}
method!("tools/register", RegisterParams => RegisterResult);

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct RegisterResult {
    pub registered: Vec<Registered>,
    /// The tools that are not served, such as those with a bad schema or a taken name.
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub name: String,
    /// The sidecar's id for the tool, as in `tools/list` and `tools/execute`.
    pub tool_id: String,
    /// Present, and true, if the tool was added as unlisted because of `unlistedIfTaken`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_taken: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub name: String,
    pub reason: String,
}

/// Removes tools. Their calls in flight still run to their end. An unknown id is ignored.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UnregisterParams {
    pub tool_ids: Vec<String>,
}
method!("tools/unregister", UnregisterParams => Empty);

/// Lists the tools, with their schemas ready for a model.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListParams {
    /// Only the tools that are offered to this integration.
    pub target: Option<String>,
    /// Only the tools that have one of these tags.
    pub tags: Option<Vec<String>>,
    /// Only these tools, listed or not.
    pub tool_ids: Option<Vec<String>>,
    pub format: Option<Format>,
}
method!("tools/list", ListParams => ListResult);

/// The format in which tools are listed: sidecall's own, or that of a model provider or of MCP.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Plain,
    Openai,
    Anthropic,
    Mcp,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ListResult {
    pub tools: Vec<ListedTool>,
}

/// A tool in the format that was asked for. Every format but `plain` gives the tool's alias as its
/// name.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum ListedTool {
    Plain(Box<ToolInfo>),
    Openai { r#type: &'static str, function: OpenaiFunction },
    Anthropic { name: String, description: String, input_schema: Json },
    Mcp(Box<McpTool>),
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct McpTool {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub description: String,
    pub input_schema: Json,
    /// The schema of a result's `structuredContent` under `sidecall mcp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Map<String, Value>>,
    /// The other members of the definition that the tool's MCP server gave, such as `icons` and
    /// `_meta`.
    #[serde(flatten)]
    pub other_members: Map<String, Value>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct OpenaiFunction {
    pub name: String,
    pub description: String,
    pub parameters: Json,
    /// Present, and true, for a strict tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
}

/// A tool, with the options that are in force.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolInfo {
    pub name: String,
    /// A name that model providers accept. It equals `name` if they accept that. `tools/call` takes
    /// either.
    pub alias: String,
    pub tool_id: String,
    /// The description for a model, which is never blank. Conditions between arguments that
    /// `inputSchema` cannot express are added at its end.
    pub description: String,
    /// The schema of the arguments, in a form that model providers accept, and without the `fixed`
    /// arguments.
    pub input_schema: Json,
    /// The JSON Schema of a call's `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Json>,
    /// The name of the MCP server that has the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The kind of provider that runs the tool, such as `python`, `host` or `command`.
    pub provider: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// Which members of a call's `attachment` the tool uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachments: Option<Vec<String>>,
    /// The class that defines the tool, by which an agents.yaml may name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
    /// The tool's options. `confirm`, `timeout` and `tags` are always present, and `fixed` and
    /// `identity` never are.
    #[serde(flatten)]
    pub options: ToolOptions,
}

/// Says that the list of tools has changed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListChanged {}
method!("tools/listChanged", ListChanged);

/// Says that a worker could not load its tools. The worker exits after sending this.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WorkerFailed {
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}
method!("worker/failed", WorkerFailed);
