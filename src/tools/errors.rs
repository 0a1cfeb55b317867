//! The errors of a tool that failed, and of arguments that a tool cannot take.

use crate::json::child_pointer;
use crate::protocol::{Error, ErrorKind, Issue, Ran};

/// The error of a tool that ran and failed. `kind` names the failure, as an exception's class does.
pub fn tool_failed(tool: &str, kind: &str, message: &str, traceback: Option<String>) -> Error {
    let cause = if message.is_empty() { kind.to_owned() } else { format!("{kind}: {message}") };
    ErrorKind::ToolFailed { r#type: kind.to_owned(), traceback }
        .error(format!("Tool '{tool}' failed: {cause}"))
        .ran(Ran::Yes)
}

/// The error of one top-level argument. `problem` ends a sentence that begins with its name.
pub fn invalid_argument(tool: &str, name: &str, problem: &str) -> Error {
    let path = child_pointer("", name);
    invalid_arguments(tool, vec![Issue { path, message: format!("'{name}' {problem}.") }])
}

/// The error of arguments whose problem is in no single one of them.
pub fn invalid_as_a_whole(tool: &str, message: String) -> Error {
    invalid_arguments(tool, vec![Issue { path: String::new(), message }])
}

/// The error of arguments that a tool cannot take.
pub fn invalid_arguments(tool: &str, issues: Vec<Issue>) -> Error {
    let lines: String = issues.iter().map(line_of).collect();
    ErrorKind::InvalidArguments { issues }
        .error(format!("Tool '{tool}' did not run. Fix its arguments and call it again:{lines}"))
}

/// One line of the list of issues. It begins with the path, unless the message names the argument
/// itself, as most do.
fn line_of(Issue { path, message }: &Issue) -> String {
    if let Some(path) = path.strip_prefix('/') {
        let argument = path.split('/').next().unwrap_or(path);
        if !message.contains(&format!("'{argument}")) {
            return format!("\n- {path}: {message}");
        }
    }
    format!("\n- {message}")
}
