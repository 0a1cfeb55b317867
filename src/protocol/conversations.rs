//! The methods with which a host stores a paused conversation, and resumes it once even across
//! crashes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Empty;
use super::methods::method;

/// Takes exclusive hold of a conversation, and returns its stored steps. If another holder has the
/// conversation, this waits until that holder releases it or its sidecar ends.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HoldParams {
    /// A random string that the host generates. It is the key with which the steps are encrypted,
    /// and is not stored.
    pub conversation_id: String,
    /// An id that the host chooses for this attempt to run the conversation.
    pub holder: String,
    /// Whether to create the conversation if it does not exist. Without this, an unknown id gives
    /// the error `unknown_conversation`.
    pub create: Option<bool>,
}
method!("conversation/hold", HoldParams => HoldResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HoldResult {
    /// The stored steps, oldest first.
    pub steps: Vec<String>,
}

/// Stores one more step of a conversation that `holder` holds.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AppendParams {
    pub conversation_id: String,
    pub holder: String,
    /// The step, which may be any string. The sidecar does not read it.
    pub step: String,
}
method!("conversation/append", AppendParams => Empty);

/// Releases a conversation, so that the next holder can take it. This does nothing unless `holder`
/// holds it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReleaseParams {
    pub conversation_id: String,
    pub holder: String,
    /// The ids of the approval requests that the conversation now waits for. Until they expire, the
    /// conversation and their calls are not pruned. If this is left out, the previous list is kept.
    pub waits_for: Option<Vec<String>>,
}
method!("conversation/release", ReleaseParams => Empty);
