//! Reading and changing JSON without losing anything, and writing it in one canonical way.

mod document;
mod equality;
mod merge;
mod number;
mod pairing;
mod rewrite;
mod scan;
mod schema;
mod surrogates;

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::{Map, Number, Value};
use sha2::{Digest, Sha256};

pub use self::document::{DEEPEST, Document, Kind, Members, Node, Parts};
pub use self::equality::digest_of_meaning;
pub use self::merge::{Merge, Shapes};
pub use self::number::{Digits, holds_number_that_may_be_rounded};
pub use self::pairing::{has_same_structure, origins};
pub use self::rewrite::{Rewrite, retain};
pub use self::scan::{count_values, nests_deeper_than};
pub use self::schema::{allows_type, branches, has_type};
pub use self::surrogates::without_lone_surrogates;

/// A member's name as a step of a JSON pointer.
pub fn pointer_step(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// serde_json's message without its line and column, for a text that the reader has not seen as such.
pub fn without_position(message: &str) -> &str {
    message.rsplit_once(" at line ").map_or(message, |(cause, _)| cause)
}

/// Like `serde_json::from_str`, but a repeated key is an error rather than a dropped value.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str::<Strict>(text).map(Value::from)
}

/// About how many bytes it takes as text.
pub fn size_of_object(object: &Map<String, Value>) -> usize {
    object.iter().map(|(name, value)| name.len() + size_of_value(value)).sum()
}

fn size_of_value(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Number(number) => number.as_str().len(),
        Value::Array(items) => items.iter().map(size_of_value).sum(),
        Value::Object(object) => size_of_object(object),
        Value::Null | Value::Bool(_) => 4,
    }
}

/// A SHA-256 in hex, equal for values that differ only in the order of their keys.
pub fn digest(value: &Value) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(&Canonical(value)).unwrap_or_default()))
}

/// What stands for a text in a [`digest`]. A large one is not taken apart, so there the order of
/// its keys counts.
pub fn for_digest(text: &str) -> Value {
    const LARGEST_TREE_BYTES: usize = 64 << 10;
    match (text.len() <= LARGEST_TREE_BYTES).then(|| parse(text)) {
        Some(Ok(value)) => value,
        _ => hex::encode(Sha256::digest(text)).into(),
    }
}

struct Canonical<'a>(&'a Value);

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => output.collect_seq(items.iter().map(Canonical)),
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_unstable_by_key(|&(key, _)| key);
                output.collect_map(fields.into_iter().map(|(key, value)| (key, Canonical(value))))
            }
            scalar => scalar.serialize(output),
        }
    }
}

/// A value, or the digits of one. serde_json hands over an exact number as a map whose one value
/// is an owned string. Strings from the input are never owned, which tells the two apart.
enum Strict {
    Value(Value),
    Digits(Number),
}

impl From<Strict> for Value {
    fn from(strict: Strict) -> Self {
        match strict {
            Strict::Value(value) => value,
            Strict::Digits(number) => number.into(),
        }
    }
}

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(StrictVisitor)
    }
}

struct StrictVisitor;

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Strict;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Strict, E> {
        Ok(Strict::Value(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Strict, E> {
        Ok(Strict::Value(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Strict, E> {
        Ok(Strict::Value(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Strict, E> {
        Ok(Strict::Value(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Strict, E> {
        Ok(Strict::Value(value.into()))
    }

    fn visit_string<E: de::Error>(self, digits: String) -> Result<Strict, E> {
        digits.parse().map(Strict::Digits).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Strict, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element::<Strict>()? {
            items.push(item.into());
        }
        Ok(Strict::Value(Value::Array(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Strict, A::Error> {
        let mut fields = Map::new();
        while let Some((key, value)) = input.next_entry::<String, Strict>()? {
            match value {
                Strict::Digits(number) => return Ok(Strict::Value(number.into())),
                Strict::Value(_) if fields.contains_key(&key) => {
                    return Err(de::Error::custom(format_args!("the key '{key}' is given twice")));
                }
                Strict::Value(value) => fields.insert(key, value),
            };
        }
        Ok(Strict::Value(Value::Object(fields)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_and_the_order_of_keys_pass_through() {
        let text = r#"{"z":123456789012345678901234567890,"a":[0.10,-1],"$serde_json::private::Number":"5"}"#;
        assert_eq!(parse(text).unwrap().to_string(), text);
    }

    #[test]
    fn a_repeated_key_is_refused_at_any_depth() {
        let error = parse(r#"[{"a":{"b":1,"b":2}}]"#).unwrap_err();
        assert!(error.to_string().starts_with("the key 'b' is given twice"), "{error}");
    }

    #[test]
    fn brackets_in_strings_do_not_nest() {
        assert!(!nests_deeper_than(2, r#"[["[[[\"[[", "\\"], []]"#));
        assert!(nests_deeper_than(2, r#"[["\\", []]]"#));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_digest_ignores_the_order_of_keys_and_nothing_else(
            fields in prop::collection::btree_map("[a-c]{1,2}", 0..3i64, 0..4),
            others in prop::collection::btree_map("[a-c]{1,2}", 0..3i64, 0..4),
        ) {
            let reversed: Map<_, _> = fields.iter().rev().map(|(k, v)| (k.clone(), json!(v))).collect();
            prop_assert_eq!(digest(&json!([fields])), digest(&json!([reversed])));
            prop_assert_eq!(digest(&json!(fields)) == digest(&json!(others)), fields == others);
        }
    }
}
