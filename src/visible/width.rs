//! Wrapping and padding text, by the columns that it takes in a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Breaks text that is already escaped into pieces of at most `columns`.
pub fn wrapped(shown: &str, columns: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    let (mut start, mut used) = (0, 0);
    for (at, c) in shown.char_indices() {
        let width = c.width().unwrap_or(0);
        if used + width > columns && at > start {
            pieces.push(&shown[start..at]);
            start = at;
            used = 0;
        }
        used += width;
    }
    pieces.push(&shown[start..]);
    pieces
}

/// Pads text that is already escaped with spaces, up to `columns`.
pub fn padded(shown: &str, columns: usize) -> String {
    format!("{shown}{}", " ".repeat(columns.saturating_sub(shown.width())))
}
