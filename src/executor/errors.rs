//! The errors that several stages give, and masking and shortening an error before it is shown or
//! stored.

use crate::protocol::{Error, ErrorKind};
use crate::tools::Secrets;

/// The longest message. A model reads it, and every character costs tokens.
const MESSAGE_CHARS: usize = 4_000;
const TRACEBACK_CHARS: usize = 16_000;

pub fn cancelled_unstarted(tool: &str) -> Error {
    ErrorKind::Cancelled { stopped: true }
        .error(format!("The call to '{tool}' was cancelled before it ran."))
}

pub fn denied(tool: &str, reason: &str) -> Error {
    denied_with_advice(tool, reason, "Do not repeat it")
}

pub fn denied_with_advice(tool: &str, reason: &str, advice: &str) -> Error {
    let sentence = reason.trim_end().trim_end_matches('.');
    ErrorKind::Denied { reason: reason.to_owned() }.error(format!(
        "The call to '{tool}' was denied: {sentence}. {advice}; tell the user, or take another way."
    ))
}

/// Joins sentences, and adds a full stop between two where that is missing.
pub fn sentences(parts: impl IntoIterator<Item = String>) -> String {
    let join = |text: String, next| {
        let stop = if text.trim_end().ends_with(['.', '!', '?']) { "" } else { "." };
        format!("{}{stop} {next}", text.trim_end())
    };
    parts.into_iter().reduce(join).unwrap_or_default()
}

/// Masks an error's secrets, and then shortens it. In the other order, a cut could split a secret
/// and leave part of it unmasked.
pub fn mask_and_truncate(secrets: &Secrets, mut error: Error) -> Error {
    secrets.mask_error(&mut error);
    cut_middle(&mut error.message, MESSAGE_CHARS);
    if let ErrorKind::ToolFailed { traceback: Some(traceback), .. } = &mut error.data.kind {
        cut_middle(traceback, TRACEBACK_CHARS);
    }
    error
}

/// Shortens `text` to at most `max` characters, including a note in the place of its middle.
fn cut_middle(text: &mut String, max: usize) {
    const MARK_ROOM: usize = 50;
    let length = text.chars().count();
    if length > max {
        let kept = (max - MARK_ROOM) / 2;
        let start = text.char_indices().nth(kept).map_or(0, |(at, _)| at);
        let end = text.char_indices().nth_back(kept - 1).map_or(start, |(at, _)| at);
        text.replace_range(start..end, &format!(" [{} characters left out] ", length - 2 * kept));
    }
}
