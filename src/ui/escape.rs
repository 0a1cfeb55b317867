//! How templates write every value: markup is escaped, and control characters and invisible ones
//! are spelt out, as in `⟨U+202E⟩`. askama.toml makes this the default escaper.

use std::fmt::{self, Write};

use askama::filters::{self, Html};

use crate::visible::is_hidden;

#[derive(Clone, Copy)]
pub struct Escaper;

impl filters::Escaper for Escaper {
    fn write_escaped_str<W: Write>(&self, mut out: W, text: &str) -> fmt::Result {
        let mut written = 0;
        for (at, character) in spelt_out(text) {
            Html.write_escaped_str(&mut out, &text[written..at])?;
            write!(out, "⟨U+{:04X}⟩", u32::from(character))?;
            written = at + character.len_utf8();
        }
        Html.write_escaped_str(out, &text[written..])
    }
}

pub fn has_spelt_out(text: &str) -> bool {
    spelt_out(text).next().is_some()
}

/// The characters of `text` that must be spelt out, with their offsets. Emoji, and scripts such as
/// Persian, need a few invisible characters. Those are left alone next to visible characters
/// outside ASCII, where they can neither hide text nor reverse it.
fn spelt_out(text: &str) -> impl Iterator<Item = (usize, char)> {
    const SELECTORS: [char; 2] = ['\u{fe0e}', '\u{fe0f}'];
    const JOINERS: [char; 2] = ['\u{200c}', '\u{200d}'];
    let is_glyph =
        |neighbour: Option<char>| neighbour.is_some_and(|c| !c.is_ascii() && !is_hidden(c));
    text.char_indices().filter(move |&(at, character)| {
        let (before, after) = (&text[..at], &text[at + character.len_utf8()..]);
        if SELECTORS.contains(&character) {
            return !is_glyph(before.chars().next_back());
        }
        if JOINERS.contains(&character) {
            let joined = before.strip_suffix(SELECTORS).unwrap_or(before).chars().next_back();
            return !is_glyph(joined) || !is_glyph(after.chars().next());
        }
        is_hidden(character) && !matches!(character, '\n' | '\t')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emoji_and_persian_stay_and_what_could_hide_in_them_does_not() {
        for plain in ["❤\u{fe0f}", "❤\u{fe0f}\u{200d}🔥", "می\u{200c}خواهم", "a\n\tb"]
        {
            assert!(!has_spelt_out(plain), "{plain}");
        }
        for hiding in
            ["❤\u{fe0f}\u{fe0e}", "a\u{200d}b", "é\u{200c}\u{200d}é", "é\u{202e}é", "\r\n"]
        {
            assert!(has_spelt_out(hiding), "{hiding}");
        }
    }
}
