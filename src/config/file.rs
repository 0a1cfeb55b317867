//! sidecall.toml as it is written. These doc comments become its published schema.

use std::borrow::Cow;
use std::num::{NonZeroU32, NonZeroUsize};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Number, Value};

use crate::protocol::{Arguments, Context, Network, Seconds, Size, Start, ToolOptions};
use crate::rules::{Action, Run};

/// The configuration of sidecall. Paths are relative to this file, and durations are seconds.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "sidecall.toml")]
pub struct ConfigFile {
    /// What becomes of a call that no rule matches.
    pub default_action: Action,
    /// How long a request for approval stays open: 10 minutes by default, 7 days if deferred.
    pub approval_timeout: Option<Seconds>,
    /// How long a hook may take before the call is denied: 30 by default.
    pub hook_timeout: Option<Seconds>,
    /// How long a tool has between SIGTERM and SIGKILL: 1 by default.
    pub grace: Option<Seconds>,
    /// What a record in the ledger survives.
    pub durability: Durability,
    /// Ledger entries older than this are pruned. By default none is.
    pub retention: Option<Seconds>,
    /// On PostgreSQL, how long a silent sidecar counts as alive: 30 by default, and at least 1.
    pub lease: Option<Seconds>,
    /// Python files and modules whose functions are tools.
    pub python: Vec<PythonTable>,
    /// Programs that are tools.
    pub command: Vec<CommandTable>,
    /// MCP servers whose tools are served.
    pub mcp: Vec<McpTable>,
    /// Files that list MCP servers.
    pub mcp_file: Vec<McpFileTable>,
    /// Workers in any language.
    pub worker: Vec<WorkerTable>,
    /// Sandboxes by name.
    pub sandbox: IndexMap<String, SandboxTable>,
    /// Options by tool name. They override what the tool declares.
    pub tool: IndexMap<String, ToolTable>,
    /// Rules that allow, ask about or deny calls. The strictest match wins.
    pub rule: Vec<RuleTable>,
    /// Budgets for what calls add up to, across all sidecars that share the state.
    pub budget: Vec<BudgetTable>,
    /// Addresses that are told when a request for approval opens.
    pub notify: Vec<NotifyTable>,
    /// Bounds on sizes and counts.
    pub limits: Limits,
}

/// `normal` records survive a crash, and `full` ones a power cut too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Durability {
    #[default]
    Normal,
    Full,
}

/// A Python file or module whose functions are tools.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PythonTable {
    /// The path of a Python file. Give this or `module`.
    pub file: Option<String>,
    /// A dotted module name, imported from this file's folder.
    pub module: Option<String>,
    /// The most workers at once: 64 where they are forked, and else 8.
    pub count: Option<NonZeroUsize>,
    /// Another name for `count`.
    pub workers: Option<NonZeroUsize>,
    /// How many calls share one worker: 1 by default.
    pub calls_per_worker: Option<NonZeroUsize>,
    /// An idle worker leaves after this long, unless it is the last: 60 by default, 0 for never.
    pub idle_timeout: Option<Seconds>,
    /// A worker is replaced after this many calls. By default it never is.
    pub recycle_after: Option<NonZeroUsize>,
    /// How workers are started: `auto` by default.
    pub start: Option<Start>,
    /// How long loading may take: 30 by default.
    pub start_timeout: Option<Seconds>,
    /// Variables that are added to the environment.
    #[serde(default)]
    pub env: IndexMap<String, CredentialSource>,
    /// The working directory: the sidecar's by default.
    pub cwd: Option<String>,
    /// The name of the `[sandbox.NAME]` that it runs in. By default it runs in none.
    pub sandbox: Option<String>,
}

/// A program that is a tool. It is run without a shell.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandTable {
    /// The tool's name.
    pub name: String,
    /// What the model is told about it.
    #[serde(default)]
    pub description: String,
    /// The program and its arguments, in which `{name}` stands for the call's argument `name`.
    pub argv: Vec<String>,
    /// The JSON Schema of the arguments. By default each placeholder is a required string.
    pub input_schema: Option<Map<String, Value>>,
    /// The placeholders that may start an argument with `-` before a literal `--`.
    #[serde(default)]
    pub allow_dash: Vec<String>,
    /// The options in `argv` that take no value, so that the word after one may be left out.
    #[serde(default)]
    pub flags: Vec<String>,
    /// The working directory: this file's folder by default.
    pub cwd: Option<String>,
    /// Variables that are added to the environment.
    #[serde(default)]
    pub env: IndexMap<String, CredentialSource>,
    /// The name of the `[sandbox.NAME]` that it runs in. By default it runs in none.
    pub sandbox: Option<String>,
}

/// An MCP server: a program, an address, or more settings for a server of an `[[mcp_file]]`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpTable {
    /// What rules, messages and logs call the server.
    pub name: String,
    /// The program and its arguments. Give this or `url`.
    pub argv: Option<Vec<String>>,
    /// The working directory: this file's folder by default.
    pub cwd: Option<String>,
    /// Variables that are added to the environment.
    #[serde(default)]
    pub env: IndexMap<String, CredentialSource>,
    /// Which of the sidecar's variables the program is given: all by default.
    pub inherit_env: Option<InheritEnv>,
    /// The address of a server that speaks Streamable HTTP.
    pub url: Option<CredentialSource>,
    /// The headers of each request to `url`.
    #[serde(default)]
    pub headers: IndexMap<String, CredentialSource>,
    /// Put before the name of each of its tools and prompts.
    #[serde(default)]
    pub prefix: String,
    /// Globs of the tools that are served, by the server's own names: all by default.
    pub include: Option<Vec<String>>,
    /// Globs of the tools that are not served, by the server's own names.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// If it cannot start, the others are served, and it is tried again later. False by default.
    pub optional: Option<bool>,
    /// Whether `sidecall mcp` passes on its resources, which no rule covers: true by default.
    pub resources: Option<bool>,
    /// Whether `sidecall mcp` passes on its prompts, which no rule covers: true by default.
    pub prompts: Option<bool>,
    /// How long starting and listing its tools may take: 30 by default.
    pub start_timeout: Option<Seconds>,
    /// How long the answer to a cancelled call is awaited: 10 by default. If the tool has
    /// `max_concurrency`, the server is then restarted.
    pub cancel_timeout: Option<Seconds>,
    /// The name of the `[sandbox.NAME]` that it runs in. By default it runs in none.
    pub sandbox: Option<String>,
}

/// True for all, false for only `PATH`, `HOME` and their like, or the names to add to those.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum InheritEnv {
    All(bool),
    Names(Vec<String>),
}

/// A list of MCP servers in JSON, as Claude, Cursor and VS Code keep it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpFileTable {
    /// The path of the file.
    pub path: String,
    /// Makes each of its servers `optional`.
    #[serde(default)]
    pub optional: bool,
}

/// A program that registers tools and runs them, over sidecall's own protocol.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkerTable {
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// The working directory: this file's folder by default.
    pub cwd: Option<String>,
    /// Variables that are added to the environment.
    #[serde(default)]
    pub env: IndexMap<String, CredentialSource>,
    /// The most workers at once: 8 by default.
    pub count: Option<NonZeroUsize>,
    /// Another name for `count`.
    pub workers: Option<NonZeroUsize>,
    /// How many calls share one worker: 1 by default.
    pub calls_per_worker: Option<NonZeroUsize>,
    /// An idle worker leaves after this long, unless it is the last: 60 by default, 0 for never.
    pub idle_timeout: Option<Seconds>,
    /// A worker is replaced after this many calls. By default it never is.
    pub recycle_after: Option<NonZeroUsize>,
    /// How long starting may take: 30 by default.
    pub start_timeout: Option<Seconds>,
    /// The name of the `[sandbox.NAME]` that it runs in. By default it runs in none.
    pub sandbox: Option<String>,
}

/// What a sandboxed process may do, beyond reading the system's files, its interpreter's and its
/// own code, and writing to a temporary folder of its own.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxTable {
    /// Files and folders that it may read.
    pub read: Vec<String>,
    /// Files and folders that it may read and change. A folder that is missing is made.
    pub write: Vec<String>,
    /// False by default.
    pub network: Network,
    /// The names of the variables that it is given.
    pub env: Vec<String>,
    /// The memory of all its processes together.
    pub memory: Option<Size>,
    /// How many processes it may have at once, the first included. Threads do not count.
    pub processes: Option<NonZeroU32>,
    /// How large a file that it writes may become.
    pub file_size: Option<Size>,
}

/// A rule that allows, asks about or denies the calls that it matches.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleTable {
    /// What the ledger calls this rule: by default its number and its glob.
    pub name: Option<String>,
    /// A glob of tool names: every tool by default.
    pub tool: Option<String>,
    /// A condition in CEL over `tool`, `args`, `context`, `run`, `server` and `annotations`: every
    /// call by default.
    pub when: Option<String>,
    /// What becomes of a call that matches.
    pub action: Action,
    /// What the approver, or the model that is denied, is told.
    pub reason: Option<String>,
    /// With `action = "ask"`, the names of those who may answer: anybody by default.
    pub approvers: Option<Vec<String>>,
    /// Calls that must match or not. They are checked when the file is loaded.
    #[serde(default)]
    pub examples: Vec<Example>,
}

/// A call, and whether the rule must match it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Example {
    /// The tool's name: by default one that the rule covers.
    pub tool: Option<String>,
    /// The arguments as the rule sees them, with defaults filled in.
    #[serde(default)]
    pub args: Arguments,
    /// The call's context.
    #[serde(default)]
    pub context: Context,
    /// What the call's run has done before.
    #[serde(default)]
    pub run: Run,
    /// The name of the tool's MCP server.
    #[serde(default)]
    pub server: String,
    /// The tool's hints.
    pub annotations: Option<Map<String, Value>>,
    /// Whether the rule must match.
    pub matches: bool,
}

/// A bound on what the calls that it matches add up to.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetTable {
    /// What messages call this budget: by default its glob. With a name, it keeps what it has been
    /// charged when any key but `window` changes.
    pub name: Option<String>,
    /// A glob of tool names: every tool by default.
    pub tool: Option<String>,
    /// A condition in CEL, as in a rule: every call by default.
    pub when: Option<String>,
    /// What a call costs, in CEL: 1 by default.
    pub amount: Option<String>,
    /// Each value of this CEL expression has a budget of its own. By default there is one for all.
    pub per: Option<String>,
    /// How long a call counts: for ever by default.
    pub window: Option<Seconds>,
    /// The most that the calls may add up to.
    #[schemars(range(min = 0))]
    pub max: Number,
    /// What becomes of a call that does not fit.
    #[serde(default)]
    pub action: BudgetAction,
    /// What the approver, or the model that is denied, is told.
    pub reason: Option<String>,
}

/// `deny` refuses the call, and `ask` lets a person decide.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetAction {
    #[default]
    Deny,
    Ask,
}

/// An address that is sent JSON when a request opens, such as an incoming webhook of Slack's.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotifyTable {
    /// Where to post.
    pub url: CredentialSource,
    /// The key that each message is signed with. By default none is signed.
    pub secret: Option<CredentialSource>,
    /// A glob of tool names: every tool by default.
    pub tool: Option<String>,
    /// Whether the message holds the arguments, and the reason for asking.
    #[serde(default)]
    pub arguments: bool,
}

/// A string, or `{ from_env = "NAME" }` for the value of that variable.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename = "Credential", untagged, deny_unknown_fields)]
pub enum CredentialSource {
    Literal(String),
    Variable {
        /// The name of the variable.
        from_env: String,
    },
}

/// Bounds on sizes and counts. Past one, the refusal is quick and names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The size of one message.
    pub frame_bytes: usize,
    /// How deep arrays and objects nest. It cannot be raised.
    #[schemars(range(max = 128))]
    pub json_depth: usize,
    /// The values in a part of a message that has to be taken apart, such as arguments that need a
    /// repair. Each takes some hundred bytes of memory.
    pub tree_values: usize,
    /// The requests in one batch.
    pub batch: usize,
    /// The calls that are received and not yet answered.
    pub calls_in_flight: usize,
    /// How deep calls nest that tools, hooks and approvers make.
    pub call_depth: usize,
    /// The tools that are registered at once.
    pub tools: usize,
    /// The size of agents.yaml, with its aliases expanded.
    pub agents_file_bytes: usize,
    /// What one run of a command writes.
    pub output_bytes: usize,
    /// The requests for approval that are open at once.
    pub open_approvals: usize,
    /// The results in the cache.
    pub cache_entries: usize,
    /// The size of the cache.
    pub cache_bytes: usize,
    /// The results that are kept whole beside the ledger, to be given again.
    pub result_bytes: usize,
    /// The steps of paused conversations.
    pub conversation_bytes: usize,
    /// The size of each value in the ledger. A larger one is cut, and marked.
    pub stored_value_bytes: usize,
    /// The size of the arguments of a call that needs approval.
    pub approval_bytes: usize,
    /// The daily log files that are kept.
    pub log_files: usize,
    /// What is logged in a day.
    pub log_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame_bytes: 64 << 20,
            json_depth: 128,
            tree_values: 500_000,
            batch: 1000,
            calls_in_flight: 10_000,
            call_depth: 64,
            tools: 10_000,
            agents_file_bytes: 8 << 20,
            output_bytes: 16 << 20,
            open_approvals: 10_000,
            cache_entries: 10_000,
            cache_bytes: 256 << 20,
            result_bytes: 256 << 20,
            conversation_bytes: 256 << 20,
            stored_value_bytes: 64 << 10,
            approval_bytes: 1 << 20,
            log_files: 7,
            log_bytes: 64 << 20,
        }
    }
}

/// The wire's options with their keys in snake_case, so that the two cannot drift apart.
#[derive(Debug)]
pub struct ToolTable(pub ToolOptions);

impl<'de> Deserialize<'de> for ToolTable {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let written = Map::deserialize(input)?;
        let renamed = written.iter().map(|(key, value)| (camel_case(key), value.clone())).collect();
        let options =
            ToolOptions::deserialize(&Value::Object(renamed)).map_err(de::Error::custom)?;
        // The wire ignores keys that it does not know, so those do not come back when it writes.
        let understood = serde_json::json!(options);
        let is_known =
            |key| understood.get(camel_case(key)).is_some() && snake_case(&camel_case(key)) == key;
        match written.keys().find(|key| !is_known(key.as_str())) {
            Some(key) => Err(de::Error::custom(format_args!("unknown key '{key}'"))),
            None => Ok(Self(options)),
        }
    }
}

impl JsonSchema for ToolTable {
    fn schema_name() -> Cow<'static, str> {
        "ToolTable".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = ToolOptions::json_schema(generator);
        if let Some(Value::Object(options)) = schema.get_mut("properties") {
            let camel = std::mem::take(options);
            options.extend(camel.into_iter().map(|(key, option)| (snake_case(&key), option)));
        }
        schema.insert("additionalProperties".into(), false.into());
        schema
    }
}

fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        if let Some(first) = letters.next() {
            camel.push(first.to_ascii_uppercase());
            camel.push_str(letters.as_str());
        }
    }
    camel
}

fn snake_case(key: &str) -> String {
    let mut snake = String::new();
    for letter in key.chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
