//! Replacing lone surrogates. JavaScript may cut a string in the middle of an emoji, and writes the
//! remaining half as an escape that serde_json refuses.

use std::borrow::Cow;

const ESCAPE_BYTES: usize = 6;

/// JSON text in which U+FFFD stands for each half of a surrogate pair that lacks the other.
pub fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    let mut replaced = Cow::Borrowed(text);
    let mut at = 0;
    while let Some(skipped) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest))
    {
        at += skipped;
        match (code_unit(text, at), code_unit(text, at + ESCAPE_BYTES)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at += 2 * ESCAPE_BYTES,
            (Some(0xD800..=0xDFFF), _) => {
                replaced.to_mut().replace_range(at..at + ESCAPE_BYTES, r"\ufffd");
                at += ESCAPE_BYTES;
            }
            _ => at += 2,
        }
    }
    replaced
}

/// The UTF-16 code unit of the `\uXXXX` escape at `at`, if there is one.
fn code_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + ESCAPE_BYTES)?.strip_prefix(r"\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_half_is_replaced() {
        for (written, read) in [
            (r#""a\ud83d""#, "a\u{fffd}"),
            (r#""\uDE00\uD83D\ud83d\ude00é\n""#, "\u{fffd}\u{fffd}😀é\n"),
            (r#""\\ud83d\\\ud83d\u0041""#, "\\ud83d\\\u{fffd}A"),
        ] {
            let replaced = without_lone_surrogates(written);
            assert_eq!(serde_json::from_str::<String>(&replaced).unwrap(), read);
        }
    }
}
