//! Passing arguments as the text that they came in. Their tree can be ten times its size.

use jsonschema::json::{Array, JsonText, JsonTextNode, Node, Object};

use super::{ToolSchema, validator};
use crate::json;

impl ToolSchema {
    /// True only if `check` would pass these arguments unchanged. False decides nothing.
    pub fn accepts_as_written(&self, text: &str) -> bool {
        let may_lose_nulls = self.is_strict() && text.contains("null");
        if !self.fixed.is_empty() || self.has_aliases() || may_lose_nulls {
            return false;
        }
        let Ok(document) = JsonText::parse(text.as_bytes()) else { return false };
        let root = document.root();
        let Some(fields) = root.as_object() else { return false };
        fields.members().all(|(name, _)| self.refusal_of(name.as_ref()).is_none())
            // The document keeps one of two equal keys, and the tool might read the other.
            && distinct_members(root) == Some(json::count_members(text))
            && self
                .text_validator
                .get_or_init(|| validator(self.outline()).ok())
                .as_ref()
                .is_some_and(|validator| validator.is_valid(root))
    }
}

/// At every depth. `None` if there is a key that serde_json would read as one of its own marks.
fn distinct_members(node: JsonTextNode) -> Option<usize> {
    if let Some(object) = node.as_object() {
        let below = object.members().map(|(name, value)| {
            distinct_members(value).filter(|_| !name.as_ref().starts_with("$serde_json::"))
        });
        return Some(object.len() + below.sum::<Option<usize>>()?);
    }
    node.as_array().map_or(Some(0), |array| array.elements().map(distinct_members).sum())
}
