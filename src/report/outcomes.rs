//! The outcomes that a filter can ask for.

pub const OUTCOMES: [&str; 18] = [
    "ok",
    "running",
    "unknown",
    "unknown_tool",
    "invalid_arguments",
    "denied",
    "approval_pending",
    "timeout",
    "tool_failed",
    "crashed",
    "overloaded",
    "limit",
    "unknown_approval",
    "invalid_file",
    "store_failed",
    "approval_expired",
    "cancelled",
    "internal_error",
];

/// Refuses an outcome that does not exist, because filtering by a misspelt one would look as if no
/// such call had been made.
pub fn parse_outcome(text: &str) -> Result<String, String> {
    if OUTCOMES.contains(&text) {
        Ok(text.to_owned())
    } else {
        Err(format!("an outcome is one of {}", OUTCOMES.join(", ")))
    }
}
