//! Fitting visible text to a number of columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Visible text in pieces of at most `columns`.
pub fn wrapped(shown: &str, columns: usize) -> Vec<&str> {
    let (mut pieces, mut start, mut used) = (Vec::new(), 0, 0);
    for (at, c) in shown.char_indices() {
        let width = c.width().unwrap_or(0);
        if used + width > columns && at > start {
            pieces.push(&shown[start..at]);
            (start, used) = (at, 0);
        }
        used += width;
    }
    pieces.push(&shown[start..]);
    pieces
}

/// Visible text, with spaces after it up to `columns`.
pub fn padded(shown: &str, columns: usize) -> String {
    format!("{shown}{}", " ".repeat(columns.saturating_sub(shown.width())))
}
