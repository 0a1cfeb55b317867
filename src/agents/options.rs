//! What the caller adds to an agents.yaml.

use crate::protocol::Seconds;

#[derive(Debug, Clone, Copy)]
pub struct PlanOptions<'a> {
    /// Takes the place of the file's topic.
    pub topic: Option<&'a str>,
    /// Takes the place of each agent's `tool_timeout`.
    pub tool_timeout: Option<Seconds>,
    /// The tools that exist. With `None` they are not known, and any name passes.
    pub tools: Option<&'a [String]>,
    /// A file may come from anyone, so it cannot turn on the running of code by itself.
    pub allow_code: bool,
    /// Bounds the file, also with its aliases expanded and its placeholders filled.
    pub max_bytes: usize,
}
