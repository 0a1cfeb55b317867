//! Spelling out the characters that a screen would obey or hide.

use std::fmt::Write;

/// The text on one line, with an escape for each character that a terminal would obey or hide.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => shown.push_str("\\n"),
            '\r' => shown.push_str("\\r"),
            '\t' => shown.push_str("\\t"),
            _ => push_visible(&mut shown, c),
        }
    }
    shown
}

/// Escapes the hidden characters in a JSON text. Its meaning and its line breaks stay the same.
pub fn visible_json(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        // In JSON these can only be white space between values.
        match c {
            '\n' => shown.push(c),
            '\r' | '\t' => shown.push(' '),
            _ => push_visible(&mut shown, c),
        }
    }
    shown
}

/// Escapes as JSON does, so that what is shown can be pasted into `--arguments`.
fn push_visible(shown: &mut String, c: char) {
    if is_hidden(c) {
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(shown, "\\u{unit:04x}");
        }
    } else {
        shown.push(c);
    }
}

/// Whether `c` is a control character, overrides the text's direction, or shows as nothing.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fe00}'..='\u{fe0f}'
            | '\u{fff0}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    #[test]
    fn escapes_and_overrides_are_shown() {
        assert_eq!(
            visible("a\x1b[2J\r\n\u{9b}\u{202e}é日\u{e0041}"),
            r"a\u001b[2J\r\n\u009b\u202eé日\udb40\udc41"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn visible_json_means_the_same(text in any::<Vec<char>>().prop_map(String::from_iter)) {
            let shown = visible_json(&Value::from(text.clone()).to_string());
            prop_assert!(!shown.chars().any(is_hidden));
            prop_assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
        }
    }
}
