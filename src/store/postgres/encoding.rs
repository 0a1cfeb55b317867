//! Values as PostgreSQL takes them. Its `text` cannot hold the character 0, which a model or a user
//! can send, so that character is escaped as `tables.sql` describes.

use std::borrow::Cow;
use std::io;

use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};
use tokio_postgres::types::{ToSql, Type};

/// A statement's parameter.
pub enum Param {
    Integer(i64),
    Integers(Vec<i64>),
    Text(Option<String>),
    Texts(Vec<String>),
}

impl Param {
    pub fn text(text: &str) -> Self {
        Self::Text(Some(escape(text)))
    }

    pub fn texts(texts: &[String]) -> Self {
        Self::Texts(texts.iter().map(|text| escape(text)).collect())
    }

    /// A value as JSON text, which the statement casts to `jsonb`. Bytes are written as `bytea`
    /// reads them.
    pub fn json(value: &impl Serialize) -> Self {
        let mut text = Vec::with_capacity(1024);
        let mut serializer = serde_json::Serializer::with_formatter(&mut text, Escaping);
        value.serialize(&mut serializer).expect("what is stored has only strings as keys");
        Self::Text(Some(String::from_utf8(text).expect("JSON is UTF-8")))
    }

    pub fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
        match self {
            Self::Integer(value) => (value, Type::INT8),
            Self::Integers(values) => (values, Type::INT8_ARRAY),
            Self::Text(text) => (text, Type::TEXT),
            Self::Texts(texts) => (texts, Type::TEXT_ARRAY),
        }
    }
}

fn escape(text: &str) -> String {
    text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0")
}

/// The text that was stored as `stored`.
pub fn unescape(stored: &str) -> Cow<'_, str> {
    if !stored.contains('\u{1}') {
        return stored.into();
    }
    stored.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}").into()
}

/// Writes JSON whose strings, once parsed, are what [`escape`] would give.
struct Escaping;

impl Formatter for Escaping {
    fn write_char_escape<W>(&mut self, out: &mut W, character: CharEscape) -> io::Result<()>
    where
        W: ?Sized + io::Write,
    {
        match character {
            CharEscape::AsciiControl(code @ (0 | 1)) => write!(out, r"\u0001{code}"),
            other => CompactFormatter.write_char_escape(out, other),
        }
    }

    fn write_byte_array<W>(&mut self, out: &mut W, bytes: &[u8]) -> io::Result<()>
    where
        W: ?Sized + io::Write,
    {
        write!(out, r#""\\x{}""#, hex::encode(bytes))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_comes_back_as_it_was(text in "[\\x00\\x01\\x0201a\\\\é]{0,12}") {
            let Param::Text(Some(json)) = Param::json(&text) else { unreachable!() };
            let stored: String = serde_json::from_str(&json).unwrap();
            prop_assert!(!stored.contains('\0'));
            prop_assert_eq!(&stored, &escape(&text));
            prop_assert_eq!(unescape(&stored), text);
        }
    }
}
