//! What a host needs in order to resume a paused conversation once, whatever crashes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Empty, method};

/// Takes a conversation, and gives its steps. While another holds it, this waits until that one
/// releases it or its sidecar ends.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HoldParams {
    /// A random text that the host makes up. The steps are encrypted with it, and it is not stored.
    pub conversation_id: String,
    /// Names this attempt to go on.
    pub holder: String,
    /// Add the conversation if it is not known. Otherwise that is `unknown_conversation`.
    pub create: Option<bool>,
}
method!("conversation/hold", HoldParams => HoldResult);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HoldResult {
    /// Oldest first.
    pub steps: Vec<String>,
}

/// Stores one more step of a conversation that `holder` holds.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AppendParams {
    pub conversation_id: String,
    pub holder: String,
    /// Any text. The sidecar does not read it.
    pub step: String,
}
method!("conversation/append", AppendParams => Empty);

/// Lets the next holder have a conversation. It does nothing unless `holder` holds it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReleaseParams {
    pub conversation_id: String,
    pub holder: String,
    /// The approval ids that it waits for from now on. Until they expire, neither it nor their
    /// calls are pruned. If this is left out, they stay as they are.
    pub waits_for: Option<Vec<String>>,
}
method!("conversation/release", ReleaseParams => Empty);
