//! The ways in which a message may spell a secret that it quotes: escaped, encoded, or line by
//! line.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The characters that each common URL encoder escapes.
const URL_ENCODERS: [&AsciiSet; 4] = [
    // Python's `urlencode` and `quote`.
    &UNRESERVED.remove(b'~'),
    &UNRESERVED.remove(b'~').remove(b'/'),
    // A browser's form, and JavaScript's `encodeURIComponent`.
    &UNRESERVED.remove(b'*'),
    &UNRESERVED.remove(b'~').remove(b'*').remove(b'!').remove(b'\'').remove(b'(').remove(b')'),
];

/// A shorter line of a secret is not masked by itself, because it would match too much other text.
const SHORTEST_LINE: usize = 8;

/// The text itself, each of its lines, and its escapes in JSON, in Python and in a URL.
pub fn spellings(text: &str) -> Vec<String> {
    let mut all = vec![text.to_owned()];
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
        return all;
    }
    all.extend(in_json(text));
    for escaped in in_python(text) {
        all.extend([escaped.replace('\'', r"\'"), escaped]);
    }
    for encoder in URL_ENCODERS {
        let escaped = utf8_percent_encode(text, encoder).to_string();
        all.extend([escaped.replace("%20", "+"), escaped]);
    }
    let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
    all.extend(lines.map(str::to_owned));
    all
}

/// The text's JSON escapes: with its non-ASCII characters as they are, and as `\uXXXX`.
fn in_json(text: &str) -> [String; 2] {
    let quoted = Value::from(text).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let ascii = json.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    [json.to_owned(), ascii.collect()]
}

/// The text as Python writes it with `repr`, with `ascii`, and with the `repr` of its bytes.
fn in_python(text: &str) -> [String; 3] {
    let in_ascii = |character: char| match u32::from(character) {
        _ if matches!(character, '\\' | '\t' | '\n' | '\r') => {
            character.escape_default().to_string()
        }
        0x20..0x7f => character.to_string(),
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x1_0000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    let in_repr = |character: char| {
        let is_kept = !character.is_ascii() && !character.is_control();
        if is_kept { character.to_string() } else { in_ascii(character) }
    };
    [
        text.chars().map(in_repr).collect(),
        text.chars().map(in_ascii).collect(),
        text.bytes().map(|byte| in_ascii(byte.into())).collect(),
    ]
}
