//! A digest of what a JSON text says, however it is written.

use sha2::{Digest, Sha256};

use super::document::{Document, Kind, Node};
use super::number::Digits;

/// Equal for texts that differ only in spacing, escapes, the order of keys and the spelling of
/// numbers. Stored keys hold it, so it is part of the store's format.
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
    use super::*;

    #[test]
    fn only_the_way_of_writing_does_not_count() {
        let alike = [r#"{"a":[5,"é"],"b":null}"#, r#"{ "b": null, "a": [0.50e1, "\u00e9"] }"#];
        assert_eq!(digest_of_meaning(alike[0]), digest_of_meaning(alike[1]));
        let unlike = ["5", "-5", "50", r#""5""#, "[5]", "[[5]]", "[[],5]", "null", r#""null""#];
        let digests: std::collections::HashSet<_> = unlike.map(digest_of_meaning).into();
        assert_eq!(digests.len(), unlike.len());
    }
}
