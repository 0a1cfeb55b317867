//! Declaring and listing tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Arguments, Empty, Json, Sandbox, Seconds, WorkerOptions, method};

/// How a tool is governed. What is left out takes its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolOptions {
    /// Ask for approval before every call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm: Option<bool>,
    /// Seconds after which a call is stopped: 300 by default, 0 for never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Seconds>,
    /// How often a failed attempt is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// Running twice does no harm, so an approved call may be retried too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// Seconds within which an equal call does not run again, and gets the first one's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub once: Option<Seconds>,
    /// Seconds for which a result is reused. Off by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_ttl: Option<Seconds>,
    /// Which calls share cached results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_scope: Option<CacheScope>,
    /// The integrations that are offered this tool: all, by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Vec<String>>,
    /// Labels by which lists are filtered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    /// How many calls run at once. The others wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrency: Option<std::num::NonZeroU32>,
    /// How many calls one run may make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_calls: Option<u32>,
    /// How many calls one sidecar starts in any sixty seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_calls_per_minute: Option<u32>,
    /// A longer result comes with a `text` that is cut to this many characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_result_chars: Option<usize>,
    /// The arguments whose values are masked wherever they would be shown or stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Vec<String>>,
    /// Arguments that the model neither sees nor sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed: Option<Arguments>,
    /// Mend slips that lose nothing, such as `"3"` for 3, and refuse arguments that the schema does
    /// not name. On by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<bool>,
    /// Show the schema in the form that OpenAI's strict mode takes. Off by default. A listing says
    /// false for a schema that has no such form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
    /// Names the object that the tool acts on, such as an account. An approval holds only for an
    /// equal one, and instances with an equal one share cached results.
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

/// Which calls share cached results. They never cross a `userId`.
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
    /// Counted from 1.
    pub line: u32,
}

/// A tool, as its owner declares it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ToolDeclaration {
    /// 1 to 256 bytes, with no control characters.
    pub name: String,
    /// What the model is told about the tool.
    pub description: Option<String>,
    /// The JSON Schema of the arguments.
    pub input_schema: Value,
    /// The JSON Schema of a call's `value`, of any type. `sidecall mcp` holds the tool to it.
    pub output_schema: Option<Value>,
    /// The owner answers `tools/validate`. It is asked before anybody is asked to approve, and
    /// before a guard sees a number that a double would round.
    pub validates: Option<bool>,
    /// The tool's types can change a value, so its owner is asked to convert the arguments before
    /// any guard sees them. It implies `validates`.
    pub converts: Option<bool>,
    /// False if the host cannot stop a call: a timeout or a cancel is then answered at once.
    pub cancellable: Option<bool>,
    /// Changes whenever the tool's code does, which voids its approvals and cached results.
    pub digest: Option<String>,
    /// What earlier releases of the owner sent as `digest`, so that the requests they stored resume.
    pub former_digest: Option<String>,
    /// Tells apart the objects whose state a tool depends on. Without an `identity`, each has
    /// cached results of its own.
    pub instance: Option<String>,
    /// Secrets that the tool has by itself, such as defaults. They are masked for every call.
    pub secret_values: Option<Vec<Value>>,
    pub location: Option<Location>,
    /// Python callables, as the Python client pickles them. The tool then runs in a Python worker.
    pub pickle: Option<String>,
    /// In place of `pickle`: the name of an earlier tool in this request, whose pickle holds both.
    pub pickled_with: Option<String>,
    /// For a tool that runs in a worker. Tools with equal settings and the same `service` share a pool.
    pub workers: Option<WorkerOptions>,
    /// Confines the processes of a tool that has a `pickle` or `code`, or that a worker declares.
    pub sandbox: Option<Sandbox>,
    /// With `pickle`: the folders that it imports from. A sandbox may read their Python files.
    pub import_path: Option<Vec<String>>,
    /// Makes it a tool that the sidecar runs itself, for the code that a model writes.
    pub code: Option<CodeOptions>,
    /// Names the object whose method this is. Each Python worker of its pool builds one.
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

/// What is known only of an MCP server's tool.
#[derive(Debug, Clone)]
pub struct ServerTool {
    pub server: String,
    /// The members of its definition that are only passed on, such as `icons` and `_meta`.
    pub other_members: Map<String, Value>,
}

/// A tool that saves its argument `code` in a folder, as `filename` if that is given, and runs it
/// there in `language`: `python`, `bash` or `sh`. `javascript`, `html` and `css` are only saved.
/// It returns `exitCode`, and stderr and stdout as `output`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CodeOptions {
    /// An absolute path. The tool's sandbox may write there.
    pub work_dir: String,
}

/// Adds tools that the sender runs: it answers `tools/execute` for them. A worker sends it once, as
/// its first request, and only its `tools` count. It is answered when every source of tools has
/// loaded, and before the worker gets a request.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RegisterParams {
    pub tools: Vec<ToolDeclaration>,
    /// Take the place of a listed tool of the same name. Otherwise the first is kept.
    pub replace: Option<bool>,
    /// False makes tools that are reached by their `toolId` alone.
    pub listed: Option<bool>,
    /// A tool whose name is taken is added unlisted, and not skipped.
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
    /// The sidecar's id for it, as in `tools/list` and `tools/execute`.
    pub tool_id: String,
    /// Present, and true, if its name was taken and `unlistedIfTaken` was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_taken: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub name: String,
    pub reason: String,
}

/// Removes tools. Calls in flight run to their end, and an unknown id is no error.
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

/// The shape of a listed tool.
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

/// A tool in the format that was asked for. All but the plain one use the alias as the name.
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
    /// Of a result's `structuredContent` under `sidecall mcp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Map<String, Value>>,
    /// What else its server has said of it, such as `icons` and `_meta`.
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
    /// A name that model providers accept, and `tools/call` too. Mostly it equals `name`.
    pub alias: String,
    pub tool_id: String,
    /// Never blank. It ends with the conditions among the arguments that `inputSchema` cannot hold.
    pub description: String,
    /// In a form that model providers accept, and without the `fixed` arguments.
    pub input_schema: Json,
    /// The JSON Schema of a call's `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Json>,
    /// The name of the MCP server that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The kind of provider that runs it, such as `python`, `host` or `command`.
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
    /// `confirm`, `timeout` and `tags` are always there; `fixed` and `identity` never are.
    #[serde(flatten)]
    pub options: ToolOptions,
}

/// The list of tools has changed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListChanged {}
method!("tools/listChanged", ListChanged);

/// A worker could not load its tools. It exits after sending this.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WorkerFailed {
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}
method!("worker/failed", WorkerFailed);
