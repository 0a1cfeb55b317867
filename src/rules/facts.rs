//! What rules know about a call.

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::Node;
use crate::protocol::Context;

/// What a call is judged by, apart from its tool's traits.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub tool: &'a str,
    pub args: Node<'a>,
    pub context: &'a Context,
    pub run: &'a Run,
}

/// What a run has done so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Run {
    /// The tools that have started, the first one first.
    #[schemars(with = "Vec<String>")]
    pub tools: IndexSet<String>,
    /// Their tags.
    #[schemars(with = "Vec<String>")]
    pub tags: IndexSet<String>,
}
