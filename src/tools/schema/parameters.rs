//! What a tool's input schema and its options say about its arguments, apart from their validation.

use jsonschema::Draft;
use serde_json::Value;

use super::graph::SchemaGraph;
use super::names::ArgumentNames;
use super::secret_places::SecretPlaces;
use crate::protocol::{Arguments, ToolOptions};

pub struct Parameters {
    /// The input schema as it was declared.
    pub source: Value,
    draft: Draft,
    pub names: ArgumentNames,
    pub fixed: Arguments,
    pub secret_places: SecretPlaces,
    pub asks_for_strict: bool,
}

impl Parameters {
    pub fn new(graph: SchemaGraph, options: &ToolOptions) -> Self {
        Self {
            source: graph.root.clone(),
            draft: graph.draft,
            names: ArgumentNames::of(graph),
            fixed: options.fixed.clone().unwrap_or_default(),
            secret_places: SecretPlaces::of(graph, options.secret.clone().unwrap_or_default()),
            asks_for_strict: options.strict.unwrap_or(false),
        }
    }

    pub fn graph(&self) -> SchemaGraph<'_> {
        SchemaGraph { root: &self.source, draft: self.draft }
    }

    /// Whether this argument's value must stay out of messages. That includes an undeclared
    /// argument, which may be a secret one that is misspelt.
    pub fn hides_value_of(&self, argument: &str) -> bool {
        self.secret_places.may_be_in(self.graph(), argument) || !self.names.declares(argument)
    }

    /// Whether even the keys inside this argument must stay out of messages. They need not if only
    /// some of its fields are secret.
    pub fn hides_keys_in(&self, argument: &str) -> bool {
        self.secret_places.is_named(argument) || !self.names.declares(argument)
    }
}
