//! The three things that a rule can say about a call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What becomes of a call, from the mildest to the strictest.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Allow,
    Ask,
    Deny,
}
