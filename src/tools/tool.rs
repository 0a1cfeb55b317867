//! A tool: its declaration joined with the configuration, compiled once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::{Value, json};

use super::alias::alias;
use super::options::overridden;
use super::runner::Runner;
use super::schema::OutputSchema;
use super::spec::ToolSpec;
use crate::config::Config;
use crate::json;
use crate::protocol::{Json, Location, Seconds, ServerTool, ToolDeclaration, ToolOptions};
use crate::rules::ToolTraits;

pub(super) const DEFAULT_TIMEOUT: Seconds = Seconds::whole(300);
const LONGEST_NAME: usize = 256;
const RUNS_IN_HOST: &str = "it asks for a sandbox, but would run in the host's own process";
const HAS_TWO_SANDBOXES: &str =
    "it asks for a sandbox of its own, but its file is loaded in another. Keep one of the two";

pub struct Tool {
    pub id: String,
    pub spec: Arc<ToolSpec>,
    pub alias: String,
    pub description: String,
    pub output_schema: Option<OutputSchema>,
    pub from_server: Option<ServerTool>,
    /// Whether no secret is known to be in the tool's schema, its options or its calls.
    pub is_free_of_secrets: bool,
    pub location: Option<Location>,
    pub attachments: Option<Vec<String>>,
    pub class_name: Option<String>,
    pub validates: bool,
    pub converts: bool,
    /// Whether the tool can be called by its name, and not only by its id.
    pub listed: bool,
    /// The declaration is kept so that the tool can be made again under another configuration.
    pub(super) declared: Arc<ToolDeclaration>,
    pub runner: Arc<dyn Runner>,
    definition: OnceLock<String>,
}

impl Tool {
    /// Makes a listed tool. The error is the reason why the declaration cannot be one.
    pub(super) fn new(
        id: String,
        declared: Arc<ToolDeclaration>,
        runner: Arc<dyn Runner>,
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
        let traits = ToolTraits::new(server, options.annotations.as_ref());
        let rules = config.rules.for_tool(name).with_traits(traits);
        let mut secrets = declared.secret_values.clone().unwrap_or_default();
        let declares_secrets = !secrets.is_empty();
        // The configured credentials are masked for every tool, because any tool may have inherited
        // or read one.
        secrets.extend(config.credentials.iter().map(|text| json!(text)));
        let spec =
            ToolSpec::new(name.clone(), &declared.input_schema, options, rules, &config.limits)?
                .with_own_secrets(&secrets)?;
        let converts = declared.converts.unwrap_or(false);
        if let Some(obstacle) = spec.schema.obstacle_to_strict() {
            tracing::warn!("the tool '{name}' is served, but not as strict: {obstacle}");
        }
        Ok(Self {
            id,
            alias: alias(name),
            is_free_of_secrets: !declares_secrets && !holds_secret(&declared.input_schema, &spec),
            spec: Arc::new(spec),
            output_schema: declared.output_schema.clone().map(OutputSchema::new),
            from_server: declared.from_server.clone(),
            description: declared.description.clone().unwrap_or_default(),
            location: declared.location.clone(),
            attachments: declared.attachments.clone(),
            class_name: declared.class_name.clone(),
            validates: converts || declared.validates.unwrap_or(false),
            converts,
            listed: true,
            declared,
            runner,
            definition: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &str {
        self.spec.name()
    }

    /// The schema as it was declared.
    pub fn input_schema(&self) -> &Value {
        &self.declared.input_schema
    }

    /// The names by which an agents.yaml may refer to the tool.
    pub fn names_in_agents_file(&self) -> impl Iterator<Item = String> + use<> {
        std::iter::once(self.name().to_owned()).chain(self.class_name.clone())
    }

    pub fn options(&self) -> &ToolOptions {
        self.spec.options()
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

    /// The definition as release 1 computed it. `schema` is the one that was stored then, because
    /// an owner with a `former_digest` also writes its schemas differently today.
    pub fn former_definition(&self, schema: &Value) -> Option<String> {
        if self.runner.sandbox().is_some() {
            return None;
        }
        let digest = self.declared.former_digest.as_ref()?;
        Some(json::digest(&json!([self.name(), schema, self.options().fixed, digest])))
    }

    /// The id that separates this tool's cached results from those of other tools with the same
    /// definition.
    pub fn instance(&self) -> Option<&str> {
        if self.options().identity.is_some() {
            return None;
        }
        // A closure that is made per request is unlisted, and its owner may name no instance for
        // it.
        self.declared.instance.as_deref().or((!self.listed).then_some(&self.id))
    }
}

/// Whether the tool takes secrets, or has one in its schema or its `fixed` values.
fn holds_secret(input_schema: &Value, spec: &ToolSpec) -> bool {
    let secrets = spec.own_secrets();
    let written = || Json::of(&(input_schema, &spec.options().fixed));
    spec.takes_secrets() || (!secrets.is_empty() && secrets.masked(&written()).is_some())
}

/// The digest of a tool's code alone, which shows whether two processes have loaded the same file.
pub fn source_digest(tool: &ToolDeclaration) -> Option<String> {
    tool.former_digest.clone().or(tool.digest.clone())
}
