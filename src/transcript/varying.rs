//! Patterns for a text of which only parts vary, such as `^took \d+ ms$`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::pattern::{REGEX_SYNTAX, escape_regex};

/// A longer text that varies becomes `$string`.
const LONGEST_BYTES: usize = 4096;

/// A kind of part that varies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct TextClass {
    regex: &'static str,
    /// A text that this class matches, and no narrower one does. It stands in for the class when a
    /// pattern is widened again.
    sample: &'static str,
}

const TIME: TextClass =
    TextClass { regex: r"\d{4}-\d\d-\d\d[T ][\d:.,+Z-]+", sample: "2000-01-01 00:00" };
const UUID: TextClass =
    TextClass { regex: r"[\da-fA-F-]{36}", sample: "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa" };
const ANY_TEXT: TextClass = TextClass { regex: r"[\s\S]*", sample: " " };
/// The classes for a part in which two texts differ, the narrowest first.
const CLASSES: [TextClass; 6] = [
    TextClass { regex: r"\d+", sample: "0" },
    TextClass { regex: r"[\d.]+", sample: "0.0" },
    TextClass { regex: r"[\d.:/-]+", sample: "0:0" },
    TextClass { regex: r"[\w-]+", sample: "a" },
    TextClass { regex: r"\S+", sample: "a!" },
    ANY_TEXT,
];

/// The parts that vary sooner or later, even if two runs agree on them.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r#"(?x-u)
        (?<time> \d{4}-\d\d-\d\d [T\ ] \d\d:\d\d (:\d\d ([.,]\d+)?)? (Z | [+-]\d\d:?\d\d)? )
        | (?<uuid> [[:xdigit:]]{8} (-[[:xdigit:]]{4}){3} -[[:xdigit:]]{12} )
        | ( \.(py|[cm]?[jt]s|rs|go|rb|pl|php|java|sh|toml|ya?ml) (:|\ line\ ) | ",\ line\ )
          (?<line> \d+ (:\d+)? )"#,
    )
});

/// The units in which texts are compared. Digits stay together across `.:/-`, because a clock's
/// minutes vary although two runs share them. The prefix of an id such as `ord_8f3a` is a word of
/// its own.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| compiled(r"(?s)[0-9]+([.:/-][0-9]+)+|[a-z]{2,}_|\w+|."));

/// For each of [`CLASSES`], an expression that tests a whole text.
static WHOLE_CLASSES: LazyLock<[Regex; 6]> =
    LazyLock::new(|| CLASSES.map(|class| compiled(&format!("^{}$", class.regex))));

fn compiled(regex: &str) -> Regex {
    Regex::new(regex).expect("this file's own expressions are valid")
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum TextPart<'a> {
    Literal(&'a str),
    Varying(TextClass),
}

impl TextPart<'_> {
    fn is_word(&self) -> bool {
        matches!(self, Self::Literal(text) if text.starts_with(char::is_alphanumeric))
    }
}

/// A pattern for a text that holds an ISO time, a UUID or a source line. `None` for any other.
pub fn without_volatile_parts(text: &str) -> Option<Value> {
    if !VOLATILE.is_match(text) {
        return None;
    }
    Some(if text.len() > LONGEST_BYTES { "$string".into() } else { pattern(&parts(text)) })
}

/// A pattern for both texts.
pub fn covering_texts(earlier: &str, later: &str) -> Value {
    if earlier.len().max(later.len()) > LONGEST_BYTES {
        return "$string".into();
    }
    covering(&parts(earlier), &parts(later))
}

/// A pattern for `text` and for what `regex` matches. Only an expression that was written here
/// can be widened, so any other gives `$string`.
pub fn covering_regex(regex: &str, text: &str) -> Value {
    if regex.len().max(text.len()) > LONGEST_BYTES {
        return "$string".into();
    }
    match read_regex(regex) {
        Some(earlier) => covering(&earlier, &parts(text)),
        None => "$string".into(),
    }
}

fn covering(earlier: &[TextPart], later: &[TextPart]) -> Value {
    let mut common = Vec::new();
    for change in capture_diff_slices(Algorithm::Myers, earlier, later) {
        match change.as_tag_tuple() {
            (DiffTag::Equal, kept, _) => common.extend(&earlier[kept]),
            (_, old, new) => common.push(narrowest(&[sample(&earlier[old]), sample(&later[new])])),
        }
    }
    // Unrelated texts share a few words by chance, and a pattern of those would fail next time.
    let words = |parts: &[TextPart]| parts.iter().filter(|part| part.is_word()).count();
    if words(&common) * 3 < words(later) { "$string".into() } else { pattern(&common) }
}

fn sample(parts: &[TextPart]) -> String {
    let texts = parts.iter().map(|part| match part {
        TextPart::Literal(text) => *text,
        TextPart::Varying(class) => class.sample,
    });
    texts.collect()
}

fn narrowest(texts: &[impl AsRef<str>]) -> TextPart<'static> {
    let takes_all = |class: &Regex| texts.iter().all(|text| class.is_match(text.as_ref()));
    TextPart::Varying(WHOLE_CLASSES.iter().position(takes_all).map_or(ANY_TEXT, |at| CLASSES[at]))
}

fn parts(text: &str) -> Vec<TextPart<'_>> {
    let (mut parts, mut done) = (Vec::new(), 0);
    for found in VOLATILE.captures_iter(text) {
        let (place, part) = match (found.name("time"), found.name("uuid"), found.name("line")) {
            (Some(time), ..) => (time, TextPart::Varying(TIME)),
            (_, Some(uuid), _) => (uuid, TextPart::Varying(UUID)),
            (.., Some(line)) => (line, narrowest(&[line.as_str()])),
            _ => continue,
        };
        parts.extend(words(&text[done..place.start()]).chain([part]));
        done = place.end();
    }
    parts.extend(words(&text[done..]));
    parts
}

fn words(text: &str) -> impl Iterator<Item = TextPart<'_>> {
    WORD.find_iter(text).map(|word| TextPart::Literal(word.as_str()))
}

fn pattern(parts: &[TextPart]) -> Value {
    if !parts.iter().any(TextPart::is_word) {
        return "$string".into();
    }
    let written = parts.iter().map(|part| match part {
        TextPart::Literal(text) => escape_regex(text),
        TextPart::Varying(class) => class.regex.to_owned(),
    });
    json!({ "$regex": format!("^{}$", written.collect::<String>()) })
}

/// The reverse of [`pattern`].
fn read_regex(regex: &str) -> Option<Vec<TextPart<'_>>> {
    let (mut rest, mut parts) = (regex.strip_prefix('^')?.strip_suffix('$')?, Vec::new());
    while let Some(at) = rest.find(REGEX_SYNTAX) {
        parts.extend(words(&rest[..at]));
        rest = &rest[at..];
        let mut classes = [TIME, UUID].into_iter().chain(CLASSES);
        if let Some(class) = classes.find(|class| rest.starts_with(class.regex)) {
            parts.push(TextPart::Varying(class));
            rest = &rest[class.regex.len()..];
        } else {
            let escaped = rest.strip_prefix('\\').filter(|it| it.starts_with(REGEX_SYNTAX))?;
            parts.push(TextPart::Literal(&escaped[..1]));
            rest = &escaped[1..];
        }
    }
    parts.extend(words(rest));
    Some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(pattern: &Value) -> &str {
        pattern.as_str().or(pattern["$regex"].as_str()).unwrap()
    }

    #[test]
    fn only_what_varies_is_left_open() {
        for (earlier, later, expected) in [
            ("took 12 ms", "took 7 ms", r"^took \d+ ms$"),
            ("took 1.5 s (ok)", "took 1.25 s (ok)", r"^took [\d.]+ s \(ok\)$"),
            ("at 10:31:05", "at 10:31:06", r"^at [\d.:/-]+$"),
            ("ord_8f3a", "ord_1234", r"^ord_[\w-]+$"),
            ("saved it", "saved all of it", r"^saved [\s\S]*it$"),
            ("8f3a", "77b1", "$string"),
            ("the cat sat down here", "a dog ran to the park", "$string"),
        ] {
            assert_eq!(written(&covering_texts(earlier, later)), expected);
        }
    }

    #[test]
    fn a_third_text_widens_only_the_part_that_it_does_not_fit() {
        let widened = covering_regex(r"^job \d+ \(v1\.2\) took \d+ ms$", "job 1f (v1.2) took 9 ms");
        assert_eq!(written(&widened), r"^job [\w-]+ \(v1\.2\) took \d+ ms$");
        assert_eq!(covering_regex("^(a|b) c$", "d c"), "$string");
    }

    #[test]
    fn times_ids_and_source_lines_vary_at_first_sight() {
        for (text, expected) in [
            ("2026-03-01T10:00:00.5+01:00", Some("$string")),
            ("due 2026-03-01 10:00.", Some(r"^due \d{4}-\d\d-\d\d[T ][\d:.,+Z-]+\.$")),
            ("run_0af76519-16cd-43dd-8448-eb211c80319c", Some(r"^run_[\da-fA-F-]{36}$")),
            ("tools.py:12: bad", Some(r"^tools\.py:\d+: bad$")),
            ("born 1990-05-17, at example.com:8080", None),
        ] {
            assert_eq!(without_volatile_parts(text).as_ref().map(written), expected);
        }
    }
}
