//! Measuring a JSON text without building anything from it.

/// The number of values in a valid text, at every depth and counting the outermost.
pub fn count_values(text: &str) -> usize {
    let (mut count, mut last) = (1, 0);
    for byte in outside_strings(text.as_bytes()).filter(|byte| !byte.is_ascii_whitespace()) {
        let is_first_part = matches!(last, b'[' | b'{') && !matches!(byte, b']' | b'}');
        count += usize::from(is_first_part || byte == b',');
        last = byte;
    }
    count
}

/// Whether arrays and objects nest more than `max` deep.
pub fn nests_deeper_than(max: usize, text: &str) -> bool {
    let bytes = text.as_bytes();
    if memchr::memchr2_iter(b'[', b'{', bytes).nth(max).is_none() {
        return false;
    }
    let mut depth = 0usize;
    for byte in outside_strings(bytes) {
        match byte {
            b'[' | b'{' if depth == max => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// The numbers in a valid text, as they were written.
pub(super) fn numbers(text: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            let start = at;
            match *bytes.get(at)? {
                b'"' => at = end_of_string(bytes, at + 1),
                b'-' | b'0'..=b'9' => {
                    at = end_of_scalar(bytes, at);
                    return text.get(start..at);
                }
                _ => at += 1,
            }
        }
    })
}

/// The bytes of a JSON text, with each string reduced to its opening quote.
fn outside_strings(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let byte = *bytes.get(at)?;
        at = if byte == b'"' { end_of_string(bytes, at + 1) } else { at + 1 };
        Some(byte)
    })
}

/// The offset just past the closing quote of the string whose contents begin at `at`.
pub(super) fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    bytes.len()
}

/// The offset just past the number or the literal that begins at `at`.
pub(super) fn end_of_scalar(bytes: &[u8], mut at: usize) -> usize {
    at += 1;
    while at < bytes.len()
        && !matches!(bytes[at], b',' | b']' | b'}' | b' ' | b'\n' | b'\r' | b'\t')
    {
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_in_strings_do_not_nest() {
        assert!(!nests_deeper_than(2, r#"[["[[[\"[[", "\\"], []]"#));
        assert!(nests_deeper_than(2, r#"[["\\", []]]"#));
    }
}
