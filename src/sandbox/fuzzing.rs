//! What holds for any text that a sandboxed process writes.

pub use super::proxy::fuzzing::proxy;
use super::refusal::refused_paths;

/// Only what stands in a line is taken for a refused path, and the one in Python's error is found.
pub fn refusal(text: &str) {
    assert!(refused_paths(text).iter().all(|path| text.contains(path)));
    if !text.contains(['\'', '"', '‘', '’']) {
        let error = format!("PermissionError: [Errno 13] Permission denied: '{text}'");
        assert_eq!(refused_paths(&error), [text]);
    }
}
