//! A tool: its declaration joined with the configuration, compiled once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Guard, OutputSchema, Runner, Structure, alias};
use crate::config::Config;
use crate::json;
use crate::protocol::{
    Format, Json, ListedTool, Location, McpTool, OpenaiFunction, Seconds, ServerTool,
    ToolDeclaration, ToolInfo, ToolOptions,
};
use crate::rules::Traits;

const DEFAULT_TIMEOUT: Seconds = Seconds::whole(300);
const LONGEST_NAME: usize = 256;
const RUNS_IN_HOST: &str = "it asks for a sandbox, but would run in the host's own process";
const HAS_TWO_SANDBOXES: &str =
    "it asks for a sandbox of its own, but its file is loaded in another. Keep one of the two";

/// MCP's two eras.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Revision {
    /// Those that begin with `initialize`.
    Older,
    /// 2026-07-28.
    Modern,
}

pub struct Tool {
    pub id: String,
    pub guard: Arc<Guard>,
    pub alias: String,
    pub description: String,
    pub output_schema: Option<OutputSchema>,
    pub from_server: Option<ServerTool>,
    /// No secret is known to stand in its schema, its options or its calls.
    pub is_free_of_secrets: bool,
    pub location: Option<Location>,
    pub attachments: Option<Vec<String>>,
    pub class_name: Option<String>,
    pub validates: bool,
    pub converts: bool,
    pub listed: bool,
    /// Kept, so that the tool can be joined with another configuration.
    pub(super) declared: Arc<ToolDeclaration>,
    pub runner: Arc<dyn Runner>,
    definition: OnceLock<String>,
}

impl Tool {
    /// The error is the reason why the declaration cannot be a tool.
    pub(super) fn new(
        id: String,
        declared: Arc<ToolDeclaration>,
        runner: Arc<dyn Runner>,
        listed: bool,
        config: &Config,
    ) -> Result<Self, String> {
        let name = &declared.name;
        if name.trim().is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
            return Err(format!(
                "a name takes 1 to {LONGEST_NAME} bytes, and no control characters"
            ));
        }
        match (&declared.sandbox, runner.sandbox()) {
            (Some(_), None) => return Err(RUNS_IN_HOST.to_owned()),
            (Some(asked), Some(given)) if asked != given => {
                return Err(HAS_TWO_SANDBOXES.to_owned());
            }
            _ => {}
        }
        let options = match config.tools.get(name) {
            Some(configured) => overridden(declared.options.clone(), configured.clone()),
            None => declared.options.clone(),
        };
        let server = declared.from_server.as_ref().map_or("", |tool| &tool.server);
        let traits = Traits::new(server, options.annotations.as_ref());
        let rules = config.rules.for_tool(name).with_traits(traits);
        let mut secrets = declared.secret_values.clone().unwrap_or_default();
        let declares_secrets = !secrets.is_empty();
        // Any tool may have inherited a credential, or read it from where another has put it.
        secrets.extend(config.credentials.iter().map(|text| json!(text)));
        let guard =
            Guard::new(name.clone(), &declared.input_schema, options, rules, &config.limits)?
                .with_own_secrets(&secrets)?;
        let converts = declared.converts.unwrap_or(false);
        if let Some(obstacle) = guard.schema.obstacle_to_strict() {
            tracing::warn!("the tool '{name}' is served, but not as strict: {obstacle}");
        }
        Ok(Self {
            id,
            alias: alias(name),
            is_free_of_secrets: !declares_secrets && !holds_secret(&declared.input_schema, &guard),
            guard: Arc::new(guard),
            output_schema: declared.output_schema.clone().map(OutputSchema::new),
            from_server: declared.from_server.clone(),
            description: declared.description.clone().unwrap_or_default(),
            location: declared.location.clone(),
            attachments: declared.attachments.clone(),
            class_name: declared.class_name.clone(),
            validates: converts || declared.validates.unwrap_or(false),
            converts,
            listed,
            declared,
            runner,
            definition: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.guard.name
    }

    /// The schema as it was declared.
    pub fn input_schema(&self) -> &Value {
        &self.declared.input_schema
    }

    /// What an agents.yaml may call it.
    pub fn names_for_roles(&self) -> impl Iterator<Item = String> + use<> {
        std::iter::once(self.name().to_owned()).chain(self.class_name.clone())
    }

    pub fn options(&self) -> &ToolOptions {
        &self.guard.options
    }

    pub fn timeout(&self) -> Option<Duration> {
        Some(self.options().timeout.unwrap_or(DEFAULT_TIMEOUT).0).filter(|limit| !limit.is_zero())
    }

    pub fn cache_ttl(&self) -> Option<Duration> {
        self.options().cache_ttl.map(|ttl| ttl.0).filter(|ttl| !ttl.is_zero())
    }

    pub fn once(&self) -> Option<Duration> {
        self.options().once.map(|window| window.0).filter(|window| !window.is_zero())
    }

    /// A digest of what a call to this tool means. Stored approvals and cached results hold it, so
    /// its ingredients are part of the store's format.
    pub fn definition(&self) -> &str {
        self.definition.get_or_init(|| {
            let ToolOptions { fixed, identity, .. } = self.options();
            let mut parts = vec![
                json!(self.name()),
                self.input_schema().clone(),
                json!(fixed),
                json!(self.declared.digest),
            ];
            parts.extend(identity.as_ref().map(|identity| json!(identity)));
            parts.extend(self.runner.sandbox().map(|sandbox| json!(sandbox)));
            json::digest(&Value::Array(parts))
        })
    }

    /// The definition as release 1 worked it out. An owner that has changed its way to digest code
    /// has changed its way to write schemas too, so `schema` is the one that was stored then.
    pub fn former_definition(&self, schema: &Value) -> Option<String> {
        let digest =
            self.declared.former_digest.as_ref().filter(|_| self.runner.sandbox().is_none())?;
        Some(json::digest(&json!([self.name(), schema, self.options().fixed, digest])))
    }

    /// What tells this tool's cached results from those of others with its definition.
    pub fn instance(&self) -> Option<&str> {
        if self.options().identity.is_some() {
            return None;
        }
        // Closures that are made per request are unlisted, and their owner may name no instance.
        self.declared.instance.as_deref().or((!self.listed).then_some(&self.id))
    }

    /// The tool for people to read, with the description as it was declared.
    pub fn info(&self) -> ToolInfo {
        let options = self.options().clone();
        ToolInfo {
            name: self.name().to_owned(),
            alias: self.alias.clone(),
            tool_id: self.id.clone(),
            description: self.description.clone(),
            input_schema: self.guard.schema.plain().clone(),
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
                strict: options.strict.map(|_| self.guard.schema.is_strict()),
                ..options
            },
        }
    }

    /// The tool as a model is shown it.
    pub fn listing(&self, format: Format) -> ListedTool {
        let (name, description) = (self.alias.clone(), self.description_for_models());
        let strict = self.guard.schema.is_strict().then_some(true);
        let input_schema = self.guard.schema.plain().clone();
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
            input_schema: self.guard.schema.plain().clone(),
            output_schema,
            annotations: self.options().annotations.clone(),
            other_members: self
                .from_server
                .as_ref()
                .map(|it| it.other_members.clone())
                .unwrap_or_default(),
        }
    }

    /// As `sidecall mcp` lists it. A server's tool keeps its own words and schema, unless an option
    /// changes what the model may see, or a client would refuse the schema.
    pub fn listing_for_client(&self, revision: Revision) -> McpTool {
        let (mut listed, schema) = (self.for_mcp(revision), self.input_schema());
        let ToolOptions { fixed, strict, .. } = self.options();
        let is_changed = fixed.is_some() || *strict == Some(true) || !self.is_free_of_secrets;
        let mut properties = schema["properties"].as_object().into_iter().flatten();
        let is_usual = schema["type"] == "object" && properties.all(|(_, it)| it.is_object());
        if self.from_server.is_some() && is_usual && !is_changed {
            listed.input_schema = Json::of(schema);
            listed.description = self.description_or_placeholder();
        }
        listed
    }

    /// The schema that a client is promised. A result that may be cut can keep no such promise.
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

    /// Conditions stand here and not in the schema, of whose root some clients pass on only the
    /// properties.
    fn description_for_models(&self) -> String {
        let description = self.description_or_placeholder();
        match self.guard.schema.conditions() {
            "" => description,
            conditions => format!("{}\n\n{conditions}", description.trim_end()),
        }
    }
}

fn holds_secret(input_schema: &Value, guard: &Guard) -> bool {
    let secrets = guard.own_secrets();
    let written = || Json::of(&(input_schema, &guard.options.fixed));
    guard.takes_secrets() || !secrets.is_empty() && secrets.masked(&written()).is_some()
}

/// What a tool without a description is listed with, because Bedrock refuses an empty one.
pub fn placeholder_description(name: &str) -> String {
    format!("Tool {name}")
}

/// The configuration wins, but cannot lift a guard: `confirm`, `secret` and `fixed` add up, and the
/// longer `once` holds.
fn overridden(declared: ToolOptions, configured: ToolOptions) -> ToolOptions {
    fn joined<T: Extend<I> + IntoIterator<Item = I>, I>(a: Option<T>, b: Option<T>) -> Option<T> {
        a.into_iter().chain(b).reduce(|mut a, b| {
            a.extend(b);
            a
        })
    }
    ToolOptions {
        confirm: declared.confirm.max(configured.confirm),
        once: [declared.once, configured.once].into_iter().flatten().max_by_key(|window| window.0),
        secret: joined(declared.secret, configured.secret),
        fixed: joined(declared.fixed, configured.fixed),
        timeout: configured.timeout.or(declared.timeout),
        retries: configured.retries.or(declared.retries),
        idempotent: configured.idempotent.or(declared.idempotent),
        cache_ttl: configured.cache_ttl.or(declared.cache_ttl),
        cache_scope: configured.cache_scope.or(declared.cache_scope),
        targets: configured.targets.or(declared.targets),
        tags: configured.tags.or(declared.tags),
        max_concurrency: configured.max_concurrency.or(declared.max_concurrency),
        max_calls: configured.max_calls.or(declared.max_calls),
        max_calls_per_minute: configured.max_calls_per_minute.or(declared.max_calls_per_minute),
        max_result_chars: configured.max_result_chars.or(declared.max_result_chars),
        repair: configured.repair.or(declared.repair),
        strict: configured.strict.or(declared.strict),
        identity: configured.identity.or(declared.identity),
        title: configured.title.or(declared.title),
        annotations: joined(declared.annotations, configured.annotations),
    }
}

/// The digest of a tool's code alone, by which two processes are seen to have read the same file.
pub fn source_digest(tool: &ToolDeclaration) -> Option<String> {
    tool.former_digest.clone().or(tool.digest.clone())
}
