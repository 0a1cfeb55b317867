//! What rules see of a tool beside its name: `server` and `annotations`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

/// A tool's traits are stored with requests for approval, so their format must stay readable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolTraits {
    /// Empty for a tool of no MCP server.
    pub(super) server: String,
    pub(super) annotations: Value,
}

impl ToolTraits {
    /// A hint that is not given has MCP's default, which assumes the worst.
    pub fn new(server: &str, given: Option<&Map<String, Value>>) -> Self {
        let mut annotations = given.cloned().unwrap_or_default();
        let is_read_only = annotations.get("readOnlyHint") == Some(&Value::Bool(true));
        for hint in HINTS {
            let default = match hint {
                "destructiveHint" => !is_read_only,
                "openWorldHint" => true,
                _ => false,
            };
            let value = annotations.get(hint).and_then(Value::as_bool).unwrap_or(default);
            annotations.insert(hint.to_owned(), value.into());
        }
        Self { server: server.to_owned(), annotations: annotations.into() }
    }
}

impl Default for ToolTraits {
    fn default() -> Self {
        Self::new("", None)
    }
}
