//! JavaScript cuts strings in the middle of an emoji, and writes the half that is left as an escape.

use std::borrow::Cow;

const ESCAPE_BYTES: usize = 6;

/// JSON text in which U+FFFD stands for each half of a surrogate pair that lacks the other.
pub fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    let (mut mended, mut at) = (Cow::Borrowed(text), 0);
    while let Some(skipped) = text.as_bytes().get(at..).and_then(|it| memchr::memchr(b'\\', it)) {
        at += skipped;
        at += match (code_unit(text, at), code_unit(text, at + ESCAPE_BYTES)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE_BYTES,
            (Some(0xD800..=0xDFFF), _) => {
                mended.to_mut().replace_range(at..at + ESCAPE_BYTES, r"\ufffd");
                ESCAPE_BYTES
            }
            _ => 2,
        };
    }
    mended
}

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
            let mended = without_lone_surrogates(written);
            assert_eq!(serde_json::from_str::<String>(&mended).unwrap(), read);
        }
    }
}
