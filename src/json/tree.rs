//! Parsing JSON into a `serde_json::Value`, more strictly than serde_json does.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

/// serde_json's message without its line and column, which mislead if the text was part of a file.
pub fn without_position(message: &str) -> &str {
    message.rsplit_once(" at line ").map_or(message, |(cause, _)| cause)
}

/// Like `serde_json::from_str`, but a repeated key is an error rather than a dropped value.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str::<ValueOrDigits>(text).map(Value::from)
}

/// An estimate of the object's size as text, in bytes. It is never more than the real size.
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

/// A parsed value, or the digits of a number. serde_json hands over an exact number as a map whose
/// one value is an owned string. Strings from the input are never owned, which tells the two apart.
enum ValueOrDigits {
    Value(Value),
    Digits(Number),
}

impl From<ValueOrDigits> for Value {
    fn from(parsed: ValueOrDigits) -> Self {
        match parsed {
            ValueOrDigits::Value(value) => value,
            ValueOrDigits::Digits(number) => number.into(),
        }
    }
}

impl<'de> Deserialize<'de> for ValueOrDigits {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = ValueOrDigits;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<ValueOrDigits, E> {
        Ok(ValueOrDigits::Value(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<ValueOrDigits, E> {
        Ok(ValueOrDigits::Value(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<ValueOrDigits, E> {
        Ok(ValueOrDigits::Value(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<ValueOrDigits, E> {
        Ok(ValueOrDigits::Value(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<ValueOrDigits, E> {
        Ok(ValueOrDigits::Value(value.into()))
    }

    fn visit_string<E: de::Error>(self, digits: String) -> Result<ValueOrDigits, E> {
        digits.parse().map(ValueOrDigits::Digits).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<ValueOrDigits, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element::<ValueOrDigits>()? {
            items.push(item.into());
        }
        Ok(ValueOrDigits::Value(Value::Array(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<ValueOrDigits, A::Error> {
        let mut fields = Map::new();
        while let Some((key, value)) = input.next_entry::<String, ValueOrDigits>()? {
            match value {
                ValueOrDigits::Digits(number) => return Ok(ValueOrDigits::Value(number.into())),
                ValueOrDigits::Value(_) if fields.contains_key(&key) => {
                    return Err(de::Error::custom(format_args!("the key '{key}' is given twice")));
                }
                ValueOrDigits::Value(value) => fields.insert(key, value),
            };
        }
        Ok(ValueOrDigits::Value(Value::Object(fields)))
    }
}

#[cfg(test)]
mod tests {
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
}
