//! SHA-256 digests of JSON values. Stored keys hold them, so they are part of the store's format.

use serde::{Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::document::{Document, Kind, Node};
use super::number::Digits;
use super::tree::parse;

/// A SHA-256 in hex, equal for values that differ only in the order of their keys.
pub fn digest(value: &Value) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(&Canonical(value)).unwrap_or_default()))
}

/// The value that stands for a JSON text among the inputs of a [`digest`]. A large text is hashed
/// as it is written, to save building its tree, so the order of its keys counts.
pub fn for_digest(text: &str) -> Value {
    const LARGEST_TREE_BYTES: usize = 64 << 10;
    if text.len() <= LARGEST_TREE_BYTES
        && let Ok(value) = parse(text)
    {
        return value;
    }
    hex::encode(Sha256::digest(text)).into()
}

/// Serializes a value with the keys of each object sorted.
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

/// A digest that is equal for texts that differ only in spacing, escapes, the order of keys and the
/// spelling of numbers.
pub fn digest_of_meaning(text: &str) -> String {
    let mut hash = Sha256::new();
    add(&mut hash, Document::parse(text).root());
    hex::encode(hash.finalize())
}

fn add(hash: &mut Sha256, node: Node) {
    match node.kind() {
        Kind::Object => {
            let mut members: Vec<_> = node.members().collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            hash.update("{");
            for (name, value) in members {
                add_text(hash, '"', &name);
                add(hash, value);
            }
            hash.update("}");
        }
        Kind::Array => {
            hash.update("[");
            node.items().for_each(|item| add(hash, item));
            hash.update("]");
        }
        Kind::String => add_text(hash, '"', &node.as_str().unwrap_or(node.text().into())),
        Kind::Number => add_text(hash, '#', &Digits::of(node.text()).to_string()),
        _ => add_text(hash, '=', node.text()),
    }
}

fn add_text(hash: &mut Sha256, kind: char, text: &str) {
    hash.update([kind as u8]);
    hash.update((text.len() as u64).to_le_bytes());
    hash.update(text);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Map, json};

    use super::*;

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

    #[test]
    fn only_the_way_of_writing_does_not_count() {
        let alike = [r#"{"a":[5,"é"],"b":null}"#, r#"{ "b": null, "a": [0.50e1, "\u00e9"] }"#];
        assert_eq!(digest_of_meaning(alike[0]), digest_of_meaning(alike[1]));
        let unlike = ["5", "-5", "50", r#""5""#, "[5]", "[[5]]", "[[],5]", "null", r#""null""#];
        let digests: std::collections::HashSet<_> = unlike.map(digest_of_meaning).into();
        assert_eq!(digests.len(), unlike.len());
    }
}
