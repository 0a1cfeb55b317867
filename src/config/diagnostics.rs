//! Short ways to make the diagnostics of a configuration.

use std::ops::Range;

use serde_json::Value;

use crate::diagnostic::Diagnostic;

pub fn error_at(message: impl Into<String>, span: Range<usize>) -> Diagnostic {
    Diagnostic::error(message).at(span)
}

/// As [`Diagnostic::suggest`], but the fix is the name in quotes.
pub fn suggest_quoted(problem: Diagnostic, name: Option<&str>) -> Diagnostic {
    let replacement = name.map(|name| Value::from(name).to_string());
    Diagnostic { replacement, ..problem.suggest(name) }
}

/// The byte offset by which diagnostics are sorted.
pub fn start_of(problem: &Diagnostic) -> usize {
    problem.span.as_ref().map_or(0, |span| span.start)
}
