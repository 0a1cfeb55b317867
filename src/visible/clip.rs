//! Shortening text to a width, with an ellipsis where something is left out.

use unicode_width::UnicodeWidthStr;

use super::escape::visible;
use super::width::wrapped;

/// The text with hidden characters escaped, in at most `columns`. It ends in `…` if it was cut.
pub fn clipped(text: &str, columns: usize) -> String {
    // Only the start of a long text is escaped. Sixteen bytes a column are more than can fit, and
    // if the characters have no width, the ellipsis still shows the cut.
    let head = &text[..text.floor_char_boundary(columns.saturating_mul(16))];
    let shown = visible(head);
    if head.len() == text.len() && shown.width() <= columns {
        return shown;
    }
    let first = wrapped(&shown, columns.saturating_sub(1)).first().copied().unwrap_or_default();
    format!("{first}…")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn clipped_text_fits_and_is_whole_or_marked(text in "[a日\x1b\u{301}]{0,40}", columns in 3..30usize) {
            let shown = clipped(&text, columns);
            prop_assert!(shown.width() <= columns);
            prop_assert!(shown == visible(&text) || shown.ends_with('…'));
        }
    }
}
